//! Scaled dot-product attention.

use candle_core::{D, Result, Tensor};

use crate::{call::Call, types::wide};

/// Scaled dot-product attention, `softmax(scale · q kᵀ + bias) v`, as PyTorch defines it. On a GPU
/// the scores are never stored.
///
/// | tensor | dimensions | |
/// |---|---|---|
/// | `q` | `[batch, heads, queries, depth]` | |
/// | `k` | `[batch, key heads, keys, depth]` | Each head serves `heads / key heads` neighbouring heads of `q`. |
/// | `v` | `[batch, key heads, keys, value depth]` | |
/// | `bias` | any that broadcast to `[batch, heads, queries, keys]` | −∞ hides a key. A query that sees none gives zeros. |
///
/// ```
/// use candle_core::{DType, Device, Tensor};
///
/// let x = Tensor::ones((2, 7, 4, 16), DType::F32, &Device::Cpu)?.transpose(1, 2)?;
/// let y = cudnn_candle::Attention::new().causal().forward(&x, &x, &x, None)?;
/// assert_eq!(y.dims(), [2, 4, 7, 16]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Attention {
    scale: Option<f64>,
    causal: Option<Diagonal>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Diagonal {
    TopLeft,
    BottomRight,
}

impl Attention {
    /// Every query sees every key, and the scale is `1 / sqrt(depth)`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what the products of queries and keys are multiplied by.
    pub fn scale(self, scale: f64) -> Self {
        Self { scale: Some(scale), ..self }
    }

    /// Lets query `i` see only the keys up to `i`.
    pub fn causal(self) -> Self {
        Self { causal: Some(Diagonal::TopLeft), ..self }
    }

    /// Lets query `i` see only the keys up to `i + keys − queries`, as decoding from a cache needs.
    pub fn causal_bottom_right(self) -> Self {
        Self { causal: Some(Diagonal::BottomRight), ..self }
    }

    /// Attends from the queries `q` to the keys `k`, and averages the values `v`.
    ///
    /// If all four tensors want a gradient, candle's own operations run, which store the scores.
    pub fn forward(
        &self,
        q: &Tensor,
        k: &Tensor,
        v: &Tensor,
        bias: Option<&Tensor>,
    ) -> Result<Tensor> {
        let plain = cudnn_safe::Attention::new();
        let scaled = self.scale.map_or(plain, |scale| plain.scale(scale));
        let attention = match self.causal {
            None => scaled,
            Some(Diagonal::TopLeft) => scaled.causal(),
            Some(Diagonal::BottomRight) => scaled.causal_bottom_right(),
        };
        let trains = [q, k, v].into_iter().chain(bias).any(Tensor::track_op);
        let operation = if trains { attention.training() } else { attention.into() };
        let is_empty = [q, k, v].iter().any(|x| x.elem_count() == 0);
        let call = Call::new(operation, "q", q).input("k", k).input("v", v).input("bias", bias);
        call.run(|_| (!is_empty).then(|| self.builtin(q, k, v, bias)))
    }

    fn builtin(&self, q: &Tensor, k: &Tensor, v: &Tensor, bias: Option<&Tensor>) -> Result<Tensor> {
        let ((batch, heads, queries, depth), (_, key_heads, keys, _)) = (q.dims4()?, k.dims4()?);
        let dtype = wide(q.dtype());
        let widen = |x: &Tensor| x.to_dtype(dtype)?.contiguous();
        // The heads that share their keys are one long run of queries.
        let grouped = |x: Tensor| x.reshape((batch, key_heads, heads / key_heads * queries, ()));
        let ungrouped = |x: Tensor| x.reshape((batch, heads, queries, ()));

        let scale = self.scale.unwrap_or((depth as f64).sqrt().recip());
        let mut scores = (ungrouped(grouped(widen(q)?)?.matmul(&widen(k)?.t()?)?)? * scale)?;
        if let Some(bias) = bias {
            scores = scores.broadcast_add(&widen(bias)?)?;
        }
        if let Some(diagonal) = self.causal {
            let [ahead, behind] =
                if diagonal == Diagonal::TopLeft { [0, 0] } else { [keys, queries] };
            let hidden = (0..queries * keys).map(|at| at % keys + behind > at / keys + ahead);
            let mask = hidden.map(|is_hidden| if is_hidden { f32::NEG_INFINITY } else { 0.0 });
            let mask = Tensor::from_vec(mask.collect(), (queries, keys), q.device())?;
            scores = scores.broadcast_add(&widen(&mask)?)?;
        }
        ungrouped(grouped(softmax_or_zeros(&scores)?)?.matmul(&widen(v)?)?)?.to_dtype(q.dtype())
    }
}

/// A row that is all −∞ gives zeros, where candle's softmax gives NaN.
fn softmax_or_zeros(scores: &Tensor) -> Result<Tensor> {
    let largest = scores.detach().max_keepdim(D::Minus1)?.maximum(f32::MIN)?;
    let weights = scores.broadcast_sub(&largest)?.exp()?;
    let sums = weights.sum_keepdim(D::Minus1)?;
    weights.broadcast_div(&(&sums + sums.detach().eq(0.0)?.to_dtype(sums.dtype())?)?)
}
