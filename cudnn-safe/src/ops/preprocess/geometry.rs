//! What a preprocessing comes to on a given image.

use super::description::{Fit, MAX_CHANNELS, Preprocess};
use crate::{
    error::{Result, ensure, invalid},
    ir::Real,
    shape::{Spatial, TensorDesc},
};

/// Up to this, positions and weights are whole numbers that fit their types.
const MAX_SIDE: usize = 1 << 20;

/// The image's rows, or its columns. The `input` ones are stretched to `scaled`, of which the first
/// lies at `offset` among the `output` ones.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub(super) input: usize,
    pub(super) scaled: usize,
    pub(super) offset: isize,
    pub(super) output: usize,
}

/// One of the output's channels, which is `byte · factor + term`.
#[derive(Clone, Copy)]
pub(super) struct Channel {
    pub(super) source: usize,
    pub(super) factor: f64,
    pub(super) term: f64,
}

pub(super) struct Geometry {
    pub(super) y: TensorDesc,
    pub(super) axes: [Axis; 2],
    pub(super) channels: Vec<Channel>,
}

impl Geometry {
    pub(super) fn new(preprocess: &Preprocess, x: TensorDesc) -> Result<Self> {
        let new = || {
            let &[batch, channels @ 1..=MAX_CHANNELS, height, width] = x.dims() else {
                return Err(invalid!(
                    "it needs the dimensions [batch, channels, height, width], with 1 to \
                     {MAX_CHANNELS} channels\n  fix: list them in that order for interleaved pixels \
                     too, with `Layout::ChannelsLast`"
                ));
            };
            let (axes, channels) = (preprocess.axes([height, width])?, preprocess.pick(channels)?);
            let dims = [batch, channels.len(), axes[0].output, axes[1].output];
            let y = TensorDesc::new(dims, preprocess.layout.unwrap_or(x.layout()))?;
            Ok(Self { y, axes, channels })
        };
        new().map_err(|error| error.during(format_args!("preprocessing {x:?}")))
    }
}

impl Preprocess {
    pub(super) fn axes(&self, image: [usize; 2]) -> Result<[Axis; 2]> {
        let image = checked("the image's", image)?;
        let size = |size: Spatial| {
            checked("the output's", [size.get("size", 0, 2, 1)?, size.get("size", 1, 2, 1)?])
        };
        let (output, scaled) = match self.fit {
            Fit::Keep => (image, image),
            Fit::Stretch(given) => (size(given)?, size(given)?),
            Fit::Letterbox { size: given, .. } => {
                let output = size(given)?;
                let tight = usize::from(output[1] * image[0] < output[0] * image[1]);
                let (to, from) = (output[tight], image[tight]);
                (output, image.map(|side| ((2 * side * to + from) / (2 * from)).max(1)))
            }
            Fit::CenterCrop { size: given, shorter } => {
                let from = image[0].min(image[1]);
                (size(given)?, image.map(|side| side.saturating_mul(shorter) / from))
            }
        };
        let scaled = checked("the scaled image's", scaled)?;
        Ok([0, 1].map(|at| {
            let (input, scaled, output) = (image[at], scaled[at], output[at]);
            let offset = match output.checked_sub(scaled) {
                Some(margins) => (margins / 2) as isize,
                // As torchvision rounds.
                None => ((output as f64 - scaled as f64) / 2.0).round_ties_even() as isize,
            };
            Axis { input, scaled, offset, output }
        }))
    }

    /// The output's channels, from an image that has `count`.
    fn pick(&self, count: usize) -> Result<Vec<Channel>> {
        let all = Vec::from_iter(0..count);
        let sources = self.channels.as_ref().map_or(&all[..], |channels| channels.given());
        ensure!(
            sources.iter().all(|&source| source < count),
            "the channels {sources:?} are not all among its {count}"
        );
        let neutral = vec![[Real(0.0), Real(1.0)]; sources.len()];
        let statistics = self.statistics.as_ref().map_or(&neutral[..], |pairs| pairs.given());
        ensure!(
            statistics.len() == sources.len(),
            "there are {} means, for {} channels\n  fix: give one for each, or choose the channels \
             with `channels`",
            statistics.len(),
            sources.len()
        );
        let channels =
            sources.iter().zip(statistics).map(|(&source, &[Real(mean), Real(deviation)])| {
                Channel { source, factor: 1.0 / (255.0 * deviation), term: -mean / deviation }
            });
        Ok(channels.collect())
    }
}

fn checked(whose: &str, size: [usize; 2]) -> Result<[usize; 2]> {
    ensure!(
        size.iter().all(|side| (1..=MAX_SIDE).contains(side)),
        "{whose} spatial dimensions are {size:?}, but must be 1 to {MAX_SIDE}"
    );
    Ok(size)
}
