//! Compiles and loads our kernels, once for each source.

use std::sync::Arc;

use cudarc::{driver::CudaFunction, nvrtc::Ptx};

use super::{Kernel, nvrtc::Nvrtc};
use crate::{
    backend::{DiskCache, Stream},
    error::Result,
    ir::KernelCall,
};

impl Kernel {
    pub(in crate::backend) fn load(
        stream: &Stream,
        call: &KernelCall,
        disk: &DiskCache,
    ) -> Result<Self> {
        let source = call.translation_unit(stream.properties().architecture);
        let kernels = &stream.device.kernels;
        Self::new(call, || kernels.get_or_build(&source, || build(stream, call, &source, disk)))
    }
}

/// The function, and the bytes that keeping it takes.
fn build(
    stream: &Stream,
    call: &KernelCall,
    source: &str,
    disk: &DiskCache,
) -> Result<(Arc<CudaFunction>, usize)> {
    let load = |image: Vec<u8>| -> Result<_> {
        let bytes = source.len() + image.len();
        let module = stream.cuda().context().load_module(Ptx::from_binary(image))?;
        Ok((Arc::new(module.load_function(&call.symbol())?), bytes))
    };
    log::debug!("loading the kernel {call}");
    let nvrtc = Nvrtc::get(stream.library)?;
    let key = format!("kernel for {}, {nvrtc}\n{source}", stream.identity());
    if let Some(Ok(loaded)) = disk.read(&key).map(load) {
        return Ok(loaded);
    }
    log::debug!("compiling {call}");
    let image = nvrtc.compile(source, stream.platform().architecture)?;
    disk.write(&key, &image);
    load(image)
}
