//! What every recipe starts from: one pass of an ordinary convolution in two or three dimensions.

use super::Conv;
use crate::{
    error::Result,
    ir::{Port, RecipeBuilder, RecipeContext, Region, cudnn::ConvPass, elementwise::Expr},
    ops::activation::Activation,
    shape::{Axis, Layout, TensorDesc},
};

/// A transposed convolution is here the ordinary one that it is the gradient of: `x` and `y` are
/// exchanged, and so are the forward and the data pass.
pub(super) struct Pass<'a> {
    pub(super) context: RecipeContext<'a>,
    pub(super) conv: Conv,
    pub(super) kind: ConvPass,
    pub(super) axes: Vec<Axis>,
    pub(super) tensors: Tensors<Region>,
    /// That of the user's input, which is tried first.
    pub(super) layout: Layout,
    /// It applies to the tensor that the pass writes.
    pub(super) epilogue: Epilogue,
}

/// In a backward pass, a gradient takes the place of its tensor.
#[derive(Clone, Copy)]
pub(super) struct Tensors<T> {
    pub(super) x: T,
    pub(super) w: T,
    pub(super) y: T,
}

/// `activation(sum + residual + bias)`: the order that cuDNN's precompiled engines match.
#[derive(Clone, Copy, Default)]
pub(super) struct Epilogue {
    pub(super) residual: Option<Region>,
    pub(super) bias: Option<Region>,
    pub(super) activation: Activation,
    /// Makes it `activation(sum + bias) + residual`.
    pub(super) residual_after_activation: bool,
}

impl<'a> Pass<'a> {
    /// `kind` and the ports are as the user sees them.
    pub(super) fn new(
        context: RecipeContext<'a>,
        conv: Conv,
        kind: ConvPass,
        [x, w, y]: [Port; 3],
        epilogue: Epilogue,
    ) -> Result<Self> {
        let [x, w, y] = [x, w, y].map(|port| context.operand(port));
        let axes = Axis::at_least_2d(&conv.geometry(x.desc, w.desc)?.axes);
        let layout = if x.desc.rank() > 2 { x.desc.layout() } else { Layout::ChannelsLast };
        let [x, w, y] = [x, w, y].map(Region::at_least_2d);
        let tensors = if conv.transposed { Tensors { x: y, w, y: x } } else { Tensors { x, w, y } };
        let kind = match kind {
            ConvPass::Forward if conv.transposed => ConvPass::BackwardData,
            ConvPass::BackwardData if conv.transposed => ConvPass::Forward,
            same => same,
        };
        Ok(Self { context, conv, kind, axes, tensors, layout, epilogue })
    }

    pub(super) fn is_strided(&self) -> bool {
        self.axes.iter().any(|axis| axis.stride > 1)
    }
}

impl<T: Copy> Tensors<T> {
    pub(super) fn written_by(&self, pass: ConvPass) -> T {
        match pass {
            ConvPass::Forward => self.y,
            ConvPass::BackwardData => self.x,
            ConvPass::BackwardFilter => self.w,
        }
    }
}

impl Epilogue {
    pub(super) fn is_empty(&self) -> bool {
        self.residual.is_none() && self.bias.is_none() && self.activation == Activation::Identity
    }

    /// For a kernel of ours, which reads the tensors where they lie and writes a tensor like `y`.
    pub(super) fn expr(&self, sum: Expr<Region>, y: TensorDesc) -> Result<Expr<Region>> {
        let bias = self.bias.map(|bias| bias.per_channel(y.dims())).transpose()?;
        Ok(Self { bias, ..*self }.applied_to(sum))
    }

    /// With a residual that a kernel can read well in the order of `layout`.
    pub(super) fn coalesced(self, recipe: &mut RecipeBuilder, layout: Layout) -> Result<Self> {
        let residual = self.residual.map(|residual| recipe.coalesced(residual, layout));
        Ok(Self { residual: residual.transpose()?, ..self })
    }

    /// For cuDNN, with the tensors staged in the form of the output `y`.
    pub(super) fn staged_expr(
        &self,
        recipe: &mut RecipeBuilder,
        y: Region,
    ) -> Result<Expr<Region>> {
        let channels = y.desc.dims()[1];
        let broadcast = TensorDesc::new(&[1, channels, 1, 1, 1][..y.desc.rank()], y.desc.layout())?;
        let vector = TensorDesc::per_channel(channels)?;
        let mut stage = |tensor, desc| recipe.stage_input(tensor, desc, y.data_type);
        let bias = self.bias.map(|bias| stage(bias, vector)).transpose()?;
        let residual = self.residual.map(|residual| stage(residual, y.desc)).transpose()?;
        Ok(Self { residual, bias: bias.map(|bias| bias.view(broadcast)), ..*self }
            .applied_to(Expr::Fused))
    }

    fn applied_to(&self, sum: Expr<Region>) -> Expr<Region> {
        let add = |sum, term| sum + Expr::Tensor(term);
        let (before, after) = match self.residual_after_activation {
            true => (None, self.residual),
            false => (self.residual, None),
        };
        let activated = self.activation.expr(before.into_iter().chain(self.bias).fold(sum, add));
        after.into_iter().fold(activated, add)
    }
}
