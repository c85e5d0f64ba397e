//! A net for one set of input shapes, with all its steps planned.

use std::{collections::HashMap, sync::Arc, time::Instant};

use super::{
    CompileOptions,
    constants::NetConstants,
    interface::{Named, input_types, output_types},
    planning,
    schedule::{self, BRANCHES, Buffer, Needs, Place, Placement, Step, Timeline},
    variants::{self, Resizable},
};
use crate::{
    backend::{Arena, ExitGuard, Memory, Program, Replay, Task, Work},
    error::Result,
    handle::Cudnn,
    ir::{Access, Net, Policy, Value},
    shape::TensorType,
};

/// Allowances for the memory that a step takes in an executable, and in a CUDA graph.
const STEP_BYTES: usize = 2 << 10;
const NODE_BYTES: usize = 16 << 10;

/// It runs on any handle of its GPU.
pub(super) struct Executable {
    pub(super) inputs: Named<TensorType>,
    pub(super) outputs: Named<TensorType>,
    pub(super) updates_state: bool,
    placement: Placement,
    /// For each step.
    works: Vec<Work>,
    timeline: Timeline,
    constants: NetConstants,
}

/// An [`Executable`] in some arena, as one CUDA graph.
pub(super) struct Instance {
    /// It is dropped first, which waits for the GPU.
    pub(super) replay: Replay,
    /// Where the graph reads its inputs, and where it leaves its outputs.
    pub(super) inputs: Vec<(String, Memory)>,
    pub(super) outputs: Vec<(String, Memory)>,
    /// The size of its arena.
    pub(super) arena_bytes: usize,
    pub(super) executable: Arc<Executable>,
}

impl Instance {
    /// As [`Executable::bytes`].
    pub(super) fn bytes(&self) -> usize {
        self.executable.bytes() + self.replay.len() * NODE_BYTES
    }
}

impl Executable {
    /// `load` gives some constants of the optimised net. `progress` is told how many steps are
    /// planned, and of how many.
    pub(super) fn new(
        gpu: &Cudnn,
        net: &Net,
        options: &CompileOptions,
        load: impl FnOnce(&Net, &[Value]) -> Result<NetConstants>,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<Self> {
        let (inputs, outputs) = (input_types(net)?, output_types(net)?);
        let started = Instant::now();
        let net = net.optimize(options)?;
        log::debug!("the optimised net is\n{net}");
        let (policy, device) = (gpu.options().policy, gpu.backend_stream().properties());
        let placement = schedule::place(&net, options, policy, device)?;
        let placed = started.elapsed();
        let operands = || placement.steps.iter().flat_map(|step| &step.operands);
        let places = operands().map(|(_, place, _)| place);
        let places = places.chain(placement.outputs.iter().map(|(_, place)| place));
        let wanted = places.filter_map(|place| match placement.buffers[place.buffer] {
            Buffer::Constant(value) => Some(value),
            _ => None,
        });
        let load = || load(&net, &Vec::from_iter(wanted));
        let (works, constants) = planning::plan(gpu, &placement.steps, progress, load)?;
        log::debug!(
            "the passes took {placed:.1?}, and planning {:.1?}",
            started.elapsed() - placed
        );
        let needs: Vec<_> = works.iter().map(needs).collect();
        let timeline = Timeline::new(&placement, &needs, options.runs(BRANCHES));
        let updates_state = operands().any(|(_, place, access)| {
            *access == Access::State && matches!(placement.buffers[place.buffer], Buffer::State(_))
        });
        Ok(Self { inputs, outputs, updates_state, placement, works, timeline, constants })
    }

    pub(super) fn arena_bytes(&self) -> usize {
        self.timeline.arena_bytes
    }

    /// An allowance for the memory that keeping it takes, beyond what all shapes share.
    pub(super) fn bytes(&self) -> usize {
        let programs = self.programs().map(|program| (Arc::as_ptr(program), program.bytes()));
        let programs: usize = HashMap::<_, _>::from_iter(programs).values().sum();
        programs + self.works.len() * STEP_BYTES + self.constants.extra_bytes
    }

    fn programs(&self) -> impl Iterator<Item = &Arc<Program>> {
        self.works.iter().filter_map(|work| match work {
            Work::Program(program, _) => Some(program),
            Work::Kernel(_) => None,
        })
    }

    pub(super) fn launches(&self, policy: Policy) -> Vec<Resizable> {
        variants::of_run(&self.placement, [&self.inputs, &self.outputs], policy)
    }

    pub(super) fn steps(&self) -> impl Iterator<Item = (&Step, &Work)> {
        self.placement.steps.iter().zip(&self.works)
    }

    /// `arena` is large enough, and `state` has each state of the net.
    pub(super) fn instantiate(
        self: &Arc<Self>,
        gpu: &Cudnn,
        arena: &Arena,
        state: &Named<Memory>,
    ) -> Result<Instance> {
        let memory = |&Place { buffer, tensor, offset }: &Place| {
            let part = (tensor.desc, offset);
            match &self.placement.buffers[buffer] {
                &Buffer::Working(whole) => {
                    arena.tensor(self.timeline.offsets[buffer], whole).part(part)
                }
                &Buffer::Constant(value) => self.constants.get(value).0.part(part),
                Buffer::State(name) => state[name].part(part),
            }
        };
        let tasks = self.steps().zip(&self.timeline.slots).map(|((step, work), slot)| Task {
            work,
            operands: step.map(memory),
            workspace: slot.workspace,
            lane: slot.lane,
            after: &slot.after,
        });
        let tasks: Vec<_> = tasks.collect();
        let (_guard, started) = (ExitGuard::new(), Instant::now());
        // A side queue keeps other threads from waiting, but its cuDNN handle goes on to other streams.
        let replay = match self.programs().any(|program| program.borrows_from_handle()) {
            true => gpu.lock().queue.task_graph(arena, &tasks)?,
            false => gpu.side_queue()?.task_graph(arena, &tasks)?,
        };
        log::debug!("capturing took {:.1?}", started.elapsed());
        let [inputs, outputs] = [&self.placement.inputs, &self.placement.outputs].map(|places| {
            places.iter().map(|(name, place)| (name.clone(), memory(place))).collect()
        });
        let (arena_bytes, executable) = (arena.bytes(), Arc::clone(self));
        Ok(Instance { replay, inputs, outputs, arena_bytes, executable })
    }
}

fn needs(work: &Work) -> Needs {
    match work {
        Work::Program(program, _) => {
            Needs { workspace: program.workspace(), is_serial: program.borrows_from_handle() }
        }
        Work::Kernel(_) => Needs { workspace: 0, is_serial: true },
    }
}
