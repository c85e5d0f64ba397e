//! Sends programs to the stream, or into the calling thread's recording.

use std::{
    collections::HashMap,
    ptr,
    sync::Arc,
    thread::{self, ThreadId},
};

use cudarc::driver::{CudaStream, LaunchConfig};

use super::{
    GuardedDrop, Memory, Program, Replay, Stream, TracedKernel, UserKernel,
    allocation::Allocation,
    bindings::Bindings,
    capture::{CaptureStream, Executable},
    context::blame_shortage,
    cudnn::CudnnHandle,
    foreign_work,
    recording::{Command, Recording},
    tracing::{self, Event},
    transfer::release_pinned_memory,
    workspace::Workspace,
};
use crate::{
    error::{Error, ErrorKind, Result, ensure},
    ir::{Port, Scalars},
    shape::TensorType,
};

/// What only one thread may use at a time. A handle launches through one, and borrows others to
/// plan with.
pub(crate) struct Queue {
    recordings: HashMap<ThreadId, Recording>,
    workspace: Arc<Workspace>,
    /// Room for a launch's addresses, so that a launch allocates nothing.
    addresses: Vec<u64>,
    pub(super) cudnn: CudnnHandle,
    /// One for each lane of the widest graph so far. A capture starts on the first.
    capture_streams: Vec<CaptureStream>,
    #[cfg(feature = "full")]
    pub(crate) copy_streams: super::transfer::CopyStreams,
}

impl Queue {
    /// `workspace` is of no other stream.
    pub(crate) fn new(stream: &Arc<Stream>, workspace: Arc<Workspace>) -> Result<Self> {
        Ok(Self {
            recordings: HashMap::new(),
            cudnn: CudnnHandle::new(stream)?,
            workspace,
            addresses: Vec::new(),
            capture_streams: Vec::new(),
            #[cfg(feature = "full")]
            copy_streams: Default::default(),
        })
    }

    pub(crate) fn stream(&self) -> &Arc<Stream> {
        &self.cudnn.stream
    }

    /// The workspace that this thread's next launch will use. A graph has its own.
    pub(crate) fn next_workspace(&mut self) -> Arc<Workspace> {
        match recording(&mut self.recordings) {
            Some(_) => Arc::default(),
            None => Arc::clone(&self.workspace),
        }
    }

    pub(crate) fn allocate(&mut self, tensor: TensorType) -> Result<Memory> {
        let stream = &self.cudnn.stream;
        if let Some(symbol) = stream.symbol(tensor) {
            return Ok(symbol);
        }
        match recording(&mut self.recordings) {
            Some(recording) => {
                recording.allocate(tensor.bytes()).map(|lease| Memory::lease(stream, tensor, lease))
            }
            None => Allocation::new(stream, tensor.bytes())
                .map(|allocation| Memory::own(stream, tensor, allocation)),
        }
        .map_err(|error| error.during(tensor))
    }

    /// Grows the workspace to what the program needs.
    pub(crate) fn reserve_workspace(&mut self, program: &Program) -> Result<()> {
        self.workspace.at_least(self.stream(), program.workspace()).map(drop)
    }

    pub(crate) fn drop_workspace(&mut self) {
        self.workspace.release();
    }

    pub(crate) fn release_memory(&mut self) -> Result<()> {
        self.drop_workspace();
        let stream = self.stream();
        stream.device.pool.trim(stream.cuda())?;
        stream.device.retirement.collect();
        release_pinned_memory();
        Ok(())
    }

    pub(crate) fn launch(
        &mut self,
        program: &Arc<Program>,
        operands: &[(Port, &Memory)],
        scalars: &Scalars,
    ) -> Result<()> {
        ensure!(program.accepts(operands), "the tensors are not the ones that were planned for");
        let tensors = operands.iter().map(|&(_, memory)| memory);
        self.addresses.clear();
        self.addresses.extend(tensors.clone().map(Memory::address));
        tensors.clone().try_for_each(|memory| memory.require_stream(self.stream()))?;
        if let Some(recording) = recording(&mut self.recordings) {
            let (program, operands) = (Arc::clone(program), self.addresses.clone());
            return recording
                .push(Command::Program { program, operands, scalars: scalars.clone() }, tensors);
        }
        self.before_launch()?;
        let held = self.workspace.at_least(self.stream(), program.workspace())?;
        let workspace = held.as_ref().map_or(0, |held| held.address);
        let bindings = Bindings { operands: &self.addresses, workspace, scalars };
        // SAFETY: the program accepts these operands. They and the workspace are freed only in
        // order with this stream: ours by their pool, borrowed ones by the fence.
        fence(tensors, unsafe { program.launch(&self.cudnn, self.stream().cuda(), bindings) })
    }

