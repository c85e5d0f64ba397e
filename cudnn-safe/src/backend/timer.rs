//! Times programs on the GPU, on buffers that belong to no one else.

use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaStream, sys::CUevent_flags};

use super::{
    Memory, Program, Queue, Stream, allocation::Allocation, bindings::Bindings, copy_to_host,
};
use crate::{
    error::{Result, ensure},
    ir::{Operand, Ports, Scalars},
    shape::{Storable, convert, with_storable},
};

/// A sample is this many runs of memory, of this many elements each.
const SAMPLE_RUNS: usize = 8;
const RUN_LENGTH: usize = 1024;

/// Buffers for the operands of one problem, which start as zeros. Times are in microseconds.
pub(crate) struct Timer {
    operands: Ports<Memory>,
    addresses: Vec<u64>,
    scalars: Scalars,
    start: CudaEvent,
    end: CudaEvent,
    stream: Arc<Stream>,
}

impl Timer {
    pub(crate) fn new(queue: &Queue, operands: &Ports<Operand>) -> Result<Self> {
        let stream = Arc::clone(queue.stream());
        let buffers = operands.iter().map(|&(port, operand)| {
            let allocation = Allocation::zeroed(&stream, operand.bytes())?;
            Ok((
                port,
                Memory::own(&stream, operand.tensor_type(), allocation).aligned_if(operand.aligned),
            ))
        });
        let operands: Ports<_> = buffers.collect::<Result<_>>()?;
        let addresses = operands.values().map(Memory::address).collect();
        let event = || stream.cuda().context().new_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        let (start, end) = (event()?, event()?);
        Ok(Self { operands, addresses, scalars: Scalars::default(), start, end, stream })
    }

    /// One launch, which includes the host's time to queue it.
    pub(crate) fn once(&self, queue: &mut Queue, program: &Program) -> Result<f32> {
        let (bindings, _workspace) = self.bindings(program)?;
        // SAFETY: the operands are the program's, and all memory is freed in stream order.
        self.time(|stream| unsafe { program.launch(&queue.cudnn, stream, bindings) })
    }

    /// The best of `rounds` means over `launches`. They replay from a graph, since the host queues
    /// a small kernel more slowly than the GPU runs it.
    pub(crate) fn steady(
        &self,
        queue: &mut Queue,
        program: &Program,
        launches: usize,
        rounds: usize,
    ) -> Result<f32> {
        let (bindings, _workspace) = self.bindings(program)?;
        let graph = queue.capture(|handle, stream| {
            // SAFETY: the graph runs only below, while the operands and the workspace are alive.
            (0..launches).try_for_each(|_| unsafe { program.launch(handle, stream, bindings) })
        })?;
        // SAFETY: as above.
        let replay = |stream: &CudaStream| unsafe { graph.launch(stream) };
        (0..rounds).try_fold(f32::INFINITY, |best, _| {
            // The GPU is busy with this replay while the host queues the timed one.
            replay(self.stream.cuda())?;
            Ok(best.min(self.time(replay)? / launches as f32))
        })
    }

    /// Some of what operand `index` holds, from its start to its end.
    pub(crate) fn sample(&self, index: usize) -> Result<Vec<f64>> {
        let (_, memory) = &self.operands.as_slice()[index];
        let (span, data_type) = (memory.desc().span(), memory.operand().data_type);
        let length = span.min(RUN_LENGTH);
        let mut values = Vec::new();
        for run in 0..SAMPLE_RUNS {
            let start = (span - length) * run / (SAMPLE_RUNS - 1);
            let part = memory.flat_slice(start..start + length)?;
            values.extend(with_storable!(data_type, read_as_f64(&self.stream, &part))?);
        }
        Ok(values)
    }

    fn bindings(&self, program: &Program) -> Result<(Bindings<'_>, Arc<Allocation>)> {
        let operands = self.operands.map(|memory| memory);
        ensure!(program.accepts(operands.as_slice()), "the program is for other tensors");
        let workspace = Allocation::new(&self.stream, program.workspace())?;
        let (operands, scalars) = (&self.addresses, &self.scalars);
        Ok((Bindings { operands, workspace: workspace.address, scalars }, workspace))
    }

    fn time(&self, work: impl FnOnce(&CudaStream) -> Result<()>) -> Result<f32> {
        let stream = self.stream.cuda();
        self.start.record(stream)?;
        work(stream)?;
        self.end.record(stream)?;
        Ok(self.start.elapsed_ms(&self.end)? * 1000.0)
    }
}

fn read_as_f64<T: Storable>(stream: &Stream, memory: &Memory) -> Result<Vec<f64>> {
    Ok(copy_to_host(stream, memory)?.into_iter().map(convert::<T, f64>).collect())
}
