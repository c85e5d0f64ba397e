//! Finds the values that can be written straight to where a later copy would take them, such as the
//! parts of a concatenation.

use std::collections::HashMap;

use super::{
    place::{Buffer, Place, Placement, Step},
    placement::Destination,
};
use crate::{
    error::Result,
    ir::{Access, DeviceProperties, Net, NetBuilder, Node, Origin, Policy, Problem, Value},
    ops::{concat::Concat, convert::Convert},
    shape::{Part, TensorDesc},
};

/// A part of less than one in so many is cheap to copy.
const SMALL_SHARE: usize = 64;

/// `plain` is the placement with no destinations.
pub(super) fn destinations(
    net: &Net,
    plain: &Placement,
    policy: Policy,
    device: DeviceProperties,
) -> Result<HashMap<Value, Destination>> {
    let mut users = vec![Vec::new(); plain.buffers.len()];
    for step in &plain.steps {
        step.operands.iter().for_each(|(_, place, _)| users[place.buffer].push(step));
    }
    let search = Search { net, plain, users, policy, device };

    // From the end, so that a concatenation within another knows its own place.
    let mut destinations = HashMap::new();
    for (index, node) in net.nodes().iter().enumerate().rev() {
        let [(_, y)] = *node.outputs.0.as_slice() else { continue };
        let Some(place) = search.own_place(y) else { continue };
        let alone = Destination { whole: (y, place.tensor), part: (place.tensor.desc, 0) };
        let target = destinations.get(&y).copied().unwrap_or(alone);
        let Some(parts) = search.parts(node, target.part)? else { continue };
        for (&input, part) in node.inputs.values().zip(parts) {
            if let Some((source, place, part)) = search.source(input, part)?
                && !destinations.contains_key(&source)
                && !search.is_small_join(source, place, target)
                && search.costs_nothing(place, part, index)
            {
                destinations.insert(source, Destination { part, ..target });
                destinations.insert(y, target);
            }
        }
    }
    Ok(destinations)
}

struct Search<'a> {
    net: &'a Net,
    plain: &'a Placement,
    /// The steps that touch each buffer.
    users: Vec<Vec<&'a Step>>,
    policy: Policy,
    device: DeviceProperties,
}

impl Search<'_> {
    /// The place of a value that its own node writes.
    fn own_place(&self, value: Value) -> Option<Place> {
        let place = self.plain.places[value.index()]?;
        let &Origin::Node(node) = self.net.origin(value) else { return None };
        let is_working = matches!(self.plain.buffers[place.buffer], Buffer::Working(_));
        let first = self.users[place.buffer].first()?;
        (is_working && first.node == node).then_some(place)
    }

    /// Where the inputs of `node` would lie if its output lay at `y`.
    fn parts(&self, node: &Node, (y, offset): Part) -> Result<Option<Vec<Part>>> {
        let inputs = node.inputs.try_map(|&input| Ok(self.net.tensor_type(input)?.desc))?;
        let parts = node.operation.get().parts(&inputs, y);
        Ok(parts.map(|parts| parts.into_iter().map(|(desc, at)| (desc, offset + at)).collect()))
    }

    /// The value that `value` is a view of, its place, and where it would lie if `value` lay at `part`.
    fn source(&self, mut value: Value, mut part: Part) -> Result<Option<(Value, Place, Part)>> {
        loop {
            if let Some(place) = self.own_place(value) {
                return Ok(Some((value, place, part)));
            }
            let &Origin::Node(node) = self.net.origin(value) else { return Ok(None) };
            let node = &self.net.nodes()[node];
            let &[(_, input)] = node.inputs.as_slice() else { return Ok(None) };
            let x = self.net.tensor_type(input)?;
            let view = node.operation.get().as_view(x);
            part = match self.parts(node, part)? {
                Some(parts) => parts[0],
                // A conversion that changes nothing.
                None if node.operation.downcast_ref::<Convert>().is_some()
                    && view.is_some_and(|(view, _)| view.lies_like(&part.0)) =>
                {
                    part
                }
                None => return Ok(None),
            };
            value = input;
        }
    }

    /// Whether it is a concatenation that is small for the whole. Its first part may come long before
    /// the rest, as a batch norm's gradient does in training, and would keep all that memory in use.
    fn is_small_join(&self, value: Value, place: Place, target: Destination) -> bool {
        let is_joined = matches!(*self.net.origin(value), Origin::Node(node) if self.net.nodes()[node].operation.is::<Concat>());
        is_joined && place.tensor.bytes() < target.whole.1.bytes() / SMALL_SHARE
    }

    /// Whether the steps that write and read the tensor at `old` can do as well at `part`, those of
    /// the node `copy` aside.
    fn costs_nothing(&self, old: Place, part: Part, copy: usize) -> bool {
        let new = Place { offset: 0, ..old }.part(part);
        let stays_coalesced = fastest_dim(new.tensor.desc) == fastest_dim(old.tensor.desc);
        if !stays_coalesced || !new.operand().aligned {
            return false;
        }
        let mut others = self.users[old.buffer].iter().filter(|step| step.node != copy);
        new.tensor.desc.lies_like(&old.tensor.desc) || others.all(|step| self.bears(step, old, new))
    }

    /// Whether the step needs no more launches and no more scratch with `new` in the place of `old`.
    fn bears(&self, step: &Step, old: Place, new: Place) -> bool {
        let (mut problem, _) = step.problem(self.policy);
        let cost = |problem: &Problem| {
            let (recipes, fallback) = problem.recipes(self.device).ok()?;
            let first = recipes.into_iter().chain(fallback).next()?;
            Some((first.steps.len(), first.scratch_bytes))
        };
        let mut ours = step.operands.iter().filter(|(_, place, _)| place.buffer == old.buffer);
        // What writes only a part is a copy, which takes any strides. How a view is read is not known.
        if let Some((_, _, access)) = ours.find(|(_, place, _)| !place.is(&old)) {
            return *access == Access::Output;
        }
        let before = cost(&problem);
        problem.operands = step.map(|place| if place.is(&old) { &new } else { place }.operand());
        before
            .zip(cost(&problem))
            .is_some_and(|(before, after)| after.0 <= before.0 && after.1 <= before.1)
    }
}

fn fastest_dim(desc: TensorDesc) -> Option<usize> {
    (0..desc.rank()).find(|&dim| desc.dims()[dim] > 1 && desc.strides()[dim] == 1)
}
