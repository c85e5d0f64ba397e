//! The handles of cuDNN that no queue is using. They are used again, since making one is slow, and
//! cuDNN leaks about 38 KiB for each.

use std::{
    ptr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use cudarc::driver::CudaContext;
use cudnn_sys::{Library, cudnnHandle_t};

use super::status::check;
use crate::{
    backend::{capture::between_captures, context::clean_up},
    error::Result,
};

/// Those of one context, each set to the default stream.
pub(in crate::backend) struct IdleHandles {
    handles: Mutex<Vec<Arc<RawHandle>>>,
    context: Arc<CudaContext>,
}

impl IdleHandles {
    /// Those of a primary context last as long as the process, and keep it alive. Any other context
    /// is the application's to end.
    pub(in crate::backend) fn of(context: &Arc<CudaContext>) -> Arc<Self> {
        static PRIMARY: Mutex<Vec<Arc<IdleHandles>>> = Mutex::new(Vec::new());
        let mut kept = PRIMARY.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = kept.iter().find(|known| known.context == *context) {
            return Arc::clone(known);
        }
        let new = Arc::new(Self { handles: Mutex::default(), context: Arc::clone(context) });
        kept.extend(context.is_primary().then(|| Arc::clone(&new)));
        new
    }

    /// An idle handle, or else a new one. The context is current.
    pub(super) fn take(&self, library: &'static Library) -> Result<Arc<RawHandle>> {
        if let Some(handle) = self.lock().pop() {
            return Ok(handle);
        }
        let mut pointer = ptr::null_mut();
        // SAFETY: the pointer is to a handle.
        between_captures(|| check(library, unsafe { library.cudnnCreate(&mut pointer) }))
            .map_err(|error| error.during(format_args!("starting {}", library.path().display())))?;
        Ok(Arc::new(RawHandle { pointer, library, context: Arc::clone(&self.context) }))
    }

    pub(super) fn give_back(&self, handle: Arc<RawHandle>) {
        self.lock().push(handle);
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Arc<RawHandle>>> {
        self.handles.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps a `cudnnHandle_t` from being destroyed.
pub(super) struct RawHandle {
    pub(super) pointer: cudnnHandle_t,
    pub(super) library: &'static Library,
    context: Arc<CudaContext>,
}

// SAFETY: a handle may move between threads, and only one `CudnnHandle` at a time passes it to cuDNN.
unsafe impl Send for RawHandle {}
// SAFETY: as above.
unsafe impl Sync for RawHandle {}

impl Drop for RawHandle {
    fn drop(&mut self) {
        let library = self.library;
        // SAFETY: nothing that was made with the handle is left.
        let destroy = || check(library, unsafe { library.cudnnDestroy(self.pointer) });
        clean_up(&self.context, || between_captures(destroy));
    }
}
