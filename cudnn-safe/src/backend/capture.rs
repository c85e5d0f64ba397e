//! Stream capture, and the executable CUDA graph that it gives.

use std::{
    ptr,
    sync::{PoisonError, RwLock},
};

use cudarc::driver::{CudaStream, result, sys};

use super::side_stream::SideStream;
use crate::error::Result;

/// Shared by captures. Waiting for a whole device spoils every capture on it, in any thread.
static CAPTURES: RwLock<()> = RwLock::new(());

/// Runs `work`, which may wait for the whole device, while this crate captures nothing.
pub(super) fn between_captures<R>(work: impl FnOnce() -> R) -> R {
    let _exclusive = CAPTURES.write().unwrap_or_else(PoisonError::into_inner);
    work()
}

/// A stream that nothing ever runs on, so that nothing else can stray into a capture on it.
pub(super) struct CaptureStream(SideStream);

impl CaptureStream {
    pub(super) fn new(stream: &CudaStream) -> Result<Self> {
        SideStream::new(stream.context()).map(Self)
    }

    pub(super) fn stream(&self) -> &CudaStream {
        &self.0
    }

    pub(super) fn capture(&self, work: impl FnOnce() -> Result<()>) -> Result<Executable> {
        let (stream, relaxed) =
            (self.0.cu_stream(), sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED);
        let shared = CAPTURES.read().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the stream is ours. The relaxed mode puts no limits on other threads.
        unsafe { result::stream::begin_capture(stream, relaxed) }?;
        let worked = work();
        // SAFETY: the capture began above.
        let ended = unsafe { result::stream::end_capture(stream) };
        drop(shared);
        let graph = match ended {
            Ok(graph) => graph,
            Err(error) => return worked.and(Err(error.into())),
        };
        let executable = worked.and_then(|()| {
            let mut raw = ptr::null_mut();
            // SAFETY: the graph is alive.
            unsafe { sys::cuGraphInstantiateWithFlags(&mut raw, graph, 0) }.result()?;
            Ok(Executable(raw))
        });
        // SAFETY: an executable does not need the graph that it was made from.
        let _ = unsafe { result::graph::destroy(graph) };
        executable
    }
}

pub(super) struct Executable(sys::CUgraphExec);

// SAFETY: a graph may move between threads, and only a `Queue` launches it, through `&mut`.
unsafe impl Send for Executable {}
// SAFETY: as above.
unsafe impl Sync for Executable {}

impl Executable {
    /// # Safety
    /// The memory and the code that were captured stay valid until the work is done.
    pub(super) unsafe fn launch(&self, stream: &CudaStream) -> Result<()> {
        // SAFETY: the caller promises the same.
        Ok(unsafe { result::graph::launch(self.0, stream.cu_stream()) }?)
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: the graph is ours. The driver lets launches that are queued finish.
        let _ = unsafe { result::graph::exec_destroy(self.0) };
    }
}
