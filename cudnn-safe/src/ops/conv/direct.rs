//! The call of the reduction in `direct.cu`, which runs any convolution, and slowly.

use super::pass::{Pass, Tensors};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, Recipe, Source, cuda_type,
        cudnn::ConvPass,
        elementwise::{ELEMENTWISE, Expr, Functor, IndexSpace},
        index_type,
        kernels::{
            reduce::{Lines, REDUCE, Reduction, reduce},
            window::{self, WINDOW},
        },
    },
    shape::{Axis, Layout},
};

static DIRECT: Source =
    Source { text: include_str!("direct.cu"), includes: &[&REDUCE, &WINDOW, &ELEMENTWISE] };

/// It takes tensors with any strides, and so stages nothing.
pub(super) fn recipe(pass: &Pass) -> Result<Option<Recipe>> {
    if pass.context.policy.require_cudnn {
        return Ok(None);
    }
    let (Tensors { x, w, y }, result) = (pass.tensors, pass.tensors.written_by(pass.kind));
    let [images, inputs, outputs] =
        [x.desc.dims()[0], w.desc.dims()[1], w.desc.dims()[0] / pass.conv.groups];
    let (side, rounds, taps): (_, _, fn(&Axis) -> usize) = match pass.kind {
        ConvPass::BackwardData => ("Input", outputs, Axis::windows_per_input),
        ConvPass::BackwardFilter => ("Window", images, Axis::windows_per_tap),
        ConvPass::Forward => ("Output", inputs, Axis::taps_per_window),
    };
    let lines = Lines {
        count: result.desc.len(),
        terms: rounds * pass.axes.iter().map(taps).product::<usize>(),
        across: pass.kind != ConvPass::BackwardFilter || x.desc.layout() == Layout::ChannelsLast,
    };

    let expr = pass.epilogue.expr(Expr::Fused, result.desc)?;
    let index = index_type(expr.tensors().into_iter().copied().chain([x, w, y]));
    let epilogue = Functor::new(&[expr], result.data_type, &IndexSpace::by_dimension(result.desc))?;

    let (element, axes) = (cuda_type(x.data_type), pass.axes.len());
    let name =
        format!("DirectConv<{index}, {element}, {axes}, {side}, {}>", epilogue.code.type_name);
    let axes = pass.axes.iter().map(|axis| window::sliding_axis(axis, false));
    let arguments = Arguments::new()
        .nested("result", window::shape(result.desc))
        .nested("x", window::strided(x, pass.kind == ConvPass::BackwardData))
        .nested("w", window::strided(w, pass.kind == ConvPass::BackwardFilter))
        .nested("y", window::strided(y, pass.kind == ConvPass::Forward))
        .size("images", images)
        .size("group_inputs", inputs)
        .size("group_outputs", outputs)
        .array("axes", axes, Arguments::nested)
        .nested("epilogue", epilogue.arguments);
    let code = Code::new(&DIRECT, name).using(&epilogue.code);
    let recipe = pass.context.recipe(|recipe| {
        reduce(recipe, lines, &Reduction { code, arguments, index, spreads: false });
        Ok(())
    });
    recipe.map(Some)
}
