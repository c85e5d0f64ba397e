//! candle's activations, as the last step of another operation.

use candle_core::{Module, Result, Tensor};
use candle_nn::Activation as Candle;
use cudnn_safe::Activation as Fused;

/// The activation that follows an operation, if any does.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Epilogue(pub(super) Option<Candle>);

impl Epilogue {
    /// What the operation applies by itself.
    pub(super) fn fused(self) -> Fused {
        match self.0 {
            Some(Candle::Relu) => Fused::Relu,
            Some(Candle::Relu6) => Fused::ClippedRelu(6.0),
            Some(Candle::LeakyRelu(slope)) => Fused::LeakyRelu(slope),
            Some(Candle::Elu(alpha)) => Fused::Elu(alpha),
            Some(Candle::Gelu) => Fused::Gelu,
            Some(Candle::NewGelu | Candle::GeluPytorchTanh) => Fused::GeluTanh,
            Some(Candle::Silu | Candle::Swish) => Fused::Silu,
            Some(Candle::Sigmoid) => Fused::Sigmoid,
            Some(Candle::HardSigmoid) => Fused::HardSigmoid,
            Some(Candle::HardSwish) => Fused::HardSwish,
            Some(Candle::Mish) => Fused::Mish,
            Some(Candle::Relu2 | Candle::Swiglu) | None => Fused::Identity,
        }
    }

    /// The [fused](Self::fused) part, by candle's own operations.
    pub(super) fn builtin(self, y: &Tensor) -> Result<Tensor> {
        self.0.filter(|_| self.fused() != Fused::Identity).as_ref().forward(y)
    }

    /// The part that no operation applies by itself.
    pub(super) fn finish(self, y: &Tensor) -> Result<Tensor> {
        self.0.filter(|_| self.fused() == Fused::Identity).as_ref().forward(y)
    }
}
