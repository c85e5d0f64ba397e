//! The streams that may have work queued on something that several share.

use std::{
    ptr,
    sync::{Arc, Weak},
};

use cudarc::driver::{CudaEvent, CudaStream};

use super::context::{clean_up, make_ready};

/// It keeps no stream alive. A [`Stream`](super::Stream) waits for its work when it is dropped.
#[derive(Default)]
pub(super) struct Users(Vec<Weak<CudaStream>>);

impl Users {
    pub(super) fn add(&mut self, stream: &Arc<CudaStream>) {
        if !self.contains(stream) {
            self.0.retain(|user| user.strong_count() > 0);
            self.0.push(Arc::downgrade(stream));
        }
    }

    pub(super) fn contains(&self, stream: &Arc<CudaStream>) -> bool {
        self.0.iter().any(|user| ptr::eq(user.as_ptr(), Arc::as_ptr(stream)))
    }

    /// For a destructor: events that follow all their work so far. It is `None` if a stream can
    /// take no event, as within someone else's capture.
    pub(super) fn last_uses(&self) -> Option<Vec<CudaEvent>> {
        let last_use = |stream: Arc<CudaStream>| {
            let mut event = None;
            clean_up(stream.context(), || {
                make_ready(&stream)?;
                event = Some(stream.record_event(None)?);
                Ok(())
            });
            event
        };
        self.0.iter().filter_map(Weak::upgrade).map(last_use).collect()
    }
}
