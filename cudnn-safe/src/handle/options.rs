//! The settings that decide which engine runs an operation.

use std::{path::PathBuf, time::Duration};

use crate::{backend::CacheFolder, ir::Policy};

/// How a [`Cudnn`](crate::Cudnn) chooses among the ways to run an operation.
///
/// ```no_run
/// use std::time::Duration;
/// use cudnn_safe::{Cudnn, Options};
///
/// let gpu = Cudnn::new(0)?.with_options(Options::new().tf32(true).tune(Duration::from_secs(1)));
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[must_use]
pub struct Options {
    pub(crate) policy: Policy,
    pub(crate) cache: CacheFolder,
}

impl Options {
    /// Exact `f32`, no tuning, no workspace limit, and the plan cache in its usual folder.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets `f32` convolutions and matrix products run on tensor cores, which round their inputs
    /// to 10 mantissa bits.
    pub fn tf32(mut self, allow: bool) -> Self {
        self.policy.tf32 = allow;
        self
    }

    /// Allows only engines that give the same bits on every run.
    ///
    /// Tuning may still choose another such engine in another process, unless the plan cache is on.
    pub fn deterministic(mut self, require: bool) -> Self {
        self.policy.deterministic = require;
        self
    }

    /// Makes the fused activation of a [`Conv`](crate::Conv) or a [`Linear`](crate::Linear) keep
    /// NaN, which the fastest engines turn into zero.
    ///
    /// Every other operation keeps NaN anyway.
    pub fn propagate_nan(mut self, require: bool) -> Self {
        self.policy.propagate_nan = require;
        self
    }

    /// Runs [`Conv`](crate::Conv), [`Pool`](crate::Pool), [`Activation`](crate::Activation),
    /// [`Attention`](crate::Attention), [`Rnn`](crate::Rnn) and [`CtcLoss`](crate::CtcLoss) on
    /// cuDNN, even where this crate has a faster kernel. What cuDNN cannot do is then
    /// [`Unsupported`](crate::ErrorKind::Unsupported).
    ///
    /// The gradient of max pooling and `LeakyRelu(0.0)` stay on this crate's kernels, since cuDNN's
    /// differ from PyTorch at NaN and −∞. So do the sequences of a CTC loss that cuDNN gets wrong.
    pub fn require_cudnn(mut self, require: bool) -> Self {
        self.policy.require_cudnn = require;
        self
    }

    /// Limits the scratch memory of any one operation, in bytes.
    pub fn workspace_limit(mut self, bytes: usize) -> Self {
        self.policy.workspace_limit = bytes;
        self
    }

    /// Times the candidates for each new convolution, pooling or matrix product, and keeps the
    /// fastest.
    ///
    /// No new candidate is started once `budget` is spent on a shape; zero turns tuning off. The
    /// first use of one of this crate's own kernels compiles it, which is not counted. Tuning runs
    /// on buffers of its own, and only on engines that the other options allow. A candidate is
    /// dropped if a sample of its output is far from the untuned choice's.
    pub fn tune(mut self, budget: Duration) -> Self {
        self.policy.tuning_budget = budget;
        self
    }

    /// Keeps tuned and compiled plans in `folder`, which only this user may be able to write to.
    ///
    /// This overrides the variable `CUDNN_SAFE_CACHE`, which holds a folder or `off`.
    pub fn plan_cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache = CacheFolder::At(folder.into().into());
        self
    }

    /// Neither reads nor writes plans on disk.
    pub fn no_plan_cache(mut self) -> Self {
        self.cache = CacheFolder::Off;
        self
    }
}
