//! cuDNN's handle.

use std::{cell::Cell, ptr, sync::Arc};

use cudarc::driver::{CudaStream, sys::CUstream_st};
use cudnn_sys::{Library, cudnnHandle_t};

use super::{idle_handles::RawHandle, status::check};
use crate::{
    backend::{
        Stream,
        context::{blame_shortage, clean_up},
    },
    error::Result,
};

/// The sole use of a `cudnnHandle_t`, which then goes back to the idle ones.
pub(in crate::backend) struct CudnnHandle {
    raw: Arc<RawHandle>,
    /// The stream last given to cuDNN, since telling it again takes time.
    current: Cell<*mut CUstream_st>,
    /// Whether queued work may use the handle's own memory.
    has_launched: Cell<bool>,
    pub(in crate::backend) stream: Arc<Stream>,
}

// SAFETY: a handle may move between threads.
unsafe impl Send for CudnnHandle {}

impl CudnnHandle {
    pub(in crate::backend) fn new(stream: &Arc<Stream>) -> Result<Self> {
        stream.make_ready()?;
        Ok(Self {
            raw: stream.device.cudnn_handles.take(stream.library).map_err(blame_shortage)?,
            current: Cell::new(ptr::null_mut()),
            has_launched: Cell::new(false),
            stream: Arc::clone(stream),
        })
    }

    pub(super) fn library(&self) -> &'static Library {
        self.stream.library
    }

    pub(super) fn raw(&self) -> cudnnHandle_t {
        self.raw.pointer
    }

    /// What everything that is made with the handle must hold.
    pub(super) fn keep_alive(&self) -> Arc<RawHandle> {
        Arc::clone(&self.raw)
    }

    /// The handle, set to launch on `stream`.
    pub(super) fn on(&self, stream: &CudaStream) -> Result<cudnnHandle_t> {
        if *stream == **self.stream.cuda() {
            self.note_launch();
        }
        self.set_stream(stream.cu_stream()).map(|()| self.raw())
    }

    /// Notes work that was launched or captured with the handle, and is now queued on its stream.
    pub(in crate::backend) fn note_launch(&self) {
        self.has_launched.set(true);
    }

    pub(in crate::backend) fn set_stream(&self, stream: *mut CUstream_st) -> Result<()> {
        let library = self.library();
        if self.current.get() != stream {
            // SAFETY: both are alive and of one context.
            check(library, unsafe { library.cudnnSetStream(self.raw(), stream.cast()) })?;
            self.current.set(stream);
        }
        Ok(())
    }
}

impl Drop for CudnnHandle {
    fn drop(&mut self) {
        if self.has_launched.get() {
            self.stream.drain();
        }
        clean_up(self.stream.cuda().context(), || {
            self.set_stream(ptr::null_mut())?;
            self.stream.device.cudnn_handles.give_back(self.keep_alive());
            Ok(())
        });
    }
}
