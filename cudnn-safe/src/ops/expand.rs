//! Repeating dimensions of size one.

use super::rearrange;
use crate::{
    error::Result,
    ir::{
        AnyArray, Backward, Operation, Ports, Recipe, RecipeContext, Signature, Value,
        elementwise::broadcast_shape,
        port::{X, Y},
        public_operation,
    },
    shape::{Layout, Part, TensorDesc, TensorType},
};

/// `y` is `x` repeated, as [`TensorRef::broadcast_to`](crate::TensorRef::broadcast_to) views it.
/// It takes any type.
///
/// ```
/// use cudnn_safe::{DataType, Layout, Net, dims, net::Expand};
///
/// let mut net = Net::new();
/// let token = net.input("token", DataType::F16, dims![1, 768], Layout::ChannelsFirst)?;
/// let tokens = net.apply(Expand::new([8, 1, 1]), [("x", token)])?;
/// assert_eq!(net.desc(tokens)?.unwrap().dims(), [8, 1, 768]);
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
#[must_use]
pub struct Expand {
    dims: Vec<usize>,
}

public_operation!(Expand);

impl Expand {
    /// To `dims`, which are aligned with the last dimensions of `x`. As in ONNX, `x` keeps its size
    /// where `dims` has a 1 or nothing.
    pub fn new(dims: impl AsRef<[usize]>) -> Self {
        Self { dims: dims.as_ref().into() }
    }

    /// `y` as a view of `x`.
    pub(crate) fn view(&self, x: TensorDesc) -> Result<TensorDesc> {
        let wanted = TensorDesc::new(&self.dims, Layout::ChannelsFirst)?;
        x.broadcast_to(broadcast_shape(&[x, wanted])?.dims())
    }
}

impl Operation for Expand {
    fn signature(&self) -> Signature {
        rearrange::signature("expand", "expansion")
    }

    fn attributes(&self) -> Vec<String> {
        vec![format!("dims: {:?}", self.dims)]
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        Ok([(Y, self.view(inputs[X])?)].into())
    }

    fn as_view(&self, x: TensorType) -> Option<Part> {
        Some((self.view(x.desc).ok()?, 0))
    }

    fn resize(&mut self, outputs: &Ports<TensorDesc>, resize: &mut dyn FnMut(&mut TensorDesc)) {
        let mut y = outputs[Y];
        resize(&mut y);
        self.dims = y.dims().into();
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        let x = context.operand(X);
        rearrange::copy(context, x.view(self.view(x.desc)?), context.operand(Y))
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        _: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        Ok([(Y, inputs[X].gather(self.view(inputs[X].desc())?)?)].into())
    }

    fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
        Ok([(X, node.sum_to(node.dy, node.input_desc(X)?.dims())?)].into())
    }
}
