//! Copying to another type, layout or place.

use crate::{
    backend::Memory,
    error::Result,
    handle::Cudnn,
    ir::{
        AnyArray, Backward, Operation, PortRule, Ports, Recipe, RecipeContext, Signature, Value,
        elementwise::{Expr, Input},
        port::{X, Y},
        public_operation,
    },
    shape::{DataType, Layout, Part, Storable, TensorDesc, TensorType},
    tensor::{Tensor, TensorRef},
};

/// `y` is `x` in another type and layout, as [`Cudnn::convert`] gives it.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[must_use]
pub struct Convert {
    data_type: DataType,
    layout: Layout,
}

public_operation!(Convert);

impl Convert {
    /// To this type and layout, from any.
    pub const fn new(data_type: DataType, layout: Layout) -> Self {
        Self { data_type, layout }
    }
}

impl Cudnn {
    /// A copy of `x` in the type `U` and in `layout`.
    ///
    /// Elements convert as with Rust's `as`. A float is rounded towards zero to become an integer,
    /// or is the nearest one that the type has, and NaN gives zero. An integer that does not fit
    /// wraps. A half type is reached through `f32`. Any number but zero is `true`.
    pub fn convert<U: Storable>(
        &self,
        x: &TensorRef<impl Storable>,
        layout: Layout,
    ) -> Result<Tensor<U>> {
        Ok(self.call(Convert::new(U::TYPE, layout), [(X, x.memory())])?.take(Y))
    }

    /// Copies `from` to a tensor of the same dimensions, and of any type, layout and strides.
    pub fn copy(
        &self,
        from: &TensorRef<impl Storable>,
        to: &mut TensorRef<impl Storable>,
    ) -> Result<()> {
        self.copy_any(from.memory(), to.memory())
    }

    pub(crate) fn copy_any(&self, from: &Memory, to: &Memory) -> Result<()> {
        self.run(Convert::new(to.operand().data_type, to.desc().layout()), &[(X, from), (Y, to)])
    }

    /// Plans [`copy_any`](Self::copy_any) now, and gives a function that queues it.
    pub(crate) fn prepare_copy<'a>(
        &self,
        from: &'a Memory,
        to: &'a Memory,
    ) -> Result<impl FnOnce() -> Result<()> + use<'a>> {
        let convert = Convert::new(to.operand().data_type, to.desc().layout());
        let prepared = self.prepare(convert, [(X, from.operand()), (Y, to.operand())].into())?;
        Ok(move || prepared.run(&[(X, from), (Y, to)]))
    }
}

impl<T: Storable> TensorRef<T> {
    /// A copy with no gaps, in `layout`. It is how any view becomes a [`Tensor`]:
    ///
    /// ```no_run
    /// # use cudnn_safe::{Cudnn, Layout};
    /// # let gpu = Cudnn::new(0)?;
    /// let x = gpu.upload([2, 2], Layout::ChannelsFirst, &[1, 2, 3, 4])?;
    /// let transposed = x.transpose(0, 1)?.to_contiguous(&gpu, Layout::ChannelsFirst)?;
    /// assert_eq!(gpu.download(&transposed)?, [1, 3, 2, 4]);
    /// # Ok::<(), cudnn_safe::Error>(())
    /// ```
    pub fn to_contiguous(&self, gpu: &Cudnn, layout: Layout) -> Result<Tensor<T>> {
        gpu.convert(self, layout)
    }
}

impl Operation for Convert {
    fn signature(&self) -> Signature {
        let y = PortRule::output(Y, "copy's destination").of_type(self.data_type);
        Signature {
            name: "convert",
            description: "copy",
            ports: vec![PortRule::input(X).any_type(), y],
        }
    }

    fn attributes(&self) -> Vec<String> {
        vec![format!("to: {}", self.data_type), format!("layout: {:?}", self.layout)]
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        Ok([(Y, inputs[X].packed(self.layout))].into())
    }

    fn elementwise(&self, _: &Ports<TensorType>) -> Option<Expr<Input>> {
        Some(Expr::input(X).cast(self.data_type))
    }

    fn as_view(&self, x: TensorType) -> Option<Part> {
        let is_same = x.data_type == self.data_type && x.desc.is_packed(self.layout);
        is_same.then(|| (x.desc.packed(self.layout), 0))
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        Ok(vec![context.recipe(|recipe| recipe.copy(context.operand(X), context.operand(Y), &[]))?])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        _: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        Ok([(Y, inputs[X].convert(self.data_type)?)].into())
    }

    fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
        let x = node.net.tensor_type(node.inputs[X])?;
        Ok([(X, node.add(Self::new(x.data_type, x.desc.layout()), [(X, node.dy)])?[Y])].into())
    }
}
