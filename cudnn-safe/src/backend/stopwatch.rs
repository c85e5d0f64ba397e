//! Times programs on the GPU, on buffers that belong to no one else.

use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaStream, sys::CUevent_flags};

use super::{
    Device, Memory, Operand, Program, Queue, Scalars, allocator::Allocation, program::Addresses,
};
use crate::{Element, Result, bf16, describe::DataType, error::ensure, f16};

/// A sample is this many stretches of memory, of this many elements each.
const STRETCHES: usize = 8;
const STRETCH_LENGTH: usize = 1024;

/// Stand-ins for the operands of one problem. Times are in microseconds.
pub(crate) struct Stopwatch {
    operands: Vec<Memory>,
    start: CudaEvent,
    end: CudaEvent,
    device: Arc<Device>,
}

impl Stopwatch {
    pub(crate) fn new(queue: &Queue, operands: &[Operand]) -> Result<Self> {
        let device = Arc::clone(queue.device());
        let stand_in = |&operand: &Operand| {
            Ok(Memory::own(&device, operand, Allocation::new(&device, operand.bytes())?))
        };
        let operands = operands.iter().map(stand_in).collect::<Result<_>>()?;
        let event = || device.stream().context().new_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        Ok(Self { operands, start: event()?, end: event()?, device })
    }

    /// One launch, which includes the host's time to queue it.
    pub(crate) fn once(&self, _: &mut Queue, program: &Program) -> Result<f32> {
        let (addresses, _workspace) = self.addresses(program)?;
        // SAFETY: the operands are the program's, and all memory is freed in stream order.
        self.time(|stream| unsafe { program.launch(stream, &addresses, Scalars::default()) })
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
        let (addresses, _workspace) = self.addresses(program)?;
        let graph = queue.capture(|stream| {
            // SAFETY: the graph runs only below, while the operands and the workspace are alive.
            (0..launches)
                .try_for_each(|_| unsafe { program.launch(stream, &addresses, Scalars::default()) })
        })?;
        // SAFETY: as above.
        let replay = |stream: &CudaStream| unsafe { graph.launch(stream) };
        (0..rounds).try_fold(f32::INFINITY, |best, _| {
            // The GPU is busy with this replay while the host queues the timed one.
            replay(self.device.stream())?;
            Ok(best.min(self.time(replay)? / launches as f32))
        })
    }

    /// Some of what operand `index` holds, from its start to its end.
    pub(crate) fn sample(&self, index: usize) -> Result<Vec<f64>> {
        let memory = &self.operands[index];
        let span = memory.desc().span();
        let length = span.min(STRETCH_LENGTH);
        let mut values = Vec::new();
        for stretch in 0..STRETCHES {
            let start = (span - length) * stretch / (STRETCHES - 1);
            let part = memory.stretch(start..start + length)?;
            values.extend(match part.operand().data_type {
                DataType::F16 => self.read::<f16>(&part),
                DataType::Bf16 => self.read::<bf16>(&part),
                DataType::F32 => self.read::<f32>(&part),
                DataType::F64 => self.read::<f64>(&part),
            }?);
        }
        Ok(values)
    }

    fn read<T: Element>(&self, memory: &Memory) -> Result<Vec<f64>> {
        Ok(self.device.read(memory)?.into_iter().map(T::to_f64).collect())
    }

    fn addresses(&self, program: &Program) -> Result<(Addresses, Arc<Allocation>)> {
        let operands: Vec<_> = self.operands.iter().collect();
        ensure!(program.accepts(&operands), "the program is for other tensors");
        let workspace = Allocation::new(&self.device, program.workspace())?;
        let mut addresses = Addresses::new(&operands);
        addresses.workspace = workspace.address;
        Ok((addresses, workspace))
    }

    fn time(&self, work: impl FnOnce(&CudaStream) -> Result<()>) -> Result<f32> {
        let stream = self.device.stream();
        self.start.record(stream)?;
        work(stream)?;
        self.end.record(stream)?;
        Ok(self.start.elapsed_ms(&self.end)? * 1000.0)
    }
}
