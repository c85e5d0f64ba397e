//! Pinned host memory as a slice.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    slice,
};

use super::block::Block;
use crate::{
    backend::Stream,
    error::Result,
    shape::{DataType, Storable},
};

/// Host memory that is pinned (page-locked), so that the GPU copies it directly and at full speed.
/// It dereferences to a slice, and serves any handle on any GPU.
///
/// [`Cudnn::pin`](crate::Cudnn::pin), [`Cudnn::pinned_zeros`](crate::Cudnn::pinned_zeros) and
/// [`Cudnn::download_async`](crate::Cudnn::download_async) make one. The process keeps up to 1 GiB
/// of dropped buffers for reuse, until [`Cudnn::release_memory`](crate::Cudnn::release_memory), so
/// making one for each request is cheap.
#[doc(alias = "pin_memory", alias = "HostBuffer")]
pub struct PinnedBuffer<T> {
    pub(super) block: Block,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Storable> PinnedBuffer<T> {
    /// # Safety
    /// Nothing dereferences it until all its elements are written.
    pub(super) unsafe fn uninitialized(stream: &Stream, len: usize) -> Result<Self> {
        let block = Block::new(stream.cuda().context(), len.saturating_mul(size_of::<T>()))?;
        Ok(Self { block, len, element: PhantomData })
    }

    pub(crate) fn zeros(stream: &Stream, len: usize) -> Result<Self> {
        // SAFETY: all the elements are written, and zero bits are a value of each storable type.
        unsafe {
            let buffer = Self::uninitialized(stream, len)?;
            buffer.start().write_bytes(0, len);
            Ok(buffer)
        }
    }

    pub(crate) fn copy_of(stream: &Stream, values: &[T]) -> Result<Self> {
        // SAFETY: all the elements are written, from other memory.
        unsafe {
            let buffer = Self::uninitialized(stream, values.len())?;
            buffer.start().copy_from_nonoverlapping(values.as_ptr(), values.len());
            Ok(buffer)
        }
    }

    /// Makes values of the bytes that the GPU has written.
    ///
    /// # Safety
    /// A download into all of it is complete.
    pub(super) unsafe fn accept_download(&mut self) {
        // SAFETY: the caller promises that these elements' bytes are written.
        unsafe { make_valid(self.start(), self.len) }
    }
}

impl<T> PinnedBuffer<T> {
    pub(super) fn start(&self) -> *mut T {
        self.block.start().cast()
    }
}

/// A user's kernel may have stored any byte, and only 0 and 1 are a `bool` in Rust. In the other
/// storable types, all bits are valid.
///
/// # Safety
/// The bytes of `len` elements at `start` are initialised, and the caller's to write.
pub(super) unsafe fn make_valid<T: Storable>(start: *mut T, len: usize) {
    if T::TYPE == DataType::Bool {
        // SAFETY: the caller promises the same, and a `bool` is one byte.
        for byte in unsafe { slice::from_raw_parts_mut(start.cast::<u8>(), len) } {
            *byte = u8::from(*byte != 0);
        }
    }
}

impl<T> Deref for PinnedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the elements are initialised. During a copy a `Transfer` owns the buffer.
        unsafe { slice::from_raw_parts(self.start(), self.len) }
    }
}

impl<T> DerefMut for PinnedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { slice::from_raw_parts_mut(self.start(), self.len) }
    }
}

impl<T> AsRef<[T]> for PinnedBuffer<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T> AsMut<[T]> for PinnedBuffer<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: fmt::Debug> fmt::Debug for PinnedBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
