//! Copies from and to any host memory, which return when they are done.
//!
//! The driver takes pageable memory through a pinned buffer of its own on the calling thread, so
//! one core's `memcpy` and page faults set its pace. A large copy shares that work among threads.

use std::{
    ffi::c_uint,
    num::NonZero,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use cudarc::driver::sys;

use super::{block::Block, pinned_buffer::make_valid, span::Span};
use crate::{
    backend::{ExitGuard, Memory, Stream, foreign_work},
    error::{Error, ErrorKind, Result, ensure},
    shape::Storable,
};

/// What a thread copies at a time.
const CHUNK_BYTES: usize = 2 << 20;

/// A smaller copy would not repay starting the threads.
const MIN_STAGED_BYTES: usize = 4 * CHUNK_BYTES;

/// Eight cores copy about as fast as PCIe 5 does.
static THREADS: LazyLock<usize> =
    LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get).min(8));

pub(crate) fn copy_from_host<T: Storable>(
    stream: &Stream,
    values: &[T],
    memory: &Memory,
) -> Result<()> {
    foreign_work::note(stream.cuda());
    // SAFETY: an upload only reads these bytes.
    unsafe { copy(stream, Span::upload(values, memory.address()), memory) }
}

pub(crate) fn copy_into_host<T: Storable>(
    stream: &Stream,
    memory: &Memory,
    values: &mut [T],
) -> Result<()> {
    let (start, len) = (values.as_mut_ptr(), values.len());
    // SAFETY: the elements are ours to write, and are made valid even if only some were copied.
    unsafe {
        let copied = download(stream, memory, start, len);
        make_valid(start, len);
        copied
    }
}

pub(crate) fn copy_to_host<T: Storable>(stream: &Stream, memory: &Memory) -> Result<Vec<T>> {
    let (mut values, len) = (Vec::<T>::new(), memory.operand().bytes() / size_of::<T>());
    values.try_reserve_exact(len).map_err(|error| Error::new(ErrorKind::OutOfMemory, error))?;
    #[cfg(target_os = "linux")]
    prefer_huge_pages(values.spare_capacity_mut());
    // SAFETY: there is room for `len` elements, which are all written and made valid.
    unsafe {
        download(stream, memory, values.as_mut_ptr(), len)?;
        make_valid(values.as_mut_ptr(), len);
        values.set_len(len);
    }
    Ok(values)
}

/// Faulting in new memory 4 KiB at a time takes several times as long as filling it.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<T>(memory: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = memory.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let bytes = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        // SAFETY: the range lies within `memory`, and this advice changes no byte of it.
        unsafe { libc::madvise(start.add(skipped).cast(), bytes, libc::MADV_HUGEPAGE) };
    }
}

/// # Safety
/// The bytes of `len` elements at `start` are the caller's to write, with any values.
unsafe fn download<T>(stream: &Stream, memory: &Memory, start: *mut T, len: usize) -> Result<()> {
    // SAFETY: the caller promises the same.
    unsafe { copy(stream, Span::download(memory.address(), start, len), memory) }
}

/// # Safety
/// The device's side of `span` is the start of `memory`. The host's side is the caller's to read
/// for an upload, and to write for a download.
unsafe fn copy(stream: &Stream, span: Span, memory: &Memory) -> Result<()> {
    ensure!(span.bytes == memory.operand().bytes(), "the sizes of a copy differ");
    memory.require_stream(stream)?;
    stream.make_ready()?;
    if span.bytes >= MIN_STAGED_BYTES && *THREADS > 1 && !is_pinned(span.host) {
        // One thread waits for the earlier work, and not all of them.
        synchronize(stream)?;
        // SAFETY: the caller promises the same.
        match unsafe { copy_in_chunks(stream, &span) } {
            // The driver can do without more pinned memory.
            Err(error) if error.kind() == ErrorKind::OutOfMemory => stream.make_ready()?,
            outcome => return outcome,
        }
    }
    // SAFETY: the caller promises the same, and this waits for the copy.
    unsafe { span.enqueue(stream.cuda()) }?;
    synchronize(stream)
}

/// cudarc's own call would return an error that it has deferred, without waiting.
fn synchronize(stream: &Stream) -> Result<()> {
    let _guard = ExitGuard::new();
    // SAFETY: the stream is alive.
    unsafe { sys::cuStreamSynchronize(stream.cuda().cu_stream()) }.result()?;
    stream.require_healthy()
}

/// Whether the driver can copy `host` without staging it.
fn is_pinned(host: *mut u8) -> bool {
    let _guard = ExitGuard::new();
    let (mut kind, attribute): (c_uint, _) =
        (0, sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE);
    // SAFETY: this attribute is an unsigned integer. Any address may be asked about.
    let status =
        unsafe { sys::cuPointerGetAttribute((&raw mut kind).cast(), attribute, host as u64) };
    status == sys::CUresult::CUDA_SUCCESS && kind != 0
}

/// # Safety
/// As for [`copy`].
unsafe fn copy_in_chunks(stream: &Stream, span: &Span) -> Result<()> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut staging = Block::new(stream.cuda().context(), CHUNK_BYTES)?;
        stream.make_ready()?;
        while let Some(chunk) = span.part(next.fetch_add(CHUNK_BYTES, Relaxed), CHUNK_BYTES) {
            // SAFETY: the chunk is part of the span, fits the block, and is this thread's alone.
            unsafe { copy_through(&mut staging, stream, chunk) }?;
        }
        Ok(())
    };
    let others = THREADS.min(span.bytes / CHUNK_BYTES) - 1;
    thread::scope(|scope| {
        // A thread that cannot start leaves its chunks to the rest.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (0..others).filter_map(spawn).collect();
        let join = |other: thread::ScopedJoinHandle<'_, _>| {
            other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        others.into_iter().map(join).fold(work(), Result::and)
    })
}

/// # Safety
/// Both sides of `chunk` are valid for this call, and `staging` is as large and idle.
unsafe fn copy_through(staging: &mut Block, stream: &Stream, chunk: Span) -> Result<()> {
    let _guard = ExitGuard::new();
    let staged = Span { host: staging.start(), ..chunk };
    // SAFETY: the caller promises the same. The block is touched before its copy or after it.
    unsafe {
        if chunk.is_upload {
            staged.host.copy_from_nonoverlapping(chunk.host, chunk.bytes);
        }
        staging.enqueue(stream.cuda(), staged)?.wait()?;
        if !chunk.is_upload {
            chunk.host.copy_from_nonoverlapping(staged.host, chunk.bytes);
        }
    }
    Ok(())
}
