//! Compiles and loads our kernels, once for each source.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use cudarc::{driver::CudaFunction, nvrtc::Ptx};

use super::{Kernel, nvrtc::Nvrtc};
use crate::{
    backend::{DiskCache, Stream, cores::on_all_cores},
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
        Self::new(stream, call, || {
            kernels.get_or_build(&source, || build(stream, call, &source, disk))
        })
    }
}

/// Loads `calls` on all the host's cores, in their order, and starts on none after `limit`.
/// Returns for each whether it is now loaded.
pub(crate) fn load_together(
    stream: &Stream,
    calls: &[&KernelCall],
    disk: &DiskCache,
    limit: Duration,
) -> Vec<bool> {
    let sources = Vec::from_iter(
        calls.iter().map(|call| call.translation_unit(stream.properties().architecture)),
    );
    let is_loaded = |source: &String| stream.device.kernels.get(source).is_some();
    let missing: HashMap<_, _> =
        sources.iter().zip(0..calls.len()).rev().filter(|(source, _)| !is_loaded(source)).collect();
    let mut order = Vec::from_iter(missing.into_values());
    order.sort_unstable();

    let started = Instant::now();
    on_all_cores(order.len(), &|turn| {
        // A kernel that is left out here, or fails, is tried again by the program that needs it.
        if started.elapsed() < limit {
            let _ = Kernel::load(stream, calls[order[turn]], disk);
        }
    });
    sources.iter().map(is_loaded).collect()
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
    let architecture = stream.platform().architecture;
    let key = format!("kernel for sm_{architecture}, {nvrtc}\n{source}");
    if let Some(Ok(loaded)) = disk.read(&key).map(load) {
        return Ok(loaded);
    }
    log::debug!("compiling {call}");
    let image = nvrtc.compile(source, architecture)?;
    disk.write(&key, &image);
    load(image)
}
