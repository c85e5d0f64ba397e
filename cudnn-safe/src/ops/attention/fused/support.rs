//! Which attentions cuDNN's fused engines run, and in what forms.
//!
//! cuDNN itself checks little of this. The sources are the checks in NVIDIA's cudnn-frontend and in
//! PyTorch. What only some releases lack is in `plan/errata/attention.rs`.

use crate::{
    error::Result,
    ir::cudnn::{Diagonal, limits},
    ops::attention::{
        description::Sizes,
        operands::Operands,
        ports::{DQ, Q},
    },
};

/// A row is a whole number of 16-byte runs. Other depths are padded with zeros.
pub(in crate::ops::attention) const DEPTH_STEP: usize = 8;

/// The batches and the heads each lie along a dimension of the grid that has no more.
const MAX_GRID: usize = 65_535;

/// The keys that the gradient takes at once.
const KEY_TILE: usize = 128;

/// One way to describe an attention to cuDNN.
#[derive(Clone, Copy)]
pub(super) struct Form {
    pub(super) causal: Option<Diagonal>,
    /// Whether cuDNN is given lengths, even if they are only the tensors' dimensions.
    pub(super) with_lengths: bool,
    pub(super) hidden_score: f64,
}

/// The forms that suit the attention, those for the newest releases first.
pub(super) fn forms(operands: &Operands) -> Result<Vec<Form>> {
    let Sizes { queries, keys, .. } = operands.sizes;
    let (backward, has_bias) = (operands.has(DQ), operands.has_mask_or_bias());
    let has_padding = operands.has_padding();
    let causal = match operands.attention.causal {
        Some(Diagonal::BottomRight) if queries == 1 => None,
        Some(Diagonal::BottomRight) if queries == keys && !has_padding => Some(Diagonal::TopLeft),
        other => other,
    };
    require_supported(operands, causal)?;

    // Without lengths, half a tile of keys can give NaN: pytorch/pytorch#196678.
    let needs_lengths = has_padding || (backward && keys % KEY_TILE == KEY_TILE / 2);
    let mut forms =
        vec![Form { causal, with_lengths: needs_lengths, hidden_score: f64::NEG_INFINITY }];
    if backward && !needs_lengths && !keys.is_multiple_of(KEY_TILE) {
        forms.push(Form { with_lengths: true, ..forms[0] });
    }
    // A finite score would come to the top of a row that a bias has hidden.
    if (causal.is_some() || needs_lengths) && !has_bias {
        forms.push(Form { hidden_score: f32::MIN.into(), ..forms[0] });
    }
    Ok(forms)
}

fn require_supported(operands: &Operands, causal: Option<Diagonal>) -> Result<()> {
    let Operands { attention, context, sizes } = operands;
    let Sizes { batch, heads, queries, keys, .. } = *sizes;
    let (backward, dropout) = (operands.has(DQ), operands.dropout().map(|(dropout, _)| dropout));
    let (scale, architecture) = (attention.scale_for(*sizes) as f32, context.device.architecture);
    let depths = [sizes.depth, sizes.value_depth].map(|depth| depth.next_multiple_of(DEPTH_STEP));
    let max_depth = match (backward, architecture) {
        (true, 90) if matches!(depths, [192, 128] | [256, 256]) => 256,
        (false, _) if architecture == 90 || queries > 1 => 256,
        _ => 128,
    };
    let refusals = [
        (!context.operand(Q).data_type.is_half(), "it is not in f16 or bf16"),
        (architecture < 80, "the GPU is older than Ampere"),
        (depths.iter().any(|&depth| depth > max_depth), "its heads are too deep for this GPU"),
        (batch.max(heads) > MAX_GRID, "it has over 65,535 batches or heads"),
        // The engines find a row's maximum before they scale it.
        (!(scale.is_normal() && scale > 0.0), "its scale is not a positive f32"),
        (keys == 1, "it has a single key"),
        (
            queries == 1 && (backward || dropout.is_some() || causal.is_some()),
            "it has a single query, with a gradient, dropout or a causal mask",
        ),
        (
            causal == Some(Diagonal::BottomRight)
                && (operands.has_mask_or_bias() || dropout.is_some()),
            "it is causal from the bottom right, with a mask, a bias or dropout",
        ),
        (dropout.is_some_and(|dropout| dropout.scale() == 0.0), "it drops every weight"),
    ];
    for (refused, reason) in refusals {
        limits::require(!refused, format_args!("{reason}"))?;
    }
    Ok(())
}
