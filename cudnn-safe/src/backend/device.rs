//! What all the streams of one GPU share.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use cudarc::driver::{CudaContext, CudaFunction};

use super::{
    Cache, GuardedDrop, cudnn::IdleHandles, memory_pool::MemoryPool, retirement::Retirement,
};
use crate::error::Result;

/// The source and the machine code that are kept, which is some thousands of kernels.
const KERNEL_BYTES: usize = 256 << 20;

/// One for each CUDA context, which lasts as long as some stream or program of it.
pub(super) struct Device {
    pub(super) retirement: GuardedDrop<Retirement>,
    /// By their whole source.
    pub(super) kernels: GuardedDrop<Cache<String, Arc<CudaFunction>>>,
    pub(super) cudnn_handles: Arc<IdleHandles>,
    pub(super) pool: MemoryPool,
}

impl Device {
    /// `context` is current.
    pub(super) fn of(context: &Arc<CudaContext>) -> Result<Arc<Self>> {
        static DEVICES: PerContext<Device> = PerContext::new();
        DEVICES.get_or_make(context, || {
            Ok(Self {
                retirement: GuardedDrop::new(Retirement::default()),
                kernels: GuardedDrop::new(Cache::new(KERNEL_BYTES)),
                cudnn_handles: IdleHandles::of(context),
                pool: MemoryPool::new(context)?,
            })
        })
    }
}

/// A value for each CUDA context, for as long as it is in use.
pub(crate) struct PerContext<T>(Mutex<Vec<(usize, Weak<T>)>>);

impl<T> PerContext<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub(crate) fn get_or_make(
        &self,
        context: &CudaContext,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(_, value)| value.strong_count() > 0);
        let key = context.cu_ctx().addr();
        let mut known = all.iter().filter(|(other, _)| *other == key);
        if let Some(value) = known.find_map(|(_, value)| value.upgrade()) {
            return Ok(value);
        }
        let value = Arc::new(make()?);
        all.push((key, Arc::downgrade(&value)));
        Ok(value)
    }
}
