//! Conv 20@5×5, ReLU, pool 2, conv 50@5×5, ReLU, pool 2, dense 500, ReLU, dropout, dense 10.

use cudnn_safe::{
    Activation::Relu, Conv, CrossEntropy, Cudnn, Layout::ChannelsLast, Linear, Pool, Tensor, dims,
};
use cudnn_train::{Forward, Optimizer, Parameters, Result, Trainer};

use super::{CLASSES, SIDE};

/// The number of images in a training step.
pub const BATCH: usize = 100;

/// Adam's learning rate at the start.
pub const RATE: f64 = 1e-3;

/// What the second pooling leaves of an image: 50 channels of 4 × 4.
const FEATURES: usize = 50 * 4 * 4;

/// An untrained network. A step takes `images` and `labels`, and gives the `loss`. An evaluation
/// takes `images`, and gives their `logits`.
pub fn trainer(gpu: &Cudnn, seed: u64) -> Result<Trainer<'_>> {
    let mut parameters = Parameters::new(seed);
    parameters.add_layer("conv1", [20, 1, 5, 5])?;
    parameters.add_layer("conv2", [50, 20, 5, 5])?;
    parameters.add_layer("fc1", [500, FEATURES])?;
    parameters.add_layer("fc2", [CLASSES, 500])?;

    Trainer::new(gpu, &parameters, Optimizer::adam(RATE), |forward| {
        let images = forward.input("images", dims!["batch", 1, SIDE, SIDE], ChannelsLast)?;
        let logits = logits(gpu, forward, images)?;
        if !forward.is_training() {
            return Ok(forward.output("logits", &logits)?);
        }
        let labels = forward.input::<i32>("labels", dims!["batch"], ChannelsLast)?;
        Ok(forward.minimize(&CrossEntropy::new().forward(gpu, &logits, &labels)?)?)
    })
}

fn logits(gpu: &Cudnn, forward: &Forward, mut x: Tensor<f32>) -> Result<Tensor<f32>> {
    let weight = |layer| forward.parameter(&format!("{layer}.weight"));
    let bias = |layer| forward.parameter(&format!("{layer}.bias"));
    for layer in ["conv1", "conv2"] {
        // A maximum commutes with the bias and the ReLU, which then have a quarter of the work.
        x = Pool::max(2).forward(gpu, &Conv::new().forward(gpu, &x, weight(layer)?)?)?;
        x = Relu.forward(gpu, &gpu.add(&x, bias(layer)?)?)?;
    }
    let rows = x.permute([0, 2, 3, 1])?.reshape(gpu, [x.dims()[0], FEATURES])?;
    let x = Linear::new().activation(Relu).bias(bias("fc1")?).forward(gpu, rows, weight("fc1")?)?;
    let x = forward.dropout(0.5, x)?;
    Ok(Linear::new().bias(bias("fc2")?).forward(gpu, x, weight("fc2")?)?)
}
