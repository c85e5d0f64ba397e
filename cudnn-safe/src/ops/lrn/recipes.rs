//! Calls of the reduction in `lrn.cu`.

use super::description::{ALPHA, BETA, K, Lrn};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, Recipe, RecipeBuilder, RecipeContext, Region, Source, cuda_type,
        elementwise::Expr,
        index_type,
        kernels::{
            lines::{LINES, LineSpace},
            reduce::{Lines, REDUCE, Reduction, reduce},
        },
        port::{DX, DY, X, Y},
    },
};

static LRN: Source = Source { text: include_str!("lrn.cu"), includes: &[&REDUCE, &LINES] };

pub(super) fn forward(lrn: &Lrn, context: RecipeContext) -> Result<Recipe> {
    let x = || Expr::Tensor(context.operand(X));
    let y = x() * base(lrn).power(-Expr::Scalar(BETA));
    context.recipe(|recipe| sum_windows(recipe, lrn.window(), x() * x(), y, context.operand(Y)))
}

pub(super) fn backward(lrn: &Lrn, context: RecipeContext) -> Result<Recipe> {
    let [x, dy] = [X, DY].map(|port| move || Expr::Tensor(context.operand(port)));
    let dx = context.operand(DX);
    context.recipe(|recipe| {
        let bases = recipe.scratch(dx.desc.packed(dx.desc.layout()), dx.data_type.wide());
        sum_windows(recipe, lrn.window(), x() * x(), base(lrn), bases)?;

        let direct = dy() * Expr::Tensor(bases).power(-Expr::Scalar(BETA));
        let terms = direct.clone() * x() / Expr::Tensor(bases);
        let through_bases = x() * Expr::Fused * Expr::Scalar(ALPHA) * Expr::Scalar(BETA);
        let gradient = direct - through_bases * (2.0 / lrn.size as f64);
        sum_windows(recipe, lrn.mirrored_window(), terms, gradient, dx)
    })
}

/// What is raised to the power, from a window's sum of squares.
fn base(lrn: &Lrn) -> Expr<Region> {
    Expr::Fused * Expr::Scalar(ALPHA) * (lrn.size as f64).recip() + Expr::Scalar(K)
}

/// Writes `epilogue` to `output`. In it, [`Expr::Fused`] is the sum of `terms` over the window.
fn sum_windows(
    recipe: &mut RecipeBuilder,
    window: [usize; 2],
    terms: Expr<Region>,
    epilogue: Expr<Region>,
    output: Region,
) -> Result<()> {
    let tensors = [terms.tensors(), epilogue.tensors(), vec![&output]].concat();
    let descs: Vec<_> = tensors.iter().map(|tensor| tensor.desc).collect();
    let (index, wide) = (index_type(tensors.into_iter().copied()), output.data_type.wide());
    let space = LineSpace::new(output, &|dim| dim == 1, &descs, 1);
    let Lines { count, terms: channels, across } = space.lines();
    let [before, after] = window.map(|reach| reach.min(channels));

    let terms = space.functor_in("terms", terms, wide)?;
    let epilogue = space.functor_in("epilogue", epilogue, wide)?;
    let (output_type, output_fields) = space.output(output);
    let name = format!(
        "ChannelWindow<{index}, {}, {}, {}, {}, {output_type}>",
        cuda_type(wide),
        space.type_name(),
        terms.code.type_name,
        epilogue.code.type_name
    );
    let code = Code::new(&LRN, name).using(&terms.code).using(&epilogue.code);
    let arguments = Arguments::new()
        .nested("space", space.arguments())
        .divisor("faster", if across { count } else { channels })
        .size("before", before)
        .size("after", after)
        .nested("terms", terms.arguments)
        .nested("epilogue", epilogue.arguments)
        .nested("output", output_fields);
    let windows = Lines { count: output.desc.len(), terms: before + 1 + after, across: true };
    reduce(recipe, windows, &Reduction { code, arguments, index, spreads: false });
    Ok(())
}
