//! Memory that changes hands with cudarc. Both sides free in stream order where the driver can, so
//! either may free what the other allocated.

use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream, DevicePtrMut};

use super::{ExitGuard, Memory, Stream, allocation::Allocation, memory::Owner};
use crate::{
    error::{Result, ensure},
    shape::{Storable, TensorDesc, TensorType},
};

/// The memory of `slice`, which has one element for each of the packed `desc`.
pub(crate) fn take_slice<T: Storable>(
    stream: &Arc<Stream>,
    desc: TensorDesc,
    slice: CudaSlice<T>,
) -> Result<Memory> {
    let _guard = ExitGuard::new();
    desc.require_len(slice.len())?;
    let (tensor, home) = (TensorType { desc, data_type: T::TYPE }, Arc::clone(slice.stream()));
    stream.wait_for(&home)?;
    if desc.is_empty() {
        return Ok(Memory::own(stream, tensor, Allocation::new(stream, 0)?));
    }
    // Only now does its own stream wait for the uses that cudarc tracked on others.
    let address = slice.leak();
    stream.wait_for(&home)?;
    // SAFETY: the memory is of this context and has no other owner, and its uses have joined.
    let allocation = unsafe { Allocation::adopt(stream, address, tensor.bytes()) };
    Ok(Memory::own(stream, tensor, allocation))
}

/// A packed tensor of `stream` as a slice of `home`. If something else holds its memory, the slice
/// has that of a `copy`.
pub(crate) fn give_slice<T: Storable>(
    stream: &Stream,
    memory: Memory,
    home: &Arc<CudaStream>,
    copy: impl FnOnce(&Memory, &Memory) -> Result<()>,
) -> Result<CudaSlice<T>> {
    let _guard = ExitGuard::new();
    memory.require_stream(stream)?;
    ensure!(home.context() == stream.cuda().context(), "the stream is of another CUDA context");
    stream.wait_for(home)?;
    let (tensor, len) = (memory.operand().tensor_type(), memory.desc().len());
    let mut slice = match memory.into_sole_address() {
        Ok(address) => {
            // This also reports a spoilt context, on which the next call would panic.
            home.join(stream.cuda())?;
            // SAFETY: these elements have no other owner, and their uses have joined `home`.
            unsafe { home.upgrade_device_ptr(address, len) }
        }
        Err(shared) => {
            // SAFETY: the copy writes each byte before the slice is returned.
            let address = unsafe { home.alloc::<u8>(tensor.bytes()) }?.leak();
            // SAFETY: the allocation has this size, and no other owner.
            let slice = unsafe { home.upgrade_device_ptr(address, len) };
            let fenced = stream.wait_for(home)?;
            // SAFETY: the slice outlives the memory, and its stream is fenced.
            copy(&shared, &unsafe { Memory::borrow(stream, tensor, address, fenced) })?;
            slice
        }
    };
    // cudarc's other streams wait for a slice's last write, of which it knows none so far.
    drop(slice.device_ptr_mut(home));
    Ok(slice)
}

impl Memory {
    /// The address, which the caller must free, if this was the only hold on a whole allocation.
    fn into_sole_address(mut self) -> Result<u64, Box<Self>> {
        let address = self.address();
        let Owner::Shared(allocation) = &mut self.owner else { return Err(Box::new(self)) };
        match Arc::get_mut(allocation).is_some_and(|sole| sole.disown(address)) {
            true => Ok(address),
            false => Err(Box::new(self)),
        }
    }
}
