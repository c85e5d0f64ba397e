//! Batch normalisation.

use std::ops::Deref;

use candle_core::{ModuleT, Result, Tensor};
use candle_nn::{BatchNormConfig, VarBuilder};

use crate::{call::Call, types::wide};

/// Stands in for [`candle_nn::BatchNorm`], which it dereferences to for its weights and settings.
#[derive(Clone, Debug)]
pub struct BatchNorm {
    builtin: candle_nn::BatchNorm,
    /// Only candle has a batch norm that leaves the mean in.
    removes_mean: bool,
}

macro_rules! constructors {
    ($($name:ident($($parameter:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("As [`candle_nn::BatchNorm::", stringify!($name), "`].")]
        pub fn $name(
            num_features: usize,
            running_mean: Tensor,
            running_var: Tensor,
            $($parameter: $type),*
        ) -> Result<Self> {
            let builtin =
                candle_nn::BatchNorm::$name(num_features, running_mean, running_var, $($parameter),*)?;
            Ok(Self { builtin, removes_mean: true })
        }
    )*};
}

impl BatchNorm {
    constructors! {
        new(weight: Tensor, bias: Tensor, eps: f64);
        new_no_bias(eps: f64);
        new_with_momentum(weight: Tensor, bias: Tensor, eps: f64, momentum: f64);
        new_no_bias_with_momentum(eps: f64, momentum: f64);
    }

    /// Normalises `x` by its own statistics, and blends those into the running ones.
    pub fn forward_train(&self, x: &Tensor) -> Result<Tensor> {
        self.forward_t(x, true)
    }
}

impl ModuleT for BatchNorm {
    fn forward_t(&self, x: &Tensor, train: bool) -> Result<Tensor> {
        if train && !self.removes_mean {
            return self.builtin.forward_t(x, train);
        }
        let norm = cudnn_safe::BatchNorm::new().epsilon(self.eps()).momentum(self.momentum());
        let (mean, variance) = (self.running_mean(), self.running_var());
        let widen = |weight: &Tensor| weight.to_dtype(wide(x.dtype()));
        let (scale, shift) = match self.weight_and_bias() {
            Some((weight, bias)) => (widen(weight)?, widen(bias)?),
            None => (widen(&mean.ones_like()?)?, widen(&mean.zeros_like()?)?),
        };
        let statistics;
        let call = if train {
            Call::new(norm.training(), "x", x)
                .state("running_mean", mean)
                .state("running_variance", variance)
        } else {
            statistics = [widen(&mean.detach())?, widen(&variance.detach())?];
            let [mean, variance] = &statistics;
            Call::new(norm, "x", x).input("running_mean", mean).input("running_variance", variance)
        };
        // candle trains with statistics of the wide type, and infers with those of the input's.
        let suits = mean.dtype() == if train { wide(x.dtype()) } else { x.dtype() };
        let suits = suits && self.weight_and_bias().is_none_or(|(w, _)| w.dtype() == x.dtype());
        call.input("scale", &scale)
            .input("shift", &shift)
            .run(|_| suits.then(|| self.builtin.forward_t(x, train)))
    }
}

impl Deref for BatchNorm {
    type Target = candle_nn::BatchNorm;

    fn deref(&self) -> &Self::Target {
        &self.builtin
    }
}

/// As [`candle_nn::batch_norm()`].
pub fn batch_norm<C: Into<BatchNormConfig>>(
    num_features: usize,
    config: C,
    weights: VarBuilder<'_>,
) -> Result<BatchNorm> {
    let config = config.into();
    let builtin = candle_nn::batch_norm(num_features, config, weights)?;
    Ok(BatchNorm { builtin, removes_mean: config.remove_mean })
}
