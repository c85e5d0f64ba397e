//! Tensors whose element type is known when the program is compiled.

use std::{
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    sync::Arc,
};

use cudarc::driver::SyncOnDrop;

use crate::{
    backend::{GuardedDrop, Memory, TensorRef},
    shape::{Part, Storable, TensorDesc},
};

impl<T> TensorRef<T> {
    /// The dimensions, strides and layout.
    pub fn desc(&self) -> TensorDesc {
        *self.memory().desc()
    }

    /// The dimensions: batch, channels, then the spatial ones, whatever the layout.
    pub fn dims(&self) -> &[usize] {
        self.memory().desc().dims()
    }
}

impl<T> AsRef<Self> for TensorRef<T> {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl<T> AsMut<Self> for TensorRef<T> {
    fn as_mut(&mut self) -> &mut Self {
        self
    }
}

impl<T> fmt::Debug for TensorRef<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({})", self.memory().operand())
    }
}

/// A tensor that owns its GPU memory, with no gaps between its elements.
///
/// It belongs to the stream of the [`Cudnn`](crate::Cudnn) that made it, and may be dropped while
/// work on it is still queued. It implements cudarc's `DevicePtr` and `DevicePtrMut`, so cuBLAS and
/// other cudarc calls take it without a copy.
pub struct Tensor<T> {
    memory: Memory,
    element: PhantomData<T>,
}

impl<T: Storable> Tensor<T> {
    pub(crate) fn new(memory: Memory) -> Self {
        // cudarc is told this many elements of `T`.
        assert_eq!(memory.operand().data_type, T::TYPE);
        Self { memory, element: PhantomData }
    }

    /// A view of all of it, which keeps it alive. That lets a chain of views start from a result:
    ///
    /// ```no_run
    /// # use cudnn_safe::{Cudnn, Layout};
    /// # let gpu = Cudnn::new(0)?;
    /// let columns = gpu.zeros::<f32>([2, 3], Layout::ChannelsFirst)?.into_view().transpose(0, 1)?;
    /// assert_eq!(columns.dims(), [3, 2]);
    /// # Ok::<(), cudnn_safe::Error>(())
    /// ```
    pub fn into_view(self) -> TensorView<'static, T> {
        TensorView::new(self.memory, None)
    }

    pub(crate) fn into_memory(self) -> Memory {
        self.memory
    }
}

/// A tensor that borrows memory for reading: part of another tensor, or a cudarc buffer.
///
/// A view of it borrows that memory and not this value, so views chain:
///
/// ```no_run
/// # use cudnn_safe::{Cudnn, Layout, f16};
/// # let gpu = Cudnn::new(0)?;
/// let qkv = gpu.zeros::<f16>([8, 197, 3 * 12 * 64], Layout::ChannelsFirst)?;
/// let q = qkv.reshape(&gpu, [8, 197, 3, 12, 64])?.select(2, 0)?.transpose(1, 2)?;
/// assert_eq!(q.dims(), [8, 12, 197, 64]);
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
///
/// It cannot outlive that memory:
///
/// ```compile_fail,E0505
/// # use cudnn_safe::*;
/// fn dangle(gpu: &Cudnn, x: Tensor<f32>) -> Result<Vec<f32>> {
///     let first = x.narrow(0, 0..1)?;
///     drop(x);
///     gpu.download(&first)
/// }
/// ```
///
/// Nor can it be written:
///
/// ```compile_fail,E0596
/// # use cudnn_safe::*;
/// fn overwrite(gpu: &Cudnn, mut x: TensorView<'_, f32>) -> Result<()> {
///     gpu.fill(&mut x, 0.0)
/// }
/// ```
pub struct TensorView<'a, T> {
    memory: Memory,
    /// The views that are made from this one share it, since they may outlive this one.
    tracking: Option<Arc<GuardedDrop<SyncOnDrop<'a>>>>,
    element: PhantomData<&'a [T]>,
}

/// A tensor that borrows memory for writing: part of another tensor, or a cudarc buffer.
///
/// A view of it borrows this value, so each link of a chain that outlasts its statement needs a
/// `let` of its own.
pub struct TensorViewMut<'a, T> {
    memory: Memory,
    _tracking: Option<GuardedDrop<SyncOnDrop<'a>>>,
    element: PhantomData<&'a mut [T]>,
}

impl<'a, T> TensorView<'a, T> {
    /// `tracking` tells cudarc, when the view ends, that the buffer was used.
    pub(crate) fn new(memory: Memory, tracking: Option<SyncOnDrop<'a>>) -> Self {
        let tracking = tracking.map(|tracking| Arc::new(GuardedDrop::new(tracking)));
        Self { memory, tracking, element: PhantomData }
    }

    /// What a view of its description leaves of it.
    pub(crate) fn part(&self, part: Part) -> Self {
        Self {
            memory: self.memory.part(part),
            tracking: self.tracking.clone(),
            element: PhantomData,
        }
    }
}

impl<'a, T> TensorViewMut<'a, T> {
    /// As [`TensorView::new`].
    pub(crate) fn new(memory: Memory, tracking: Option<SyncOnDrop<'a>>) -> Self {
        Self { memory, _tracking: tracking.map(GuardedDrop::new), element: PhantomData }
    }

    pub(super) fn erase(self) -> TensorViewMut<'a, ()> {
        TensorViewMut { memory: self.memory, _tracking: self._tracking, element: PhantomData }
    }
}

macro_rules! readable {
    ($($tensor:ty),*) => {$(
        impl<T> Deref for $tensor {
            type Target = TensorRef<T>;

            fn deref(&self) -> &TensorRef<T> {
                TensorRef::from_memory(&self.memory)
            }
        }

        impl<T> AsRef<TensorRef<T>> for $tensor {
            fn as_ref(&self) -> &TensorRef<T> {
                self
            }
        }

        impl<T> fmt::Debug for $tensor {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                (**self).fmt(f)
            }
        }
    )*};
}
readable!(Tensor<T>, TensorView<'_, T>, TensorViewMut<'_, T>);

macro_rules! writable {
    ($($tensor:ty),*) => {$(
        impl<T> DerefMut for $tensor {
            fn deref_mut(&mut self) -> &mut TensorRef<T> {
                TensorRef::from_memory_mut(&mut self.memory)
            }
        }

        impl<T> AsMut<TensorRef<T>> for $tensor {
            fn as_mut(&mut self) -> &mut TensorRef<T> {
                self
            }
        }
    )*};
}
writable!(Tensor<T>, TensorViewMut<'_, T>);
