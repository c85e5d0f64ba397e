//! Copies of tensors whose element type is known only at run time.

use std::borrow::Cow;

use crate::{
    error::Result,
    handle::Cudnn,
    ir::AnyArray,
    shape::{Layout, Storable, with_storable},
    tensor::AnyTensor,
};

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
