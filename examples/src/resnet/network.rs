//! A ResNet in plain calls, layer by layer as the paper has it. The compiler folds and fuses them.

use anyhow::Result;
use cudnn_safe::{
    Activation::Relu, BatchNorm, BatchNormWeights, Conv, Cudnn, Layout, Linear, Model, Pool,
    Tensor, TensorRef, dims, f16, weights::Weights,
};

use super::architecture::{Architecture, Block, Layer, NORM_TENSORS, SIDE};

/// A ResNet for inference, in `f16`.
#[derive(Debug)]
pub struct ResNet {
    stem: ConvNorm,
    blocks: Vec<Block<ConvNorm>>,
    /// The weight and the bias of the dense layer.
    head: [Tensor<f16>; 2],
}

impl ResNet {
    /// Uploads the weights of `architecture`.
    pub fn load(gpu: &Cudnn, architecture: &Architecture, checkpoint: &Weights) -> Result<Self> {
        let load = |layer: &Layer| ConvNorm::load(gpu, layer, checkpoint);
        let blocks = architecture.blocks.iter().map(|block| {
            Ok(Block {
                first: load(&block.first)?,
                middle: block.middle.as_ref().map(load).transpose()?,
                last: load(&block.last)?,
                shortcut: block.shortcut.as_ref().map(load).transpose()?,
            })
        });
        Ok(Self {
            stem: load(&architecture.stem)?,
            blocks: blocks.collect::<Result<_>>()?,
            head: [upload(gpu, checkpoint, "fc.weight")?, upload(gpu, checkpoint, "fc.bias")?],
        })
    }

    /// A model from `batch` images to their logits.
    pub fn compile(self, gpu: &Cudnn, batch: usize) -> Result<Model<'_>> {
        Ok(gpu.compile(move |trace| {
            let images =
                trace.input("images", dims![batch, 3, SIDE, SIDE], Layout::ChannelsLast)?;
            self.forward(gpu, &images)
        })?)
    }

    /// The logits of `images`, which are `[N, 3, height, width]`: one row for each.
    pub fn forward(&self, gpu: &Cudnn, images: &TensorRef<f16>) -> Result<Tensor<f16>> {
        let relu = |x: Tensor<f16>| Relu.forward(gpu, &x);
        let mut x = relu(self.stem.forward(gpu, images)?)?;
        x = Pool::max(3).stride(2).padding(1).forward(gpu, &x)?;
        for Block { first, middle, last, shortcut } in &self.blocks {
            let mut hidden = relu(first.forward(gpu, &x)?)?;
            if let Some(middle) = middle {
                hidden = relu(middle.forward(gpu, &hidden)?)?;
            }
            if let Some(shortcut) = shortcut {
                x = shortcut.forward(gpu, &x)?;
            }
            hidden = last.forward(gpu, &hidden)?;
            x = relu(gpu.add(&hidden, &x)?)?;
        }
        x = Pool::global_average().forward(gpu, &x)?;
        let [weight, bias] = &self.head;
        Ok(Linear::new().bias(bias).forward(gpu, x.reshape(gpu, &x.dims()[..2])?, weight)?)
    }
}

/// A convolution and its batch norm.
#[derive(Debug)]
struct ConvNorm {
    conv: Conv,
    filter: Tensor<f16>,
    norm: BatchNormWeights<f32>,
}

impl ConvNorm {
    fn load(gpu: &Cudnn, layer: &Layer, checkpoint: &Weights) -> Result<Self> {
        let mut norm = BatchNormWeights::new(gpu, layer.shape.outputs)?;
        let BatchNormWeights { scale, shift, running_mean, running_variance, .. } = &mut norm;
        let tensors = [scale, shift, running_mean, running_variance];
        for (tensor, name) in tensors.into_iter().zip(NORM_TENSORS) {
            checkpoint.scope(&layer.norm).tensor_into(gpu, name, tensor)?;
        }
        let conv = Conv::new().stride(layer.shape.stride).padding(layer.shape.padding);
        Ok(Self { conv, filter: upload(gpu, &checkpoint.scope(&layer.conv), "weight")?, norm })
    }

    fn forward(&self, gpu: &Cudnn, x: &TensorRef<f16>) -> Result<Tensor<f16>> {
        let x = self.conv.forward(gpu, x, &self.filter)?;
        Ok(BatchNorm::new().forward(gpu, &x, &self.norm)?)
    }
}

fn upload(gpu: &Cudnn, checkpoint: &Weights, name: &str) -> Result<Tensor<f16>> {
    Ok(checkpoint.tensor(gpu, name, checkpoint.dims(name)?, Layout::ChannelsFirst)?)
}
