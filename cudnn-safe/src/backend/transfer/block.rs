//! Blocks of pinned host memory, which the process keeps for reuse.
//!
//! Pinning takes far longer than a copy of the same size, and unpinning waits for the whole GPU.

use std::{
    collections::VecDeque,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use cudarc::driver::{CudaContext, CudaStream, DriverError, result, sys};

use super::{completion::Completion, span::Span};
use crate::{
    backend::{ExitGuard, GuardedDrop, capture::between_captures, context::clean_up},
    error::{Error, ErrorKind, Result},
};

const PAGE: usize = 4096;

/// Past either limit, the memory that has been spare the longest is unpinned.
const MAX_SPARE_BYTES: usize = 1 << 30;
const MAX_SPARE_BLOCKS: usize = 1024;

/// Oldest first.
static SPARE: Mutex<VecDeque<Pages>> = Mutex::new(VecDeque::new());

/// Uninitialised pinned memory, aligned for any element. It may be dropped during a copy.
pub(super) struct Block(Option<Pages>);

struct Pages {
    start: *mut u8,
    bytes: usize,
    /// The end of the last copy from or to them.
    last_copy: Option<Arc<Completion>>,
    context: GuardedDrop<Arc<CudaContext>>,
}

// SAFETY: this is plain memory with one owner, and the driver frees it from any thread.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Block {
    /// At least `bytes`, which no copy is using. It may leave another context current.
    pub(super) fn new(context: &Arc<CudaContext>, bytes: usize) -> Result<Self> {
        // Steps of an eighth or less let sizes that differ a little share their blocks.
        let step = bytes.checked_next_power_of_two().map(|power| PAGE.max(power / 16));
        let size = step.and_then(|step| bytes.max(1).checked_next_multiple_of(step));
        let size = size.filter(|&size| isize::try_from(size).is_ok());
        let size = size.ok_or_else(|| out_of_memory(bytes))?;
        let pages = match take_spare(size).map_or_else(|| Pages::new(context, size), Ok) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                release_pinned_memory();
                Pages::new(context, size)?
            }
            pages => pages?,
        };
        Ok(Self(Some(pages)))
    }

    pub(super) fn start(&self) -> *mut u8 {
        self.0.as_ref().map_or(std::ptr::null_mut(), |pages| pages.start)
    }

    /// Queues a copy, and returns its end. The block is neither reused nor freed before then.
    ///
    /// # Safety
    /// The host's side of `span` lies in this block. Until the end, the block is left alone and
    /// the device's side is valid.
    pub(super) unsafe fn enqueue(
        &mut self,
        stream: &CudaStream,
        span: Span,
    ) -> Result<Arc<Completion>> {
        // SAFETY: the caller promises the same.
        unsafe { span.enqueue(stream) }?;
        let end = Completion::of(stream);
        match (&end, &mut self.0) {
            (Ok(end), Some(pages)) => pages.last_copy = Some(Arc::clone(end)),
            // SAFETY: the stream is alive.
            _ => unsafe { result::stream::synchronize(stream.cu_stream()) }?,
        }
        end
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut spare = spare();
        spare.extend(self.0.take());
        let (mut bytes, mut evicted) =
            (spare.iter().map(|pages| pages.bytes).sum::<usize>(), Vec::new());
        while (bytes > MAX_SPARE_BYTES || spare.len() > MAX_SPARE_BLOCKS)
            && let Some(oldest) = spare.pop_front()
        {
            bytes -= oldest.bytes;
            evicted.push(oldest);
        }
        // Unpinning waits for the GPU, which other threads should not have to.
        drop(spare);
        drop(evicted);
    }
}

/// Unpins all the blocks that are not in use.
pub(in crate::backend) fn release_pinned_memory() {
    let released = mem::take(&mut *spare());
    drop(released);
}

fn spare() -> MutexGuard<'static, VecDeque<Pages>> {
    SPARE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn take_spare(bytes: usize) -> Option<Pages> {
    let _guard = ExitGuard::new();
    let mut spare = spare();
    let is_idle =
        |pages: &Pages| pages.last_copy.as_ref().is_none_or(|end| end.is_reached() == Ok(true));
    let fits = |pages: &Pages| (bytes..=2 * bytes).contains(&pages.bytes);
    let index = spare.iter().position(|pages| fits(pages) && is_idle(pages))?;
    spare.remove(index)
}

fn out_of_memory(bytes: usize) -> Error {
    let advice = "fix: drop other pinned buffers, or copy from ordinary memory";
    let message = format!("the host cannot pin {bytes} bytes of memory\n  {advice}");
    Error::new(ErrorKind::OutOfMemory, message)
}

impl Pages {
    fn new(context: &Arc<CudaContext>, bytes: usize) -> Result<Self> {
        let _guard = ExitGuard::new();
        context.bind_to_thread()?;
        // SAFETY: the context is current. A portable block is pinned for every other one too.
        let start = match unsafe { result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_PORTABLE) } {
            // The driver calls a size that is far too large invalid.
            Err(DriverError(
                sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY | sys::CUresult::CUDA_ERROR_INVALID_VALUE,
            )) => return Err(out_of_memory(bytes)),
            start => start?.cast(),
        };
        Ok(Self { start, bytes, last_copy: None, context: GuardedDrop::new(Arc::clone(context)) })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // The copy may be of another context, so this comes before ours is made current.
        if self.last_copy.take().is_none_or(|end| end.wait().is_ok()) {
            // SAFETY: the memory is from `malloc_host`, and no copy is using it.
            let free = || unsafe { result::free_host(self.start.cast()) };
            clean_up(&self.context, || Ok(between_captures(free)?));
        }
    }
}
