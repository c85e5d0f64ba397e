//! The call of the kernel in `convolve.cu`: the forward pass, and the data gradient.

use super::{
    layer::Layer,
    table::{BLOCK, MAX_SCATTERED_TAPS},
    tiling::{TILES, Tiling},
};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, KernelCall, LaunchShape, RecipeBuilder, Region, Source, cuda_type,
        cudnn::ConvPass,
        elementwise::{ELEMENTWISE, Expr, Functor, IndexSpace, assign},
    },
    ops::conv::pass::Tensors,
    shape::Layout,
};

static CONVOLVE: Source =
    Source { text: include_str!("convolve.cu"), includes: &[&TILES, &ELEMENTWISE] };

/// Whether it pays to copy the filter first, so that each tap's channels lie together.
pub(super) fn should_transpose_filter(layer: &Layer) -> bool {
    let taps: usize = layer.filter.desc.spatial().iter().product();
    let is_scattered = layer.layout == Layout::ChannelsLast && layer.filter.desc.strides()[1] != 1;
    is_scattered && taps > MAX_SCATTERED_TAPS
}

pub(super) fn write(
    recipe: &mut RecipeBuilder,
    layer: &Layer,
    tiling: &Tiling,
    transposes_filter: bool,
) -> Result<()> {
    let (pass, Tensors { x, y, .. }) = (layer.pass, layer.pass.tensors);
    let (source, result, rounds, group_results) = match pass.kind {
        ConvPass::Forward => (x, y, layer.group_inputs, layer.group_outputs),
        _ => (y, x, layer.group_outputs, layer.group_inputs),
    };
    let (source, wide) = (recipe.coalesced(source, layer.layout)?, result.data_type.wide());
    let mut filter = layer.filter;
    if transposes_filter {
        // So few elements are copied sooner one by one than through shared memory.
        filter = recipe.scratch(filter.desc.packed(Layout::ChannelsLast), filter.data_type);
        recipe.kernel(assign(filter, &Expr::Tensor(layer.filter))?);
    }
    let expr = pass.epilogue.coalesced(recipe, layer.layout)?.expr(Expr::Fused, result.desc)?;
    let threads = layer.vectors(tiling).saturating_mul(layer.tiles(tiling));
    let tensors = expr.tensors().into_iter().copied().chain([source, filter, result]);
    let index = tiling.index_type(&Vec::from_iter(tensors), threads);
    let epilogue = epilogue(expr, result, tiling.lanes)?;

    let [source, filter] = [source, filter].map(|tensor| tiling.volume(tensor, false));
    let (result, (dimensions, dimension_fields)) =
        (tiling.volume(result, true), tiling.dimensions());
    let name = format!(
        "Depthwise<{index}, {}, {}, {}, {rounds}, {}, {}, {}, {dimensions}, {}>",
        cuda_type(wide),
        tiling.lanes,
        layer.layout == Layout::ChannelsLast,
        source.0,
        filter.0,
        result.0,
        epilogue.code.type_name
    );
    let mut arguments = Arguments::new()
        .nested("source", source.1)
        .nested("filter", filter.1)
        .nested("result", result.1)
        .size("threads", threads)
        .divisor("vectors", layer.vectors(tiling))
        .divisor("group_results", group_results);
    arguments.append(dimension_fields);
    recipe.kernel(KernelCall {
        code: Code::new(&CONVOLVE, name).using(&epilogue.code),
        shape: LaunchShape { block: [BLOCK, 1, 1], ..LaunchShape::blocks(threads.div_ceil(BLOCK)) },
        arguments: arguments.nested("epilogue", epilogue.arguments),
    });
    Ok(())
}

/// Its coordinates are the channel, the column, the row, the slice and the image.
fn epilogue(expr: Expr<Region>, result: Region, lanes: usize) -> Result<Functor> {
    let rank = result.desc.rank();
    let mut coordinates: Vec<_> = Layout::ChannelsLast.order(rank).map(|dim| vec![dim]).collect();
    if rank == 4 {
        coordinates.insert(3, Vec::new());
    }
    let over = result.desc.packed(Layout::ChannelsLast);
    Functor::new(&[expr], result.data_type, &IndexSpace { over, coordinates, lanes })
}
