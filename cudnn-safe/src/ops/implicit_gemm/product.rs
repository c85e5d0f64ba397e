//! The call of the kernel in `product.cu`.

use std::slice;

use super::{
    patches::{CHUNK, PATCHES, Patches, Workload, has_channels_last},
    tiles::Tile,
};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, KernelCall, LaunchShape, Recipe, RecipeContext, Region, Source, Step,
        cuda_type,
        elementwise::{Expr, Functor, IndexSpace, lanes_dividing},
        index_type,
    },
    shape::Layout,
};

static PRODUCT: Source = Source { text: include_str!("product.cu"), includes: &[&PATCHES] };

/// `y = epilogue(prologue(patches) · wᵀ)`.
pub(in crate::ops) struct ImplicitGemm {
    pub(in crate::ops) patches: Patches,
    /// Aligned, and packed with channels last.
    pub(in crate::ops) w: Region,
    /// It has rank 4.
    pub(in crate::ops) y: Region,
    /// What to make of each element of the input, which is [`Expr::Fused`] in it.
    pub(in crate::ops) prologue: Option<Expr<Region>>,
    pub(in crate::ops) epilogue: Expr<Region>,
}

impl ImplicitGemm {
    /// Whether the kernel can run it, and the options allow that.
    pub(in crate::ops) fn suits(&self, context: RecipeContext) -> bool {
        let read = self.prologue.iter().chain([&self.epilogue]).flat_map(Expr::tensors);
        context.device.architecture >= 80
            && !context.policy.require_cudnn
            && self.patches.are_readable()
            && has_channels_last(self.y)
            && index_type(read.copied().chain([self.w, self.y])) == "i32"
            && (self.prologue.is_none() || self.patches.are_whole_pixels())
    }

    pub(in crate::ops) fn workload(&self) -> Workload {
        self.patches.workload(self.y.desc.dims()[1])
    }

    /// `staging` followed by the kernel, for each tile that is worth trying, with the likely fastest
    /// first. It [suits](Self::suits) the kernel.
    pub(in crate::ops) fn recipes(
        &self,
        staging: &Recipe,
        context: RecipeContext,
    ) -> Result<Vec<Recipe>> {
        let mut tiles = Tile::all_for(self.workload(), context.device);
        if context.policy.tuning_budget.is_zero() {
            tiles.truncate(1);
        }
        let recipe = |tile| {
            let mut recipe = staging.clone();
            recipe.steps.push(Step::Kernel(self.call(tile)?));
            Ok(recipe)
        };
        tiles.into_iter().map(recipe).collect()
    }

    /// The kernel with the first of those tiles.
    pub(in crate::ops) fn likely_fastest(&self, context: RecipeContext) -> Result<KernelCall> {
        self.call(Tile::all_for(self.workload(), context.device)[0])
    }

    /// Whether to start with the last pixels, which the kernel before has left in the L2 cache. The
    /// next layer then finds the first ones there, as long as the two do not both run backwards.
    /// Only a layer that reads more than it writes does, and few of those follow each other.
    fn runs_backwards(&self) -> bool {
        self.patches.x.desc.len() > self.y.desc.len()
    }

    /// A tensor of the epilogue that is as large as the result, and packed.
    fn residual(&self) -> Option<Region> {
        self.epilogue.tensors().into_iter().copied().find(|tensor| {
            (tensor.desc.dims(), tensor.data_type) == (self.y.desc.dims(), self.y.data_type)
                && tensor.desc.is_packed(Layout::ChannelsLast)
        })
    }

    fn call(&self, tile: Tile) -> Result<KernelCall> {
        let (&Self { patches, w, y, .. }, workload) = (self, self.workload());
        let output = index_space(y, lanes_dividing(workload.outputs, CHUNK));
        let epilogue = Functor::new(slice::from_ref(&self.epilogue), y.data_type, &output)?;
        let prologue = match &self.prologue {
            Some(expr) => {
                let input = index_space(patches.x, CHUNK);
                Functor::new(slice::from_ref(expr), y.data_type, &input)?.within("prologue")
            }
            None => Functor {
                code: Code::new(&PRODUCT, "Unchanged".into()),
                arguments: Arguments::new().size("unused", 0),
            },
        };
        let (access, y_fields) = output.access(y, true);
        let (first_pixel, pixel_step) = match self.runs_backwards() {
            true => {
                (workload.pixels.saturating_sub(1) / tile.rows * tile.rows, -(tile.rows as isize))
            }
            false => (0, tile.rows as isize),
        };
        let name = format!(
            "ImplicitGemm<{}, {}, {}, {}, {access}, {}, {}>",
            cuda_type(y.data_type),
            tile.type_name(workload),
            patches.settings(),
            output.lanes,
            prologue.code.type_name,
            epilogue.code.type_name
        );
        Ok(KernelCall {
            code: Code::new(&PRODUCT, name).using(&prologue.code).using(&epilogue.code),
            shape: LaunchShape {
                block: [2 * tile.rows, 1, 1],
                cluster: tile.splits,
                dynamic_shared_bytes: tile.shared_bytes(workload),
                min_resident_blocks: Some(tile.resident_blocks()),
                ..LaunchShape::blocks(tile.blocks(workload))
            },
            arguments: Arguments::new()
                .nested("patches", patches.arguments())
                .input("w", w)
                .nested("y", y_fields)
                .input("residual", self.residual().unwrap_or(Region::null(y.desc, y.data_type)))
                .size("outputs", workload.outputs)
                .size("share", tile.share(workload))
                .size("stages", tile.stages_used(workload))
                .size("first_pixel", first_pixel)
                .offset("pixel_step", pixel_step)
                .divisor("splits", tile.splits)
                .divisor("column_tiles", workload.outputs.div_ceil(tile.columns))
                .divisor("groups", workload.groups)
                .nested("prologue", prologue.arguments)
                .nested("epilogue", epilogue.arguments),
        })
    }
}

/// Its coordinates are the channel, the column, the row and the image.
fn index_space(like: Region, lanes: usize) -> IndexSpace {
    let coordinates = Layout::ChannelsLast.order(4).map(|dim| vec![dim]).collect();
    IndexSpace { over: like.desc.packed(Layout::ChannelsLast), coordinates, lanes }
}
