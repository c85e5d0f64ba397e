//! The mean and the deviation of each group, in scratch, and the kernels in `statistics.cu`.

use super::{
    description::{Norm, plus, scaled},
    operands::Operands,
    ports::{EPSILON, SHIFT},
};
use crate::{
    error::Result,
    ir::{
        Arguments, Buffer, Code, KernelCall, Ports, RecipeBuilder, Region, Source, cuda_type,
        elementwise::{Expr, lanes_dividing},
        index_type,
        kernels::{
            MOMENTS,
            lines::LINES,
            reduce::{Lines, REDUCE, Reduction, reduce_with_room},
        },
    },
};

static STATISTICS: Source =
    Source { text: include_str!("statistics.cu"), includes: &[&REDUCE, &LINES, &MOMENTS] };

/// The loads that a thread has in flight.
const TERMS: usize = 8;

/// A thread takes more rounds of them, up to a limit, once there are threads enough for any GPU.
const THREADS: usize = 1 << 18;
const MAX_ROUNDS: usize = 8;

/// A count, a mean and a sum of squares, in `f64`.
const PIECE_BYTES: usize = 24;

pub(super) struct Statistics {
    /// For each line: its group's rounded mean, what that lacks of the true one, and one over its
    /// deviation.
    pub(super) tensors: [Region; 3],
    x: Region,
    centred: bool,
}

impl Statistics {
    /// Room for those that another kernel writes.
    pub(super) fn reserve(
        norm: &Norm,
        operands: &Operands,
        recipe: &mut RecipeBuilder,
    ) -> Result<Self> {
        let mut scratch = || operands.per_line(recipe);
        let tensors = [scratch()?, scratch()?, scratch()?];
        Ok(Self { tensors, x: operands.x(), centred: norm.centred })
    }

    /// Adds the steps that compute them.
    pub(super) fn take(
        norm: &Norm,
        operands: &Operands,
        recipe: &mut RecipeBuilder,
    ) -> Result<Self> {
        let statistics = Self::reserve(norm, operands, recipe)?;
        let pieces = statistics.measure_pieces(operands, recipe)?;
        statistics.merge(pieces, recipe);
        Ok(statistics)
    }

    /// `(x − mean) / deviation`.
    pub(super) fn standardised(&self) -> Expr<Region> {
        let [mean, rest, inverse] = self.tensors.map(Expr::Tensor);
        let x = Expr::Tensor(self.x);
        if self.centred { (x - mean - rest) * inverse } else { x * inverse }
    }

    /// That times the scale, plus the shift. Weights that are the same all along a line cost
    /// nothing for each element.
    pub(super) fn affine(&self, operands: &Ports<Expr<Region>>) -> Expr<Region> {
        let [mean, rest, inverse] = self.tensors.map(Expr::Tensor);
        let (x, factor) = (Expr::Tensor(self.x), scaled(inverse, operands));
        if self.centred {
            (x - mean) * factor.clone() + plus(-rest * factor, operands, SHIFT)
        } else {
            plus(x * factor, operands, SHIFT)
        }
    }

    pub(super) fn inverse_deviation(&self) -> Expr<Region> {
        Expr::Tensor(self.tensors[2])
    }

    fn measure_pieces(&self, operands: &Operands, recipe: &mut RecipeBuilder) -> Result<Pieces> {
        let (space, numbers) = (operands.space()?, operands.line_numbers()?);
        let (lines, group_lines) = (space.lines(), operands.groups.lines);
        let rounds = (lines.count * lines.terms / (THREADS * TERMS)).clamp(1, MAX_ROUNDS);
        let teams = space.teams(rounds * TERMS);
        let segments = lines.terms.div_ceil(rounds * TERMS * teams.size);

        let neighbours = lines.across && space.strides(numbers)[0] == 1;
        let width = if neighbours { lanes_dividing(group_lines, space.lanes()) } else { 1 };
        let count = lines.count * space.lines_per_item();
        let bytes = (count / width * segments).saturating_mul(PIECE_BYTES);
        let buffer = Buffer { location: recipe.reserve(bytes), bytes, written: true };

        let wide = self.x.data_type.wide();
        let input = space.functor(&[Expr::Tensor(self.x)], wide)?;
        let name = format!(
            "MeasurePieces<{}, {}, {TERMS}, {}, {}, {}, {}>",
            index_type([self.x]),
            cuda_type(wide),
            self.centred,
            if lines.across { width } else { space.lanes() },
            space.type_name(),
            input.code.type_name
        );
        recipe.kernel(KernelCall {
            code: Code::new(&STATISTICS, name).using(&input.code),
            shape: teams.shape(segments),
            arguments: Arguments::new()
                .nested("space", space.arguments())
                .nested("teams", teams.arguments())
                .nested("line_numbers", space.stride_arguments(numbers))
                .size("rounds", rounds)
                .size("segments", segments)
                .nested("input", input.arguments)
                .untyped("pieces", buffer),
        });
        Ok(Pieces {
            buffer,
            groups: count / group_lines,
            sets: group_lines / width,
            width,
            segments,
        })
    }

    fn merge(&self, pieces: Pieces, recipe: &mut RecipeBuilder) {
        let Pieces { buffer, groups, sets, width, segments } = pieces;
        let lines = Lines { count: groups, terms: sets * segments, across: false };
        let ([mean, rest, inverse], index) = (self.tensors, index_type([self.x]));
        let name = format!("MergePieces<{index}, {}>", cuda_type(mean.data_type));
        let arguments = Arguments::new()
            .untyped("pieces", Buffer { written: false, ..buffer })
            .size("terms", lines.terms)
            .size("sets", sets)
            .size("width", width)
            .scalar("epsilon", EPSILON)
            .output("mean", mean)
            .output("rest", rest)
            .output("inverse", inverse);
        let code = Code::new(&STATISTICS, name);
        let reduction = Reduction { code, arguments, index, spreads: true };
        reduce_with_room(recipe, lines, &reduction, PIECE_BYTES);
    }
}

/// The moments of each segment of each set of `width` lines. A group has `sets` of those.
struct Pieces {
    buffer: Buffer,
    groups: usize,
    sets: usize,
    width: usize,
    segments: usize,
}
