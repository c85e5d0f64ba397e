//! The sliding window that convolution and pooling share.

use std::fmt;

use super::desc::MAX_DIM;
use crate::error::{Result, ensure};

/// A size for the spatial dimensions: one number for all of them, or an array with one for each.
///
/// ```
/// let conv = cudnn_safe::Conv::new().stride(2).padding([1, 3]);
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Spatial {
    sizes: [usize; 3],
    /// `None` fits any number of dimensions.
    rank: Option<usize>,
}

impl Spatial {
    pub(crate) const fn all(size: usize) -> Self {
        Self { sizes: [size; 3], rank: None }
    }

    /// One size for each of up to three dimensions.
    pub(crate) fn each(given: &[usize]) -> Self {
        let mut sizes = [0; 3];
        sizes[..given.len()].copy_from_slice(given);
        Self { sizes, rank: Some(given.len()) }
    }

    /// The value of the setting `name` for one of `rank` axes, which must be at least `least`.
    pub(crate) fn get(self, name: &str, axis: usize, rank: usize, least: usize) -> Result<usize> {
        ensure!(rank <= 3, "there are {rank} spatial dimensions, but a window has 3 at most");
        let given = self.rank.unwrap_or(rank);
        ensure!(given == rank, "the {name} has {given} values, for {rank} spatial dimensions");
        let size = self.sizes[axis];
        ensure!(
            (least..=MAX_DIM).contains(&size),
            "the {name} of dimension {} is {size}, but must be {least} to {MAX_DIM}",
            axis + 2
        );
        Ok(size)
    }
}

/// As it was given: one number, or an array.
impl fmt::Display for Spatial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.rank {
            Some(rank) => write!(f, "{:?}", &self.sizes[..rank]),
            None => write!(f, "{}", self.sizes[0]),
        }
    }
}

impl From<usize> for Spatial {
    fn from(size: usize) -> Self {
        Self::all(size)
    }
}

macro_rules! from_array {
    ($($rank:literal)*) => {$(
        impl From<[usize; $rank]> for Spatial {
            fn from(given: [usize; $rank]) -> Self {
                Self::each(&given)
            }
        }
    )*};
}
from_array!(1 2 3);

/// How a window moves, before the tensor is known.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Sliding {
    pub(crate) stride: Spatial,
    pub(crate) dilation: Spatial,
    /// Before and after; `None` is "same" padding.
    pub(crate) padding: Option<(Spatial, Spatial)>,
}

impl Sliding {
    pub(crate) const DENSE: Self = Self {
        stride: Spatial::all(1),
        dilation: Spatial::all(1),
        padding: Some((Spatial::all(0), Spatial::all(0))),
    };

    /// The settings that differ from `default`, as a net prints them.
    pub(crate) fn attributes(&self, default: Self) -> Vec<String> {
        let padding = match self.padding {
            None => "same".into(),
            Some((before, after)) if before == after => before.to_string(),
            Some((before, after)) => format!("({before}, {after})"),
        };
        let all = [
            (self.stride != default.stride).then(|| format!("stride: {}", self.stride)),
            (self.dilation != default.dilation).then(|| format!("dilation: {}", self.dilation)),
            (self.padding != default.padding).then(|| format!("padding: {padding}")),
        ];
        all.into_iter().flatten().collect()
    }

    /// With the padding of `axes`, of which there are three at most, and a `border` around that.
    pub(crate) fn bordered(self, axes: &[Axis], border: &[[usize; 2]]) -> Self {
        let [mut before, mut after] = [Spatial { sizes: [0; 3], rank: Some(axes.len()) }; 2];
        for (index, (axis, [start, end])) in axes.iter().zip(border).enumerate() {
            (before.sizes[index], after.sizes[index]) = (axis.before + start, axis.after + end);
        }
        Self { padding: Some((before, after)), ..self }
    }

    /// Slides `window` over `sizes[index]`. With `ceil`, a last window may overhang the padding.
    pub(crate) fn slide(
        &self,
        sizes: &[usize],
        index: usize,
        window: usize,
        ceil: bool,
    ) -> Result<Axis> {
        let mut axis = self.axis_settings(sizes, index, window)?;
        let (input, stride, reach) = (sizes[index], axis.stride, axis.reach());
        if self.padding.is_none() {
            let covered = (input.div_ceil(stride) - 1) * stride + reach;
            axis.share_padding(covered.saturating_sub(input));
        }
        let (dim, padded) = (index + 2, input + axis.before + axis.after);
        ensure!(padded <= MAX_DIM, "dimension {dim} is {padded} with its padding, over {MAX_DIM}");
        let overhang = if ceil { stride - 1 } else { 0 };
        ensure!(
            reach <= padded + overhang,
            "the window spans {reach} in dimension {dim}, but the padded input only {padded}"
        );
        (axis.input, axis.output) = (input, (padded + overhang - reach) / stride + 1);
        if ceil && (axis.output - 1) * stride >= input + axis.before {
            axis.output -= 1;
        }
        Ok(axis)
    }

