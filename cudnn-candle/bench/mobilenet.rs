// MobileNetV2 as it is written for candle. `main.rs` includes it twice, with another `nn` each time.

use candle_core::{D, Module, Result, Tensor};

/// Each stage's expansion, channels, blocks and first stride.
const STAGES: [[usize; 4]; 7] = [
    [1, 16, 1, 1],
    [6, 24, 2, 2],
    [6, 32, 3, 2],
    [6, 64, 4, 2],
    [6, 96, 3, 1],
    [6, 160, 3, 2],
    [6, 320, 1, 1],
];

struct Layer {
    conv: nn::Conv2d,
    norm: nn::BatchNorm,
}

impl Layer {
    fn new(
        [inputs, outputs, window, stride, groups]: [usize; 5],
        weights: nn::VarBuilder<'_>,
    ) -> Result<Self> {
        let config = nn::Conv2dConfig { padding: window / 2, stride, groups, ..Default::default() };
        Ok(Self {
            conv: nn::conv2d_no_bias(inputs, outputs, window, config, weights.pp("conv"))?,
            norm: nn::batch_norm(outputs, 1e-5, weights.pp("norm"))?,
        })
    }
}

impl Module for Layer {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x.apply(&self.conv)?.apply_t(&self.norm, false)
    }
}

pub(crate) fn mobilenet(weights: nn::VarBuilder<'_>) -> Result<impl Module> {
    let mut count = 0;
    let mut layer = |sizes| {
        count += 1;
        Layer::new(sizes, weights.pp(count))
    };
    let relu6 = nn::Activation::Relu6;
    let (mut network, mut inputs) = (nn::seq().add(layer([3, 32, 3, 2, 1])?).add(relu6), 32);
    for [expansion, outputs, blocks, first_stride] in STAGES {
        for index in 0..blocks {
            let (wide, stride) = (inputs * expansion, if index == 0 { first_stride } else { 1 });
            let mut block = nn::seq();
            if expansion > 1 {
                block = block.add(layer([inputs, wide, 1, 1, 1])?).add(relu6);
            }
            let block = block.add(layer([wide, wide, 3, stride, wide])?).add(relu6);
            let block = block.add(layer([wide, outputs, 1, 1, 1])?);
            network = if index == 0 { network.add(block) } else { network.add(Residual(block)) };
            inputs = outputs;
        }
    }
    let network = network.add(layer([inputs, 1280, 1, 1, 1])?).add(relu6);
    let network = network.add_fn(|x| x.flatten_from(2)?.mean(D::Minus1));
    Ok(network.add(nn::linear(1280, 1000, weights.pp("classifier"))?))
}

struct Residual(nn::Sequential);

impl Module for Residual {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        x + x.apply(&self.0)?
    }
}
