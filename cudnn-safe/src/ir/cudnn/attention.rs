//! An attention in the form that cuDNN's fused engines take.

use crate::ir::Region;

/// Its tensors are `[batch, heads, length, head size]`. Their rows are contiguous and aligned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FusedAttention {
    pub(crate) q: Region,
    pub(crate) k: Region,
    pub(crate) v: Region,
    /// This and the next are read by a gradient, and otherwise written. A gradient takes `y`
    /// divided by dropout's scale.
    pub(crate) y: Region,
    /// Packed, with a head size of 1.
    pub(crate) log_sum_exp: Option<Region>,
    pub(crate) scale: f64,
    /// Packed. The batch and the heads may be 1, and so may the queries outside a gradient.
    pub(crate) bias: Option<Region>,
    /// Of the queries and of the keys, as `i32` of `[batch, 1, 1, 1]`. cuDNN trusts their values.
    pub(crate) lengths: Option<[Region; 2]>,
    pub(crate) causal: Option<Diagonal>,
    /// What `lengths` and `causal` put in the place of a score.
    pub(crate) hidden_score: f64,
    pub(crate) dropout: Option<DropoutMask>,
    pub(crate) gradient: Option<FusedGradient>,
}

/// The corner of the scores that a causal mask's diagonal runs through.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum Diagonal {
    TopLeft,
    BottomRight,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct DropoutMask {
    /// A one or a zero for each score.
    pub(crate) kept: Region,
    pub(crate) scale: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct FusedGradient {
    pub(crate) dy: Region,
    pub(crate) dq: Region,
    pub(crate) dk: Region,
    pub(crate) dv: Region,
    /// Scratch like `log_sum_exp`, for the product of each row of `y` with its gradient.
    pub(crate) row_products: Region,
    /// Scratch in `f32`, in which atomics add up `dq`. Without it the engines are deterministic,
    /// and keep the gradient of every score in their workspace.
    pub(crate) dq_sums: Option<Region>,
}
