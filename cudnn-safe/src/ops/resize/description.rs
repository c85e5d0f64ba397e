//! The description of a resizing.

use super::filter::Filter;
use crate::{ir::Real, shape::Spatial};

/// Resizes the one to three spatial dimensions of a tensor, as PyTorch's `interpolate` and ONNX's
/// `Resize` do. In a [`Net`](crate::Net) it takes `x` and gives `y`.
///
/// | PyTorch's mode | here |
/// |---|---|
/// | `nearest` | `nearest()` |
/// | `nearest-exact` | `nearest()`, with [`Coordinates::HalfPixel`] and [`NearestRounding::HalfUp`] |
/// | `linear`, `bilinear`, `trilinear` | `linear()` |
/// | `bicubic` | `cubic()` |
/// | with `antialias` | also `antialias(true)`, `exclude_outside(true)` and `cubic_coefficient(-0.5)` |
///
/// Positions are worked out in `f64`, so one that lies exactly between two elements is known to.
/// Integers are interpolated in `f64`, rounded half up and saturated. Only
/// [`nearest`](Self::nearest) takes `bool`.
///
/// The weights take a little workspace. The gradient and antialiasing go one dimension at a time,
/// and also keep the tensors in between there.
///
/// ```no_run
/// use cudnn_safe::{Cudnn, Layout, Resize};
///
/// let gpu = Cudnn::new(0)?;
/// let photo = gpu.zeros::<u8>([1, 3, 480, 640], Layout::ChannelsLast)?;
/// let small = Resize::linear().size([224, 224]).antialias(true).forward(&gpu, &photo)?;
/// let doubled = Resize::nearest().scale(2.0).forward(&gpu, &small)?;
/// assert_eq!(doubled.dims(), [1, 3, 448, 448]);
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[doc(alias = "interpolate", alias = "upsample")]
#[must_use]
pub struct Resize {
    pub(super) filter: Filter,
    pub(super) size: Option<Spatial>,
    pub(super) scales: Option<PerAxis<Real>>,
    pub(super) coordinates: Coordinates,
    pub(super) crop: Option<Crop>,
    pub(super) rounding: NearestRounding,
    pub(super) cubic_coefficient: Real,
    pub(super) exclude_outside: bool,
    pub(super) antialias: bool,
}

/// Where in the input an output's index `i` lies. These are ONNX's
/// `coordinate_transformation_mode`s. The scale is the one given, or else the ratio of the sizes.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Coordinates {
    /// `(i + 0.5) / scale − 0.5`, which is PyTorch's `align_corners=False`.
    HalfPixel,
    /// The same, but centred on the input where `scale` times its size is not whole.
    HalfPixelSymmetric,
    /// As [`HalfPixel`](Self::HalfPixel), but 0 in an output of size 1.
    PytorchHalfPixel,
    /// `i · (input − 1) / (output − 1)` for those whole sizes, whatever the scale, and 0 in an
    /// output of size 1. This is PyTorch's `align_corners=True`.
    AlignCorners,
    /// `i / scale`.
    Asymmetric,
}

/// The element that [`Resize::nearest`] takes for a position between two. These are ONNX's
/// `nearest_mode`s.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum NearestRounding {
    /// The one before.
    Floor,
    /// The one after.
    Ceil,
    /// The nearer one, or else the one before.
    #[doc(alias = "round_prefer_floor")]
    HalfDown,
    /// The nearer one, or else the one after.
    #[doc(alias = "round_prefer_ceil")]
    HalfUp,
}

/// A setting for the spatial dimensions.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct PerAxis<T> {
    pub(super) values: [T; 3],
    /// How many were given, which may be too many to hold. `None` fits any number of dimensions.
    pub(super) count: Option<usize>,
}

impl<T: Copy + Default> PerAxis<T> {
    fn listed(mut given: impl ExactSizeIterator<Item = T>) -> Self {
        Self {
            count: Some(given.len()),
            values: [(); 3].map(|()| given.next().unwrap_or_default()),
        }
    }

    pub(super) fn given(&self) -> &[T] {
        &self.values[..self.count.unwrap_or(1).min(self.values.len())]
    }
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct Crop {
    pub(super) bounds: PerAxis<[Real; 2]>,
    pub(super) fill: Real,
}

impl Resize {
    /// Takes one element for each, by default with [`Coordinates::Asymmetric`] and
    /// [`NearestRounding::Floor`].
    pub const fn nearest() -> Self {
        Self::new(Filter::Nearest).coordinates(Coordinates::Asymmetric)
    }

