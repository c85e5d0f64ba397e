//! A tensor with its type erased: an address that is known to hold what its description says.

use std::{ops::Range, sync::Arc};

use cudarc::driver::{CudaStream, sys::CUdeviceptr};

use super::{Stream, allocation::Allocation, frozen::Frozen, lease::Lease, symbol::Symbol};
use crate::{
    error::{Error, ErrorKind, Result, ensure, invalid},
    ir::{ALIGNMENT, Operand},
    shape::{Layout, Part, TensorDesc, TensorType},
};

pub(crate) struct Memory {
    operand: Operand,
    address: CUdeviceptr,
    stream: Arc<CudaStream>,
    pub(super) owner: Owner,
}

#[derive(Clone)]
pub(super) enum Owner {
    Shared(Arc<Allocation>),
    /// Read-only, and usable on any stream of its context.
    Frozen(Arc<Frozen>),
    /// Made within a recording.
    Leased(Arc<Lease>),
    /// Made within a trace, so that there is no memory.
    Traced(Arc<Symbol>),
    /// `home` is the stream that will free it, if that is another.
    Borrowed {
        home: Option<Arc<CudaStream>>,
    },
}

impl Owner {
    pub(super) fn allocation(&self) -> Option<&Allocation> {
        match self {
            Self::Shared(allocation) => Some(allocation),
            Self::Frozen(frozen) => Some(&frozen.allocation),
            Self::Leased(lease) => Some(&lease.block),
            Self::Traced(_) | Self::Borrowed { .. } => None,
        }
    }
}

impl Memory {
    /// `allocation` has at least `tensor.bytes()`.
    pub(super) fn own(stream: &Stream, tensor: TensorType, allocation: Arc<Allocation>) -> Self {
        Self::at(allocation.address, tensor, stream.cuda(), Owner::Shared(allocation))
    }

    /// As [`own`](Self::own), within a recording.
    pub(super) fn lease(stream: &Stream, tensor: TensorType, lease: Arc<Lease>) -> Self {
        Self::at(lease.block.address, tensor, stream.cuda(), Owner::Leased(lease))
    }

    pub(super) fn traced(stream: &Stream, tensor: TensorType, symbol: Arc<Symbol>) -> Self {
        Self::at(0, tensor, stream.cuda(), Owner::Traced(symbol))
    }

    /// `tensor` at `offset` bytes into `allocation`, which is a multiple of its elements' size.
    pub(super) fn within(
        stream: &Stream,
        tensor: TensorType,
        allocation: &Arc<Allocation>,
        offset: usize,
    ) -> Self {
        assert!(offset + tensor.bytes() <= allocation.bytes, "{tensor} leaves its allocation");
        let owner = Owner::Shared(Arc::clone(allocation));
        Self::at(allocation.address + offset as u64, tensor, stream.cuda(), owner)
    }

    /// # Safety
    /// The elements of `tensor` at `address` are memory of the stream's context, which is not freed
    /// while the result lives, nor after that out of order with `home` or `stream`.
    pub(crate) unsafe fn borrow(
        stream: &Stream,
        tensor: TensorType,
        address: CUdeviceptr,
        home: Option<Arc<CudaStream>>,
    ) -> Self {
        Self::at(address, tensor, stream.cuda(), Owner::Borrowed { home })
    }

    fn at(
        address: CUdeviceptr,
        tensor: TensorType,
        stream: &Arc<CudaStream>,
        owner: Owner,
    ) -> Self {
        let operand =
            Operand { aligned: address.is_multiple_of(ALIGNMENT as u64), ..tensor.into() };
        Self { operand, address, stream: Arc::clone(stream), owner }
    }

    /// Hides its alignment unless `aligned`, to stand in for a tensor that has none.
    pub(super) fn aligned_if(mut self, aligned: bool) -> Self {
        self.operand.aligned &= aligned;
        self
    }

    pub(crate) fn operand(&self) -> Operand {
        self.operand
    }

    pub(crate) fn desc(&self) -> &TensorDesc {
        &self.operand.desc
    }

    pub(crate) fn address(&self) -> CUdeviceptr {
        self.address
    }

    pub(crate) fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// What it is part of, and the element of that at which it starts, if it is traced.
    pub(crate) fn symbol(&self) -> Option<(&Symbol, usize)> {
        let Owner::Traced(symbol) = &self.owner else { return None };
        Some((symbol, self.address as usize / self.operand.data_type.bytes()))
    }

    /// Another hold on the same elements.
    pub(crate) fn share(&self) -> Self {
        self.part((*self.desc(), 0))
    }

    /// The same elements for any stream of the context to read. Nothing may write them again.
    pub(crate) fn frozen(&self) -> Result<Self> {
        let Owner::Shared(allocation) = &self.owner else {
            return Err(invalid!("the tensor {} does not own its memory", self.operand));
        };
        let owner = Owner::Frozen(Arc::new(Frozen::new(allocation, &self.stream)?));
        Ok(Self { owner, ..self.share() })
    }

    pub(crate) fn is_frozen(&self) -> bool {
        matches!(self.owner, Owner::Frozen(_))
    }

    pub(crate) fn narrow(&self, dim: usize, range: Range<usize>) -> Result<Self> {
        Ok(self.part(self.desc().narrow(dim, range)?))
    }

    #[cfg(feature = "testing")]
    pub(crate) fn broadcast_to(&self, dims: &[usize]) -> Result<Self> {
        Ok(self.part((self.desc().broadcast_to(dims)?, 0)))
    }

    /// A run of the elements as they lie in memory, with any gaps between them.
    pub(crate) fn flat_slice(&self, range: Range<usize>) -> Result<Self> {
        let flat = TensorDesc::new([self.desc().span()], Layout::ChannelsFirst)?;
        self.part((flat, 0)).narrow(0, range)
    }

    /// What a view of its description leaves of it.
    pub(crate) fn part(&self, (desc, offset): Part) -> Self {
        assert!(offset + desc.span() <= self.desc().span(), "{desc:?} leaves {}", self.operand);
        let data_type = self.operand.data_type;
        let address = self.address + (offset * data_type.bytes()) as u64;
        Self::at(address, TensorType { desc, data_type }, &self.stream, self.owner.clone())
    }

    /// Checks that its address means something on `stream`, which may then use it.
    pub(super) fn require_stream(&self, stream: &Stream) -> Result<()> {
        if let Owner::Frozen(frozen) = &self.owner {
            return frozen.admit(stream);
        }
        if let Owner::Traced(_) = self.owner {
            let message = format!(
                "the tensor {} was made while a function was traced, so it has no values\n  fix: \
                 use it only within that function, on its thread and its handle, and make what you \
                 need an output",
                self.operand
            );
            return Err(Error::new(ErrorKind::Recording, message));
        }
        ensure!(
            self.stream == *stream.cuda(),
            "the tensor {} belongs to another stream or GPU\n  fix: use the `Cudnn` that made it, \
             or a clone of that, or else `Cudnn::share`",
            self.operand
        );
        Ok(())
    }

    /// Keeps a borrowed buffer's own stream from reusing or freeing it under the work just queued.
    ///
    /// This follows every launch, and not the end of the borrow, because a view can be leaked.
    pub(super) fn fence(&self) -> Result<()> {
        if let Some(home) = self.home() {
            home.join(&self.stream).or_else(|_| self.stream.synchronize())?;
        }
        Ok(())
    }

    /// The other stream that will free it, if it is borrowed from one.
    pub(super) fn home(&self) -> Option<&Arc<CudaStream>> {
        if let Owner::Borrowed { home } = &self.owner { home.as_ref() } else { None }
    }
}
