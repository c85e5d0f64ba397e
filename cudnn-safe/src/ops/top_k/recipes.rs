//! Calls of the kernels in `sort.cu`: a tournament in which only the first `k` of a run go on.

use super::description::TopK;
use crate::ir::{
    Arguments, Buffer, Code, KernelCall, LaunchShape, RecipeBuilder, Region, Source, cuda_type,
    index_type,
    kernels::lines::{LINES, LineSpace},
};

static SORT: Source = Source { text: include_str!("sort.cu"), includes: &[&LINES] };

/// The entries that a block sorts in shared memory.
const TILE: usize = 2048;

/// One launch. Each line comes out of it as `runs` sorted runs of `keep` entries.
#[derive(Clone, Copy)]
struct Pass {
    method: Method,
    /// The entries in each line that it is given.
    length: usize,
    runs: usize,
    keep: usize,
}

#[derive(Clone, Copy)]
enum Method {
    SortPieces { width: usize },
    MergeRuns { run: usize },
}

impl Pass {
    fn sorting(length: usize, k: usize) -> Self {
        let width = length.next_power_of_two().min(TILE);
        let (runs, keep) = (length.div_ceil(width), k.min(width));
        Self { method: Method::SortPieces { width }, length, runs, keep }
    }

    /// Sorting again is quicker than merging if it drops most entries.
    fn next(self, k: usize) -> Option<Self> {
        let (length, method) = (self.output_length(), Method::MergeRuns { run: self.keep });
        match self.runs {
            1 => None,
            _ if k <= TILE / 4 => Some(Self::sorting(length, k)),
            runs => {
                Some(Self { method, length, runs: runs.div_ceil(2), keep: k.min(2 * self.keep) })
            }
        }
    }

    fn output_length(self) -> usize {
        self.runs * self.keep
    }

    /// The kernel's name and first template arguments, its shape, and its own fields.
    fn kernel(self, lines: usize, types: &str) -> (String, LaunchShape, Arguments) {
        let Self { method, length, runs, keep } = self;
        match method {
            Method::SortPieces { width } => (
                format!("SortPieces<{types}, {TILE}"),
                LaunchShape::blocks((lines * runs).div_ceil(TILE / width)),
                Arguments::new()
                    .size("pieces", lines * runs)
                    .size("length", length)
                    .size("width_bits", width.ilog2() as usize)
                    .size("run_bits", keep.next_power_of_two().ilog2() as usize)
                    .size("keep", keep)
                    .divisor("pieces_in_line", runs),
            ),
            Method::MergeRuns { run } => (
                format!("MergeRuns<{types}"),
                LaunchShape::threads(lines * runs * 2 * run),
                Arguments::new()
                    .size("count", lines * runs * 2 * run)
                    .size("length", length)
                    .size("keep", keep)
                    .divisor("run_length", run)
                    .divisor("runs_in_line", 2 * runs),
            ),
        }
    }
}

/// Writes the top of `x` to `values` and `indices`, which have elements.
pub(in crate::ops) fn select(
    recipe: &mut RecipeBuilder,
    TopK { k, dim, largest }: TopK,
    x: Region,
    values: Region,
    indices: Region,
) {
    let space = LineSpace::new(x, &|other| other == dim, &[values.desc, indices.desc], 1);
    let (lines, element) = (space.lines().count, cuda_type(x.data_type));
    let first = Pass::sorting(x.desc.dims()[dim], k);
    let passes: Vec<_> = std::iter::successors(Some(first), |pass| pass.next(k)).collect();
    // Padding makes the merged lines longer than those of `x`, though never four times as long.
    let index = if x.desc.len() < 1 << 28 { index_type([x, values, indices]) } else { "i64" };

    let elements = Arguments::new()
        .nested("space", space.arguments())
        .input("x", x)
        .nested("strides", space.stride_arguments(x.desc))
        .size("largest", largest.into());
    let results = Arguments::new()
        .nested("elements", elements.clone())
        .output("values", values)
        .output("indices", indices)
        .nested("value_strides", space.stride_arguments(values.desc))
        .nested("index_strides", space.stride_arguments(indices.desc));
    let elements = (format!("Elements<{element}, {}>", space.type_name()), elements);
    let results = (format!("Results<{element}, {}>", space.type_name()), results);

    // The passes take turns to write two buffers.
    let entry_bytes = 2 * x.data_type.bytes().max(size_of::<u32>());
    let buffers = [0, 1].map(|turn| {
        let writers = passes[..passes.len() - 1].iter().skip(turn).step_by(2);
        let length = writers.map(|pass| pass.output_length()).max().unwrap_or(0);
        let bytes = (lines * length).saturating_mul(entry_bytes).min(isize::MAX as usize);
        (recipe.reserve(bytes), bytes)
    });
    let entries = |writer: usize, written: bool| {
        let (location, bytes) = buffers[writer % 2];
        let fields = Arguments::new()
            .untyped("entries", Buffer { location, bytes, written })
            .size("length", passes[writer].output_length());
        (format!("Entries<{element}, {written}>"), fields)
    };

    for (number, pass) in passes.iter().enumerate() {
        let source = if number == 0 { elements.clone() } else { entries(number - 1, false) };
        let sink = if pass.runs == 1 { results.clone() } else { entries(number, true) };
        let (head, shape, fields) = pass.kernel(lines, &format!("{index}, {element}"));
        recipe.kernel(KernelCall {
            code: Code::new(&SORT, format!("{head}, {}, {}>", source.0, sink.0)),
            shape,
            arguments: fields.nested("source", source.1).nested("sink", sink.1),
        });
    }
}
