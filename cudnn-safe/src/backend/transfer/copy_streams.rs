//! Starts copies that nothing waits for, on streams where they overlap a handle's kernels.

use std::{collections::VecDeque, sync::Arc};

use cudarc::driver::{CudaStream, result};

use super::{
    PinnedBuffer, Transfer,
    completion::Completion,
    pending::{Direction, Snapshot},
    span::Span,
};
use crate::{
    backend::{Memory, Stream, allocation::Allocation, foreign_work, side_stream::SideStream},
    error::{Result, ensure},
    shape::{Storable, TensorDesc, TensorType},
};

/// A smaller copy takes the handle's own stream: it is over in about the time that ordering two
/// streams would cost.
const MIN_OVERLAPPED_BYTES: usize = 256 << 10;

/// How many uploads may run ahead of the handle's stream. Each holds GPU memory, so without a limit
/// a loop that never waits would fill the GPU with its inputs.
const MAX_LEAD: usize = 8;

/// A handle's streams for copies, made on first use. PCIe carries both directions at once.
#[derive(Default)]
pub(crate) struct CopyStreams {
    uploads: Option<SideStream>,
    downloads: Option<SideStream>,
    /// Where the handle's stream was at each of the latest uploads, oldest first.
    marks: VecDeque<Arc<Completion>>,
}

impl CopyStreams {
    /// Copies `values` to a new packed tensor, which later work on `stream` waits for.
    pub(crate) fn upload<T: Storable>(
        &mut self,
        stream: &Arc<Stream>,
        desc: TensorDesc,
        mut values: PinnedBuffer<T>,
    ) -> Result<(Memory, Transfer<T>)> {
        let (tensor, bytes) = (TensorType { desc, data_type: T::TYPE }, size_of_val(&*values));
        ensure!(bytes == tensor.bytes(), "the sizes of a copy differ");
        stream.make_ready()?;
        foreign_work::note(stream.cuda());
        let overlaps = bytes >= MIN_OVERLAPPED_BYTES && !stream.is_idle();
        let carrier = if overlaps { self.upload_stream(stream)? } else { stream.cuda() };
        // Memory that is allocated in the carrier's order is free of the handle's earlier work.
        let target = Allocation::ordered_with(stream, carrier, bytes)?;
        let span = Span::upload(&values, target.address);
        // SAFETY: only the `Transfer` gets the buffer. The target is as large, and is freed on
        // `stream`, which waits for the copy.
        let end = unsafe { values.block.enqueue(carrier, span) }?;
        if overlaps {
            end.precede(stream.cuda()).inspect_err(|_| drop(end.wait()))?;
        }
        // SAFETY: the copy only reads the buffer, until `end`.
        let transfer = unsafe { Transfer::new(values, end, Direction::Upload) };
        Ok((Memory::own(stream, tensor, target), transfer))
    }

    /// Copies what the packed `memory` holds once the work that is now on `stream` is done.
    pub(crate) fn download<T: Storable>(
        &mut self,
        stream: &Arc<Stream>,
        memory: &Memory,
    ) -> Result<Transfer<T>> {
        memory.require_stream(stream)?;
        let (bytes, own) = (memory.operand().bytes(), stream.cuda());
        let len = bytes / size_of::<T>();
        // SAFETY: only the `Transfer` gets it, which waits for the copy that fills it.
        let mut buffer = unsafe { PinnedBuffer::<T>::uninitialized(stream, len) }?;
        stream.make_ready()?;
        let mut copy = |carrier: &CudaStream, source| {
            let span = Span::download(source, buffer.start(), len);
            // SAFETY: only the `Transfer` gets the buffer. The source is as large, and is freed
            // after the copy: in stream order, by the fence, or as a `Snapshot`.
            unsafe { buffer.block.enqueue(carrier, span) }
        };
        let (end, snapshot) = if bytes < MIN_OVERLAPPED_BYTES {
            let end = copy(own, memory.address());
            memory.fence()?;
            (end?, None)
        } else {
            let (snapshot, carrier) =
                (snapshot(stream, memory)?, made(&mut self.downloads, stream)?);
            carrier.join(own)?;
            let end = copy(carrier, snapshot.address)?;
            (
                Arc::clone(&end),
                Some(Snapshot { _memory: snapshot, stream: Arc::clone(stream), end }),
            )
        };
        // SAFETY: the copy writes all of the buffer, by `end`.
        Ok(unsafe { Transfer::new(buffer, end, Direction::Download(snapshot)) })
    }

    fn upload_stream(&mut self, stream: &Stream) -> Result<&CudaStream> {
        let uploads = made(&mut self.uploads, stream)?;
        if self.marks.len() == MAX_LEAD
            && let Some(oldest) = self.marks.pop_front()
        {
            oldest.precede(uploads)?;
        }
        self.marks.push_back(Completion::of(stream.cuda())?);
        Ok(uploads)
    }
}

fn made<'a>(slot: &'a mut Option<SideStream>, stream: &Stream) -> Result<&'a CudaStream> {
    let side = slot.take().map_or_else(|| SideStream::new(stream.cuda().context()), Ok)?;
    Ok(slot.insert(side))
}

/// A copy on the GPU, which later kernels cannot write while it crosses the far slower bus.
fn snapshot(stream: &Arc<Stream>, memory: &Memory) -> Result<Arc<Allocation>> {
    let (bytes, own) = (memory.operand().bytes(), stream.cuda().cu_stream());
    let snapshot = Allocation::new(stream, bytes)?;
    // SAFETY: both sides have this many bytes, and are freed in stream order or by the fence.
    unsafe { result::memcpy_dtod_async(snapshot.address, memory.address(), bytes, own) }?;
    memory.fence().map(|()| snapshot)
}
