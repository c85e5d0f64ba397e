//! Moves tensors between the host and the GPU. One that is not packed goes through a copy.

use std::borrow::Cow;

use crate::{
    backend::{
        Event, Memory, PinnedBuffer, Transfer, copy_from_host, copy_into_host, copy_to_host,
    },
    error::Result,
    handle::Cudnn,
    ir::{AnyArray, Array},
    shape::{Element, Layout, Storable, TensorDesc, TensorType, with_storable},
    tensor::{AnyTensor, Tensor, TensorRef},
};

impl Cudnn {
    /// Copies `values`, listed in the order of `layout`, into a new tensor.
    pub fn upload<T: Storable>(
        &self,
        dims: impl AsRef<[usize]>,
        layout: Layout,
        values: &[T],
    ) -> Result<Tensor<T>> {
        let desc = TensorDesc::new(dims, layout)?;
        desc.require_len(values.len())?;
        let mut tensor = Tensor::new(self.allocate(TensorType { desc, data_type: T::TYPE })?);
        self.write(&mut tensor, values).map(|()| tensor)
    }

    /// Replaces the elements of `tensor` by `values`, listed in the order of its layout.
    pub fn write<T: Storable>(&self, tensor: &mut TensorRef<T>, values: &[T]) -> Result<()> {
        let desc = tensor.desc();
        desc.require_len(values.len())?;
        let stream = self.backend_stream();
        if stream.is_tracing() {
            let values = AnyArray::new(desc.dims(), desc.layout(), values)?;
            stream.log(Event::Upload { values, tensor: stream.retain(tensor.memory())? });
            return Ok(());
        }
        self.lock().queue.require_immediate("copying to the GPU")?;
        if desc.is_packed(desc.layout()) {
            copy_from_host(stream, values, tensor.memory())
        } else {
            self.copy(&self.upload(desc.dims(), desc.layout(), values)?, tensor)
        }
    }

    /// Waits for `tensor`, and returns its elements in the order of its layout.
    ///
    /// In a tensor of `bool`, any byte but zero is `true`.
    pub fn download<T: Storable>(&self, tensor: &TensorRef<T>) -> Result<Vec<T>> {
        self.read_packed(tensor, |memory| copy_to_host(self.backend_stream(), memory))
    }

    /// As [`download`](Self::download), into `values`, which has one place for each element.
    ///
    /// It is fastest into a [`PinnedBuffer`].
    pub fn download_into<T: Storable>(
        &self,
        tensor: &TensorRef<T>,
        values: &mut [T],
    ) -> Result<()> {
        tensor.desc().require_len(values.len())?;
        self.read_packed(tensor, |memory| copy_into_host(self.backend_stream(), memory, values))
    }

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

    fn read_packed<T: Storable, R>(
        &self,
        tensor: &TensorRef<T>,
        read: impl FnOnce(&Memory) -> Result<R>,
    ) -> Result<R> {
        let desc = tensor.desc();
        self.lock().queue.require_immediate("copying from the GPU")?;
        if desc.is_packed(desc.layout()) {
            read(tensor.memory())
        } else {
            read(self.convert::<T>(tensor, desc.layout())?.memory())
        }
    }
}

impl Array {
    /// Waits for `tensor`, and copies it from the GPU.
    pub fn download<T: Element>(gpu: &Cudnn, tensor: &TensorRef<T>) -> Result<Self> {
        Self::new(tensor.dims(), tensor.desc().layout(), &gpu.download(tensor)?)
    }

    /// Rounds to `T`, and copies to the GPU.
    pub fn upload<T: Element>(&self, gpu: &Cudnn, layout: Layout) -> Result<Tensor<T>> {
        gpu.upload(self.dims(), layout, &self.to_vec(layout))
    }
}

impl AnyArray {
    /// Waits for `tensor`, and copies it from the GPU.
    pub fn download(gpu: &Cudnn, tensor: &AnyTensor) -> Result<Self> {
        fn download<T: Storable>(gpu: &Cudnn, tensor: &AnyTensor) -> Result<AnyArray> {
            let values = gpu.download(tensor.downcast_ref::<T>()?)?;
            AnyArray::new(tensor.dims(), tensor.desc().layout(), &values)
        }
        with_storable!(tensor.data_type(), download(gpu, tensor))
    }

    /// Copies it to the GPU.
    pub fn upload(&self, gpu: &Cudnn, layout: Layout) -> Result<AnyTensor> {
        fn upload<T: Storable>(array: &AnyArray, gpu: &Cudnn, layout: Layout) -> Result<AnyTensor> {
            let values = match layout {
                Layout::ChannelsFirst => Cow::Borrowed(array.values::<T>()?),
                _ => Cow::Owned(array.to_vec(layout)),
            };
            gpu.upload(array.dims(), layout, &values).map(AnyTensor::from)
        }
        with_storable!(self.data_type(), upload(self, gpu, layout))
    }
}
