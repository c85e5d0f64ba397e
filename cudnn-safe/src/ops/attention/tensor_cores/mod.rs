//! The forward pass of a short attention, on a tensor-core kernel of our own.
//!
//! cuDNN's tiles are too large for a few keys, and it compiles for a second at each new shape.

use super::{
    fused::DEPTH_STEP,
    operands::{OPERANDS, Operands, has_aligned_rows, matrices},
    ports::{BIAS, K, MASK, Q, V},
};
use crate::{
    error::Result,
    ir::{
        Code, KernelCall, LaunchShape, Recipe, Region, Source, cuda_type, index_type,
        kernels::{ASYNC_COPIES, MMA, WARP_SHUFFLES},
        port::{DY, Y},
    },
};

static FORWARD: Source = Source {
    text: include_str!("forward.cu"),
    includes: &[&OPERANDS, &WARP_SHUFFLES, &ASYNC_COPIES, &MMA],
};

/// The queries of a block, and the keys that it takes at once.
const SIDE: usize = 64;
const THREADS: usize = 128;

/// The terms of one product on the tensor cores.
const STEP: usize = 16;

/// A deeper head would leave no registers for its sums.
const MAX_DEPTH: usize = 128;

/// With more keys, cuDNN is always the faster.
const MAX_KEYS: usize = 256;

/// The recipe, if the kernel can run this pass and should beat cuDNN.
pub(super) fn recipe(operands: &Operands) -> Result<Option<Recipe>> {
    let Operands { context, sizes, .. } = operands;
    let suits = context.device.architecture >= 80
        && !context.policy.require_cudnn
        && context.operand(Q).data_type.is_half()
        && !(operands.has(DY) || operands.has_empty() || operands.attention.dropout.is_some())
        && sizes.depth.max(sizes.value_depth) <= MAX_DEPTH
        && beats_cudnn(operands)
        && index_type(context.operands().map(|(_, region)| region)) == "i32";
    if !suits {
        return Ok(None);
    }
    let rows = [Q, K, V, Y].into_iter().map(|port| operands.by_head(port));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    let write =
        |lanes| context.recipe(|recipe| call(operands, lanes).map(|call| recipe.kernel(call)));
    lanes(&rows).map(write).transpose()
}

/// The times are in microseconds on an H200 with cuDNN 9.19.
fn beats_cudnn(Operands { context, sizes, .. }: &Operands) -> bool {
    // 30 against 162 for 3,072 heads of 49 tokens, with a bias.
    let has_one_tile = sizes.keys <= SIDE;
    // 6.3 against 7.2 for 12 heads of 197 tokens, but 34 against 26 for 384 heads.
    let blocks =
        sizes.batch.saturating_mul(sizes.heads).saturating_mul(sizes.queries.div_ceil(SIDE));
    let is_one_wave = blocks <= context.device.multiprocessors;
    // cuDNN would need padded copies.
    let is_odd = !(sizes.depth | sizes.value_depth).is_multiple_of(DEPTH_STEP);
    has_one_tile || (sizes.keys <= MAX_KEYS && (is_one_wave || is_odd))
}

/// The elements that are copied at once, if each row is contiguous.
fn lanes(rows: &[Region]) -> Option<usize> {
    let vector =
        [8, 4, 2].into_iter().find(|&lanes| rows.iter().all(|&x| has_aligned_rows(x, lanes)));
    vector.or(rows.iter().all(|x| x.desc.strides()[3] == 1).then_some(1))
}

fn call(operands: &Operands, lanes: usize) -> Result<KernelCall> {
    let Operands { attention, context, sizes } = operands;
    let (steps, tiles) =
        (sizes.depth.max(sizes.value_depth).div_ceil(STEP), sizes.queries.div_ceil(SIDE));
    let name = format!(
        "AttendOnTensorCores<{}, {steps}, {lanes}, {}, {}>",
        cuda_type(context.operand(Q).data_type),
        operands.has(MASK),
        operands.has(BIAS)
    );
    let tile_bytes = SIDE * (2 * STEP * steps + 16);
    let stages = sizes.keys.div_ceil(SIDE).min(2);
    Ok(KernelCall {
        code: Code::new(&FORWARD, name),
        shape: LaunchShape {
            block: [THREADS, 1, 1],
            dynamic_shared_bytes: (1 + 2 * stages) * tile_bytes,
            min_resident_blocks: Some(if steps <= 4 { 4 } else { 2 }),
            ..LaunchShape::blocks(sizes.batch * sizes.heads * tiles)
        },
        arguments: operands
            .score_inputs()?
            .nested("y", matrices(operands.by_head(Y)?, true))
            .nested("log_sum_exp", operands.log_sum_exp_rows(true)?)
            .nested("reaches", operands.reaches()?)
            .real("scale", attention.scale_for(*sizes))
            .divisor("tiles", tiles)
            .divisor("heads", sizes.heads)
            .divisor("group", sizes.group()),
    })
}
