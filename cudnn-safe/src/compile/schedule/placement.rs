//! Gives each value a place, so that a node that only moves elements needs no step if it can be a
//! view, or if its inputs already lie where it would put them.

use std::collections::{HashMap, HashSet};

use super::{
    place::{Buffer, Place, Placement, Step},
    state::{Lifetimes, redirect},
};
use crate::{
    compile::analysis::{count_uses, find_constants, is_constant},
    error::Result,
    ir::{
        Access, AnyOperation, Net, NetBuilder, Node, Origin, Port, Value,
        port::{X, Y},
    },
    ops::{assign::Assign, convert::Convert, permute::Permute, user_kernel::KernelNode},
    shape::{Layout, Part, TensorType},
};

/// Where a value is to be written: within a later one, `whole`.
#[derive(Clone, Copy)]
pub(super) struct Destination {
    pub(super) whole: (Value, TensorType),
    pub(super) part: Part,
}

pub(super) fn place(net: &Net, destinations: &HashMap<Value, Destination>) -> Result<Placement> {
    let (uses, constant) = (count_uses(net), find_constants(net));
    let places = vec![None; uses.len()];
    let plan =
        Placement { buffers: vec![], steps: vec![], inputs: vec![], outputs: vec![], places };

    let stand_ins = boundary_conversions(net, &uses);
    let stand_in = |value: Value| stand_ins.get(&value).map_or(value, |&(other, _)| other);
    let absorbed: HashSet<_> = stand_ins.values().map(|&(_, node)| node).collect();
    let lifetimes = Lifetimes::new(net, net.named_outputs().iter().map(|(_, y)| stand_in(*y)));
    let (wholes, versions) = (HashMap::new(), HashMap::new());
    let mut placer =
        Placer { net, destinations, uses: &uses, lifetimes, wholes, versions, plan, node: 0 };

    for (value, origin) in net.origins() {
        match origin {
            Origin::Input { name, .. } if uses[value.index()] > 0 => {
                let place = placer.working(net.tensor_type(stand_in(value))?);
                placer.set(stand_in(value), place);
                placer.plan.inputs.push((name.clone(), place));
            }
            Origin::State { name, .. } => {
                let place = placer.buffer(Buffer::State(name.clone()), net.tensor_type(value)?);
                placer.set(value, place);
                placer.versions.insert(place.buffer, value);
            }
            _ => {}
        }
    }
    for (index, node) in
        net.nodes().iter().enumerate().filter(|(index, _)| !absorbed.contains(index))
    {
        placer.node = index;
        if is_constant(node, &constant) { placer.constant(node) } else { placer.visit(node) }?;
    }
    for (name, value) in net.named_outputs() {
        let place = placer.get(stand_in(*value))?;
        placer.plan.outputs.push((name.clone(), place));
    }
    Ok(placer.plan)
}

/// The copies into and out of a graph can convert as they go. This has each input or output that is
/// only one side of a conversion, with the other side and the index of that node.
fn boundary_conversions(net: &Net, uses: &[usize]) -> HashMap<Value, (Value, usize)> {
    let outputs: HashSet<_> = net.named_outputs().iter().map(|(_, value)| value).collect();
    let conversion = |(index, node): (usize, &Node)| {
        node.operation.downcast_ref::<Convert>()?;
        let (x, y) = (node.inputs[X], node.outputs.first());
        if matches!(net.origin(x), Origin::Input { .. }) && uses[x.index()] == 1 {
            return Some((x, (y, index)));
        }
        let is_last = outputs.contains(&y) && uses[y.index()] == 1 && !net.is_state(x);
        is_last.then_some((y, (x, index)))
    };
    net.nodes().iter().enumerate().filter_map(conversion).collect()
}

struct Placer<'a> {
    net: &'a Net,
    destinations: &'a HashMap<Value, Destination>,
    uses: &'a [usize],
    lifetimes: Lifetimes,
    /// What each buffer of state holds by now.
    versions: HashMap<usize, Value>,
    /// The values that others are written into, from the first such write on.
    wholes: HashMap<Value, Place>,
    plan: Placement,
    node: usize,
}

