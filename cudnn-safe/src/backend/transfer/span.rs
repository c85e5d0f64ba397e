//! The two sides of one copy.

use cudarc::driver::{CudaStream, sys};

use crate::{backend::ExitGuard, error::Result};

#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) host: *mut u8,
    pub(super) device: sys::CUdeviceptr,
    pub(super) bytes: usize,
    pub(super) is_upload: bool,
}

// SAFETY: it is only addresses, which nothing but `unsafe` code follows.
unsafe impl Sync for Span {}

impl Span {
    pub(super) fn upload<T>(values: &[T], device: sys::CUdeviceptr) -> Self {
        let host = values.as_ptr().cast_mut().cast();
        Self { host, device, bytes: size_of_val(values), is_upload: true }
    }

    pub(super) fn download<T>(device: sys::CUdeviceptr, start: *mut T, len: usize) -> Self {
        Self { host: start.cast(), device, bytes: len * size_of::<T>(), is_upload: false }
    }

    /// Up to `bytes` of it from `offset` on, if it reaches so far.
    pub(super) fn part(&self, offset: usize, bytes: usize) -> Option<Self> {
        (offset < self.bytes).then(|| Self {
            host: self.host.wrapping_add(offset),
            device: self.device + offset as u64,
            bytes: bytes.min(self.bytes - offset),
            ..*self
        })
    }

    /// # Safety
    /// Until the copy is done, both sides are valid and the host's is left alone.
    pub(super) unsafe fn enqueue(self, stream: &CudaStream) -> Result<()> {
        let _guard = ExitGuard::new();
        let (Self { host, device, bytes, is_upload }, stream) = (self, stream.cu_stream());
        let status = match (bytes, is_upload) {
            (0, _) => return Ok(()),
            // SAFETY: the caller promises the same.
            (_, true) => unsafe { sys::cuMemcpyHtoDAsync_v2(device, host.cast(), bytes, stream) },
            // SAFETY: as above.
            (_, false) => unsafe { sys::cuMemcpyDtoHAsync_v2(host.cast(), device, bytes, stream) },
        };
        Ok(status.result()?)
    }
}
