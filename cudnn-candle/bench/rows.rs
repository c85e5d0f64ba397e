//! The work of each row.

use std::collections::BTreeMap;

use candle_core::{Device, Result};
use candle_nn::{Activation::Relu, Conv2dConfig, ConvTranspose1dConfig};

use crate::{
    ours, theirs,
    timing::{Times, race},
    weights::{builder, seeded},
};

type Row = fn(&Device) -> Result<Times>;

pub(crate) const ALL: [(&str, Row); 4] = [
    ("candle_conv", resnet_convolutions),
    ("candle_depthwise", depthwise),
    ("candle_transposed", transposed),
    ("candle_network", network),
];

/// The sum over ResNet-50's 53 convolutions, each with a bias and a ReLU.
fn resnet_convolutions(device: &Device) -> Result<Times> {
    let mut sum = Times::default();
    for (shape @ [inputs, size, outputs, window, stride], count) in resnet50() {
        let config = Conv2dConfig { padding: window / 2, stride, ..Default::default() };
        let theirs = candle_nn::conv2d(inputs, outputs, window, config, builder(device))?;
        let ours = cudnn_candle::Conv2d::from(theirs.clone()).with_activation(Relu);
        let x = seeded("x", (1, inputs, size, size), 1.0, device)?;
        let times = race(
            &format!("{shape:?} {count} times"),
            &x,
            &ours,
            &candle_nn::seq().add(theirs).add(Relu),
        )?;
        sum.ours += count * times.ours;
        sum.theirs += count * times.theirs;
    }
    Ok(sum)
}

/// How often it has each convolution: its inputs, their size, its outputs, its window and its stride.
fn resnet50() -> BTreeMap<[usize; 5], f64> {
    let (mut shapes, mut inputs, mut size) = (BTreeMap::from([([3, 224, 64, 7, 2], 1.0)]), 64, 56);
    for (width, blocks, first_stride) in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)] {
        for block in 0..blocks {
            let (stride, outputs) = (if block == 0 { first_stride } else { 1 }, 4 * width);
            let path = [
                [inputs, size, width, 1, 1],
                [width, size, width, 3, stride],
                [width, size / stride, outputs, 1, 1],
            ];
            for shape in
                path.into_iter().chain((block == 0).then_some([inputs, size, outputs, 1, stride]))
            {
                *shapes.entry(shape).or_default() += 1.0;
            }
            (inputs, size) = (outputs, size / stride);
        }
    }
    shapes
}

fn depthwise(device: &Device) -> Result<Times> {
    let config = Conv2dConfig { padding: 1, groups: 144, ..Default::default() };
    let theirs = candle_nn::conv2d_no_bias(144, 144, 3, config, builder(device))?;
    let x = seeded("x", (1, 144, 56, 56), 1.0, device)?;
    race("depthwise", &x, &cudnn_candle::Conv2d::from(theirs.clone()), &theirs)
}

/// The row has the padding of an audio decoder, with which the output is ten times as long. With
/// none, candle takes a matrix product in place of its plain kernel, so that is printed too.
fn transposed(device: &Device) -> Result<Times> {
    let (x, weight) =
        (seeded("x", (1, 2048, 100), 1.0, device)?, seeded("w", (2048, 1024, 20), 0.02, device)?);
    let padded_by = |padding| {
        let config = ConvTranspose1dConfig { padding, stride: 10, ..Default::default() };
        let theirs = candle_nn::ConvTranspose1d::new(weight.clone(), None, config);
        let ours = cudnn_candle::ConvTranspose1d::from(theirs.clone());
        race(&format!("transposed, padding {padding}"), &x, &ours, &theirs)
    };
    padded_by(0).and(padded_by(5))
}

fn network(device: &Device) -> Result<Times> {
    let (ours, theirs) = (ours::mobilenet(builder(device))?, theirs::mobilenet(builder(device))?);
    race("MobileNetV2", &seeded("x", (1, 3, 224, 224), 1.0, device)?, &ours, &theirs)
}
