//! The dimensions of a tensor, and where its elements lie in memory.

use std::{
    fmt,
    hash::{Hash, Hasher},
};

use super::{DataType, Layout};
use crate::error::{Result, ensure};

pub(crate) const MAX_RANK: usize = 8;

/// cuDNN counts each dimension in an `int`.
pub(super) const MAX_DIM: usize = i32::MAX as usize;

/// Keeps the size in bytes within `isize` for the widest element.
const MAX_SPAN: usize = isize::MAX as usize / size_of::<f64>();

/// The dimensions and strides of a tensor.
///
/// No two of its elements share an address, unless it describes a
/// [broadcast view](crate::TensorRef::broadcast_to), which is never written.
///
/// ```
/// use cudnn_safe::{Layout, TensorDesc};
///
/// let images = TensorDesc::new([8, 3, 32, 32], Layout::ChannelsLast)?;
/// assert_eq!(images.strides(), [3072, 1, 96, 3]);
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone, Copy, Eq, PartialEq)]
pub struct TensorDesc {
    dims: [usize; MAX_RANK],
    strides: [usize; MAX_RANK],
    rank: usize,
    layout: Layout,
}

impl TensorDesc {
    /// A tensor of up to eight dimensions, with no gaps between its elements. With none, it holds
    /// one number.
    ///
    /// # Errors
    /// If a dimension exceeds 2³¹ − 1, or the tensor could not fit in memory.
    pub fn new(dims: impl AsRef<[usize]>, layout: Layout) -> Result<Self> {
        let dims = dims.as_ref();
        let rank = dims.len();
        ensure!(rank <= MAX_RANK, "{dims:?} must have at most {MAX_RANK} dimensions");
        let layout = if rank > 2 { layout } else { Layout::ChannelsFirst };
        let mut desc = Self { dims: [1; MAX_RANK], strides: [0; MAX_RANK], rank, layout };
        let mut stride = 1_usize;
        for dim in layout.order(rank) {
            ensure!(dims[dim] <= MAX_DIM, "dimension {dim} of {dims:?} exceeds {MAX_DIM}");
            (desc.dims[dim], desc.strides[dim]) = (dims[dim], stride);
            stride = stride.saturating_mul(dims[dim].max(1));
            ensure!(stride <= MAX_SPAN, "{dims:?} overflows the address space at dimension {dim}");
        }
        Ok(desc)
    }

    /// A tensor with any strides, counted in elements, such as a slice of a larger one.
    ///
    /// Elementwise operations use such a tensor in place. The others may copy it to and from their
    /// workspace.
    ///
    /// # Errors
    /// As [`new`](Self::new), and if the strides overflow or could make two elements overlap.
    pub fn strided(dims: impl AsRef<[usize]>, strides: impl AsRef<[usize]>) -> Result<Self> {
        Self::without_overlap(dims.as_ref(), strides.as_ref())
    }

    fn without_overlap(dims: &[usize], strides: &[usize]) -> Result<Self> {
        ensure!(dims.len() == strides.len(), "{dims:?} needs one stride each, not {strides:?}");
        let mut moving: Vec<usize> = (0..dims.len()).filter(|&dim| dims[dim] > 1).collect();
        moving.sort_by_key(|&dim| strides[dim]);
        let (desc, mut span) = (Self::with_strides(dims, strides)?, 1_usize);
        for dim in moving {
            ensure!(
                strides[dim] >= span,
                "the strides {strides:?} make dimension {dim} of {dims:?} overlap another"
            );
            span = span.saturating_add(strides[dim].saturating_mul(dims[dim] - 1));
            ensure!(span <= MAX_SPAN, "the stride of dimension {dim} in {strides:?} overflows");
        }
        Ok(desc)
    }

    /// In the nearer layout. The caller knows the strides not to overflow.
    pub(crate) fn with_strides(dims: &[usize], strides: &[usize]) -> Result<Self> {
        let moving = || (0..dims.len()).filter(|&dim| dims[dim] > 1 && strides[dim] > 0);
        let fastest = moving().min_by_key(|&dim| strides[dim]);
        let last = fastest == Some(1) && moving().any(|dim| dim > 1);
        let layout = if last { Layout::ChannelsLast } else { Layout::ChannelsFirst };
        let mut desc = Self::new(dims, layout)?;
        for dim in (0..dims.len()).filter(|&dim| dims[dim] > 1) {
            desc.strides[dim] = strides[dim];
        }
        Ok(desc)
    }

