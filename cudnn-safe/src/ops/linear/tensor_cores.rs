//! A linear layer as an [`ImplicitGemm`], whose pixels are its rows.

use crate::{
    error::Result,
    ir::{Recipe, RecipeContext, Region, elementwise::Expr},
    ops::implicit_gemm::{ImplicitGemm, Patches, Workload},
    shape::{Axis, Layout, TensorDesc},
};

/// Adds recipes to `others`, which are cuBLASLt's: before them where ours should be the faster,
/// else after.
pub(super) fn add_recipes(
    context: RecipeContext,
    [x, w, y]: [Region; 3],
    epilogue: &Expr<Region>,
    others: &mut Vec<Recipe>,
) -> Result<()> {
    let is_whole = w.aligned && w.desc.is_packed(Layout::ChannelsFirst) && !w.desc.is_empty();
    let fits = is_whole && y.desc.rank() <= 4;
    let Some(library) = others.first().filter(|_| fits) else { return Ok(()) };

    let epilogue = epilogue
        .try_map(&mut |term| as_images(term.view(term.desc.broadcast_to(y.desc.dims())?)))?;
    let (x, w, y) = (as_images(x)?, as_images(w)?, as_images(y)?);
    let axes = [2, 3].map(|dim| y.desc.dims()[dim]).map(|size| Axis {
        input: size,
        output: size,
        ..Axis::UNIT
    });
    let patches = Patches { x, axes, groups: 1, flipped: false };
    let product = ImplicitGemm { patches, w, y, prologue: None, epilogue };
    if product.suits(context) {
        let at = if beats(product.workload(), library) { 0 } else { others.len() };
        others.splice(at..at, product.recipes(&Recipe::default(), context)?);
    }
    Ok(())
}

/// cuBLASLt's product is the faster, unless it is narrow or takes a second launch. On an H100, 6,272
/// rows from 384 features to 1,536 with GELU take 20 µs against 25, and 100,352 rows from 384 to 96
/// take 42 against 48.
fn beats(Workload { pixels, outputs, depth, .. }: Workload, library: &Recipe) -> bool {
    let is_narrow = outputs.min(depth) <= 128 && pixels >= 1024;
    is_narrow || (library.steps.len() > 1 && depth <= 768)
}

/// The last dimension as the channels, and those before it as the images, rows and columns.
fn as_images(tensor: Region) -> Result<Region> {
    let arrange = |values: &[usize], unit| {
        let (leading, last) = values.split_at(values.len() - 1);
        let mut all = [leading, &[unit; 3][leading.len()..]].concat();
        all.insert(1, last[0]);
        all
    };
    let (dims, strides) = (arrange(tensor.desc.dims(), 1), arrange(tensor.desc.strides(), 0));
    Ok(tensor.view(TensorDesc::with_strides(&dims, &strides)?))
}
