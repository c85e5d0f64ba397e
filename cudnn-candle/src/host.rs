//! candle's tensors as the arrays of cudnn-safe's CPU reference.

use candle_core::{Device, Result, Storage, Tensor, WithDType, backend::BackendDevice};
use cudnn_safe::{AnyArray, Layout};

use crate::types::{Output, Wrap, dtype, with_element};

pub(crate) fn array(tensor: &Tensor) -> Result<AnyArray> {
    with_element!(tensor.dtype(), T => {
        AnyArray::from_vec(tensor.dims(), tensor.flatten_all()?.to_vec1::<T>()?).wrap()
    })
}

pub(crate) fn output(array: &AnyArray, device: &Device) -> Result<Output> {
    let values = with_element!(dtype(array.data_type())?, T => {
        T::to_cpu_storage_owned(array.to_vec(Layout::ChannelsFirst))
    });
    let storage = match device {
        Device::Cpu => Storage::Cpu(values),
        Device::Cuda(device) => Storage::Cuda(device.storage_from_cpu_storage_owned(values)?),
        Device::Metal(device) => Storage::Metal(device.storage_from_cpu_storage_owned(values)?),
    };
    Ok(Output { storage, shape: array.dims().into() })
}
