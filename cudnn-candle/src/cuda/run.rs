//! Runs nets and models from candle's tensors, into new ones.

use std::collections::BTreeMap;

use candle_core::{
    Context, CudaDevice, CudaStorage, Result, Storage, Tensor,
    backend::{BackendDevice, BackendStorage},
    cuda::CudaDType,
};
use cudnn_safe::{
    AnyTensor, AnyTensorViewMut, Cudnn, DataType, Layout::ChannelsFirst, Model, Net, Storable,
    TensorDesc, net::Value,
};

use super::{handle, operand::with_views};
use crate::types::{Output, Wrap, dtype, with_element};

pub(crate) fn run_net(
    net: &Net,
    device: &CudaDevice,
    inputs: &[(&str, &Tensor)],
    outputs: &[(&str, Value)],
) -> Result<Vec<Output>> {
    let (gpu, mut buffers) = (handle(device)?, Vec::new());
    for &(_, value) in outputs {
        let desc = net.desc(value).wrap()?.context("an output has no shape")?;
        let dtype = dtype(net.data_type(value).wrap()?)?;
        // SAFETY: it is returned only once `run_into` has written all of it.
        let storage = unsafe { device.alloc_uninit(&desc.dims().into(), dtype) }?;
        buffers.push((storage, TensorDesc::new(desc.dims(), ChannelsFirst).wrap()?));
    }
    let views = outputs.iter().zip(&mut buffers);
    let views = views.map(|(&(name, _), (y, desc))| Ok((name, view_mut(&gpu, *desc, y)?)));
    let views = views.collect::<Result<Vec<_>>>()?;
    with_views(&gpu, inputs, &[], |inputs| net.run_into(&gpu, inputs, views).wrap())?;

    let output = |(y, desc): (_, TensorDesc)| Output {
        storage: Storage::Cuda(y),
        shape: desc.dims().into(),
    };
    Ok(buffers.into_iter().map(output).collect())
}

pub(crate) fn run_model(
    model: &Model<'_>,
    device: &CudaDevice,
    inputs: &[(&str, &Tensor)],
    booleans: &[String],
) -> Result<BTreeMap<String, Tensor>> {
    let gpu = handle(device)?;
    let outputs =
        with_views(&gpu, inputs, booleans, |inputs| model.run_named(&gpu, inputs).wrap())?;
    let output = |(name, y): (String, AnyTensor)| {
        let shape = y.dims().into();
        let storage = with_element!(dtype(y.data_type())?, T => take::<T>(&gpu, device, y)?);
        Ok((name, Output { storage: Storage::Cuda(storage), shape }.into_tensor()))
    };
    outputs.into_iter().map(output).collect()
}

fn view_mut<'a>(
    gpu: &'a Cudnn,
    desc: TensorDesc,
    storage: &'a mut CudaStorage,
) -> Result<AnyTensorViewMut<'a>> {
    with_element!(storage.dtype(), T => {
        gpu.view_mut(desc, storage.as_cuda_slice_mut::<T>()?).map(Into::into).wrap()
    })
}

/// The memory of `y`, or of a copy if candle lacks its type or its layout.
fn take<T: Storable + CudaDType>(
    gpu: &Cudnn,
    device: &CudaDevice,
    y: AnyTensor,
) -> Result<CudaStorage> {
    let converted = |y: AnyTensor| match y.data_type() {
        DataType::Bool => gpu.convert(y.downcast_ref::<bool>()?, ChannelsFirst),
        DataType::I8 => gpu.convert(y.downcast_ref::<i8>()?, ChannelsFirst),
        _ => gpu.convert(y.downcast_ref::<T>()?, ChannelsFirst),
    };
    let y = match y.desc().layout() {
        ChannelsFirst => y.downcast::<T>().or_else(converted),
        _ => converted(y),
    };
    let slice = y.wrap()?.into_cuda_slice(gpu, &device.cuda_stream()).wrap()?;
    Ok(CudaStorage::wrap_cuda_slice(slice, device.clone()))
}
