//! A net for one set of input shapes, with all its steps planned.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    CompileOptions,
    constants::{Constants, NetConstants},
    planning,
    schedule::{self, BRANCHES, Buffer, Needs, Place, Placement, Step, Timeline},
};
use crate::{
    backend::{Arena, Memory, Replay, Task, Work},
    error::{Result, ensure},
    handle::Cudnn,
    ir::{Access, Net, NetBuilder, Origin},
    shape::TensorType,
    tensor::AnyTensor,
};

/// Tensors by their names.
pub(super) type Named<T> = BTreeMap<String, T>;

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
    replay: Replay,
    inputs: Vec<(String, Memory)>,
    outputs: Vec<(String, Memory)>,
}

impl Executable {
    /// `progress` is told how many steps are planned, and of how many.
    pub(super) fn new(
        gpu: &Cudnn,
        net: &Net,
        options: &CompileOptions,
        constants: &mut Constants,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<Self> {
        let (inputs, outputs) = (input_types(net)?, net.named_outputs().iter());
        let outputs = outputs.map(|(name, value)| Ok((name.clone(), net.tensor_type(*value)?)));
        let outputs = outputs.collect::<Result<_>>()?;

        let net = net.optimize(options)?;
        log::debug!("the optimised net is\n{net}");
        let (policy, device) = (gpu.options().policy, gpu.backend_stream().properties());
        let placement = schedule::place(&net, options, policy, device)?;
        let operands = || placement.steps.iter().flat_map(|step| &step.operands);
        let places = operands().map(|(_, place, _)| place);
        let places = places.chain(placement.outputs.iter().map(|(_, place)| place));
        let wanted = places.filter_map(|place| match placement.buffers[place.buffer] {
            Buffer::Constant(value) => Some(value),
            _ => None,
        });
        // What runs only once is not worth tuning.
        let untuned = gpu.with_options(gpu.options().clone().tune(Duration::ZERO));
        let load = || constants.load(&untuned, &net, &Vec::from_iter(wanted));
        let (works, constants) = planning::plan(gpu, &placement.steps, progress, load)?;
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

    pub(super) fn steps(&self) -> impl Iterator<Item = (&Step, &Work)> {
        self.placement.steps.iter().zip(&self.works)
    }

    /// `arena` is large enough, and `state` has each state of the net.
    pub(super) fn instantiate(
        &self,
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
        let replay = gpu.lock().queue.task_graph(arena, &tasks)?;
        let [inputs, outputs] = [&self.placement.inputs, &self.placement.outputs].map(|places| {
            places.iter().map(|(name, place)| (name.clone(), memory(place))).collect()
        });
        Ok(Instance { replay, inputs, outputs })
    }

    /// `inputs` have the names and the dimensions that it is for.
    pub(super) fn run(
        &self,
        gpu: &Cudnn,
        instance: &Instance,
        inputs: &BTreeMap<&str, &Memory>,
    ) -> Result<Named<AnyTensor>> {
        for (name, wanted) in &self.inputs {
            let (given, wanted) = (inputs[&**name].operand().data_type, wanted.data_type);
            ensure!(given == wanted, "the input {name:?} is {given}, but must be {wanted}");
        }
        // All that can fail comes before the graph, which may update state.
        let allocate = |(name, &tensor): (&String, _)| {
            Ok((name.clone(), AnyTensor(Arc::new(gpu.allocate(tensor)?))))
        };
        let outputs = self.outputs.iter().map(allocate).collect::<Result<Named<_>>>()?;
        for (name, staged) in &instance.inputs {
            gpu.copy_any(inputs[&**name], staged)
                .map_err(|error| error.during(format_args!("the input {name:?}")))?;
        }
        gpu.lock().queue.replay(&instance.replay)?;
        instance.outputs.iter().try_for_each(|(name, y)| gpu.copy_any(y, &outputs[name].0))?;
        Ok(outputs)
    }
}

/// The inputs of a net whose shapes are known.
pub(super) fn input_types(net: &Net) -> Result<Named<TensorType>> {
    let input = |(value, origin): (_, &Origin)| match origin {
        Origin::Input { name, .. } => Some(net.tensor_type(value).map(|x| (name.clone(), x))),
        _ => None,
    };
    net.origins().filter_map(input).collect()
}

fn needs(work: &Work) -> Needs {
    match work {
        Work::Program(program, _) => {
            Needs { workspace: program.workspace(), is_serial: program.borrows_from_handle() }
        }
        Work::Kernel(_) => Needs { workspace: 0, is_serial: true },
    }
}
