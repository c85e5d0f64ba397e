//! Batch normalisation: inference, training, gradients, and folding into a convolution.

mod description;
mod operation;
mod ports;
mod recipes;
pub(crate) mod reference;
mod training;

pub use self::description::BatchNorm;
pub(super) use self::operation::BatchNormFold;
use self::ports::{
    BIAS, DSCALE, DSHIFT, FOLDED_BIAS, FOLDED_W, MEAN, RUNNING_MEAN, RUNNING_VARIANCE, SCALE,
    SHIFT, VARIANCE, W,
};
pub(crate) use self::{
    operation::BatchNormBackward,
    training::{BatchMoments, BatchNormTraining},
};
use super::conv::Conv;
use crate::{
    backend::Memory,
    error::Result,
    handle::Cudnn,
    ir::{
        AnyOperation, Ports,
        port::{DX, DY, X, Y},
    },
    shape::{Element, TensorDesc},
    tensor::{Tensor, TensorRef},
};

/// What a batch norm has learned: one value per channel in each tensor.
///
/// `W` is the data's [`Element::Wide`] type, so `f32` for half-precision data.
#[derive(Debug)]
#[non_exhaustive]
pub struct BatchNormWeights<W> {
    /// The factor, which PyTorch calls `weight`.
    pub scale: Tensor<W>,
    /// The offset, which PyTorch calls `bias`.
    pub shift: Tensor<W>,
    /// The running mean.
    pub running_mean: Tensor<W>,
    /// The running variance, unbiased.
    pub running_variance: Tensor<W>,
}

impl<W: Element> BatchNormWeights<W> {
    /// Untrained weights: scale 1, shift 0, mean 0 and variance 1. Load trained ones over them
    /// with [`Cudnn::write`].
    pub fn new(gpu: &Cudnn, channels: usize) -> Result<Self> {
        let desc = TensorDesc::per_channel(channels)?;
        let filled = |value| gpu.filled(desc, value);
        Ok(Self {
            scale: filled(1.0)?,
            shift: filled(0.0)?,
            running_mean: filled(0.0)?,
            running_variance: filled(1.0)?,
        })
    }

    fn operands(&self) -> Ports<&Memory> {
        Ports::from([
            (SCALE, self.scale.memory()),
            (SHIFT, self.shift.memory()),
            (RUNNING_MEAN, self.running_mean.memory()),
            (RUNNING_VARIANCE, self.running_variance.memory()),
        ])
    }

    /// The scale, and the statistics that the input was normalised by.
    fn gradient_operands<'a>(&'a self, batch: Option<&'a BatchStatistics<W>>) -> Ports<&'a Memory> {
        let (mean, variance) = match batch {
            Some(batch) => (&batch.mean, &batch.variance),
            None => (&self.running_mean, &self.running_variance),
        };
        [(SCALE, self.scale.memory()), (MEAN, mean.memory()), (VARIANCE, variance.memory())].into()
    }
}

/// The statistics of one training batch, which its gradients need.
#[derive(Debug)]
#[non_exhaustive]
pub struct BatchStatistics<W> {
    /// The mean of each channel.
    pub mean: Tensor<W>,
    /// The variance of each channel, biased.
    pub variance: Tensor<W>,
}

impl<W> BatchStatistics<W> {
    /// Room for [`BatchNorm::train_into`], with one value per channel in each tensor.
    pub fn new(mean: Tensor<W>, variance: Tensor<W>) -> Self {
        Self { mean, variance }
    }
}

/// The gradients of a batch norm.
#[derive(Debug)]
#[non_exhaustive]
pub struct BatchNormGradients<T: Element> {
    /// The gradient of the input.
    pub data: Tensor<T>,
    /// The gradient of [`BatchNormWeights::scale`].
    pub scale: Tensor<T::Wide>,
    /// The gradient of [`BatchNormWeights::shift`].
    pub shift: Tensor<T::Wide>,
}

impl<T: Element> BatchNormGradients<T> {
    /// Room for [`BatchNorm::backward_into`].
    pub fn new(data: Tensor<T>, scale: Tensor<T::Wide>, shift: Tensor<T::Wide>) -> Self {
        Self { data, scale, shift }
    }
}

impl BatchNorm {
    /// Normalises `x` by the running statistics, for inference.
    pub fn forward<T: Element>(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        weights: &BatchNormWeights<T::Wide>,
    ) -> Result<Tensor<T>> {
        Ok(gpu.call(*self, weights.operands().with(X, x.memory()))?.take(Y))
    }

