//! The settings of an update.

use crate::error::{Result, ensure};

/// A rule that updates parameters from their gradients, with the arithmetic and the defaults of
/// `torch.optim`. [`Trainer::new`](crate::Trainer::new) checks its settings.
///
/// ```
/// let optimizer = cudnn_train::Optimizer::adamw(3e-4).weight_decay(0.05).clip_norm(1.0);
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Optimizer {
    pub(crate) rule: Rule,
    pub(crate) learning_rate: f64,
    /// SGD's momentum is the first.
    pub(crate) betas: [f64; 2],
    pub(crate) epsilon: f64,
    pub(crate) weight_decay: f64,
    pub(crate) max_norm: Option<f64>,
    pub(crate) batches: u32,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Rule {
    Sgd,
    Nesterov,
    Adam,
    AdamW,
}

impl Optimizer {
    /// Stochastic gradient descent. A `momentum` of zero keeps no state.
    pub const fn sgd(learning_rate: f64, momentum: f64) -> Self {
        Self { rule: Rule::Sgd, betas: [momentum, 0.0], ..Self::adam(learning_rate) }
    }

    /// As [`sgd`](Self::sgd), with Nesterov's momentum.
    pub const fn nesterov(learning_rate: f64, momentum: f64) -> Self {
        Self { rule: Rule::Nesterov, ..Self::sgd(learning_rate, momentum) }
    }

    /// Adam, whose weight decay is added to the gradient.
    pub const fn adam(learning_rate: f64) -> Self {
        let (rule, betas, epsilon) = (Rule::Adam, [0.9, 0.999], 1e-8);
        Self { rule, learning_rate, betas, epsilon, weight_decay: 0.0, max_norm: None, batches: 1 }
    }

    /// AdamW, whose weight decay shrinks the weights directly, and is 0.01 by default.
    pub const fn adamw(learning_rate: f64) -> Self {
        Self { rule: Rule::AdamW, weight_decay: 0.01, ..Self::adam(learning_rate) }
    }

    /// How slowly Adam's averages of the gradient and of its square move: 0.9 and 0.999 by default.
    /// For SGD, the first is the momentum.
    pub const fn betas(self, first: f64, second: f64) -> Self {
        Self { betas: [first, second], ..self }
    }

    /// What Adam adds to its denominator: 10⁻⁸ by default.
    pub const fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// The weight decay, which [a factor](crate::Parameters::scale_weight_decay) can change for some
    /// parameters.
    pub const fn weight_decay(self, weight_decay: f64) -> Self {
        Self { weight_decay, ..self }
    }

    /// Scales the gradients down to this Euclidean norm over all, as `clip_grad_norm_` does.
    pub const fn clip_norm(self, max_norm: f64) -> Self {
        Self { max_norm: Some(max_norm), ..self }
    }

    /// Updates once for this many batches, with the mean of their gradients.
    pub const fn accumulate(self, batches: u32) -> Self {
        Self { batches, ..self }
    }

    pub(crate) fn check(&self) -> Result<()> {
        require_amount("learning rate", self.learning_rate)?;
        require_amount("epsilon", self.epsilon)?;
        require_amount("weight decay", self.weight_decay)?;
        require_amount("largest norm", self.max_norm.unwrap_or(0.0))?;
        for beta in self.betas {
            ensure!((0.0..1.0).contains(&beta), "the momentum or beta {beta} must be 0 to under 1");
        }
        ensure!(self.batches > 0, "an update must accumulate at least one batch");
        Ok(())
    }
}

pub(crate) fn require_amount(what: &str, value: f64) -> Result<()> {
    let is_valid = value >= 0.0 && (value as f32).is_finite();
    ensure!(is_valid, "the {what} {value} must be finite and not negative");
    Ok(())
}
