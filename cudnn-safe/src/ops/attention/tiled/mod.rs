//! Attention on our own kernels. They take any strides and any depth, and need no workspace.

use super::{
    operands::{OPERANDS, Operands, has_aligned_rows, matrices, or_null},
    ports::{DBIAS, DK, DQ, DV, K, Q, V},
};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, KernelCall, LaunchShape, Port, Recipe, Region, Source, cuda_type,
        elementwise::max_lanes,
        kernels::WARP_SHUFFLES,
        port::{DY, Y},
    },
    shape::DataType,
};

static TILES: Source =
    Source { text: include_str!("tiles.cuh"), includes: &[&OPERANDS, &WARP_SHUFFLES] };
static SCORES: Source = Source { text: include_str!("scores.cuh"), includes: &[&TILES] };
static FORWARD: Source = Source { text: include_str!("forward.cu"), includes: &[&SCORES] };
static BACKWARD: Source = Source { text: include_str!("backward.cu"), includes: &[&SCORES] };

/// The threads along a side of a block.
const THREADS: usize = 16;

/// The tiles of sums that a block has registers for. A wider result is split between blocks.
const MAX_PANELS: usize = 2;

/// CUDA's limit. A block takes several jobs if there are more.
const MAX_BLOCKS: usize = i32::MAX as usize;

/// The pass that writes the outputs among `operands`.
pub(super) fn recipe(operands: &Operands) -> Result<Recipe> {
    let kernels = Kernels::new(operands)?;
    operands.context.recipe(|recipe| {
        operands.reseed(recipe);
        if operands.has(DBIAS) {
            recipe.kernel(kernels.bias_gradient()?);
        } else if operands.has(DQ) {
            recipe.kernel(kernels.gradients("QueryGradient", &[DQ])?);
            recipe.kernel(kernels.gradients("KeyValueGradients", &[DK, DV])?);
        } else {
            recipe.kernel(kernels.forward()?);
        }
        Ok(())
    })
}

struct Kernels<'a> {
    operands: &'a Operands<'a>,
    /// The template arguments of `Tiles`.
    tiles: String,
    /// The rows in a tile, and the columns.
    side: usize,
}

impl<'a> Kernels<'a> {
    fn new(operands: &'a Operands<'a>) -> Result<Self> {
        let data_type = operands.context.operand(Q).data_type;
        let (lanes, mut vector) = (max_lanes(data_type.wide()), true);
        for port in [Q, K, V, Y, DY, DQ, DK, DV].into_iter().filter(|&port| operands.has(port)) {
            vector &= has_aligned_rows(operands.by_head(port)?, lanes);
        }
        let tiles = format!("{}, {vector}", cuda_type(data_type));
        Ok(Self { operands, tiles, side: THREADS * lanes })
    }

    fn forward(&self) -> Result<KernelCall> {
        let y = self.operands.by_head(Y)?;
        let arguments = Arguments::new()
            .nested("scores", self.scores()?)
            .nested("y", matrices(y, true))
            .nested("log_sum_exp", self.operands.log_sum_exp_rows(true)?);
        Ok(self.in_panels(&FORWARD, "Attend", arguments, &[y]))
    }

    fn gradients(&self, name: &str, ports: &[Port]) -> Result<KernelCall> {
        let (mut arguments, mut outputs) = (self.score_gradients()?, Vec::new());
        for &port in ports {
            let output = self.operands.by_head(port)?;
            arguments = arguments.nested(port.0, matrices(output, true));
            outputs.push(output);
        }
        Ok(self.in_panels(&BACKWARD, name, arguments, &outputs))
    }

    fn bias_gradient(&self) -> Result<KernelCall> {
        let (dbias, sizes) = (self.operands.context.operand(DBIAS), self.operands.sizes);
        let dims = dbias.desc.dims();
        let arguments = self
            .score_gradients()?
            .nested("dbias", matrices(dbias, true))
            .size("batches", sizes.batch / dims[0])
            .size("heads", sizes.heads / dims[1]);
        let code = Code::new(&BACKWARD, format!("BiasGradient<{}>", self.tiles));
        Ok(self.call(code, arguments, dbias, sizes.keys.div_ceil(self.side)))
    }

    /// A kernel that sums its `outputs`, which differ only in their widths, in panels.
    fn in_panels(
        &self,
        source: &'static Source,
        name: &str,
        arguments: Arguments,
        outputs: &[Region],
    ) -> KernelCall {
        let width = outputs.iter().map(|output| output.desc.dims()[3]).fold(1, usize::max);
        let panels = width.div_ceil(self.side).min(MAX_PANELS);
        let code = Code::new(source, format!("{name}<{}, {panels}>", self.tiles));
        let mut call = self.call(code, arguments, outputs[0], width.div_ceil(panels * self.side));
        // A second block computes while the first waits for its tiles.
        call.shape.min_resident_blocks = (panels * outputs.len() <= MAX_PANELS).then_some(2);
        call
    }

    /// With a job for each of the `parts` of each tile of rows in `output`.
    fn call(&self, code: Code, arguments: Arguments, output: Region, parts: usize) -> KernelCall {
        let dims = output.desc.dims();
        let tiles = dims[2].div_ceil(self.side);
        let count = dims[0] * dims[1] * tiles * parts;
        let jobs = Arguments::new()
            .size("count", count)
            .size("parts", parts)
            .size("tiles", tiles)
            .size("heads", dims[1]);
        let shape = LaunchShape::blocks(count.min(MAX_BLOCKS));
        KernelCall { code, shape, arguments: arguments.nested("jobs", jobs) }
    }

    /// A `Scores`.
    fn scores(&self) -> Result<Arguments> {
        let Operands { attention, sizes, .. } = self.operands;
        let (dropout, seed) = self.operands.dropout().unzip();
        Ok(self
            .operands
            .score_inputs()?
            .nested("reaches", self.operands.reaches()?)
            .size("heads", sizes.heads)
            .size("group", sizes.group())
            .real("scale", attention.scale_for(*sizes))
            .input("seed", or_null(seed, DataType::I64)?)
            .real("probability", dropout.map_or(0.0, |dropout| dropout.probability.0))
            .real("dropout_scale", dropout.map_or(1.0, |dropout| dropout.scale())))
    }

    /// The `ScoreGradients` that each backward kernel starts with.
    fn score_gradients(&self) -> Result<Arguments> {
        let fields = self
            .operands
            .inputs(Arguments::new().nested("scores", self.scores()?), &[Y, DY])?
            .nested("log_sum_exp", self.operands.log_sum_exp_rows(false)?);
        Ok(Arguments::new().nested("gradients", fields))
    }
}
