//! The passes of a convolution on our tensor-core kernels.

use super::{
    pass::{Pass, Tensors},
    phases, rules,
    transposed_filter::transposed_filter,
};
use crate::{
    error::Result,
    ir::{Recipe, RecipeBuilder, Region, cudnn::ConvPass, elementwise::Expr},
    ops::implicit_gemm::{FilterGradient, ImplicitGemm, Patches},
    shape::{Axis, Layout},
};

/// Adds recipes to `others`, which are cuDNN's: before them where ours should be the faster, else
/// after. A `prologue` takes the place of the input.
pub(super) fn add_recipes(
    pass: &Pass,
    prologue: Option<&Expr<Region>>,
    others: &mut Vec<Recipe>,
) -> Result<()> {
    // What cuDNN is not given is too large for these kernels too, or is nearly all padding.
    let (Some(library), Ok(axes)) = (others.first(), pass.axes[..].try_into()) else {
        return Ok(());
    };
    let (Tensors { x, w, y }, context) = (pass.tensors, pass.context);
    let patches = Patches { x, axes, groups: pass.conv.groups, flipped: false };
    let (recipes, workload) = if pass.kind == ConvPass::BackwardFilter {
        let gradient = FilterGradient { patches: patches.merging_rows(), dy: y, dw: w };
        (gradient.recipes(context)?, gradient.workload())
    } else if pass.kind == ConvPass::BackwardData && pass.is_strided() {
        let Some((recipe, workload)) = phases::recipe(pass, axes)? else { return Ok(()) };
        (vec![recipe], workload)
    } else {
        let mut described = None;
        let staging = context.recipe(|recipe| {
            describe(recipe, pass, patches, prologue).map(|product| described = product)
        })?;
        let Some(product) = described.filter(|product| product.suits(context)) else {
            return Ok(());
        };
        (product.recipes(&staging, context)?, product.workload())
    };
    let at = if rules::prefers_our_tensor_cores(pass, workload, library.steps.len()) {
        0
    } else {
        others.len()
    };
    others.splice(at..at, recipes);
    Ok(())
}

/// The forward pass, or a data pass of stride 1, if it is a product. It adds the steps that stage its tensors.
fn describe(
    recipe: &mut RecipeBuilder,
    pass: &Pass,
    patches: Patches,
    prologue: Option<&Expr<Region>>,
) -> Result<Option<ImplicitGemm>> {
    let (Tensors { x, w, y }, last) = (pass.tensors, Layout::ChannelsLast);
    let (patches, w, y) = if pass.kind == ConvPass::Forward {
        (patches, recipe.stage_input(w, w.desc.packed(last), w.data_type)?, y)
    } else {
        let axes = patches.axes.map(|axis| Axis { input: axis.output, output: axis.input, ..axis });
        let exchanged = transposed_filter(recipe, w, patches.groups)?;
        (Patches { x: y, axes, flipped: true, ..patches }, exchanged, x)
    };
    let epilogue = pass.epilogue.coalesced(recipe, last)?.expr(Expr::Fused, y.desc)?;
    let product = ImplicitGemm { patches, w, y, prologue: None, epilogue };
    Ok(match prologue {
        Some(expr) => with_prologue(product, expr),
        None => Some(ImplicitGemm { patches: patches.merging_rows(), ..product }),
    })
}

/// The kernel fetches one whole tensor of the prologue as its input.
fn with_prologue(product: ImplicitGemm, prologue: &Expr<Region>) -> Option<ImplicitGemm> {
    let is_whole = |tensor: &&Region| {
        (tensor.desc.dims(), tensor.data_type)
            == (product.patches.x.desc.dims(), product.patches.x.data_type)
    };
    let (x, mut prologue) = (*prologue.tensors().into_iter().find(is_whole)?, prologue.clone());
    prologue.replace(&mut |part| {
        matches!(part, Expr::Tensor(tensor) if *tensor == x).then_some(Expr::Fused)
    });
    Some(ImplicitGemm {
        patches: Patches { x, ..product.patches },
        prologue: Some(prologue),
        ..product
    })
}