    /// `size` elements along `dim`, which are `step` of today's apart and within today's.
    pub(super) fn with_dim(mut self, dim: usize, size: usize, step: usize) -> Self {
        self.dims[dim] = size;
        self.strides[dim] *= if size > 1 { step } else { 1 };
        self
    }

    /// The dimensions: batch, channels, then the spatial ones, whatever the layout.
    pub fn dims(&self) -> &[usize] {
        &self.dims[..self.rank]
    }

    /// The distance between neighbours along each dimension, in elements.
    pub fn strides(&self) -> &[usize] {
        &self.strides[..self.rank]
    }

    /// The layout, or for a strided tensor the nearer one. Results take their input's layout.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.dims.iter().product()
    }

    /// Whether a dimension is zero.
    pub fn is_empty(&self) -> bool {
        self.dims.contains(&0)
    }

    /// One value for each of `channels`.
    pub(crate) fn per_channel(channels: usize) -> Result<Self> {
        Self::new([channels], Layout::ChannelsFirst)
    }

    pub(crate) fn rank(&self) -> usize {
        self.rank
    }

    /// The size of `dim`, if there is such a dimension.
    pub(crate) fn size(&self, dim: usize) -> Result<usize> {
        ensure!(dim < self.rank, "{self:?} has no dimension {dim}");
        Ok(self.dims[dim])
    }

    /// The dimensions after batch and channels.
    pub(crate) fn spatial(&self) -> &[usize] {
        self.dims().get(2..).unwrap_or_default()
    }

    /// How many elements a buffer needs, gaps included.
    pub(crate) fn span(&self) -> usize {
        if self.is_empty() {
            return 0;
        }
        1 + self.dims.iter().zip(self.strides).map(|(dim, step)| (dim - 1) * step).sum::<usize>()
    }

    /// Where the element at a row-major index lies.
    pub(crate) fn offset_of(&self, mut index: usize) -> usize {
        let mut offset = 0;
        for (size, stride) in self.dims().iter().zip(self.strides()).rev() {
            offset += index % size * stride;
            index /= size;
        }
        offset
    }

    /// Where each element lies, in row-major order.
    pub(crate) fn offsets(self) -> impl Iterator<Item = usize> {
        let (mut index, mut next) = ([0; MAX_RANK], 0);
        let is_row_major = self.is_packed(Layout::ChannelsFirst);
        (0..self.len()).map(move |position| {
            if is_row_major {
                return position;
            }
            let offset = next;
            for dim in (0..self.rank).rev() {
                if index[dim] + 1 < self.dims[dim] {
                    (index[dim], next) = (index[dim] + 1, next + self.strides[dim]);
                    break;
                }
                (index[dim], next) = (0, next - index[dim] * self.strides[dim]);
            }
            offset
        })
    }

    /// The same dimensions in `layout`, with no gaps.
    pub(crate) fn packed(&self, layout: Layout) -> Self {
        Self::new(self.dims(), layout).expect("the dimensions were checked when `self` was made")
    }

    /// Whether the elements lie exactly as `layout` puts them. Both hold for a 1×1 image.
    pub(crate) fn is_packed(&self, layout: Layout) -> bool {
        self.lies_like(&self.packed(layout))
    }

    /// Whether both put the same elements in the same places, whatever layouts they claim.
    pub(crate) fn lies_like(&self, other: &Self) -> bool {
        let agrees = |dim: usize| self.dims[dim] < 2 || self.strides[dim] == other.strides[dim];
        self.dims() == other.dims() && (0..self.rank).all(agrees)
    }

    /// Whether its elements fill their span, in some order of the dimensions.
    pub(crate) fn is_dense(&self) -> bool {
        !self.is_broadcast() && self.span() == self.len()
    }

    /// Its dimensions, from the one with the largest stride. Those along which no address changes
    /// stand where its layout puts them.
    pub(crate) fn memory_order(&self) -> Vec<usize> {
        let moves = |dim: &usize| self.dims[*dim] > 1 && self.strides[*dim] > 0;
        let mut moving: Vec<_> = (0..self.rank).filter(moves).collect();
        moving.sort_by_key(|&dim| self.strides[dim]);
        let mut moving = moving.into_iter();
        let slots = self.layout.order(self.rank);
        let mut order: Vec<_> =
            slots.flat_map(|dim| if moves(&dim) { moving.next() } else { Some(dim) }).collect();
        order.reverse();
        order
    }

    /// Whether some elements share an address.
    pub(crate) fn is_broadcast(&self) -> bool {
        self.dims().iter().zip(self.strides()).any(|(&size, &stride)| size > 1 && stride == 0)
    }

    /// Checks that this tensor, which plays `role`, may be written.
    pub(crate) fn require_writable(&self, role: &str) -> Result<()> {
        ensure!(
            !self.is_broadcast(),
            "the {role} is the broadcast {self:?}, so it cannot be written"
        );
        Ok(())
    }

    /// The same memory repeated to `dims` by NumPy's rule, which aligns the last dimensions.
    pub(crate) fn broadcast_to(&self, dims: &[usize]) -> Result<Self> {
        ensure!(self.rank <= dims.len(), "{self:?} has more dimensions than {dims:?}");
        self.broadcast_at(dims.len() - self.rank, dims)
    }

    /// As [`broadcast_to`](Self::broadcast_to), with this tensor's dimensions from `first` on.
    pub(crate) fn broadcast_at(&self, first: usize, dims: &[usize]) -> Result<Self> {
        let layout = if dims.len() == self.rank { self.layout } else { Layout::ChannelsFirst };
        let mut view = Self { strides: [0; MAX_RANK], ..Self::new(dims, layout)? };
        for (dim, (&size, &stride)) in (first..).zip(self.dims().iter().zip(self.strides())) {
            let repeats = dims.get(dim) != Some(&size);
            ensure!(
                dim < dims.len() && (size == 1 || !repeats),
                "{self:?} cannot be broadcast to {dims:?}: dimension {dim} is neither equal nor 1"
            );
            view.strides[dim] = if repeats { 0 } else { stride };
        }
        Ok(view)
    }

    /// The same memory with dimensions of size one after the channels, up to two spatial ones.
    pub(crate) fn at_least_2d(mut self) -> Self {
        while self.rank < 4 {
            self.dims[2..].rotate_right(1);
            self.strides[2..].rotate_right(1);
            self.rank += 1;
        }
        self
    }

    /// Checks that this tensor, which plays `role`, has the dimensions `dims`.
    pub(crate) fn require(&self, role: &str, dims: &[usize]) -> Result<()> {
        ensure!(self.dims() == dims, "the {role} is {:?}, but must be {dims:?}", self.dims());
        Ok(())
    }

    /// Checks that `given` values are one for each element.
    pub(crate) fn require_len(&self, given: usize) -> Result<()> {
        ensure!(
            given == self.len(),
            "{self:?} has {} elements, but {given} were given",
            self.len()
        );
        Ok(())
    }

    /// The number of channels of this tensor, which plays `role`.
    pub(crate) fn channels(&self, role: &str) -> Result<usize> {
        ensure!(self.rank > 1, "the {role} is {self:?}, but needs a batch and a channel dimension");
        Ok(self.dims[1])
    }
}

/// Every call hashes its operands, so this leaves out the unused part of the arrays.
impl Hash for TensorDesc {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.dims(), self.strides(), self.layout).hash(state);
    }
}

impl fmt::Debug for TensorDesc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.dims())?;
        if self.layout == Layout::ChannelsLast {
            f.write_str(" channels last")?;
        }
        if !self.is_packed(self.layout) {
            write!(f, " with strides {:?}", self.strides())?;
        }
        Ok(())
    }
}

/// All that is known of a tensor before it has memory.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) struct TensorType {
    pub(crate) desc: TensorDesc,
    pub(crate) data_type: DataType,
}

impl TensorType {
    /// How large a buffer must be, gaps included.
    pub(crate) fn bytes(&self) -> usize {
        self.desc.span() * self.data_type.bytes()
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.data_type, self.desc)
    }
}
