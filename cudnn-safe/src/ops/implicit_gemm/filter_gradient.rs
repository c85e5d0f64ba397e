//! The call of the kernel in `filter_gradient.cu`, and the sum of the gradients that it leaves.

use super::patches::{CHUNK, MAX_TERMS, PATCHES, Patches, Workload, has_channels_last};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, KernelCall, LaunchShape, Recipe, RecipeBuilder, RecipeContext, Region,
        Source, cuda_type,
        elementwise::{Expr, lanes_dividing},
        index_type,
    },
    ops::reduce::sum_lines,
    shape::{DataType, Layout, TensorDesc},
};

static FILTER_GRADIENT: Source =
    Source { text: include_str!("filter_gradient.cu"), includes: &[&PATCHES] };

/// The pixels in a stage, and the filters or the terms in one of its panels.
const SIDE: usize = 64;
const STAGES: usize = 4;

/// The most elements that the shares' gradients may have together.
const MAX_PARTIALS: usize = 1 << 26;

/// `dw = dyᵀ · patches`.
pub(in crate::ops) struct FilterGradient {
    pub(in crate::ops) patches: Patches,
    pub(in crate::ops) dy: Region,
    pub(in crate::ops) dw: Region,
}

/// The work of one block.
#[derive(Clone, Copy, PartialEq)]
struct Tile {
    /// The panels of terms, beside its one of filters.
    panels: usize,
    /// The shares that the pixels are cut into.
    splits: usize,
}

impl FilterGradient {
    pub(in crate::ops) fn workload(&self) -> Workload {
        self.patches.workload(self.dy.desc.dims()[1])
    }

    /// One for each tile that is worth trying, with the likely fastest first. There is none unless
    /// the kernel can run it, and the options allow that.
    pub(in crate::ops) fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        let suits = context.device.architecture == 90
            && !context.policy.require_cudnn
            && self.patches.are_readable()
            && has_channels_last(self.dy)
            && index_type([self.dy]) == "i32";
        let mut tiles = if suits { self.tiles(context.device.multiprocessors) } else { Vec::new() };
        if context.policy.tuning_budget.is_zero() {
            tiles.truncate(1);
        }
        tiles.into_iter().map(|tile| context.recipe(|recipe| self.write(recipe, tile))).collect()
    }

    fn tiles(&self, multiprocessors: usize) -> Vec<Tile> {
        let Workload { pixels, groups, outputs, depth } = self.workload();
        let (stages, mut tiles) = (pixels.div_ceil(SIDE), Vec::new());
        // Channels that are read one by one need more threads to wait for them.
        let waves = if self.patches.inputs() < CHUNK { [2, 1] } else { [1, 2] };
        for (panels, waves) in [(2, waves[0]), (1, 2), (1, 1), (2, waves[1])] {
            let blocks = self.blocks(Tile { panels, splits: 1 });
            let splits =
                (waves * multiprocessors / blocks).min(stages / 2).max(pixels.div_ceil(MAX_TERMS));
            let tile = Tile { panels, splits: stages.div_ceil(stages.div_ceil(splits)) };
            let fits = (groups * outputs * depth).saturating_mul(tile.splits) <= MAX_PARTIALS;
            if fits && depth > (panels - 1) * SIDE && !tiles.contains(&tile) {
                tiles.push(tile);
            }
        }
        tiles
    }

    fn blocks(&self, tile: Tile) -> usize {
        self.grid(tile).iter().product::<usize>() * tile.splits
    }

    /// The tiles of terms, the tiles of filters, and the groups.
    fn grid(&self, Tile { panels, .. }: Tile) -> [usize; 3] {
        let Workload { groups, outputs, depth, .. } = self.workload();
        [depth.div_ceil(SIDE * panels), outputs.div_ceil(SIDE), groups]
    }

    fn write(&self, recipe: &mut RecipeBuilder, tile: Tile) -> Result<()> {
        let (&Self { patches, dy, dw }, last) = (self, Layout::ChannelsLast);
        let dy = recipe.stage_input(dy, dy.desc.packed(last), dy.data_type)?;
        let dw = recipe.stage_output(dw, dw.desc.packed(last), dw.data_type);
        let (filters, inputs) = (dy.desc.dims()[1], patches.inputs());
        if tile.splits == 1 && inputs.is_multiple_of(CHUNK) {
            recipe.kernel(self.call(tile, dy, dw));
            return Ok(());
        }
        let taps = patches.axes[0].window * patches.axes[1].window;
        let rows = |length| TensorDesc::new([filters * taps, length], Layout::ChannelsFirst);
        let padded = rows(inputs.next_multiple_of(CHUNK))?;
        let all = TensorDesc::new([&[tile.splits], padded.dims()].concat(), Layout::ChannelsFirst)?;
        let partials = recipe.scratch(all, DataType::F32);
        recipe.kernel(self.call(tile, dy, partials));
        let partials = partials.narrow(2, 0..inputs)?;
        let total = dw.view(rows(inputs)?.broadcast_to(partials.desc.dims())?);
        sum_lines(recipe, partials, vec![(Expr::Tensor(partials), total)], 1)
    }

    fn call(&self, tile: Tile, dy: Region, sums: Region) -> KernelCall {
        let (Workload { pixels, outputs, depth, .. }, panels) = (self.workload(), tile.panels);
        let [column_tiles, row_tiles, groups] = self.grid(tile);
        let name = format!(
            "FilterGradient<{}, {panels}, {STAGES}, {}, {}, {}>",
            cuda_type(dy.data_type),
            self.patches.settings(),
            lanes_dividing(outputs, CHUNK),
            cuda_type(sums.data_type)
        );
        KernelCall {
            code: Code::new(&FILTER_GRADIENT, name),
            shape: LaunchShape {
                block: [128, 1, 1],
                dynamic_shared_bytes: STAGES * (1 + panels) * SIDE * SIDE * 2,
                min_resident_blocks: Some(2),
                ..LaunchShape::blocks(self.blocks(tile))
            },
            arguments: Arguments::new()
                .nested("patches", self.patches.arguments())
                .input("dy", dy)
                .output("sums", sums)
                .size("outputs", outputs)
                .size("depth", depth)
                .size("share", pixels.div_ceil(SIDE).div_ceil(tile.splits))
                .divisor("column_tiles", column_tiles)
                .divisor("row_tiles", row_tiles)
                .divisor("groups", groups),
        }
    }
}
