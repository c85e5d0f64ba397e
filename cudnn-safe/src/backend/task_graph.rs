//! A graph whose steps may run side by side, in working memory that was planned beforehand.

use std::sync::Arc;

use cudarc::driver::{CudaEvent, CudaStream};

use super::{
    ExitGuard, GuardedDrop, Memory, Program, Queue, Replay, Stream, TracedKernel,
    allocation::Allocation,
    cudnn::CudnnHandle,
    memory::Owner,
    recording::{Command, Contents},
};
use crate::{
    error::{Result, ensure},
    ir::{Ports, Scalars},
    shape::TensorType,
};

/// The working memory of graphs. They may share it, since one stream runs them in turn.
pub(crate) struct Arena {
    allocation: Arc<Allocation>,
    stream: Arc<Stream>,
}

impl Arena {
    /// What the offsets of workspaces must be a multiple of.
    pub(crate) const ALIGNMENT: usize = 256;

    pub(crate) fn new(stream: &Arc<Stream>, bytes: usize) -> Result<Self> {
        let _guard = ExitGuard::new();
        Ok(Self { allocation: Allocation::zeroed(stream, bytes)?, stream: Arc::clone(stream) })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.allocation.bytes
    }

    pub(crate) fn tensor(&self, offset: usize, tensor: TensorType) -> Memory {
        assert!(offset.is_multiple_of(tensor.data_type.bytes()));
        Memory::within(&self.stream, tensor, &self.allocation, offset)
    }
}

/// What a step launches.
#[derive(Clone)]
pub(crate) enum Work {
    Program(Arc<Program>, Scalars),
    Kernel(Arc<TracedKernel>),
}

pub(crate) struct Task<'a> {
    pub(crate) work: &'a Work,
    pub(crate) operands: Ports<Memory>,
    /// The offset of its workspace in the arena.
    pub(crate) workspace: usize,
    /// The tasks of one lane run in their order.
    pub(crate) lane: usize,
    /// The earlier tasks of other lanes that it must follow.
    pub(crate) after: &'a [usize],
}

impl Task<'_> {
    fn command(&self, arena: &Arena) -> Result<(Command, u64)> {
        let tensors = self.operands.values();
        for memory in tensors.clone() {
            memory.require_stream(&arena.stream)?;
            ensure!(memory.owner.allocation().is_some(), "a graph cannot keep borrowed memory");
        }
        let command = match self.work {
            Work::Program(program, scalars) => {
                let accepted = program.accepts(self.operands.map(|memory| memory).as_slice());
                ensure!(accepted, "the tensors are not the ones that were planned for");
                let (program, scalars) = (Arc::clone(program), scalars.clone());
                Command::Program {
                    program,
                    scalars,
                    operands: tensors.map(Memory::address).collect(),
                }
            }
            Work::Kernel(kernel) => {
                kernel.bind(tensors).map(|(kernel, config)| Command::User(kernel, config))?
            }
        };
        assert!(self.workspace.is_multiple_of(Arena::ALIGNMENT));
        assert!(self.workspace + command.workspace() <= arena.bytes());
        Ok((command, arena.allocation.address + self.workspace as u64))
    }
}

impl Queue {
    /// One CUDA graph of all `tasks`. If one [borrows from the
    /// handle](Program::borrows_from_handle), it must not run once this queue is gone.
    pub(crate) fn task_graph(&mut self, arena: &Arena, tasks: &[Task]) -> Result<Replay> {
        let commands = tasks.iter().map(|task| task.command(arena)).collect::<Result<_>>()?;
        let tensors = tasks.iter().flat_map(|task| task.operands.values());
        let owners = tensors.map(|memory| memory.owner.clone());
        let _memory = owners.chain([Owner::Shared(Arc::clone(&arena.allocation))]).collect();
        let contents = GuardedDrop::new(Contents { commands, _memory });

        let lanes = tasks.iter().map(|task| task.lane + 1).max().unwrap_or(1);
        let executable = self.capture_lanes(lanes, |handle, streams| {
            let (main, branches) = (streams[0], &streams[1..]);
            branches.iter().try_for_each(|branch| branch.join(main))?;
            // SAFETY: the graph runs only through the `Replay`, which keeps the contents.
            let launched = unsafe { launch(handle, streams, tasks, &contents) };
            let joined = branches.iter().try_for_each(|branch| main.join(branch));
            launched.and(joined.map_err(Into::into))
        })?;
        let stream = Arc::clone(self.stream());
        Ok(Replay { executable: GuardedDrop::new(executable), contents, stream })
    }
}

/// # Safety
/// The streams are being captured, into a graph that runs only while `contents` are alive.
unsafe fn launch(
    handle: &CudnnHandle,
    streams: &[&CudaStream],
    tasks: &[Task],
    contents: &Contents,
) -> Result<()> {
    let mut is_awaited = vec![false; tasks.len()];
    tasks.iter().flat_map(|task| task.after).for_each(|&earlier| is_awaited[earlier] = true);
    let mut events: Vec<Option<CudaEvent>> = Vec::new();
    for ((task, (command, workspace)), is_awaited) in
        tasks.iter().zip(&contents.commands).zip(is_awaited)
    {
        let stream = streams[task.lane];
        let mut awaited = task.after.iter().flat_map(|&earlier| &events[earlier]);
        awaited.try_for_each(|event| stream.wait(event))?;
        // SAFETY: the contents keep every command's tensors and workspace.
        unsafe { command.launch(handle, stream, *workspace) }?;
        events.push(is_awaited.then(|| stream.record_event(None)).transpose()?);
    }
    Ok(())
}
