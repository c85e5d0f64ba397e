//! A private stream beside a handle's own.

use std::{ops::Deref, sync::Arc};

use cudarc::driver::{CudaContext, CudaStream, result};

use super::context::clean_up;
use crate::error::Result;

/// It is not made through cudarc, which would start tracking events on all the application's buffers.
pub(super) struct SideStream(Arc<CudaStream>);

impl SideStream {
    /// `context` is current.
    pub(super) fn new(context: &Arc<CudaContext>) -> Result<Self> {
        let raw = result::stream::create(result::stream::StreamKind::NonBlocking)?;
        // SAFETY: the stream is of this context, and is destroyed only with its one wrapper.
        Ok(Self(unsafe { context.wrap_borrowed_stream(raw) }))
    }
}

impl Deref for SideStream {
    type Target = CudaStream;

    fn deref(&self) -> &CudaStream {
        &self.0
    }
}

impl Drop for SideStream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours. The driver lets the work that is queued on it finish.
        clean_up(self.0.context(), || Ok(unsafe { result::stream::destroy(self.0.cu_stream()) }?));
    }
}
