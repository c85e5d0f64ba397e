//! A tensor that every handle of its GPU may read.

use std::{fmt, marker::PhantomData, ops::Deref, sync::Arc};

use crate::backend::{Memory, TensorRef};

/// A tensor that no one can write, and that every handle of its GPU may read, from any thread.
/// [`Cudnn::share`](crate::Cudnn::share) makes one. Clones are cheap, and hold the same memory.
///
/// The streams are ordered for you: a handle's first read waits for the values, and the memory is
/// freed only after the reads of all of them.
///
/// ```compile_fail,E0596
/// # use cudnn_safe::*;
/// fn race(gpu: &Cudnn, mut weights: SharedTensor<f32>) -> Result<()> {
///     gpu.fill(&mut weights, 0.0)
/// }
/// ```
#[derive(Clone)]
pub struct SharedTensor<T> {
    pub(super) memory: Arc<Memory>,
    element: PhantomData<T>,
}

impl<T> SharedTensor<T> {
    /// `memory` is frozen, and holds elements of type `T`.
    pub(crate) fn new(memory: Memory) -> Self {
        Self { memory: Arc::new(memory), element: PhantomData }
    }
}

impl<T> Deref for SharedTensor<T> {
    type Target = TensorRef<T>;

    fn deref(&self) -> &TensorRef<T> {
        TensorRef::from_memory(&self.memory)
    }
}

impl<T> AsRef<TensorRef<T>> for SharedTensor<T> {
    fn as_ref(&self) -> &TensorRef<T> {
        self
    }
}

impl<T> fmt::Debug for SharedTensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
