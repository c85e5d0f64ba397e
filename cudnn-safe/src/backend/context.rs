//! What every use of a CUDA context or stream must check first.

use cudarc::driver::{CudaContext, CudaStream, DriverError, result, sys};

use super::ExitGuard;
use crate::error::{Error, ErrorKind, Result};

/// Makes the stream's context current, and checks that work queued now will run once, and soon.
pub(super) fn make_ready(stream: &CudaStream) -> Result<()> {
    let _guard = ExitGuard::new();
    stream.context().bind_to_thread()?;
    // SAFETY: the stream is alive.
    let status = unsafe { result::stream::is_capturing(stream.cu_stream()) }?;
    if status == sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Recording,
        "the stream is being captured into a CUDA graph, which would not keep its tensors alive\n  \
         fix: use `Cudnn::record`",
    ))
}

/// A library that cannot make a stream or load its code may report a fault of its own. If the GPU
/// of the current context is all but full, this names the likelier cause.
pub(super) fn blame_shortage(error: Error) -> Error {
    let is_full = || result::mem_get_info().is_ok_and(|(free, _)| free < 64 << 20);
    match error.kind() == ErrorKind::Device && is_full() {
        true => Error::from(DriverError(sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY)).during(error),
        false => error,
    }
}

/// Runs a destructor's `work` with `context` current, and in silence.
///
/// cudarc defers the errors of its own destructors to the next call on the context. Such an error
/// must neither stop this work nor be lost with it.
pub(super) fn clean_up(context: &CudaContext, work: impl FnOnce() -> Result<()>) {
    let _guard = ExitGuard::new();
    let deferred = context.check_err();
    if context.bind_to_thread().is_ok() {
        let _ = work();
    }
    context.record_err(deferred);
}
