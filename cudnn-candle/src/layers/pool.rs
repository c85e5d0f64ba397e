//! Pooling with padding.

use candle_core::{Module, Result, Tensor};
use cudnn_safe::Spatial;

use crate::call::Call;

/// Max or average pooling over `N` dimensions, from one to three, as PyTorch defines it.
///
/// Unlike candle's, it takes padding, and has a gradient where its windows overlap.
///
/// ```
/// use candle_core::{DType, Device, Tensor};
///
/// let x = Tensor::ones((1, 4, 8, 8), DType::F32, &Device::Cpu)?;
/// let y = x.apply(&cudnn_candle::Pool::max([3, 3]).stride([2, 2]).padding([1, 1]))?;
/// assert_eq!(y.dims(), [1, 4, 4, 4]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[must_use]
pub struct Pool<const N: usize> {
    is_max: bool,
    window: [usize; N],
    stride: [usize; N],
    padding: [usize; N],
    ceil_mode: bool,
    count_padding: bool,
}

impl<const N: usize> Pool<N>
where
    [usize; N]: Into<Spatial>,
{
    /// The maximum of each window. The stride is the window until it is set.
    pub fn max(window: [usize; N]) -> Self {
        Self { is_max: true, ..Self::average(window) }
    }

    /// The mean of each window. The stride is the window until it is set.
    pub fn average(window: [usize; N]) -> Self {
        Self {
            is_max: false,
            window,
            stride: window,
            padding: [0; N],
            ceil_mode: false,
            count_padding: true,
        }
    }

    /// Sets the step between windows.
    pub fn stride(self, stride: [usize; N]) -> Self {
        Self { stride, ..self }
    }

    /// Pads both ends of each dimension, by less than the window. Padding is never a maximum.
    pub fn padding(self, padding: [usize; N]) -> Self {
        Self { padding, ..self }
    }

    /// Whether to keep a last window that overhangs the padded input. Off by default.
    pub fn ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// Whether a mean counts the padding as zeros. On by default.
    pub fn count_padding(self, count_padding: bool) -> Self {
        Self { count_padding, ..self }
    }

    fn builtin(&self, x: &Tensor) -> Option<Result<Tensor>> {
        let (&[height, width], &[down, across]) = (&self.window[..], &self.stride[..]) else {
            return None;
        };
        let pool = if self.is_max {
            Tensor::max_pool2d_with_stride
        } else {
            Tensor::avg_pool2d_with_stride
        };
        (self.padding == [0; N] && !self.ceil_mode)
            .then(|| pool(x, (height, width), (down, across)))
    }
}

impl<const N: usize> Module for Pool<N>
where
    [usize; N]: Into<Spatial>,
{
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let pool = if self.is_max { cudnn_safe::Pool::max } else { cudnn_safe::Pool::average };
        let pool = pool(self.window).stride(self.stride).padding(self.padding);
        let pool = pool.ceil_mode(self.ceil_mode).count_padding(self.count_padding);
        // candle has a gradient only for windows that tile the input, and scales that of a maximum.
        Call::new(pool, "x", x)
            .run(|wants_gradient| if wants_gradient { None } else { self.builtin(x) })
    }
}
