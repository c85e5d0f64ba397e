//! A small classifier, and requests whose answers the CPU reference has worked out.

use std::fmt;

use anyhow::ensure;
use cudnn_safe::{
    Activation::Relu,
    Conv, Cudnn,
    Layout::{ChannelsFirst, ChannelsLast},
    Linear, Model, Pool, Result, SharedTensor, Tensor, TensorRef, dims, f16,
    reference::{self, Array},
};
use fastrand::Rng;

const SHAPES: usize = 48;
/// Requests of one shape differ, so that an answer that is left over from another is wrong.
const REQUESTS_PER_SHAPE: usize = 4;
const CHANNELS: usize = 8;

/// About twenty roundings of `f16`. Another request's answer is off by far more.
const TOLERANCE: f64 = 1e-2;

pub(super) struct Service {
    weights: [SharedTensor<f16>; 3],
    requests: Vec<Request>,
}

pub(super) struct Request {
    dims: [usize; 4],
    pixels: Vec<f16>,
    expected: Array,
}

impl Service {
    pub(super) fn new(gpu: &Cudnn, rng: &mut Rng) -> Result<Self> {
        let dims = [&[CHANNELS, 3, 3, 3][..], &[CHANNELS, CHANNELS, 3, 3], &[CHANNELS, CHANNELS]];
        let [stem, block, head] = dims.map(|dims| noise(rng, dims, 0.0));
        let weights = [stem?, block?, head?];
        let mut requests = Vec::new();
        for _ in 0..SHAPES {
            let dims = [rng.usize(1..=3), 3, rng.usize(4..=20), rng.usize(4..=20)];
            for index in 0..REQUESTS_PER_SHAPE {
                let x = noise(rng, &dims, index as f32 / 2.0)?;
                let expected = on_the_cpu(&weights, &x)?;
                requests.push(Request { dims, pixels: x.to_vec(ChannelsLast), expected });
            }
        }
        let [stem, block, head] = weights.map(|w| gpu.share(w.upload::<f16>(gpu, ChannelsLast)?));
        Ok(Self { weights: [stem?, block?, head?], requests })
    }

    pub(super) fn compile<'a>(&'a self, gpu: &'a Cudnn) -> Result<Model<'a>> {
        let dims = dims!["batch", 3, "height", "width"];
        gpu.compile(move |trace| self.forward(gpu, &trace.input("x", dims.clone(), ChannelsLast)?))
    }

    pub(super) fn draw(&self, rng: &mut Rng) -> &Request {
        &self.requests[rng.usize(..self.requests.len())]
    }

    /// From host memory to host memory, by `model` or else by eager calls.
    pub(super) fn answer(
        &self,
        gpu: &Cudnn,
        model: Option<&Model>,
        request: &Request,
    ) -> Result<Array> {
        let x = gpu.upload(request.dims, ChannelsLast, &request.pixels)?;
        let y = model.map_or_else(|| self.forward(gpu, &x), |model| model.run(gpu, &x))?;
        Array::download(gpu, &y)
    }

    fn forward(&self, gpu: &Cudnn, x: &TensorRef<f16>) -> Result<Tensor<f16>> {
        let [stem, block, head] = &self.weights;
        let x = conv().forward(gpu, x, stem)?;
        let x = conv().residual(&x).forward(gpu, &x, block)?;
        let pooled = Pool::global_average().forward(gpu, &x)?;
        Linear::new().forward(gpu, pooled.reshape(gpu, &x.dims()[..2])?, head)
    }
}

impl Request {
    pub(super) fn check(&self, answer: &Array) -> anyhow::Result<()> {
        let (error, expected) = (answer.error(&self.expected), self.expected.values());
        ensure!(error <= TOLERANCE, "the answer is {:?}, not {expected:?}", answer.values());
        Ok(())
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a request of {:?}", self.dims)
    }
}

fn conv() -> Conv {
    Conv::new().padding(1).activation(Relu)
}

fn on_the_cpu([stem, block, head]: &[Array; 3], x: &Array) -> Result<Array> {
    let x = reference::conv(conv(), x, stem, None, None)?;
    let x = reference::conv(conv(), &x, block, None, Some(&x))?;
    let pooled = reference::pool(Pool::global_average(), &x)?;
    let rows = Array::new(&x.dims()[..2], ChannelsFirst, pooled.values())?;
    let outputs =
        reference::run(Linear::new(), [("x", &rows.into()), ("w", &head.clone().into())])?;
    Ok(Array::from(&outputs["y"]))
}

/// Values of `f16` within a half of `mean`.
fn noise(rng: &mut Rng, dims: &[usize], mean: f32) -> Result<Array> {
    let values = (0..dims.iter().product()).map(|_| f16::from_f32(mean + rng.f32() - 0.5));
    Array::new(dims, ChannelsFirst, &Vec::from_iter(values))
}
