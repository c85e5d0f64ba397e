//! The description of a local response normalisation.

use crate::{
    error::{Result, ensure},
    ir::{Real, Scalar},
};

pub(super) const ALPHA: Scalar = Scalar("alpha");
pub(super) const BETA: Scalar = Scalar("beta");
pub(super) const K: Scalar = Scalar("k");

/// Local response normalisation, as in AlexNet: `x / (k + alpha / size · Σx²)^beta`, where the sum
/// is over a window of `size` channels. Channels beyond either end count as zeros.
///
/// In a [`Net`](crate::Net) it takes `x` and gives `y`.
///
/// ```no_run
/// use cudnn_safe::{Cudnn, Layout, Lrn};
///
/// let gpu = Cudnn::new(0)?;
/// let x = gpu.zeros::<f32>([1, 96, 55, 55], Layout::ChannelsFirst)?;
/// let y = Lrn::new(5).k(2.0).forward(&gpu, &x)?;
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[must_use]
#[doc(alias = "LocalResponseNorm")]
pub struct Lrn {
    pub(super) size: usize,
    pub(super) before: usize,
    pub(super) alpha: Real,
    pub(super) beta: Real,
    pub(super) k: Real,
}

impl Lrn {
    /// With an alpha of 10⁻⁴, a beta of 0.75 and a k of 1.
    pub const fn new(size: usize) -> Self {
        Self { size, before: size / 2, alpha: Real(1e-4), beta: Real(0.75), k: Real(1.0) }
    }

    /// Sets the factor of the squares.
    pub const fn alpha(self, alpha: f64) -> Self {
        Self { alpha: Real(alpha), ..self }
    }

    /// Sets the exponent.
    pub const fn beta(self, beta: f64) -> Self {
        Self { beta: Real(beta), ..self }
    }

    /// Sets what is added to the squares, which ONNX calls `bias`.
    pub const fn k(self, k: f64) -> Self {
        Self { k: Real(k), ..self }
    }

    /// Sets how many of a window's channels come before its own. The default is PyTorch's,
    /// `size / 2`. ONNX has `(size − 1) / 2`, which differs for an even size.
    #[doc(hidden)]
    pub const fn channels_before(self, before: usize) -> Self {
        Self { before, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Self { size, before, alpha, beta, k } = self;
        ensure!(
            before < size,
            "LRN: a window of {size} channels has no room for its own and {before} before it"
        );
        ensure!(
            [alpha, beta, k].iter().all(|value| value.0.is_finite()),
            "LRN: alpha {alpha:?}, beta {beta:?} and k {k:?} must be finite"
        );
        Ok(())
    }

    /// The channels that a window has before its own, and after.
    pub(super) fn window(&self) -> [usize; 2] {
        [self.before, self.size - 1 - self.before]
    }

    /// Likewise for the channels whose windows hold a given one.
    pub(super) fn mirrored_window(&self) -> [usize; 2] {
        let [before, after] = self.window();
        [after, before]
    }
}
