//! Scaled dot-product attention and its gradients.

mod description;
mod fused;
mod masked;
mod operands;
mod operation;
mod ports;
mod reference;
mod tensor_cores;
#[cfg(test)]
pub(super) mod tests;
mod tiled;

use self::operation::Pass;
pub use self::{
    description::Attention,
    masked::{AttentionGradients, AttentionOutput, MaskedAttention},
};
use super::dropout::Generator;
use crate::{
    error::Result,
    handle::Cudnn,
    ir::AnyOperation,
    shape::{Element, Index},
    tensor::{Tensor, TensorRef},
};

impl Attention {
    /// As [`MaskedAttention::mask`].
    pub fn mask<T: Element>(self, mask: &TensorRef<bool>) -> MaskedAttention<'_, T> {
        MaskedAttention::new(self).mask(mask)
    }

    /// As [`MaskedAttention::bias`].
    pub fn bias<T: Element>(self, bias: &TensorRef<T>) -> MaskedAttention<'_, T> {
        MaskedAttention::new(self).bias(bias)
    }

    /// As [`MaskedAttention::query_lengths`].
    pub fn query_lengths<T: Element>(
        self,
        lengths: &TensorRef<impl Index>,
    ) -> MaskedAttention<'_, T> {
        MaskedAttention::new(self).query_lengths(lengths)
    }

    /// As [`MaskedAttention::key_lengths`].
    pub fn key_lengths<T: Element>(
        self,
        lengths: &TensorRef<impl Index>,
    ) -> MaskedAttention<'_, T> {
        MaskedAttention::new(self).key_lengths(lengths)
    }

    /// Attends from the queries `q` to the keys `k`, and averages the values `v`, for inference.
    pub fn forward<T: Element>(
        &self,
        gpu: &Cudnn,
        q: impl AsRef<TensorRef<T>>,
        k: impl AsRef<TensorRef<T>>,
        v: impl AsRef<TensorRef<T>>,
    ) -> Result<Tensor<T>> {
        MaskedAttention::new(*self).forward(gpu, q, k, v)
    }

    /// As [`forward`](Self::forward), into `y`.
    pub fn forward_into<T: Element>(
        &self,
        gpu: &Cudnn,
        q: impl AsRef<TensorRef<T>>,
        k: impl AsRef<TensorRef<T>>,
        v: impl AsRef<TensorRef<T>>,
        y: impl AsMut<TensorRef<T>>,
    ) -> Result<()> {
        MaskedAttention::new(*self).forward_into(gpu, q, k, v, y)
    }

    /// As [`forward`](Self::forward), with any [dropout](Self::dropout), which needs the
    /// `generator`, and with what [`backward`](Self::backward) needs.
    ///
    /// ```no_run
    /// use cudnn_safe::{Attention, Cudnn, Generator, Layout, bf16};
    ///
    /// let gpu = Cudnn::new(0)?;
    /// let x = gpu.zeros::<bf16>([4, 8, 128, 64], Layout::ChannelsFirst)?;
    /// let (attention, mut generator) = (Attention::new().dropout(0.1), Generator::new(&gpu, 7)?);
    /// let output = attention.train(&gpu, &x, &x, &x, Some(&mut generator))?;
    /// // Half the sum of the squares of `y` has the gradient `y`.
    /// let gradients = attention.backward(&gpu, [&x, &x, &x], &output, &output.y)?;
    /// println!("{:?}", gpu.download(&gradients.q)?);
    /// # Ok::<(), cudnn_safe::Error>(())
    /// ```
    pub fn train<T: Element>(
        &self,
        gpu: &Cudnn,
        q: impl AsRef<TensorRef<T>>,
        k: impl AsRef<TensorRef<T>>,
        v: impl AsRef<TensorRef<T>>,
        generator: Option<&mut Generator>,
    ) -> Result<AttentionOutput<T>> {
        MaskedAttention::new(*self).train(gpu, q, k, v, generator)
    }

    /// As [`train`](Self::train), into the `output` of an earlier call.
    pub fn train_into<T: Element>(
        &self,
        gpu: &Cudnn,
        q: impl AsRef<TensorRef<T>>,
        k: impl AsRef<TensorRef<T>>,
        v: impl AsRef<TensorRef<T>>,
        generator: Option<&mut Generator>,
        output: &mut AttentionOutput<T>,
    ) -> Result<()> {
        MaskedAttention::new(*self).train_into(gpu, q, k, v, generator, output)
    }

    /// The gradients of the queries, keys and values `qkv`, from what [`train`](Self::train) gave
    /// for them and the gradient `dy` of its output.
    ///
    /// With [`Options::deterministic`](crate::Options::deterministic), cuDNN takes two bytes of
    /// workspace for each weight.
    pub fn backward<T: Element>(
        &self,
        gpu: &Cudnn,
        qkv: [impl AsRef<TensorRef<T>>; 3],
        output: &AttentionOutput<T>,
        dy: impl AsRef<TensorRef<T>>,
    ) -> Result<AttentionGradients<T>> {
        MaskedAttention::new(*self).backward(gpu, qkv, output, dy)
    }

    /// As [`backward`](Self::backward), into the `gradients` of the queries, keys and values.
    pub fn backward_into<T: Element>(
        &self,
        gpu: &Cudnn,
        qkv: [impl AsRef<TensorRef<T>>; 3],
        output: &AttentionOutput<T>,
        dy: impl AsRef<TensorRef<T>>,
        gradients: [impl AsMut<TensorRef<T>>; 3],
    ) -> Result<()> {
        MaskedAttention::new(*self).backward_into(gpu, qkv, output, dy, gradients)
    }

    /// [`train`](Self::train) as an operation of a [`Net`](crate::Net), whose gradient need not run
    /// the forward pass again. It also gives `log_sum_exp`. With [dropout](Self::dropout) it updates
    /// the state `generator`, as [`Dropout`](crate::Dropout) does, and gives its old value as `seed`.
    ///
    /// In a net the `bias` has a gradient too, which this crate's kernels work out.
    pub fn training(self) -> AnyOperation {
        AnyOperation::new(self.pass(Pass::Training))
    }
}
