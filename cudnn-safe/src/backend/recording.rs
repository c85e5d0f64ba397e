//! The list of launches that becomes a graph.
//!
//! Launches are only listed while the user's code runs, and captured afterwards in one go. So that
//! code may plan, tune, allocate, fail or panic without a capture being open.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        mpsc::{self, Receiver, Sender},
    },
};

use cudarc::driver::{CudaStream, LaunchConfig};

use super::{
    GuardedDrop, Memory, Program, Stream, UserKernel, allocation::Allocation, bindings::Bindings,
    capture::Executable, cudnn::CudnnHandle, foreign_work::Watch, lease::Lease, memory::Owner,
};
use crate::{
    error::{Error, ErrorKind, Result},
    ir::{BlockId, MemoryPlanner, Scalars},
};

pub(super) enum Command {
    Program { program: Arc<Program>, operands: Vec<u64>, scalars: Scalars },
    User(UserKernel, LaunchConfig),
}

impl Command {
    pub(super) fn workspace(&self) -> usize {
        match self {
            Self::Program { program, .. } => program.workspace(),
            Self::User(..) => 0,
        }
    }

    /// # Safety
    /// The command's tensors and enough `workspace` are valid whenever the work runs.
    pub(super) unsafe fn launch(
        &self,
        handle: &CudnnHandle,
        stream: &CudaStream,
        workspace: u64,
    ) -> Result<()> {
        match self {
            // SAFETY: the caller promises the same.
            Self::Program { program, operands, scalars } => unsafe {
                program.launch(handle, stream, Bindings { operands, workspace, scalars })
            },
            // SAFETY: as above, with what the user promised when the command was made.
            Self::User(kernel, config) => unsafe { kernel.launch(stream, *config) },
        }
    }
}

pub(crate) struct Recording {
    commands: Vec<Command>,
    /// The memory of the commands' tensors, once each, by address.
    tensors: HashMap<u64, Owner>,
    /// The memory of the workspaces, and of the tensors that are made within the recording.
    planner: MemoryPlanner<Arc<Allocation>>,
    releases: (Sender<BlockId>, Receiver<BlockId>),
    stream: Arc<Stream>,
    _watch: Watch,
}

/// All that a graph must keep alive.
pub(super) struct Contents {
    /// Each with the address of its workspace.
    pub(super) commands: Vec<(Command, u64)>,
    pub(super) _memory: Vec<Owner>,
}

impl Recording {
    pub(super) fn new(stream: &Arc<Stream>) -> Self {
        Self {
            commands: Vec::new(),
            tensors: HashMap::new(),
            planner: MemoryPlanner::default(),
            releases: mpsc::channel(),
            stream: Arc::clone(stream),
            _watch: Watch::new(stream.cuda()),
        }
    }

    pub(super) fn allocate(&mut self, bytes: usize) -> Result<Arc<Lease>> {
        self.note_releases();
        let (id, block) =
            self.planner.allocate(bytes, |bytes| Allocation::zeroed(&self.stream, bytes))?;
        // Holding a lease on one of its own blocks would keep that block from being used again.
        self.tensors.insert(block.address, Owner::Shared(Arc::clone(block)));
        Ok(Arc::new(Lease { block: Arc::clone(block), id, releases: self.releases.0.clone() }))
    }

    pub(super) fn push<'a>(
        &mut self,
        command: Command,
        tensors: impl Iterator<Item = &'a Memory>,
    ) -> Result<()> {
        for memory in tensors {
            let Some(allocation) = memory.owner.allocation() else {
                return Err(Error::new(
                    ErrorKind::Recording,
                    "a graph cannot keep borrowed memory alive\n  fix: record with a `Tensor`, and \
                     `Cudnn::copy` between it and the view at each replay",
                ));
            };
            self.tensors.entry(allocation.address).or_insert_with(|| memory.owner.clone());
        }
        self.note_releases();
        self.planner.step(command.workspace());
        self.commands.push(command);
        Ok(())
    }

    pub(super) fn finish(self) -> Result<GuardedDrop<Contents>> {
        let memory = self.planner.finish(|bytes| Allocation::new(&self.stream, bytes))?;
        let workspaces = || memory.workspaces();
        let commands = self.commands.into_iter().zip(workspaces().map(|block| block.address));
        let blocks = workspaces().map(|block| Owner::Shared(Arc::clone(block)));
        let _memory = self.tensors.into_values().chain(blocks).collect();
        Ok(GuardedDrop::new(Contents { commands: commands.collect(), _memory }))
    }

    fn note_releases(&mut self) {
        self.releases.1.try_iter().for_each(|id| self.planner.release(id));
    }
}

impl Contents {
    /// # Safety
    /// `stream` is being captured, into a graph that runs only while these contents are alive.
    pub(super) unsafe fn launch(&self, handle: &CudnnHandle, stream: &CudaStream) -> Result<()> {
        let mut commands = self.commands.iter();
        // SAFETY: the contents keep every command's tensors and workspace.
        commands.try_for_each(|(command, workspace)| unsafe {
            command.launch(handle, stream, *workspace)
        })
    }
}

/// An executable graph, with everything that it uses.
pub(crate) struct Replay {
    pub(super) executable: GuardedDrop<Executable>,
    pub(super) contents: GuardedDrop<Contents>,
    pub(super) stream: Arc<Stream>,
}

impl Replay {
    pub(crate) fn len(&self) -> usize {
        self.contents.commands.len()
    }

    pub(super) fn launch(&self) -> Result<()> {
        // SAFETY: the contents are the memory and the code, and dropping them waits for the stream.
        unsafe { self.executable.launch(self.stream.cuda()) }
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        // A user's kernel is unloaded with its last handle, which may be here.
        self.stream.drain();
    }
}
