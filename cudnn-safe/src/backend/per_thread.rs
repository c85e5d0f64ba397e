//! The per-thread stream, which is another stream in each thread.
//!
//! No handle runs on it, since it cannot order the work of two threads on one workspace. Its buffers
//! are fenced like those of any other stream, against the stream of the thread that calls.

use std::{cell::RefCell, sync::Arc};

use cudarc::driver::CudaStream;

use super::context::{clean_up, make_ready};

/// `CU_STREAM_PER_THREAD`.
const PER_THREAD_STREAM: usize = 2;

pub(super) fn is_per_thread(stream: &CudaStream) -> bool {
    stream.cu_stream().addr() == PER_THREAD_STREAM
}

/// Has this thread wait for `stream` as it ends, if that is its per-thread stream.
///
/// The driver hangs when a thread ends with a free still queued there, and a fence holds each later
/// free back. On Linux a thread drops its thread-locals before the driver hears of its end. Windows
/// drops them under the loader's lock, where the driver must not be called.
pub(super) fn drain_at_thread_exit(stream: &Arc<CudaStream>) {
    thread_local!(static DRAINS: RefCell<Vec<Drain>> = const { RefCell::new(Vec::new()) });
    if cfg!(target_os = "linux") && is_per_thread(stream) {
        // This fails only for a call from the destructor of another thread-local.
        let _ = DRAINS.try_with(|drains| {
            let mut drains = drains.borrow_mut();
            if drains.iter().all(|Drain(known)| known != stream) {
                drains.push(Drain(Arc::clone(stream)));
            }
        });
    }
}

struct Drain(Arc<CudaStream>);

impl Drop for Drain {
    fn drop(&mut self) {
        clean_up(self.0.context(), || {
            make_ready(&self.0)?;
            Ok(self.0.synchronize()?)
        });
    }
}
