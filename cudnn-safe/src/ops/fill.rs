//! A tensor of one value.

use std::mem;

use crate::{
    error::Result,
    handle::Cudnn,
    ir::{
        AnyArray, Operation, PortRule, Ports, Real, Recipe, RecipeContext, Scalar, Scalars,
        Signature,
        elementwise::{Expr, Input},
        port::Y,
        public_operation,
    },
    shape::{DataType, Layout, Number, Storable, TensorDesc, TensorType},
    tensor::{Tensor, TensorRef},
};

const VALUE: Scalar = Scalar("value");

/// A tensor `y` in which every element is the same, as [`Cudnn::fill`] sets it. It has no input.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[must_use]
pub struct Fill {
    desc: TensorDesc,
    data_type: DataType,
    pub(crate) value: Real,
}

public_operation!(Fill);

impl Fill {
    /// A tensor with the dimensions and the layout of `desc`.
    pub const fn new(desc: TensorDesc, data_type: DataType, value: f64) -> Self {
        Self { desc, data_type, value: Real(value) }
    }
}

impl Cudnn {
    /// A tensor of zeros.
    pub fn zeros<T: Storable>(
        &self,
        dims: impl AsRef<[usize]>,
        layout: Layout,
    ) -> Result<Tensor<T>> {
        self.filled(TensorDesc::new(dims, layout)?, 0.0)
    }

    /// A tensor of no dimensions that holds `value`, [converted](Self::convert) to `T`. It
    /// [broadcasts](crate::Binary) to any shape.
    pub fn scalar<T: Storable>(&self, value: f64) -> Result<Tensor<T>> {
        self.filled(TensorDesc::new([], Layout::ChannelsFirst)?, value)
    }

    /// Sets every element of `x` to `value`, [converted](Self::convert) to `T`.
    pub fn fill<T: Storable>(&self, x: &mut TensorRef<T>, value: f64) -> Result<()> {
        self.run(Fill::new(x.desc(), T::TYPE, value), &[(Y, x.memory())])
    }

    pub(super) fn filled<T: Storable>(&self, desc: TensorDesc, value: f64) -> Result<Tensor<T>> {
        Ok(self.call(Fill::new(desc, T::TYPE, value), [])?.take(Y))
    }
}

impl Operation for Fill {
    fn signature(&self) -> Signature {
        let ports = vec![PortRule::output(Y, "tensor to fill").of_type(self.data_type)];
        Signature { name: "fill", description: "filling", ports }
    }

    fn attributes(&self) -> Vec<String> {
        vec![format!("value: {:?}", self.value)]
    }

    fn take_scalars(&mut self) -> Scalars {
        [(VALUE, mem::take(&mut self.value))].into()
    }

    fn output_shapes(&self, _: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        Ok([(Y, self.desc)].into())
    }

    fn elementwise(&self, _: &Ports<TensorType>) -> Option<Expr<Input>> {
        Some(Expr::Scalar(VALUE).cast(self.data_type))
    }

    fn resize(&mut self, _: &Ports<TensorDesc>, resize: &mut dyn FnMut(&mut TensorDesc)) {
        resize(&mut self.desc);
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        context.elementwise(Y, &Expr::Scalar(VALUE))
    }

    fn reference(&self, _: &Ports<&AnyArray>, _: &Ports<TensorDesc>) -> Result<Ports<AnyArray>> {
        let y = AnyArray::from_fn(self.desc, self.data_type, |_| Number::Float(self.value.0))?;
        Ok([(Y, y)].into())
    }
}