    /// Interpolates between two elements along each dimension, by default with
    /// [`Coordinates::HalfPixel`].
    #[doc(alias = "bilinear", alias = "trilinear")]
    pub const fn linear() -> Self {
        Self::new(Filter::Linear)
    }

    /// Interpolates between four elements along each dimension, by default with
    /// [`Coordinates::HalfPixel`]. It can overshoot.
    #[doc(alias = "bicubic")]
    pub const fn cubic() -> Self {
        Self::new(Filter::Cubic)
    }

    /// The output's spatial dimensions.
    ///
    /// With a scale too, each must be the scaled size, rounded either down or to the nearest. That
    /// is what ONNX's `keep_aspect_ratio_policy` needs.
    pub fn size(self, size: impl Into<Spatial>) -> Self {
        Self { size: Some(size.into()), ..self }
    }

    /// Multiplies every spatial dimension by `scale`, and rounds the sizes down.
    pub const fn scale(self, scale: f64) -> Self {
        Self { scales: Some(PerAxis { values: [Real(scale); 3], count: None }), ..self }
    }

    /// As [`scale`](Self::scale), with one for each spatial dimension.
    pub fn scales(self, scales: impl AsRef<[f64]>) -> Self {
        Self { scales: Some(PerAxis::listed(scales.as_ref().iter().copied().map(Real))), ..self }
    }

    /// How the output's indices map to positions in the input.
    pub const fn coordinates(self, coordinates: Coordinates) -> Self {
        Self { coordinates, ..self }
    }

    /// Resizes only a box, in place of any [`coordinates`](Self::coordinates). This is ONNX's
    /// `tf_crop_and_resize`.
    ///
    /// `bounds` has the positions of the first and the last output along each spatial dimension,
    /// where 0 is the input's first element and 1 its last. A lone output lies halfway between
    /// them. Outputs that lie outside the input are `fill`.
    pub fn crop(self, bounds: impl AsRef<[[f64; 2]]>, fill: f64) -> Self {
        let bounds = PerAxis::listed(bounds.as_ref().iter().map(|ends| ends.map(Real)));
        Self { crop: Some(Crop { bounds, fill: Real(fill) }), ..self }
    }

    /// The element that [`nearest`](Self::nearest) takes.
    pub const fn rounding(self, rounding: NearestRounding) -> Self {
        Self { rounding, ..self }
    }

    /// The `a` of [`cubic`](Self::cubic), which is −0.75 by default. Pillow's is −0.5.
    pub const fn cubic_coefficient(self, coefficient: f64) -> Self {
        Self { cubic_coefficient: Real(coefficient), ..self }
    }

    /// Gives no weight to elements outside the input, and scales the others' to sum to 1. By
    /// default the input's edge is repeated there.
    pub const fn exclude_outside(self, exclude_outside: bool) -> Self {
        Self { exclude_outside, ..self }
    }

    /// Widens a linear or cubic filter as much as a dimension shrinks, so that every element
    /// counts.
    pub const fn antialias(self, antialias: bool) -> Self {
        Self { antialias, ..self }
    }

    const fn new(filter: Filter) -> Self {
        Self {
            filter,
            size: None,
            scales: None,
            coordinates: Coordinates::HalfPixel,
            crop: None,
            rounding: NearestRounding::Floor,
            cubic_coefficient: Real(Filter::CUBIC_COEFFICIENT),
            exclude_outside: false,
            antialias: false,
        }
    }

    /// The settings that differ from the filter's defaults, as a net prints them.
    pub(super) fn settings(&self) -> Vec<String> {
        let default = if self.filter == Filter::Nearest { Self::nearest() } else { Self::linear() };
        let Self { coordinates, rounding, cubic_coefficient, .. } = *self;
        let all = [
            Some(format!("{:?}", self.filter)),
            self.size.map(|size| format!("size: {size}")),
            self.scales.map(|scales| format!("scales: {:?}", scales.given())),
            (coordinates != default.coordinates).then(|| format!("coordinates: {coordinates:?}")),
            self.crop.map(|crop| format!("crop: {:?}, fill: {:?}", crop.bounds.given(), crop.fill)),
            (rounding != default.rounding).then(|| format!("rounding: {rounding:?}")),
            (cubic_coefficient != default.cubic_coefficient)
                .then(|| format!("cubic_coefficient: {cubic_coefficient:?}")),
            self.exclude_outside.then(|| "exclude_outside".into()),
            self.antialias.then(|| "antialias".into()),
        ];
        all.into_iter().flatten().collect()
    }
}
