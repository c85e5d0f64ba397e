//! Launches of the kernel in `reduce.cuh`, which every long sum and maximum goes through.

use super::{
    WARP,
    team::{TEAMS, Teams},
};
use crate::ir::{
    ALIGNMENT, Arguments, BLOCK, Buffer, Code, KernelCall, Location, RecipeBuilder, Source,
};

pub(crate) static REDUCE: Source = Source { text: include_str!("reduce.cuh"), includes: &[&TEAMS] };

/// Enough blocks to fill any GPU.
const BLOCKS: usize = 1024;

/// Enough blocks to keep the memory busy with loads of 16 bytes: two on each multiprocessor of an H200.
/// Each block of a long line leaves a total to join, and with twice as many a batch norm takes 5% longer.
const VECTOR_BLOCKS: usize = 264;

/// Enough blocks that most of a large GPU's multiprocessors have one.
const BUSY_BLOCKS: usize = 96;

/// The terms that each thread must have to repay a larger team: while the GPU has idle threads,
/// and then for a warp to read one line together.
const TERMS_FOR_TEAM: usize = 4;
const TERMS_FOR_WARP: usize = 16;

/// A thread with more terms repays a second launch: while most of the GPU is idle, and otherwise.
const TERMS_FOR_SPLIT: [usize; 2] = [16, 64];

/// The most terms that a thread adds up in two levels of runs.
const SHORT_TERMS: usize = 1024;

/// What such a thread is left with, unless the GPU is full before.
const TERMS_AFTER_SPLIT: usize = 8;

/// The least that neighbouring threads should read together, and the most that is of any use.
const BURST_BYTES: [usize; 2] = [64, 256];

/// The room for a partial total, unless a reduction asks for more.
const TOTAL_BYTES: usize = 16;

/// With such a total, the compiler must be told that two blocks share a multiprocessor. It would
/// otherwise leave room for one, or for three by reading the terms one after another.
const LARGE_TOTAL_BYTES: usize = 128;

/// Lines of terms, each of which gives one total.
#[derive(Clone, Copy)]
pub(crate) struct Lines {
    pub(crate) count: usize,
    /// A bound on the terms of one.
    pub(crate) terms: usize,
    /// Whether neighbouring lines, rather than neighbouring terms, are neighbours in memory.
    pub(crate) across: bool,
}

/// A reduction `R` of the kernel.
pub(crate) struct Reduction {
    pub(crate) code: Code,
    pub(crate) arguments: Arguments,
    /// The type of its indices.
    pub(crate) index: &'static str,
    /// Whether it hands each total back to every term of its line.
    pub(crate) spreads: bool,
}

pub(crate) fn reduce(recipe: &mut RecipeBuilder, lines: Lines, reduction: &Reduction) {
    reduce_with_room(recipe, lines, reduction, TOTAL_BYTES);
}

/// As [`reduce`], for a `Total` of up to `room` bytes.
pub(crate) fn reduce_with_room(
    recipe: &mut RecipeBuilder,
    lines: Lines,
    reduction: &Reduction,
    room: usize,
) {
    let teams = lines.teams(WARP);
    launch(recipe, lines, (teams, lines.splits(teams, BLOCKS)), reduction, room);
}

/// As [`reduce_with_room`], where each term is a vector of `bytes`. Fewer neighbouring lines then
/// make a burst, so a team can be larger, which may save the second launch.
pub(crate) fn reduce_vectors(
    recipe: &mut RecipeBuilder,
    (lines, bytes): (Lines, usize),
    reduction: &Reduction,
    room: usize,
) {
    let [narrow, wide] = BURST_BYTES.map(|burst| lines.teams((burst / bytes).clamp(1, WARP)));
    let blocks = if bytes >= ALIGNMENT { VECTOR_BLOCKS } else { BLOCKS };
    let splits = |teams| lines.splits(teams, blocks);
    let suffices = splits(wide) == 1 && wide.tiles() >= BUSY_BLOCKS;
    let teams = if suffices || splits(narrow) > 1 { wide } else { narrow };
    launch(recipe, lines, (teams, splits(teams)), reduction, room);
}

fn launch(
    recipe: &mut RecipeBuilder,
    lines: Lines,
    (teams, splits): (Teams, usize),
    reduction: &Reduction,
    room: usize,
) {
    let bytes = lines.count.saturating_mul(splits * room);
    let call = |stage, teams: Teams, terms: usize, segments: usize, partials| {
        let is_long = terms.div_ceil(teams.size * segments) > SHORT_TERMS;
        let name = format!(
            "Reduce<{}, {stage}, {}, {room}, {is_long}>",
            reduction.index, reduction.code.type_name
        );
        let mut call = reduction.call(name, teams, segments, partials);
        call.shape.min_resident_blocks = (room >= LARGE_TOTAL_BYTES).then_some(2);
        call
    };
    if splits == 1 || !recipe.has_room_for(bytes) {
        let unused = Buffer { location: Location::NULL, bytes: 0, written: true };
        return recipe.kernel(call("Whole", teams, lines.terms, 1, (unused, 1)));
    }
    let partials = (Buffer { location: recipe.reserve(bytes), bytes, written: true }, splits);
    let size = splits.next_power_of_two().min(BLOCK);
    let joiners = Teams { count: lines.count, size, across: false };
    recipe.kernel(call("Split", teams, lines.terms, splits, partials));
    recipe.kernel(call("Join", joiners, splits, 1, partials));
    if reduction.spreads {
        recipe.kernel(call("Spread", teams, lines.terms, splits, partials));
    }
}

impl Lines {
    /// The threads that share a line: enough to fill the GPU, while each warp reads memory that
    /// lies together and each thread has a few terms. If `across`, a block takes at least
    /// `neighbours` lines.
    fn teams(&self, neighbours: usize) -> Teams {
        let (least, most) = match self.across {
            true => (1, BLOCK / self.count.min(neighbours).next_power_of_two()),
            false => ((self.terms / TERMS_FOR_WARP).min(WARP).next_power_of_two(), BLOCK),
        };
        let wanted = (BLOCKS * BLOCK / self.count.max(1)).min(self.terms / TERMS_FOR_TEAM);
        let size = 1 << wanted.clamp(least, most).ilog2();
        Teams { count: self.count, size, across: self.across }
    }

    /// The teams that share each line, in up to `blocks` in all.
    fn splits(&self, teams: Teams, blocks: usize) -> usize {
        let (terms, most) = (self.terms / teams.size, (blocks / teams.tiles().max(1)).max(1));
        let repays = terms > TERMS_FOR_SPLIT[usize::from(teams.tiles() >= BUSY_BLOCKS)];
        if repays { (terms / TERMS_AFTER_SPLIT).min(most) } else { 1 }
    }
}

impl Reduction {
    /// Launches `segments` teams on each line. `partials` has room for `splits` totals for each.
    fn call(
        &self,
        name: String,
        teams: Teams,
        segments: usize,
        (partials, splits): (Buffer, usize),
    ) -> KernelCall {
        KernelCall {
            code: Code::new(&REDUCE, name).using(&self.code),
            shape: teams.shape(segments),
            arguments: Arguments::new()
                .untyped("partials", partials)
                .size("items", teams.count)
                .size("splits", splits)
                .nested("teams", teams.arguments())
                .nested("reduction", self.arguments.clone()),
        }
    }
}
