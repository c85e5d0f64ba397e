//! The description of a preprocessing.

use crate::{
    ir::Real,
    shape::{DataType, Layout, Spatial},
};

/// The most channels that an image or a result has.
pub(super) const MAX_CHANNELS: usize = 4;

/// Turns images of bytes into a network's input in one pass: it resizes them, picks their channels,
/// divides by 255 and normalises. In a [`Net`](crate::Net) it takes `x` and gives `y`.
///
/// `x` has the dimensions `[batch, channels, height, width]`, with one to four channels and sides of
/// up to 2²⁰. Interleaved pixels, as decoders and cameras give them, are [`Layout::ChannelsLast`].
/// Padded rows, or a region of interest, are a view.
///
/// The filter is PyTorch's `bilinear` with `align_corners=False`. Nothing is rounded to a byte on
/// the way, and sizes are arguments of the kernel, so a new one seldom compiles anything.
///
/// ```no_run
/// use cudnn_safe::{Cudnn, Layout, Preprocess, f16};
///
/// let gpu = Cudnn::new(0)?;
/// let bgr = gpu.pinned_zeros::<u8>(1080 * 1920 * 3)?;
/// let (frame, _) = gpu.upload_async([1, 3, 1080, 1920], Layout::ChannelsLast, bgr)?;
///
/// let for_detector = Preprocess::letterbox(640, 114).channels([2, 1, 0]);
/// assert_eq!(for_detector.forward::<f16>(&gpu, &frame)?.dims(), [1, 3, 640, 640]);
///
/// let for_classifier = Preprocess::center_crop(224, 256)
///     .antialias(true)
///     .channels([2, 1, 0])
///     .normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
/// assert_eq!(for_classifier.forward::<f32>(&gpu, &frame)?.dims(), [1, 3, 224, 224]);
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[doc(alias = "to_tensor", alias = "blobFromImage")]
#[must_use]
pub struct Preprocess {
    pub(super) fit: Fit,
    pub(super) antialias: bool,
    pub(super) channels: Option<PerChannel<usize>>,
    /// The mean and the deviation.
    pub(super) statistics: Option<PerChannel<[Real; 2]>>,
    pub(super) layout: Option<Layout>,
    pub(super) data_type: DataType,
}

/// How an image gets the output's size.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) enum Fit {
    Keep,
    Stretch(Spatial),
    Letterbox { size: Spatial, fill: u8 },
    CenterCrop { size: Spatial, shorter: usize },
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(super) struct PerChannel<T> {
    values: [T; MAX_CHANNELS],
    /// How many were given, which may be too many to hold.
    pub(super) count: usize,
}

impl<T: Copy + Default> PerChannel<T> {
    fn new<const N: usize>(given: [T; N]) -> Self {
        let values = std::array::from_fn(|at| given.get(at).copied().unwrap_or_default());
        Self { values, count: N }
    }

    pub(super) fn given(&self) -> &[T] {
        &self.values[..self.count.min(MAX_CHANNELS)]
    }
}

impl Preprocess {
    /// Keeps the image's size.
    pub const fn new() -> Self {
        Self::fitting(Fit::Keep)
    }

    /// Stretches the image to `size`, which is a height and a width, or one number for both.
    pub fn resize(size: impl Into<Spatial>) -> Self {
        Self::fitting(Fit::Stretch(size.into()))
    }

    /// Scales the image until it just fits within `size`, and centres it on pixels whose channels
    /// are all `fill`. Of two unequal margins, the first is the narrower.
    pub fn letterbox(size: impl Into<Spatial>, fill: u8) -> Self {
        Self::fitting(Fit::Letterbox { size: size.into(), fill })
    }

    /// Scales the image until its shorter side is `shorter`, and takes `size` from its middle, with
    /// black where it has no pixels. These are torchvision's `Resize` and `CenterCrop`.
    pub fn center_crop(size: impl Into<Spatial>, shorter: usize) -> Self {
        Self::fitting(Fit::CenterCrop { size: size.into(), shorter })
    }

    /// Widens the filter as much as the image shrinks, so that every pixel counts. Pillow and
    /// torchvision do that. OpenCV's `INTER_LINEAR` does not, nor does this by default.
    pub const fn antialias(self, antialias: bool) -> Self {
        Self { antialias, ..self }
    }

    /// The image's channel for each of the output's: `[2, 1, 0]` makes RGB of BGR or BGRA, and
    /// `[0, 0, 0]` of grey. By default all are kept, in their order.
    pub fn channels<const N: usize>(self, sources: [usize; N]) -> Self {
        Self { channels: Some(PerChannel::new(sources)), ..self }
    }

    /// Gives `(byte / 255 − mean) / deviation`, with a mean and a deviation for each of the output's
    /// channels. By default it gives `byte / 255`.
    pub fn normalize<const N: usize>(self, mean: [f64; N], deviation: [f64; N]) -> Self {
        let pairs: [_; N] = std::array::from_fn(|at| [Real(mean[at]), Real(deviation[at])]);
        Self { statistics: Some(PerChannel::new(pairs)), ..self }
    }

    /// The output's layout, which by default is the image's.
    pub const fn layout(self, layout: Layout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// The output's floating-point type in a net, which by default is `f32`.
    pub const fn data_type(self, data_type: DataType) -> Self {
        Self { data_type, ..self }
    }

    const fn fitting(fit: Fit) -> Self {
        let data_type = DataType::F32;
        Self { fit, antialias: false, channels: None, statistics: None, layout: None, data_type }
    }

    /// What stands for the pixels outside the image.
    pub(super) fn fill(&self) -> u8 {
        if let Fit::Letterbox { fill, .. } = self.fit { fill } else { 0 }
    }
}

impl Default for Preprocess {
    fn default() -> Self {
        Self::new()
    }
}
