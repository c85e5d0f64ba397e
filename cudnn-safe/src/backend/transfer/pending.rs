//! A copy that is under way.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use super::{PinnedBuffer, completion::Completion};
use crate::{
    backend::{Stream, allocation::Allocation, context::clean_up},
    error::{Result, invalid},
    shape::Storable,
};

/// A copy to or from the GPU that is under way. It owns the host's buffer, and hands it over when
/// the copy is done: by [`wait`](Self::wait) in a thread, or by `.await` under any executor.
///
/// Dropping it neither waits nor cancels the copy, and the buffer's memory is reused only once the
/// copy is done. Leaking it leaks that memory.
///
/// ```no_run
/// use cudnn_safe::{Cudnn, Result, Tensor};
///
/// async fn first(gpu: &Cudnn, scores: &Tensor<f32>) -> Result<f32> {
///     Ok(gpu.download_async(scores)?.await?[0])
/// }
/// ```
///
/// The buffer is out of reach meanwhile:
///
/// ```compile_fail,E0382
/// # use cudnn_safe::*;
/// fn race(gpu: &Cudnn, mut values: PinnedBuffer<f32>) {
///     let upload = gpu.upload_async([1], Layout::ChannelsFirst, values);
///     values[0] = 1.0;
/// }
/// ```
pub struct Transfer<T> {
    /// `None` once a poll has handed it over.
    buffer: Option<PinnedBuffer<T>>,
    end: Arc<Completion>,
    direction: Direction,
}

pub(super) enum Direction {
    Upload,
    Download(Option<Snapshot>),
}

/// GPU memory that another stream than its own reads until `end`.
pub(super) struct Snapshot {
    pub(super) _memory: Arc<Allocation>,
    pub(super) stream: Arc<Stream>,
    pub(super) end: Arc<Completion>,
}

impl<T: Storable> Transfer<T> {
    /// # Safety
    /// By `end` the GPU is done with `buffer`, and all its bytes are initialised.
    pub(super) unsafe fn new(
        buffer: PinnedBuffer<T>,
        end: Arc<Completion>,
        direction: Direction,
    ) -> Self {
        Self { buffer: Some(buffer), end, direction }
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.end.is_reached() != Ok(false)
    }

    /// Waits for this copy, though not for work that was queued after it, and returns the buffer.
    ///
    /// # Errors
    /// If the copy, or work before it, failed on the GPU.
    pub fn wait(mut self) -> Result<PinnedBuffer<T>> {
        self.end.wait()?;
        self.hand_over()
    }

    /// The end is reached.
    fn hand_over(&mut self) -> Result<PinnedBuffer<T>> {
        let gone = || invalid!("the transfer has already handed over its buffer");
        let mut buffer = self.buffer.take().ok_or_else(gone)?;
        if let Direction::Download(snapshot) = &mut self.direction {
            *snapshot = None;
            // SAFETY: the download is complete.
            unsafe { buffer.accept_download() };
        }
        Ok(buffer)
    }
}

impl<T: Storable> Future for Transfer<T> {
    type Output = Result<PinnedBuffer<T>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(self.end.poll(context.waker()))?;
        Poll::Ready(self.hand_over())
    }
}

impl<T> Unpin for Transfer<T> {}

impl<T> fmt::Debug for Transfer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transfer").finish_non_exhaustive()
    }
}

impl Drop for Snapshot {
    /// Puts the free, which follows on the memory's own stream, after the copy.
    fn drop(&mut self) {
        let Self { stream, end, .. } = self;
        if end.is_reached() == Ok(false) {
            clean_up(stream.cuda().context(), || {
                stream
                    .make_ready()
                    .and_then(|()| end.precede(stream.cuda()))
                    .or_else(|_| end.wait())
            });
        }
    }
}