impl Placer<'_> {
    /// A constant is stored packed, unless that would repeat its elements, or it is a depthwise
    /// filter that the pass `layouts` has laid out tap by tap.
    fn constant(&mut self, node: &Node) -> Result<()> {
        let Some(&x) = node.inputs.values().next() else { return Ok(()) };
        let known = self.plan.places[x.index()].map_or(self.net.tensor_type(x)?, |x| x.tensor);
        let view = node.operation.get().as_view(known);
        let is_by_taps = node.operation.downcast_ref() == Some(&Permute::transpose(0, 1))
            && known.desc.dims()[0] == 1
            && known.desc.layout() == Layout::ChannelsLast;
        if let Some(view) = view.filter(|(desc, _)| desc.is_broadcast() || is_by_taps) {
            let place = self.get(x)?.part(view);
            self.set(node.outputs.first(), place);
        }
        Ok(())
    }

    fn visit(&mut self, node: &Node) -> Result<()> {
        let operation = node.operation.get();
        let inputs = node.inputs.try_map(|&input| self.get(input))?;
        if let Some(kernel) = node.operation.downcast_ref() {
            return self.kernel(node, kernel);
        }
        if let [(_, x)] = *inputs.as_slice()
            && let Some(view) = operation.as_view(x.tensor)
            && !self.changes_under(node.outputs.first(), x)
        {
            self.set(node.outputs.first(), x.part(view));
            return Ok(());
        }

        let types = operation.infer(&inputs.map(|input| input.tensor))?;
        let mut outputs = Vec::new();
        for &(port, value) in node.outputs.0.iter() {
            let place = match inputs.get(port) {
                Some(&state) => {
                    self.versions.insert(state.buffer, value);
                    state
                }
                None => {
                    let place = self.output(value, types[port]);
                    outputs.push((port, place, Access::Output));
                    place
                }
            };
            self.set(value, place);
        }
        if node.operation.downcast_ref::<Assign>().is_some() && self.assign_in_place(node)? {
            return Ok(());
        }
        if let [(_, y, _)] = outputs[..]
            && let Some(parts) = operation.parts(&inputs.map(|x| x.tensor.desc), y.tensor.desc)
        {
            inputs.values().zip(parts).for_each(|(&input, part)| self.copy(input, y.part(part)));
            return Ok(());
        }
        let signature = operation.signature();
        let read = inputs.into_iter().map(|(port, x)| (port, x, signature.rule(port).access));
        self.step(node.operation.clone(), read.chain(outputs).collect());
        Ok(())
    }

    /// Whether `place` is state that is updated while `view` is still to be read.
    fn changes_under(&self, view: Value, place: Place) -> bool {
        self.versions.get(&place.buffer).is_some_and(|&state| self.lifetimes.outlives(view, state))
    }

    /// Has the last step write the state itself, if the assignment `node` is all that it is for.
    fn assign_in_place(&mut self, node: &Node) -> Result<bool> {
        let x = node.inputs[X];
        let (output, state) = (self.get(x)?, self.get(node.outputs.first())?);
        let is_own = |step: &&mut Step| {
            matches!(*self.net.origin(x), Origin::Node(node) if node == step.node)
                && self.uses[x.index()] == 1
                && output.buffer + 1 == self.plan.buffers.len()
        };
        let last = self.plan.steps.last_mut().filter(is_own);
        let is_done = last.is_some_and(|step| redirect(step, output, state));
        if is_done {
            self.plan.buffers.pop();
            self.set(x, state);
        }
        Ok(is_done)
    }

    fn kernel(&mut self, node: &Node, kernel: &KernelNode) -> Result<()> {
        let mut buffers = Vec::new();
        for buffer in &kernel.buffers {
            let given = self.get(node.inputs[buffer.input])?;
            let desc = given.tensor.desc.packed(Layout::ChannelsFirst);
            let is_ready = given.offset == 0 && given.tensor.desc.lies_like(&desc);
            let place = match is_ready && buffer.output.is_none() {
                true => given,
                false => self.working(TensorType { desc, ..given.tensor }),
            };
            self.copy(given, place);
            buffer.output.inspect(|&port| self.set(node.outputs.0[port], place));
            buffers
                .push((place, if buffer.output.is_some() { Access::State } else { Access::Input }));
        }
        let operands = kernel.arguments.iter().map(|&(buffer, part)| {
            let (place, access) = buffers[buffer];
            (kernel.buffers[buffer].input, place.part(part), access)
        });
        self.step(node.operation.clone(), operands.collect());
        Ok(())
    }

    fn copy(&mut self, from: Place, to: Place) {
        if !from.is(&to) && !to.tensor.desc.is_empty() {
            let convert = Convert::new(to.tensor.data_type, to.tensor.desc.layout());
            self.step(convert.into(), vec![(X, from, Access::Input), (Y, to, Access::Output)]);
        }
    }

    fn step(&mut self, operation: AnyOperation, operands: Vec<(Port, Place, Access)>) {
        self.plan.steps.push(Step { operation, operands, node: self.node });
    }

    fn output(&mut self, value: Value, tensor: TensorType) -> Place {
        let Some(&Destination { whole: (whole, tensor), part }) = self.destinations.get(&value)
        else {
            return self.working(tensor);
        };
        let place = self.wholes.get(&whole).copied().unwrap_or_else(|| self.working(tensor));
        self.wholes.insert(whole, place);
        place.part(part)
    }

    /// Only a constant has no place before its first use.
    fn get(&mut self, value: Value) -> Result<Place> {
        if let Some(place) = self.plan.places[value.index()] {
            return Ok(place);
        }
        let place = self.buffer(Buffer::Constant(value), self.net.tensor_type(value)?);
        self.set(value, place);
        Ok(place)
    }

    fn set(&mut self, value: Value, place: Place) {
        self.plan.places[value.index()] = Some(place);
    }

    fn working(&mut self, tensor: TensorType) -> Place {
        self.buffer(Buffer::Working(tensor), tensor)
    }

    fn buffer(&mut self, buffer: Buffer, tensor: TensorType) -> Place {
        self.plan.buffers.push(buffer);
        Place { buffer: self.plan.buffers.len() - 1, tensor, offset: 0 }
    }
}
