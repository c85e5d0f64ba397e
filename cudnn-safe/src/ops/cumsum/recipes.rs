//! Calls of the kernel in `scan.cu`.

use super::CumSum;
use crate::{
    error::Result,
    ir::{
        Arguments, Buffer, Code, KernelCall, Location, RecipeBuilder, Region, Source, cuda_type,
        elementwise::Expr,
        index_type,
        kernels::lines::{LineSpace, MAX_LANES},
    },
    ops::reduce::REDUCTIONS,
};

static SCAN: Source = Source { text: include_str!("scan.cu"), includes: &[&REDUCTIONS] };

/// Enough blocks to fill any GPU.
const BLOCKS: usize = 1024;

/// Segments read their line twice. Only this many, of this many rounds each, repay that.
const MIN_SEGMENTS: usize = 4;
const MIN_ROUNDS: usize = 4;

/// The widest sum.
const TOTAL_BYTES: usize = 8;

/// Writes the running sums of `x`, which has elements, to `y`.
pub(in crate::ops) fn scan(
    recipe: &mut RecipeBuilder,
    CumSum { dim, exclusive, reverse }: CumSum,
    x: Region,
    y: Region,
) -> Result<()> {
    let space = LineSpace::new(x, &|other| other == dim, &[y.desc], MAX_LANES);
    let lines = space.lines();
    // More terms to a thread would scatter a warp's accesses, unless they run across the lines.
    let terms = if lines.across { 4 } else { 2 };
    let teams = space.teams(terms);
    let all_rounds = lines.terms.div_ceil(terms * teams.size);

    let wanted = (BLOCKS / teams.tiles()).min(all_rounds / MIN_ROUNDS);
    let bytes = lines.count * space.lines_per_item() * wanted * TOTAL_BYTES;
    let splits = wanted >= MIN_SEGMENTS && recipe.has_room_for(bytes);
    let (rounds, totals) = match splits {
        true => (all_rounds.div_ceil(wanted), (recipe.reserve(bytes), bytes)),
        false => (all_rounds, (Location::NULL, 0)),
    };
    let segments = all_rounds.div_ceil(rounds);

    let input = space.functor(&[Expr::Tensor(x)], x.data_type)?;
    let (output, output_fields) = space.output(y);
    let arguments = Arguments::new()
        .nested("space", space.arguments())
        .nested("teams", teams.arguments())
        .size("rounds", rounds)
        .size("segments", segments)
        .size("exclusive", exclusive.into())
        .untyped("totals", Buffer { location: totals.0, bytes: totals.1, written: true })
        .nested("input", input.arguments)
        .nested("output", output_fields);
    for only_totals in splits.then_some(true).into_iter().chain([false]) {
        let name = format!(
            "Scan<{}, Wide<{}>, {terms}, {reverse}, {only_totals}, {}, {}, {output}>",
            index_type([x, y]),
            cuda_type(x.data_type),
            space.type_name(),
            input.code.type_name
        );
        let code = Code::new(&SCAN, name).using(&input.code);
        recipe.kernel(KernelCall {
            code,
            shape: teams.shape(segments),
            arguments: arguments.clone(),
        });
    }
    Ok(())
}
