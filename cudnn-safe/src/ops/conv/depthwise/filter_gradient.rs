//! The calls of the kernels in `filter_gradient.cu`.

use super::{
    layer::Layer,
    table::{BLOCK, FILTER_THREADS, FILTER_VECTORS, LARGE_TILE},
    tiling::{TILES, Tiling},
};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, KernelCall, LaunchShape, RecipeBuilder, Region, Source, cuda_type,
        index_type,
        kernels::{
            reduce::{Lines, REDUCE, Reduction, reduce},
            window::{self, WINDOW},
        },
    },
    ops::conv::pass::Tensors,
    shape::{Layout, TensorDesc},
};

static FILTER_GRADIENT: Source =
    Source { text: include_str!("filter_gradient.cu"), includes: &[&TILES, &REDUCE, &WINDOW] };

/// The tiles that one thread adds in a row. The most bounds the rounding error, and the least
/// repays the merging of a team's sums.
const MAX_RUN: usize = 64;
const MIN_RUN: usize = 2;

pub(super) fn write(recipe: &mut RecipeBuilder, layer: &Layer, tiling: &Tiling) -> Result<()> {
    let (Tensors { x, y, .. }, filter) = (layer.pass.tensors, layer.filter);
    let (x, dy) = (recipe.coalesced(x, layer.layout)?, recipe.coalesced(y, layer.layout)?);
    let (items, tiles) = (layer.vectors(tiling) * tiling.steps(), layer.tiles(tiling));
    let across = layer.layout == Layout::ChannelsLast;
    let least_items = if across { items.min(FILTER_VECTORS).next_power_of_two() } else { 1 };
    let team = tiles.div_ceil(MIN_RUN).min(BLOCK / least_items).next_power_of_two();
    let blocks = items.div_ceil(BLOCK / team);
    let threads = FILTER_THREADS[usize::from(tiling.results() >= LARGE_TILE)];
    let wanted = threads * layer.pass.context.device.multiprocessors / (blocks * BLOCK);
    let splits = wanted.clamp(tiles.div_ceil(team * MAX_RUN), tiles.div_ceil(team * MIN_RUN));

    let ([members, _], wide) = (layer.channels(), filter.data_type.wide());
    let mut dw = filter;
    if splits > 1 {
        let dims = [&[splits.saturating_mul(members)], &filter.desc.dims()[1..]].concat();
        dw = recipe.scratch(TensorDesc::new(dims, Layout::ChannelsLast)?, wide);
    }
    let index = tiling.index_type(&[x, dy, dw], tiles);
    let [x, dy] = [x, dy].map(|tensor| tiling.volume(tensor, false));
    let (sums, (dimensions, dimension_fields)) = (tiling.volume(dw, true), tiling.dimensions());
    let name = format!(
        "DepthwiseFilter<{index}, {}, {}, {}, {}, {}, {dimensions}>",
        cuda_type(wide),
        tiling.lanes,
        x.0,
        dy.0,
        sums.0
    );
    let teams = Arguments::new()
        .size("bits", team.ilog2() as usize)
        .size("across", across.into())
        .divisor("tiles", blocks);
    let mut arguments = Arguments::new()
        .nested("x", x.1)
        .nested("dy", dy.1)
        .nested("dw", sums.1)
        .size("items", items)
        .size("tiles", tiles)
        .size("splits", splits)
        .divisor("vectors", layer.vectors(tiling))
        .divisor("members", members)
        .divisor("group_inputs", layer.group_inputs)
        .divisor("group_outputs", layer.group_outputs)
        .nested("teams", teams);
    arguments.append(dimension_fields);
    let grid = LaunchShape::blocks(blocks.saturating_mul(splits));
    let shape = LaunchShape { block: [BLOCK, 1, 1], ..grid };
    recipe.kernel(KernelCall { code: Code::new(&FILTER_GRADIENT, name), shape, arguments });
    if splits > 1 {
        join(recipe, dw, filter);
    }
    Ok(())
}

/// Adds up the filters in `partials`.
fn join(recipe: &mut RecipeBuilder, partials: Region, filter: Region) {
    let (count, index) = (filter.desc.len(), index_type([partials, filter]));
    let (splits, axes) = (partials.desc.len() / count, filter.desc.spatial().len());
    let name = format!("JoinFilters<{index}, {}, {axes}>", cuda_type(filter.data_type));
    let arguments = Arguments::new()
        .input("partials", partials)
        .size("splits", splits)
        .size("count", count)
        .nested("shape", window::shape(filter.desc.packed(Layout::ChannelsLast)))
        .nested("dw", window::strided(filter, true));
    let code = Code::new(&FILTER_GRADIENT, name);
    let lines = Lines { count, terms: splits, across: true };
    reduce(recipe, lines, &Reduction { code, arguments, index, spreads: false });
}
