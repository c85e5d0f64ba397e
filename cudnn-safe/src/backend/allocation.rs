//! A block of GPU memory that frees itself in stream order.

use std::{
    mem,
    sync::{Arc, atomic::Ordering},
};

use cudarc::driver::{CudaStream, result, sys};

use super::{Stream, context::clean_up, guard_bands::POISON};
use crate::error::Result;

/// Uninitialised memory, aligned to 256 bytes, that its stream may use until it is dropped.
pub(super) struct Allocation {
    pub(super) address: sys::CUdeviceptr,
    pub(super) bytes: usize,
    /// The width of its guard bands, which only a test has.
    band: usize,
    stream: Arc<Stream>,
}

impl Allocation {
    pub(super) fn new(stream: &Arc<Stream>, bytes: usize) -> Result<Arc<Self>> {
        Self::ordered_with(stream, stream.cuda(), bytes)
    }

    /// Memory that `cuda` may use first. `stream` must then wait for that use.
    pub(super) fn ordered_with(
        stream: &Arc<Stream>,
        cuda: &CudaStream,
        bytes: usize,
    ) -> Result<Arc<Self>> {
        stream.make_ready()?;
        let band = if bytes == 0 { 0 } else { stream.guard_bands().width() };
        let total = bytes.saturating_add(2 * band);
        let start = if bytes == 0 { Ok(0) } else { stream.device.pool.allocate(cuda, total) }
            .map_err(|error| error.during(format_args!("allocating {bytes} bytes")))?;
        stream.in_use.fetch_add(bytes, Ordering::Relaxed);
        let address = start + band as u64;
        let allocation = Arc::new(Self { address, bytes, band, stream: Arc::clone(stream) });
        if band > 0 {
            // SAFETY: this is all that was allocated.
            unsafe { result::memset_d8_async(start, POISON, total, cuda.cu_stream()) }?;
        }
        Ok(allocation)
    }

    /// # Safety
    /// These `bytes` are an allocation of cudarc's in the stream's context, which nothing else will
    /// free, and all its uses have joined the stream.
    pub(super) unsafe fn adopt(
        stream: &Arc<Stream>,
        address: sys::CUdeviceptr,
        bytes: usize,
    ) -> Arc<Self> {
        stream.in_use.fetch_add(bytes, Ordering::Relaxed);
        Arc::new(Self { address, bytes, band: 0, stream: Arc::clone(stream) })
    }

    /// Leaves the memory for the caller to free, if the driver knows it by `address`.
    pub(super) fn disown(&mut self, address: sys::CUdeviceptr) -> bool {
        let is_whole = self.bytes > 0 && self.band == 0 && self.address == address;
        if is_whole {
            self.stream.in_use.fetch_sub(mem::take(&mut self.bytes), Ordering::Relaxed);
        }
        is_whole
    }

    pub(super) fn zeroed(stream: &Arc<Stream>, bytes: usize) -> Result<Arc<Self>> {
        let allocation = Self::new(stream, bytes)?;
        if bytes > 0 {
            let cuda = stream.cuda().cu_stream();
            // SAFETY: this is the whole of the allocation.
            unsafe { result::memset_d8_async(allocation.address, 0, bytes, cuda) }?;
        }
        Ok(allocation)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let Self { address, bytes, band, ref stream } = *self;
        if bytes == 0 {
            return;
        }
        let (cuda, start) = (stream.cuda(), address - band as u64);
        clean_up(cuda.context(), || {
            // Within someone else's capture a free would be recorded, not run: a leak harms less.
            stream.make_ready()?;
            stream.in_use.fetch_sub(bytes, Ordering::Relaxed);
            if band > 0 {
                for at in [start, address + bytes as u64] {
                    // SAFETY: the bands were allocated with the rest.
                    unsafe { stream.guard_bands().inspect(cuda, at, band) }?;
                }
            }
            // SAFETY: the memory is of this pool, and all other uses have joined the stream.
            unsafe { stream.device.pool.free(cuda, start) }
        });
    }
}