    /// The reverse of [`slide`](Self::slide): finds the input whose output is `sizes[index]`.
    pub(crate) fn slide_transposed(
        &self,
        sizes: &[usize],
        index: usize,
        window: usize,
        extra: usize,
    ) -> Result<Axis> {
        let mut axis = self.axis_settings(sizes, index, window)?;
        let dim = index + 2;
        ensure!(
            extra < axis.stride.max(axis.dilation),
            "the output padding of dimension {dim} is {extra}, but must be less than the stride or the dilation"
        );
        axis.output = sizes[index];
        let full = axis.covered() + extra;
        ensure!(full <= MAX_DIM, "dimension {dim} of the output is {full}, over {MAX_DIM}");
        if self.padding.is_none() {
            axis.input = axis.output * axis.stride;
            axis.share_padding(full.saturating_sub(axis.input));
        } else {
            axis.input = full.saturating_sub(axis.before + axis.after);
        }
        ensure!(axis.input > 0, "the padding leaves nothing of dimension {dim} of the output");
        Ok(axis)
    }

    fn axis_settings(&self, sizes: &[usize], index: usize, window: usize) -> Result<Axis> {
        let (dim, rank) = (index + 2, sizes.len());
        ensure!(sizes[index] > 0, "dimension {dim} of the input is zero");
        ensure!(window > 0, "dimension {dim} of the window is zero");
        let (before, after) = self.padding.unwrap_or((Spatial::all(0), Spatial::all(0)));
        Ok(Axis {
            window,
            stride: self.stride.get("stride", index, rank, 1)?,
            dilation: self.dilation.get("dilation", index, rank, 1)?,
            before: before.get("padding", index, rank, 0)?,
            after: after.get("padding", index, rank, 0)?,
            ..Axis::UNIT
        })
    }
}

/// A window's path along one spatial dimension.
///
/// Tap `t` of output `o` reads the input at `o * stride + t * dilation - before`.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct Axis {
    pub(crate) input: usize,
    pub(crate) output: usize,
    pub(crate) window: usize,
    pub(crate) stride: usize,
    pub(crate) dilation: usize,
    pub(crate) before: usize,
    pub(crate) after: usize,
}

impl Axis {
    /// A dimension of size one, which changes nothing.
    pub(crate) const UNIT: Self =
        Self { input: 1, output: 1, window: 1, stride: 1, dilation: 1, before: 0, after: 0 };

    /// `axes` after as many unit axes as make two, which is the least that cuDNN takes.
    pub(crate) fn at_least_2d(axes: &[Self]) -> Vec<Self> {
        [&[Self::UNIT; 2][axes.len().min(2)..], axes].concat()
    }

    /// From the first tap of a window to its last.
    pub(crate) fn reach(&self) -> usize {
        (self.window - 1) * self.dilation + 1
    }

    /// From the first tap of the first window to the last tap of the last.
    pub(crate) fn covered(&self) -> usize {
        (self.output - 1) * self.stride + self.reach()
    }

    /// A bound on the taps of one window that fall on the input.
    pub(crate) fn taps_per_window(&self) -> usize {
        self.window.min(self.input.div_ceil(self.dilation))
    }

    /// A bound on the windows in which one tap falls on the input.
    pub(crate) fn windows_per_tap(&self) -> usize {
        self.output.min(self.input.div_ceil(self.stride))
    }

    /// A bound on the windows that have a tap on one input.
    pub(crate) fn windows_per_input(&self) -> usize {
        self.overlap().min(self.window).min(self.output)
    }

    /// A bound on the windows that span one position.
    pub(crate) fn overlap(&self) -> usize {
        self.reach().div_ceil(self.stride)
    }

    /// As [`overlap`](Self::overlap), for windows that share out the input evenly.
    pub(crate) fn adaptive_overlap(&self) -> usize {
        self.output.div_ceil(self.input) + 1
    }

    /// The padding after the input from which cuDNN, rounding down, gets this output size.
    ///
    /// It is `before` if that serves, since most engines want symmetry, and `None` if the end of
    /// the input would have to be cut off.
    pub(crate) fn trailing_padding(&self) -> Option<usize> {
        let start = self.before + self.input;
        let most = (self.covered() + self.stride - 1).checked_sub(start)?;
        Some(self.before.clamp(self.covered().saturating_sub(start), most))
    }

    /// The odd element goes at the end, as in PyTorch, TensorFlow and ONNX's `SAME_UPPER`.
    fn share_padding(&mut self, total: usize) {
        (self.before, self.after) = (total / 2, total.div_ceil(2));
    }
}
