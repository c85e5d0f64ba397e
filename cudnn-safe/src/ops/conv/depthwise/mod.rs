//! Depthwise convolution on kernels of our own, in all three passes.

mod convolve;
mod filter_gradient;
mod layer;
mod table;
#[cfg(test)]
pub(in crate::ops) mod tests;
mod tiling;

use self::layer::Layer;
use super::pass::Pass;
use crate::{
    ir::{Recipe, cudnn::ConvPass},
    shape::Layout,
};

/// Adds a recipe for each tile to `others`: in their place or before them where ours are the
/// faster, else after.
/// Returns whether the pass is one for these kernels.
pub(super) fn add_recipes(pass: &Pass, others: &mut Vec<Recipe>) -> bool {
    let Some(layer) = Layer::new(pass).filter(|_| !pass.context.policy.require_cudnn) else {
        return false;
    };
    let ours = recipes(&layer);
    let fits = |recipe: &Recipe| recipe.scratch_bytes <= pass.context.policy.workspace_limit;
    if layer.is_far_faster() && ours.iter().any(fits) {
        others.clear();
    }
    let at = if layer.beats_cudnn() { 0 } else { others.len() };
    others.splice(at..at, ours);
    true
}

/// One whose scratch would be larger than any tensor is left out.
fn recipes(layer: &Layer) -> Vec<Recipe> {
    let (context, tilings) = (layer.pass.context, layer.tilings());
    if layer.pass.kind == ConvPass::BackwardFilter {
        let write = |tiling| context.recipe(|recipe| filter_gradient::write(recipe, layer, tiling));
        return tilings.iter().flat_map(write).collect();
    }
    let transposes = convolve::should_transpose_filter(layer);
    let other_way = (layer.layout == Layout::ChannelsLast).then_some((&tilings[0], !transposes));
    let write = |(tiling, transposes)| {
        context.recipe(|recipe| convolve::write(recipe, layer, tiling, transposes))
    };
    tilings.iter().map(|tiling| (tiling, transposes)).chain(other_way).flat_map(write).collect()
}
