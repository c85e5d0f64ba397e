//! The settings of convolutions, and what candle can do with each.

use candle_core::{Module, Result, Tensor};
use candle_nn::{Conv1dConfig, Conv2dConfig, ConvTranspose1dConfig, ConvTranspose2dConfig};
use cudnn_safe::{Conv, Spatial};

/// The settings of a [`Conv3d`](crate::Conv3d) or a [`ConvTranspose3d`](crate::ConvTranspose3d).
/// Each takes one size for all three dimensions, or an array of three.
///
/// ```
/// let config = cudnn_candle::Conv3dConfig::default().stride([1, 2, 2]).padding(1);
/// ```
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[must_use]
pub struct Conv3dConfig {
    padding: Spatial,
    output_padding: Option<Spatial>,
    stride: Spatial,
    dilation: Spatial,
    pub(super) groups: usize,
}

impl Default for Conv3dConfig {
    fn default() -> Self {
        Self {
            padding: 0.into(),
            output_padding: None,
            stride: 1.into(),
            dilation: 1.into(),
            groups: 1,
        }
    }
}

impl Conv3dConfig {
    /// Pads both ends of each dimension with zeros.
    pub fn padding(self, padding: impl Into<Spatial>) -> Self {
        Self { padding: padding.into(), ..self }
    }

    /// Lengthens the end of a transposed convolution's output.
    pub fn output_padding(self, padding: impl Into<Spatial>) -> Self {
        Self { output_padding: Some(padding.into()), ..self }
    }

    /// Sets the step between windows.
    pub fn stride(self, stride: impl Into<Spatial>) -> Self {
        Self { stride: stride.into(), ..self }
    }

    /// Sets the step between the taps of a window.
    pub fn dilation(self, dilation: impl Into<Spatial>) -> Self {
        Self { dilation: dilation.into(), ..self }
    }

    /// Splits the channels into independent groups.
    pub fn groups(self, groups: usize) -> Self {
        Self { groups, ..self }
    }
}

/// The tensors of a convolution, which suit its settings.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    pub(super) x: &'a Tensor,
    pub(super) weight: &'a Tensor,
    pub(super) bias: Option<&'a Tensor>,
    pub(super) wants_gradient: bool,
}

pub(super) trait Config: Copy {
    /// The settings, on top of a plain or a transposed `conv`.
    fn describe(self, conv: Conv) -> Conv;

    /// The result of candle's own layer, unless that or its gradient would fail.
    fn builtin(self, _: Operands<'_>) -> Option<Result<Tensor>> {
        None
    }
}

impl Config for Conv1dConfig {
    fn describe(self, conv: Conv) -> Conv {
        conv.padding(self.padding).stride(self.stride).dilation(self.dilation).groups(self.groups)
    }

    fn builtin(self, operands: Operands<'_>) -> Option<Result<Tensor>> {
        // Its gradient convolves by a strided filter, which it reads as if that were contiguous.
        (!operands.wants_gradient).then(|| operands.run(candle_nn::Conv1d::new, self))
    }
}

impl Config for Conv2dConfig {
    fn describe(self, conv: Conv) -> Conv {
        conv.padding(self.padding).stride(self.stride).dilation(self.dilation).groups(self.groups)
    }

    fn builtin(self, operands: Operands<'_>) -> Option<Result<Tensor>> {
        // Its gradient assumes that the windows leave as many columns over as rows, all in the image.
        let [rows, columns] =
            [2, 3].map(|dim| operands.travel(dim, self.padding, self.dilation) % self.stride);
        let is_even = rows == columns && operands.x.dims()[2..].iter().all(|&size| size >= rows);
        (!operands.wants_gradient || is_even).then(|| operands.run(candle_nn::Conv2d::new, self))
    }
}

impl Config for ConvTranspose1dConfig {
    fn describe(self, conv: Conv) -> Conv {
        let conv = conv.padding(self.padding).output_padding(self.output_padding);
        conv.stride(self.stride).dilation(self.dilation).groups(self.groups)
    }

    fn builtin(self, operands: Operands<'_>) -> Option<Result<Tensor>> {
        // It has no gradient, and subtracts the padding from a length before it adds the window.
        let overflows = (operands.x.dims()[2] - 1) * self.stride < 2 * self.padding;
        // With no padding, its matrix product mixes up the samples of a batch.
        let run =
            |x: &Tensor| Operands { x, ..operands }.run(candle_nn::ConvTranspose1d::new, self);
        (!operands.wants_gradient && !overflows).then(|| {
            let samples = operands.x.chunk(operands.x.dims()[0], 0)?;
            Tensor::cat(&samples.iter().map(run).collect::<Result<Vec<_>>>()?, 0)
        })
    }
}

impl Config for ConvTranspose2dConfig {
    fn describe(self, conv: Conv) -> Conv {
        let conv = conv.padding(self.padding).output_padding(self.output_padding);
        conv.stride(self.stride).dilation(self.dilation)
    }

    fn builtin(self, operands: Operands<'_>) -> Option<Result<Tensor>> {
        // Its gradient would have a window too many.
        let suits = !operands.wants_gradient || self.output_padding < self.stride;
        suits.then(|| operands.run(candle_nn::ConvTranspose2d::new, self))
    }
}

impl Config for Conv3dConfig {
    fn describe(self, conv: Conv) -> Conv {
        let conv = self.output_padding.map_or(conv, |padding| conv.output_padding(padding));
        conv.padding(self.padding).stride(self.stride).dilation(self.dilation).groups(self.groups)
    }
}

impl Operands<'_> {
    /// How far a window can move along `dim`.
    fn travel(self, dim: usize, padding: usize, dilation: usize) -> usize {
        self.x.dims()[dim] + 2 * padding - dilation * (self.weight.dims()[dim] - 1) - 1
    }

    fn run<C, L: Module>(
        self,
        layer: fn(Tensor, Option<Tensor>, C) -> L,
        config: C,
    ) -> Result<Tensor> {
        // In one dimension candle ignores a filter's strides.
        layer(self.weight.contiguous()?, self.bias.cloned(), config).forward(self.x)
    }
}
