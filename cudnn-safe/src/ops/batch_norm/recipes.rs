//! Batch normalisation, as sums over each channel and an elementwise step.
//!
//! cuDNN's own calls for it are deprecated, and its engines take only some types and layouts.

use super::ports::{
    BIAS, DSCALE, DSHIFT, EPSILON, FOLDED_BIAS, FOLDED_W, MEAN, MOMENTUM, RUNNING_MEAN,
    RUNNING_VARIANCE, SCALE, SHIFT, VARIANCE, W,
};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, Recipe, RecipeBuilder, RecipeContext, Region, Source, cuda_type,
        elementwise::{Expr, Input},
        index_type,
        kernels::{
            lines::{LineSpace, MAX_LANES, assign_by_channel},
            reduce::Reduction,
        },
        port::{DX, DY, X, Y},
    },
    ops::{
        activation::Activation,
        conv::Conv,
        reduce::{REDUCTIONS, TOTAL_BYTES, sum_lines},
    },
    shape::{Layout, TensorDesc},
};

static BATCH_NORM: Source =
    Source { text: include_str!("batch_norm.cu"), includes: &[&REDUCTIONS] };

pub(super) fn inference() -> Expr<Input> {
    normalize(Expr::input(X), [RUNNING_MEAN, RUNNING_VARIANCE, SCALE, SHIFT].map(Expr::per_channel))
}

pub(super) fn training(context: RecipeContext) -> Result<Recipe> {
    context.recipe(|recipe| {
        let y = context.operand(Y);
        let x = recipe.coalesced(context.operand(X), y.desc.layout())?;
        let [mean, variance] = take_statistics(recipe, x)?;
        let weights = [mean, variance, context.operand(SCALE), context.operand(SHIFT)];
        let normalised = normalize(Expr::Tensor(x), per_channel(weights, x)?);
        assign_by_channel(y, normalised).map(|call| recipe.kernel(call))
    })
}

/// Writes the batch's mean and variance, which it returns, and updates the running ones.
pub(super) fn take_statistics(recipe: &mut RecipeBuilder, x: Region) -> Result<[Region; 2]> {
    let (layout, index, wide) = (Layout::ChannelsFirst, index_type([x]), x.data_type.wide());
    let [mean, variance] = [MEAN, VARIANCE].map(|port| recipe.output(port, layout));
    let space = LineSpace::new(x, &|dim| dim != 1, &[], MAX_LANES);
    let input = space.functor(&[Expr::Tensor(x)], wide)?;
    let types = [index, cuda_type(wide), &space.type_name(), &input.code.type_name].join(", ");
    let code = Code::new(&BATCH_NORM, format!("BatchMoments<{types}>")).using(&input.code);
    let count = values_per_channel(x.desc) as f64;
    let arguments = Arguments::new()
        .nested("space", space.arguments())
        .nested("input", input.arguments)
        .output("mean", mean)
        .output("variance", variance)
        .output("running_mean", recipe.state(RUNNING_MEAN, layout)?)
        .output("running_variance", recipe.state(RUNNING_VARIANCE, layout)?)
        .real("share", count.recip())
        .real("unbiased_share", (count - 1.0).recip())
        .scalar("momentum", MOMENTUM);
    let reduction = Reduction { code, arguments, index, spreads: false };
    space.reduce(recipe, x.data_type, &reduction, TOTAL_BYTES);
    Ok([mean, variance])
}

pub(super) fn backward(
    context: RecipeContext,
    training: bool,
    activation: Activation,
) -> Result<Recipe> {
    context.recipe(|recipe| {
        let (dx, zero) = (context.operand(DX), Expr::Constant(0.0));
        let layout = dx.desc.layout();
        let totals = [DSCALE, DSHIFT].map(|port| recipe.output(port, layout));
        if dx.desc.is_empty() {
            return totals.into_iter().try_for_each(|total| recipe.assign(total, &zero));
        }
        let x = recipe.coalesced(context.operand(X), layout)?;
        let mut gradient = Expr::Tensor(recipe.coalesced(context.operand(DY), layout)?);
        let [mean, variance, scale] =
            per_channel([MEAN, VARIANCE, SCALE].map(|port| context.operand(port)), x)?;
        let inverse = inverse_deviation(variance.clone());
        let standardised = (Expr::Tensor(x) - mean.clone()) * inverse.clone();
        if let Some(shift) = context.optional(SHIFT) {
            let [shift] = per_channel([shift], x)?;
            let y = normalize(Expr::Tensor(x), [mean, variance, scale.clone(), shift]);
            gradient = activation.gradient_expr(y, gradient);
        }

        let [dscale, dshift] = totals.map(|total| total.per_channel(x.desc.dims()));
        let (dscale, dshift) = (dscale?, dshift?);
        let sums =
            vec![(gradient.clone() * standardised.clone(), dscale), (gradient.clone(), dshift)];
        sum_lines(recipe, x, sums, 1)?;
        if training {
            // Each input also moves the batch's mean and variance.
            let share = (values_per_channel(x.desc) as f64).recip();
            let mean_of = |total| Expr::Tensor(total) * Expr::Constant(share);
            gradient = gradient - mean_of(dshift) - standardised * mean_of(dscale);
        }
        assign_by_channel(dx, gradient * (inverse * scale)).map(|call| recipe.kernel(call))
    })
}

fn values_per_channel(desc: TensorDesc) -> usize {
    desc.len() / desc.dims()[1]
}

pub(super) fn fold(context: RecipeContext, conv: Conv) -> Result<Recipe> {
    context.recipe(|recipe| {
        let layout = Layout::ChannelsFirst;
        let (w, folded) = (recipe.input(W, layout)?, recipe.output(FOLDED_W, layout));
        // The filter's first dimension is split by group. A transposed filter has its output
        // channels in its second.
        let (groups, rows, columns) =
            (conv.groups, w.desc.dims()[0] / conv.groups, w.desc.dims()[1]);
        let split = TensorDesc::new([&[groups, rows, columns], w.desc.spatial()].concat(), layout)?;
        let channels = if conv.transposed { [groups, 1, columns] } else { [groups, rows, 1] };
        let channels = TensorDesc::new(channels, layout)?.broadcast_at(0, split.dims())?;
        let scale = Expr::Tensor(recipe.input(SCALE, layout)?.view(channels));
        let variance = Expr::Tensor(recipe.input(RUNNING_VARIANCE, layout)?.view(channels));
        let scaled = Expr::Tensor(w.view(split)) * scale * inverse_deviation(variance);
        recipe.assign(folded.view(split), &scaled)?;

        let bias = context.optional(BIAS).map_or(Expr::Constant(0.0), |_| Expr::input(BIAS));
        let weights = [RUNNING_MEAN, RUNNING_VARIANCE, SCALE, SHIFT].map(Expr::input);
        recipe.elementwise(FOLDED_BIAS, &normalize(bias, weights))
    })
}

fn normalize<T>(x: Expr<T>, [mean, variance, scale, shift]: [Expr<T>; 4]) -> Expr<T> {
    (x - mean) * (inverse_deviation(variance) * scale) + shift
}

fn inverse_deviation<T>(variance: Expr<T>) -> Expr<T> {
    (variance + Expr::Scalar(EPSILON)).rsqrt()
}

/// Vectors, each repeated over `x`.
fn per_channel<const N: usize>(mut vectors: [Region; N], x: Region) -> Result<[Expr<Region>; N]> {
    for vector in &mut vectors {
        *vector = vector.per_channel(x.desc.dims())?;
    }
    Ok(vectors.map(Expr::Tensor))
}
