//! The scratch memory of a stream's launches.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Stream, allocation::Allocation};
use crate::error::Result;

/// It grows to the largest need. Queues may share one if they share their stream.
#[derive(Default)]
pub(crate) struct Workspace(Mutex<Option<Arc<Allocation>>>);

impl Workspace {
    /// Memory that is not freed while the result is held, if `bytes` is not zero.
    pub(super) fn at_least(
        &self,
        stream: &Arc<Stream>,
        bytes: usize,
    ) -> Result<Option<Arc<Allocation>>> {
        if bytes == 0 {
            return Ok(None);
        }
        let mut current = self.lock();
        if current.as_ref().is_none_or(|current| current.bytes < bytes) {
            // The old one goes first, to make room.
            *current = None;
            *current = Some(Allocation::new(stream, bytes)?);
        }
        Ok(current.clone())
    }

    pub(super) fn release(&self) {
        *self.lock() = None;
    }

    fn lock(&self) -> MutexGuard<'_, Option<Arc<Allocation>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
