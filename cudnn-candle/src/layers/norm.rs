//! Layer, RMS and group normalisation.

use candle_core::{DType, Module, Result, Tensor, bail};
use candle_nn::{Activation, Init, LayerNormConfig, VarBuilder};

use super::activation::Epilogue;
use crate::call::Call;

/// Stands in for [`candle_nn::LayerNorm`], and always has a gradient.
#[derive(Clone, Debug)]
pub struct LayerNorm(candle_nn::LayerNorm);

impl LayerNorm {
    /// A norm over the last dimension, with these weights.
    pub fn new(weight: Tensor, bias: Tensor, eps: f64) -> Self {
        Self(candle_nn::LayerNorm::new(weight, bias, eps))
    }

    /// As [`new`](Self::new), with no bias.
    pub fn new_no_bias(weight: Tensor, eps: f64) -> Self {
        Self(candle_nn::LayerNorm::new_no_bias(weight, eps))
    }

    /// As [`new_no_bias`](Self::new_no_bias), where the mean is not subtracted.
    pub fn rms_norm(weight: Tensor, eps: f64) -> Self {
        Self(candle_nn::LayerNorm::rms_norm(weight, eps))
    }

    /// The factor of each element.
    pub fn weight(&self) -> &Tensor {
        self.0.weight()
    }

    /// The offset of each element.
    pub fn bias(&self) -> Option<&Tensor> {
        self.0.bias()
    }

    /// What is added to the variance under the square root.
    pub fn eps(&self) -> f64 {
        self.0.eps()
    }

    /// Whether the mean is subtracted.
    pub fn remove_mean(&self) -> bool {
        self.0.remove_mean()
    }
}

impl From<candle_nn::LayerNorm> for LayerNorm {
    fn from(norm: candle_nn::LayerNorm) -> Self {
        Self(norm)
    }
}

impl Module for LayerNorm {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let call = match self.remove_mean() {
            true => Call::new(cudnn_safe::LayerNorm::new(1).epsilon(self.eps()), "x", x),
            false => Call::new(cudnn_safe::RmsNorm::new(1).epsilon(self.eps()), "x", x),
        };
        call.input("scale", self.weight()).input("shift", self.bias()).run(|wants_gradient| {
            let Some(bias) = self.bias().filter(|_| self.remove_mean()) else {
                return Some(self.0.forward(x));
            };
            // candle's kernel for this case has no gradient, no `f64` and no strides, and says
            // nothing of the first.
            let is_packed = self.weight().is_contiguous() && bias.is_contiguous();
            Some(
                match !wants_gradient && x.dtype() != DType::F64 && is_packed && x.elem_count() > 0
                {
                    true => self.0.forward(x),
                    false => candle_nn::LayerNorm::new_no_bias(self.weight().clone(), self.eps())
                        .forward(x)
                        .and_then(|y| y.broadcast_add(bias)),
                },
            )
        })
    }
}

/// As [`candle_nn::layer_norm()`].
pub fn layer_norm<C: Into<LayerNormConfig>>(
    size: usize,
    config: C,
    weights: VarBuilder<'_>,
) -> Result<LayerNorm> {
    candle_nn::layer_norm(size, config, weights).map(LayerNorm)
}

/// As [`candle_nn::layer_norm_no_bias`].
pub fn layer_norm_no_bias(size: usize, eps: f64, weights: VarBuilder<'_>) -> Result<LayerNorm> {
    candle_nn::layer_norm_no_bias(size, eps, weights).map(LayerNorm)
}

/// Stands in for [`candle_nn::RmsNorm`], and always has a gradient.
#[derive(Clone, Debug)]
pub struct RmsNorm(LayerNorm);

impl RmsNorm {
    /// A norm over the last dimension, with this weight.
    pub fn new(weight: Tensor, eps: f64) -> Self {
        Self(LayerNorm::rms_norm(weight, eps))
    }

    /// The same norm under the other name.
    pub fn into_inner(self) -> LayerNorm {
        self.0
    }

    /// The factor of each element.
    pub fn weight(&self) -> &Tensor {
        self.0.weight()
    }

    /// What is added to the mean square under the square root.
    pub fn eps(&self) -> f64 {
        self.0.eps()
    }

    /// The same as `forward`. In candle only this one has a gradient.
    pub fn forward_diff(&self, x: &Tensor) -> Result<Tensor> {
        self.0.forward(x)
    }
}

impl From<candle_nn::RmsNorm> for RmsNorm {
    fn from(norm: candle_nn::RmsNorm) -> Self {
        Self(LayerNorm(norm.into_inner()))
    }
}

impl Module for RmsNorm {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        self.0.forward(x)
    }
}

/// As [`candle_nn::rms_norm`].
pub fn rms_norm(size: usize, eps: f64, weights: VarBuilder<'_>) -> Result<RmsNorm> {
    candle_nn::rms_norm(size, eps, weights).map(Into::into)
}

/// Stands in for [`candle_nn::GroupNorm`].
#[derive(Clone, Debug)]
pub struct GroupNorm {
    builtin: candle_nn::GroupNorm,
    description: cudnn_safe::GroupNorm,
    weight: Tensor,
    bias: Tensor,
    epilogue: Epilogue,
}

impl GroupNorm {
    /// A norm with these weights, one of each for each channel.
    pub fn new(
        weight: Tensor,
        bias: Tensor,
        num_channels: usize,
        num_groups: usize,
        eps: f64,
    ) -> Result<Self> {
        if num_groups == 0 {
            bail!("a group norm needs one group at least")
        }
        Ok(Self {
            builtin: candle_nn::GroupNorm::new(
                weight.clone(),
                bias.clone(),
                num_channels,
                num_groups,
                eps,
            )?,
            description: cudnn_safe::GroupNorm::new(num_groups).epsilon(eps),
            weight,
            bias,
            epilogue: Epilogue::default(),
        })
    }

    /// Applies `activation` after the bias, in the same kernel.
    #[must_use]
    pub fn with_activation(self, activation: Activation) -> Self {
        Self { epilogue: Epilogue(Some(activation)), ..self }
    }
}

impl Module for GroupNorm {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let Self { builtin, description, weight, bias, epilogue } = self;
        let call = Call::new(description.activation(epilogue.fused()), "x", x);
        let builtin = |_| (x.rank() > 2).then(|| epilogue.builtin(&builtin.forward(x)?));
        epilogue.finish(&call.input("scale", weight).input("shift", bias).run(builtin)?)
    }
}

/// As [`candle_nn::group_norm()`].
pub fn group_norm(
    num_groups: usize,
    num_channels: usize,
    eps: f64,
    weights: VarBuilder<'_>,
) -> Result<GroupNorm> {
    let load = |name, start| weights.get_with_hints(num_channels, name, Init::Const(start));
    GroupNorm::new(load("weight", 1.0)?, load("bias", 0.0)?, num_channels, num_groups, eps)
}
