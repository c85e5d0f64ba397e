//! From the bytes of images to a network's input.

use cudnn_safe::Layout;
use serde::{Deserialize, Serialize};

use crate::{
    draw::Draw,
    element::ElementType,
    node::{Accuracy, Family, Input, Node, Outcome, Values},
};

const MAX_SIDE: usize = 1 << 20;
const MEAN: [f64; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f64; 3] = [0.229, 0.224, 0.225];

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Preprocess {
    batch: usize,
    channels: usize,
    image: [usize; 2],
    output: [usize; 2],
    fit: Fit,
    antialias: bool,
    /// The channels that become a normalised red, green and blue.
    rgb: Option<[usize; 3]>,
    channels_last: bool,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
enum Fit {
    #[default]
    Keep,
    Stretch,
    Letterbox(u8),
    CenterCrop(usize),
}

impl Family for Preprocess {
    fn draw(draw: &mut Draw) -> Self {
        let dims = draw.dims(3);
        let channels = draw.weighted(&[(1, 0), (10, 1), (4, 2), (25, 3), (10, 4), (1, 5)]);
        let drawn = [dims[1], dims[2]];
        let other = drawn.map(|side| {
            let sides = [side, side / 2, side + 1, draw.size(2 * side), draw.size(4)];
            draw.one_of(&sides).max(1)
        });
        let (image, output) = if draw.chance(0.7) { (drawn, other) } else { (other, drawn) };
        let (fill, shorter) = (draw.below(256) as u8, draw.size(2 * output[0].min(output[1])));
        let fits = [Fit::Keep, Fit::Stretch, Fit::Letterbox(fill), Fit::CenterCrop(shorter)];
        Self {
            batch: dims[0],
            channels,
            image,
            output,
            fit: draw.one_of(&fits),
            antialias: draw.chance(0.5),
            rgb: draw.chance(0.5).then(|| [(); 3].map(|()| draw.below(channels.max(1)))),
            channels_last: draw.chance(0.5),
        }
    }

    fn name(&self) -> &'static str {
        "preprocessing"
    }

    fn node(&self, element: ElementType) -> Node {
        let Self { batch, channels, image, output, .. } = *self;
        let (fit, output) = match self.fit {
            Fit::Keep => (cudnn_safe::Preprocess::new(), image),
            Fit::Stretch => (cudnn_safe::Preprocess::resize(output), output),
            Fit::Letterbox(fill) => (cudnn_safe::Preprocess::letterbox(output, fill), output),
            Fit::CenterCrop(side) => (cudnn_safe::Preprocess::center_crop(output, side), output),
        };
        let layout = if self.channels_last { Layout::ChannelsLast } else { Layout::ChannelsFirst };
        let plain = fit.antialias(self.antialias).layout(layout).data_type(element.data_type());
        let preprocess =
            self.rgb.map_or(plain, |rgb| plain.channels(rgb).normalize(MEAN, DEVIATION));

        let dims = [batch, channels, image[0], image[1]];
        let area = |[height, width]: [usize; 2]| height as f64 * width as f64;
        let node = Node::new(preprocess)
            .input(Input::new("x", dims, ElementType::U8, Values::WholeRange).batch([0]))
            .output(Outcome::new("y", Accuracy::Wide(1.0 / DEVIATION[1])).batch([0]))
            .terms(batch as f64 * 100.0 * (area(image) + area(output)));
        let fits = |side: &usize| (1..=MAX_SIDE).contains(side);
        let is_valid = (1..=4).contains(&channels)
            && image.iter().chain(&output).all(fits)
            && self.rgb.iter().flatten().all(|&source| source < channels);
        // A crop is also refused if its scaled image is too large.
        if is_valid && matches!(self.fit, Fit::CenterCrop(_)) { node } else { node.valid(is_valid) }
    }
}
