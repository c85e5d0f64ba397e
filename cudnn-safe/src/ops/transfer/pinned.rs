//! Copies through pinned memory, which the host does not wait for.

use crate::{
    backend::{PinnedBuffer, Transfer},
    error::Result,
    handle::Cudnn,
    shape::{Layout, Storable, TensorDesc},
    tensor::{Tensor, TensorRef},
};

impl Cudnn {
    /// A copy of `values` in pinned memory.
    pub fn pin<T: Storable>(&self, values: &[T]) -> Result<PinnedBuffer<T>> {
        PinnedBuffer::copy_of(self.backend_stream(), values)
    }

    /// `len` zeros in pinned memory, for a decoder or a loader to write into.
    pub fn pinned_zeros<T: Storable>(&self, len: usize) -> Result<PinnedBuffer<T>> {
        PinnedBuffer::zeros(self.backend_stream(), len)
    }

    /// As [`upload`](Self::upload), without waiting. The tensor may be used at once: work that is
    /// queued later waits for the copy, and work that was queued earlier overlaps it.
    ///
    /// The [`Transfer`] gives `values` back, and may be dropped.
    ///
    /// ```no_run
    /// # use cudnn_safe::{Activation, Cudnn, Layout};
    /// # let gpu = Cudnn::new(0)?;
    /// # let batches = vec![vec![0.0_f32; 64 * 4096]];
    /// let mut previous = None;
    /// for batch in &batches {
    ///     let (x, _) = gpu.upload_async([64, 4096], Layout::ChannelsFirst, gpu.pin(batch)?)?;
    ///     let y = Activation::Gelu.forward(&gpu, &x)?;
    ///     // The GPU has this batch to work on while the host waits for the one before.
    ///     if let Some(download) = previous.replace(gpu.download_async(&y)?) {
    ///         println!("{:?}", download.wait()?);
    ///     }
    /// }
    /// println!("{:?}", previous.map(|download| download.wait()).transpose()?);
    /// # Ok::<(), cudnn_safe::Error>(())
    /// ```
    #[doc(alias = "non_blocking")]
    pub fn upload_async<T: Storable>(
        &self,
        dims: impl AsRef<[usize]>,
        layout: Layout,
        values: PinnedBuffer<T>,
    ) -> Result<(Tensor<T>, Transfer<T>)> {
        let desc = TensorDesc::new(dims, layout)?;
        desc.require_len(values.len())?;
        let queue = &mut *self.lock().queue;
        queue.require_immediate("starting a copy to the GPU")?;
        let (memory, transfer) = queue.copy_streams.upload(self.backend_stream(), desc, values)?;
        Ok((Tensor::new(memory), transfer))
    }

    /// As [`download`](Self::download), without waiting. The [`Transfer`] gives the values that
    /// `tensor` has after the work queued so far.
    ///
    /// Later work overlaps the copy, and may write or drop `tensor`. For that, a tensor of 256 KiB
    /// or more takes its size again in GPU memory, until the transfer is waited for or dropped.
    pub fn download_async<T: Storable>(&self, tensor: &TensorRef<T>) -> Result<Transfer<T>> {
        let stream = self.backend_stream();
        self.read_packed(tensor, |memory| self.lock().queue.copy_streams.download(stream, memory))
    }
}