    /// As [`forward`](Self::forward), into `y`.
    pub fn forward_into<T: Element>(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        weights: &BatchNormWeights<T::Wide>,
        mut y: impl AsMut<TensorRef<T>>,
    ) -> Result<()> {
        let operands = weights.operands().with(X, x.as_ref().memory()).with(Y, y.as_mut().memory());
        gpu.run(*self, operands.as_slice())
    }

    /// Normalises `x` by its own statistics, which it returns and blends into the running ones.
    pub fn train<T: Element>(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        weights: &mut BatchNormWeights<T::Wide>,
    ) -> Result<(Tensor<T>, BatchStatistics<T::Wide>)> {
        let mut outputs =
            gpu.call(BatchNormTraining(*self), weights.operands().with(X, x.memory()))?;
        let batch = BatchStatistics { mean: outputs.take(MEAN), variance: outputs.take(VARIANCE) };
        Ok((outputs.take(Y), batch))
    }

    /// As [`train`](Self::train), into `y` and `batch`.
    pub fn train_into<T: Element>(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        weights: &mut BatchNormWeights<T::Wide>,
        mut y: impl AsMut<TensorRef<T>>,
        batch: &mut BatchStatistics<T::Wide>,
    ) -> Result<()> {
        let mut operands = weights.operands().with(X, x.as_ref().memory());
        let (mean, variance) = (batch.mean.memory(), batch.variance.memory());
        operands.extend([(Y, y.as_mut().memory()), (MEAN, mean), (VARIANCE, variance)]);
        gpu.run(BatchNormTraining(*self), operands.as_slice())
    }

    /// The gradients of [`train`](Self::train), given its statistics, or with `None` those of
    /// [`forward`](Self::forward).
    pub fn backward<T: Element>(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        dy: &TensorRef<T>,
        weights: &BatchNormWeights<T::Wide>,
        batch: Option<&BatchStatistics<T::Wide>>,
    ) -> Result<BatchNormGradients<T>> {
        let inputs = weights.gradient_operands(batch).with(X, x.memory()).with(DY, dy.memory());
        let mut outputs = gpu.call(BatchNormBackward::new(*self, batch.is_some()), inputs)?;
        Ok(BatchNormGradients {
            data: outputs.take(DX),
            scale: outputs.take(DSCALE),
            shift: outputs.take(DSHIFT),
        })
    }

    /// As [`backward`](Self::backward), into `gradients`.
    pub fn backward_into<T: Element>(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        dy: impl AsRef<TensorRef<T>>,
        weights: &BatchNormWeights<T::Wide>,
        batch: Option<&BatchStatistics<T::Wide>>,
        gradients: &mut BatchNormGradients<T>,
    ) -> Result<()> {
        let mut operands = weights.gradient_operands(batch);
        operands.extend([
            (X, x.as_ref().memory()),
            (DY, dy.as_ref().memory()),
            (DX, gradients.data.memory()),
            (DSCALE, gradients.scale.memory()),
            (DSHIFT, gradients.shift.memory()),
        ]);
        gpu.run(BatchNormBackward::new(*self, batch.is_some()), operands.as_slice())
    }

    /// The filter and the bias with which `conv` alone does what it did with the filter `w` and
    /// `bias`, followed by [`forward`](Self::forward).
    ///
    /// For a half-precision network, fold in `f32` and [convert](Cudnn::convert) afterwards: that
    /// rounds once.
    pub fn fold<T: Element>(
        &self,
        gpu: &Cudnn,
        conv: Conv,
        w: &TensorRef<T>,
        bias: Option<&TensorRef<T>>,
        weights: &BatchNormWeights<T::Wide>,
    ) -> Result<(Tensor<T>, Tensor<T>)> {
        let inputs = weights.operands().with(W, w.memory()).with(BIAS, bias.map(TensorRef::memory));
        let mut outputs = gpu.call(BatchNormFold { norm: *self, conv }, inputs)?;
        Ok((outputs.take(FOLDED_W), outputs.take(FOLDED_BIAS)))
    }

    /// [`train`](Self::train) as an operation of a [`Net`](crate::Net). It takes `x`, `scale` and
    /// `shift`, updates the state `running_mean` and `running_variance`, and gives `y`, `mean` and
    /// `variance`.
    pub fn training(self) -> AnyOperation {
        AnyOperation::new(BatchNormTraining(self))
    }
}
