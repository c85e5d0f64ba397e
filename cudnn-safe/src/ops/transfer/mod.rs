//! Moves tensors between the host and the GPU. One that is not packed goes through a copy.

#[cfg(feature = "full")]
mod any;
#[cfg(feature = "full")]
mod pinned;

use crate::{
    backend::{Event, Memory, copy_from_host, copy_into_host, copy_to_host},
    error::Result,
    handle::Cudnn,
    ir::{AnyArray, Array},
    shape::{Element, Layout, Storable, TensorDesc, TensorType},
    tensor::{Tensor, TensorRef},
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
    /// It is fastest into a [`PinnedBuffer`](crate::PinnedBuffer).
    pub fn download_into<T: Storable>(
        &self,
        tensor: &TensorRef<T>,
        values: &mut [T],
    ) -> Result<()> {
        tensor.desc().require_len(values.len())?;
        self.read_packed(tensor, |memory| copy_into_host(self.backend_stream(), memory, values))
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
