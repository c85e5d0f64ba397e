//! From the bytes of images to a network's input.

use cudnn_safe::{Result, testing::TestNet};
use serde::Deserialize;

use crate::node::Node;

#[derive(Deserialize)]
pub(super) struct Preprocess {
    #[serde(flatten)]
    fit: Fit,
    antialias: bool,
    channels: [usize; 3],
    mean: [f64; 3],
    deviation: [f64; 3],
}

#[derive(Deserialize)]
#[serde(tag = "fit", rename_all = "snake_case")]
enum Fit {
    Keep,
    Resize { size: [usize; 2] },
    Letterbox { size: [usize; 2], fill: u8 },
    CenterCrop { size: [usize; 2], shorter: usize },
}

impl Node for Preprocess {
    fn add(&self, net: &mut TestNet) -> Result<()> {
        let fit = match self.fit {
            Fit::Keep => cudnn_safe::Preprocess::new(),
            Fit::Resize { size } => cudnn_safe::Preprocess::resize(size),
            Fit::Letterbox { size, fill } => cudnn_safe::Preprocess::letterbox(size, fill),
            Fit::CenterCrop { size, shorter } => cudnn_safe::Preprocess::center_crop(size, shorter),
        };
        let preprocess = fit.antialias(self.antialias).channels(self.channels);
        let preprocess = preprocess.normalize(self.mean, self.deviation);
        net.nodes(|net, inputs| {
            let preprocess = preprocess.data_type(net.data_type(inputs["like"])?);
            Ok(vec![("y", net.apply(preprocess, [("x", inputs["x"])])?)])
        })
    }
}
