//! The dimensions of a tensor, and where its elements lie in memory.

use std::{fmt, ops::Range};

use crate::{Result, error::ensure};

/// Batch, channels and three spatial dimensions.
const MAX_RANK: usize = 5;

/// cuDNN counts each dimension in an `int`.
pub(crate) const MAX_DIM: usize = i32::MAX as usize;

/// Keeps the size in bytes within `isize` for the widest element.
const MAX_SPAN: usize = isize::MAX as usize / size_of::<f64>();

/// The order of a tensor's elements in memory. Dimensions are listed as N, C, ... in both.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Layout {
    /// Row-major, or NCHW: each channel is one plane. This is PyTorch's default.
    ChannelsFirst,
    /// NHWC: the channels of a pixel lie together. Tensor cores are fastest on this.
    ChannelsLast,
}

impl Layout {
    /// The dimensions of a tensor of `rank`, from the one that varies fastest to the slowest.
    pub(crate) fn order(self, rank: usize) -> impl Iterator<Item = usize> {
        let channels = (self == Self::ChannelsLast && rank > 2).then_some(1);
        channels.into_iter().chain((0..rank).rev().filter(move |&dim| Some(dim) != channels))
    }
}

/// The dimensions and strides of a tensor. No two of its elements share an address.
///
/// ```
/// use cudnn_safe::{Layout, TensorDesc};
///
/// let images = TensorDesc::new([8, 3, 32, 32], Layout::ChannelsLast)?;
/// assert_eq!(images.strides(), [3072, 1, 96, 3]);
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct TensorDesc {
    dims: [usize; MAX_RANK],
    strides: [usize; MAX_RANK],
    rank: usize,
    layout: Layout,
}

impl TensorDesc {
    /// A tensor of one to five dimensions, with no gaps between its elements.
    ///
    /// # Errors
    /// If a dimension exceeds 2³¹ − 1, or the tensor could not fit in memory.
    pub fn new(dims: impl AsRef<[usize]>, layout: Layout) -> Result<Self> {
        let dims = dims.as_ref();
        let rank = dims.len();
        ensure!((1..=MAX_RANK).contains(&rank), "{dims:?} must have 1 to {MAX_RANK} dimensions");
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
    /// Operations copy such a tensor to and from their workspace.
    ///
    /// # Errors
    /// As [`new`](Self::new), and if the strides overflow or could make two elements overlap.
    pub fn strided(dims: impl AsRef<[usize]>, strides: impl AsRef<[usize]>) -> Result<Self> {
        let (dims, strides) = (dims.as_ref(), strides.as_ref());
        ensure!(dims.len() == strides.len(), "{dims:?} needs one stride each, not {strides:?}");
        let mut desc = Self::new(dims, Layout::ChannelsFirst)?;
        let mut moving: Vec<usize> = (0..desc.rank).filter(|&dim| dims[dim] > 1).collect();
        moving.sort_by_key(|&dim| strides[dim]);
        if moving.len() > 1 && moving[0] == 1 && moving.iter().any(|&dim| dim > 1) {
            desc = Self::new(dims, Layout::ChannelsLast)?;
        }
        let mut span = 1_usize;
        for dim in moving {
            ensure!(
                strides[dim] >= span,
                "the strides {strides:?} make dimension {dim} of {dims:?} overlap another"
            );
            span = span.saturating_add(strides[dim].saturating_mul(dims[dim] - 1));
            ensure!(span <= MAX_SPAN, "the stride of dimension {dim} in {strides:?} overflows");
            desc.strides[dim] = strides[dim];
        }
        Ok(desc)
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

    pub(crate) fn rank(&self) -> usize {
        self.rank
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

    /// The same dimensions in `layout`, with no gaps.
    pub(crate) fn packed(&self, layout: Layout) -> Self {
        Self::new(self.dims(), layout).expect("the dimensions were checked when `self` was made")
    }

    /// Whether the elements lie exactly as `layout` puts them. Both hold for a 1×1 image.
    pub(crate) fn is_packed(&self, layout: Layout) -> bool {
        let packed = self.packed(layout);
        (0..self.rank).all(|dim| self.dims[dim] < 2 || self.strides[dim] == packed.strides[dim])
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

    /// A range along `dim`, and the offset of its first element.
    pub(crate) fn narrow(&self, dim: usize, range: Range<usize>) -> Result<(Self, usize)> {
        ensure!(dim < self.rank, "{self:?} has no dimension {dim}");
        ensure!(
            range.start <= range.end && range.end <= self.dims[dim],
            "{range:?} is not within dimension {dim} of {self:?}"
        );
        let mut part = *self;
        part.dims[dim] = range.len();
        Ok((part, if part.is_empty() { 0 } else { range.start * self.strides[dim] }))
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