    /// # Safety
    /// The kernel is sound to run with this `config` while `tensors` are alive.
    pub(crate) unsafe fn launch_user(
        &mut self,
        kernel: UserKernel,
        config: LaunchConfig,
        tensors: &[&Memory],
    ) -> Result<()> {
        let (stream, tensors) = (self.stream(), tensors.iter().copied());
        if stream.is_tracing() {
            let tensors = tensors.map(|tensor| stream.retain(tensor)).collect::<Result<_>>()?;
            // SAFETY: the caller promises the same, and knows that a trace gives other addresses.
            let kernel = Arc::new(unsafe { TracedKernel::new(kernel, config) });
            stream.log(Event::Kernel { kernel, tensors });
            return Ok(());
        }
        tensors.clone().try_for_each(|memory| memory.require_stream(self.stream()))?;
        if let Some(recording) = recording(&mut self.recordings) {
            return recording.push(Command::User(kernel, config), tensors);
        }
        self.before_launch()?;
        // SAFETY: the caller promises the same, and the tensors are freed as in `launch`.
        fence(tensors, unsafe { kernel.launch(self.stream().cuda(), config) })
    }

    fn before_launch(&self) -> Result<()> {
        self.stream().require_healthy()?;
        self.stream().make_ready()?;
        foreign_work::note(self.stream().cuda());
        Ok(())
    }

    /// Refuses `action` while this thread is recording or tracing.
    pub(crate) fn require_immediate(&mut self, action: &str) -> Result<()> {
        if self.stream().is_tracing() {
            return Err(tracing::refusal(action));
        }
        if recording(&mut self.recordings).is_none() {
            return self.stream().require_healthy().and_then(|()| self.stream().make_ready());
        }
        let advice =
            "is not possible while a graph is recorded\n  fix: do it before or after `record`";
        Err(Error::new(ErrorKind::Recording, format_args!("{action} {advice}")))
    }

    pub(crate) fn start_recording(&mut self) -> Result<()> {
        self.require_immediate("starting another recording")?;
        self.recordings.insert(thread::current().id(), Recording::new(self.stream()));
        Ok(())
    }

    pub(crate) fn finish_recording(&mut self) -> Result<Replay> {
        let stream = Arc::clone(self.stream());
        let contents =
            self.abandon_recording().unwrap_or_else(|| Recording::new(&stream)).finish()?;
        // SAFETY: the graph runs only through the `Replay`, which keeps the contents.
        let executable =
            self.capture(|handle, capturing| unsafe { contents.launch(handle, capturing) })?;
        Ok(Replay { executable: GuardedDrop::new(executable), contents, stream })
    }

    pub(crate) fn abandon_recording(&mut self) -> Option<Recording> {
        self.recordings.remove(&thread::current().id())
    }

    pub(crate) fn replay(&mut self, replay: &Replay) -> Result<()> {
        self.require_immediate("replaying a graph")?;
        foreign_work::note(self.stream().cuda());
        self.cudnn.note_launch();
        replay.launch()
    }

    /// Makes a CUDA graph of what `work` launches on the stream that it is given.
    pub(super) fn capture(
        &mut self,
        work: impl FnOnce(&CudnnHandle, &CudaStream) -> Result<()>,
    ) -> Result<Executable> {
        self.capture_lanes(1, |handle, streams| work(handle, streams[0]))
    }

    /// As [`capture`](Self::capture), where `work` forks the other streams from the first, and
    /// joins them again.
    pub(super) fn capture_lanes(
        &mut self,
        lanes: usize,
        work: impl FnOnce(&CudnnHandle, &[&CudaStream]) -> Result<()>,
    ) -> Result<Executable> {
        self.stream().make_ready()?;
        while self.capture_streams.len() < lanes {
            self.capture_streams.push(CaptureStream::new(self.stream().cuda())?);
        }
        let streams: Vec<_> =
            self.capture_streams[..lanes].iter().map(CaptureStream::stream).collect();
        // cuDNN may make streams of its own when it is given one, which is best done outside.
        let set = |stream: &&CudaStream| self.cudnn.set_stream(stream.cu_stream());
        let capture = |()| self.capture_streams[0].capture(|| work(&self.cudnn, &streams));
        let executable = streams.iter().rev().try_for_each(set).and_then(capture);
        self.cudnn.set_stream(ptr::null_mut())?;
        executable.map_err(blame_shortage)
    }
}

fn recording(recordings: &mut HashMap<ThreadId, Recording>) -> Option<&mut Recording> {
    if recordings.is_empty() { None } else { recordings.get_mut(&thread::current().id()) }
}

/// Fences each tensor, which a launch that failed half way needs too.
fn fence<'a>(tensors: impl Iterator<Item = &'a Memory>, launched: Result<()>) -> Result<()> {
    let mut fenced = None;
    let is_new =
        |memory: &&'a Memory| memory.home().is_some_and(|to| fenced.replace(to) != Some(to));
    tensors.filter(is_new).map(Memory::fence).fold(launched, Result::and)
}
