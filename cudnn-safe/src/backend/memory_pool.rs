//! GPU memory that is allocated and freed in stream order.

use std::{
    mem,
    sync::{Arc, Mutex, PoisonError},
};

use cudarc::driver::{CudaContext, CudaStream, DriverError, result, sys};

use super::context::{clean_up, make_ready};
use crate::error::Result;

const OUT_OF_MEMORY: DriverError = DriverError(sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY);

/// A memory pool of our own, since the device's default one gives its memory back at every wait
/// and belongs to the whole process. All our streams share it, because a pool reserves twice the
/// GPU's memory in address space.
pub(super) struct MemoryPool {
    /// `None` where the driver has no pools, such as on Windows' TCC driver.
    pool: Option<sys::CUmemoryPool>,
    /// Whether the last allocation failed. What the caller then drops goes back to the driver.
    starved: Mutex<bool>,
    context: Arc<CudaContext>,
}

// SAFETY: the driver's pool functions may be called from any thread.
unsafe impl Send for MemoryPool {}
// SAFETY: as above.
unsafe impl Sync for MemoryPool {}

impl MemoryPool {
    pub(super) fn new(context: &Arc<CudaContext>) -> Result<Self> {
        let mut this =
            Self { pool: None, starved: Mutex::new(false), context: Arc::clone(context) };
        if context.has_async_alloc() {
            // SAFETY: zero is a valid value of every field, and what the driver wants in the rest.
            let mut properties: sys::CUmemPoolProps = unsafe { mem::zeroed() };
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            let location =
                [sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32, context.cu_device()];
            // SAFETY: it is a kind and an ordinal. Their field names depend on cudarc's CUDA version.
            properties.location =
                unsafe { mem::transmute::<[i32; 2], sys::CUmemLocation>(location) };
            // SAFETY: the properties are valid.
            this.pool = Some(unsafe { result::mem_pool::create(&properties) }?);
            this.keep_freed(true)?;
        }
        Ok(this)
    }

    /// Sets whether the pool keeps freed memory, or gives it back at the next wait.
    fn keep_freed(&self, keep: bool) -> Result<(), DriverError> {
        let Some(pool) = self.pool else { return Ok(()) };
        let (threshold, mut bytes) = (
            sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
            if keep { u64::MAX } else { 0 },
        );
        // SAFETY: this attribute is a `u64`.
        unsafe { result::mem_pool::set_attribute(pool, threshold, (&raw mut bytes).cast()) }
    }

    fn set_starved(&self, starved: bool) -> Result<(), DriverError> {
        let mut was_starved = self.starved.lock().unwrap_or_else(PoisonError::into_inner);
        if mem::replace(&mut *was_starved, starved) == starved {
            Ok(())
        } else {
            self.keep_freed(!starved)
        }
    }

    /// The context of `stream` is current.
    pub(super) fn allocate(&self, stream: &CudaStream, bytes: usize) -> Result<sys::CUdeviceptr> {
        // The second attempt has what was freed but kept.
        for _ in 0..2 {
            let attempt = match self.pool {
                // SAFETY: the pool and the stream are alive.
                Some(pool) => unsafe {
                    result::mem_pool::alloc_async(pool, bytes, stream.cu_stream())
                },
                // SAFETY: the context is current.
                None => unsafe { result::malloc_sync(bytes) },
            };
            if attempt != Err(OUT_OF_MEMORY) {
                self.set_starved(false)?;
                return Ok(attempt?);
            }
            // A pool that fails has first taken all that the GPU had left, and keeps it.
            self.trim(stream)?;
        }
        self.set_starved(true)?;
        Err(OUT_OF_MEMORY.into())
    }

    /// # Safety
    /// `address` is from [`allocate`](Self::allocate), and all its uses have joined `stream`.
    pub(super) unsafe fn free(&self, stream: &CudaStream, address: sys::CUdeviceptr) -> Result<()> {
        Ok(match self.pool {
            // SAFETY: the free follows all work on the stream.
            Some(_) => unsafe { result::free_async(address, stream.cu_stream()) },
            // SAFETY: as above, by waiting.
            None => stream.synchronize().and_then(|()| unsafe { result::free_sync(address) }),
        }?)
    }

    /// Waits for `stream`, and gives freed memory back to the driver.
    pub(super) fn trim(&self, stream: &CudaStream) -> Result<()> {
        make_ready(stream)?;
        stream.synchronize()?;
        if let Some(pool) = self.pool {
            // SAFETY: the pool is alive.
            unsafe { result::mem_pool::trim_to(pool, 0) }?;
        }
        Ok(())
    }
}

impl Drop for MemoryPool {
    fn drop(&mut self) {
        if let Some(pool) = self.pool {
            // SAFETY: the pool is ours. The driver keeps it until the queued frees are done.
            clean_up(&self.context, || Ok(unsafe { result::mem_pool::destroy(pool) }?));
        }
    }
}
