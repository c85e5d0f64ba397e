//! Copies a net node by node, and lets a rule put something better in the place of each.

use std::cell::OnceCell;

use super::analysis::{count_uses, find_constants, is_constant, is_live};
use crate::{
    error::Result,
    ir::{AnyArray, AnyOperation, Net, NetBuilder, Node, Operation, Origin, Ports, Value},
    shape::{TensorDesc, TensorType},
};

/// The new net, as far as it has been written.
///
/// A rule looks back from the newest node, so it sees what has been made of the earlier ones. It
/// may add nodes freely, since those that nothing comes to use are dropped.
pub(super) struct Rewriter {
    net: Net,
    /// For each value: its uses by live nodes, by the nodes that are still to come, and as outputs.
    uses: Vec<usize>,
    constant: Vec<bool>,
    /// For each array that has been asked about: the number that fills it, if one does.
    uniform: Vec<OnceCell<Option<f64>>>,
    /// For each node, the uses of its outputs, and one more if it has effects.
    holds: Vec<usize>,
    /// For each node, whether it has effects or reads state, so that its place in the order matters.
    ordered: Vec<bool>,
    /// What has taken the place of outputs of the newest node.
    replacements: Vec<(Value, Value)>,
    /// For each value of the source, what stands for it, or itself until something does.
    copies: Vec<Value>,
    /// The index in the source of the node that the rule is offered.
    offered: usize,
}

/// Offers `rule` each live node of `source` that has no effects. Those on constants alone come
/// first, so that every weight is at hand for the others. All shapes must be known.
pub(super) fn rewrite(
    source: &Net,
    mut rule: impl FnMut(&mut Rewriter, &Node) -> Result<()>,
) -> Result<Net> {
    rewrite_with(source, add_as_it_is, &mut rule)
}

/// Gives the outputs of a node that `source` has, by adding nodes on its inputs' copies.
type Expansion = fn(&mut Rewriter, &AnyOperation, Ports<Value>) -> Result<Ports<Value>>;

fn add_as_it_is(
    new: &mut Rewriter,
    operation: &AnyOperation,
    inputs: Ports<Value>,
) -> Result<Ports<Value>> {
    new.add_node(operation.clone(), inputs)
}

/// As [`rewrite`], with `expand` in the place of each node that has effects.
pub(super) fn rewrite_with(
    source: &Net,
    expand: Expansion,
    mut rule: impl FnMut(&mut Rewriter, &Node) -> Result<()>,
) -> Result<Net> {
    let rewritten = copy(source, expand, &mut rule)?;
    let uses = count_uses(&rewritten);
    let is_whole = rewritten.origins().all(|(value, origin)| match origin {
        Origin::Constant(_) => uses[value.index()] > 0,
        Origin::Node(node) => is_live(&rewritten.nodes()[*node], &uses),
        Origin::Input { .. } | Origin::State { .. } => true,
    });
    if is_whole { Ok(rewritten) } else { prune(&rewritten) }
}

/// The net without the nodes and the constants that nothing depends on.
pub(super) fn prune(source: &Net) -> Result<Net> {
    copy(source, add_as_it_is, &mut |_, _| Ok(()))
}

fn copy(
    source: &Net,
    expand: Expansion,
    rule: &mut dyn FnMut(&mut Rewriter, &Node) -> Result<()>,
) -> Result<Net> {
    let (uses, constant) = (count_uses(source), find_constants(source));
    let mut new = Rewriter::new();
    new.copies.extend(source.origins().map(|(value, _)| value));
    for (value, origin) in source.origins() {
        let is_dead = matches!(origin, Origin::Constant(_)) && uses[value.index()] == 0;
        if !is_dead && let Some(copy) = new.net.adopt(source, value)? {
            new.define(constant[value.index()]);
            new.acquire(copy, uses[value.index()]);
            new.copies[value.index()] = copy;
        }
    }

    let live = source.nodes().iter().enumerate().filter(|(_, node)| is_live(node, &uses));
    let (early, late): (Vec<_>, Vec<_>) = live.partition(|(_, node)| is_constant(node, &constant));
    for (index, node) in early.into_iter().chain(late) {
        new.offered = index;
        let inputs = node.inputs.map(|input| new.copies[input.index()]);
        let add = if node.has_effects() { expand } else { add_as_it_is };
        let outputs = add(&mut new, &node.operation, inputs.clone())?;
        let pairs = || node.outputs.0.values().zip(outputs.values());
        pairs().for_each(|(old, &copy)| new.acquire(copy, uses[old.index()]));
        inputs.values().for_each(|&input| new.release(input, 1));
        if !node.has_effects() {
            let newest = new.net.nodes()[new.holds.len() - 1].clone();
            rule(&mut new, &newest)?;
        }
        pairs().for_each(|(old, &copy)| new.copies[old.index()] = new.replacement(copy));
        new.replacements.clear();
    }
    for (name, value) in source.named_outputs() {
        new.net.output(name, new.copies[value.index()])?;
    }
    Ok(new.net)
}

impl Rewriter {
    fn new() -> Self {
        Self {
            net: Net::new(),
            uses: Vec::new(),
            constant: Vec::new(),
            uniform: Vec::new(),
            holds: Vec::new(),
            ordered: Vec::new(),
            replacements: Vec::new(),
            copies: Vec::new(),
            offered: 0,
        }
    }

    /// Has all later nodes, and the outputs, take `new` in the place of `old`, which is an output of
    /// the node that the rule was offered. Their layouts may differ.
    ///
    /// State cannot stand in for another value, since it changes. `old` then stays.
    pub(super) fn replace(&mut self, old: Value, new: Value) {
        let [was, is] = [old, new].map(|value| self.type_of(value));
        assert_eq!((was.data_type, was.desc.dims()), (is.data_type, is.desc.dims()));
        if old != new && !self.net.is_state(new) {
            let uses = self.uses(old);
            self.acquire(new, uses);
            self.release(old, uses);
            self.replacements.push((old, new));
        }
    }

    /// Adds a node, and returns its first output.
    pub(super) fn apply(
        &mut self,
        operation: impl Operation,
        inputs: impl Into<Ports<Value>>,
    ) -> Result<Value> {
        Ok(self.add_node(AnyOperation::new(operation), inputs.into())?.as_slice()[0].1)
    }

    pub(super) fn constant(&mut self, array: AnyArray) -> Value {
        self.define(true);
        self.net.constant(array)
    }

    /// The node that gives `value`, if a rule may build on that node's inputs.
    ///
    /// It may not if the node has effects, or read state that has since changed. Nor should it if
    /// the value is constant, and so costs a run nothing.
    pub(super) fn producer(&self, value: Value) -> Option<&Node> {
        self.definition(value).filter(|_| !self.is_constant(value))
    }

    /// As [`producer`](Self::producer), for a constant value too.
    pub(super) fn definition(&self, value: Value) -> Option<&Node> {
        let &Origin::Node(index) = self.net.origin(value) else { return None };
        let node = &self.net.nodes()[index];
        let is_stale = || node.inputs.values().any(|&input| self.net.is_overwritten(input));
        (!self.ordered[index] || !(node.has_effects() || is_stale())).then_some(node)
    }

    /// As [`producer`](Self::producer), if the one use of `value` is all that keeps the node.
    pub(super) fn sole_producer(&self, value: Value) -> Option<&Node> {
        let node = self.producer(value)?;
        let uses: usize = node.outputs.0.values().map(|&output| self.uses(output)).sum();
        (uses == 1 && self.uses(value) == 1).then_some(node)
    }

    /// Which node of the source the rule is offered, for a rule that looks ahead there.
    pub(super) fn offered(&self) -> usize {
        self.offered
    }

    /// What stands for a value of the source, if anything does yet.
    pub(super) fn copy_of(&self, original: Value) -> Option<Value> {
        Some(self.copies[original.index()]).filter(|&copy| copy != original)
    }

    /// How many inputs of nodes, and outputs of the net, `value` is or will be.
    pub(super) fn uses(&self, value: Value) -> usize {
        self.uses[value.index()]
    }

    /// Whether `value` depends on constants alone. A model works such a value out once.
    pub(super) fn is_constant(&self, value: Value) -> bool {
        self.constant[value.index()]
    }

    /// The elements of `value`, if it is a constant that no node has to work out.
    pub(super) fn array(&self, value: Value) -> Option<&AnyArray> {
        if let Origin::Constant(array) = self.net.origin(value) { Some(array) } else { None }
    }

    /// The number in every element of `value`, if that is an [`array`](Self::array) of only one.
    pub(super) fn uniform(&self, value: Value) -> Option<f64> {
        let array = self.array(value).filter(|array| !array.desc().is_empty())?;
        *self.uniform[value.index()].get_or_init(|| {
            let bits = |at| array.get::<f64>(at).to_bits();
            (1..array.desc().len()).all(|at| bits(at) == bits(0)).then(|| array.get(0))
        })
    }

    pub(super) fn type_of(&self, value: Value) -> TensorType {
        self.net.tensor_type(value).expect("a net is rewritten only when its shapes are known")
    }

    pub(super) fn desc(&self, value: Value) -> TensorDesc {
        self.type_of(value).desc
    }

    fn replacement(&self, value: Value) -> Value {
        self.replacements.iter().find(|(old, _)| *old == value).map_or(value, |(_, new)| *new)
    }

    fn define(&mut self, is_constant: bool) {
        self.uses.push(0);
        self.constant.push(is_constant);
        self.uniform.push(OnceCell::new());
    }

    fn acquire(&mut self, value: Value, uses: usize) {
        self.count(value, uses, |count, uses| count + uses);
    }

    fn release(&mut self, value: Value, uses: usize) {
        self.count(value, uses, |count, uses| count - uses);
    }

    /// A node that thereby comes to life or dies passes the same change on to its inputs.
    fn count(&mut self, value: Value, uses: usize, change: fn(usize, usize) -> usize) {
        let mut pending = vec![(value, uses)];
        while let Some((value, uses)) = pending.pop() {
            self.uses[value.index()] = change(self.uses[value.index()], uses);
            let &Origin::Node(node) = self.net.origin(value) else { continue };
            let was_live = self.holds[node] > 0;
            self.holds[node] = change(self.holds[node], uses);
            if was_live != (self.holds[node] > 0) {
                pending.extend(self.net.nodes()[node].inputs.values().map(|&input| (input, 1)));
            }
        }
    }
}

impl NetBuilder for Rewriter {
    fn add_node(&mut self, operation: AnyOperation, inputs: Ports<Value>) -> Result<Ports<Value>> {
        let outputs = self.net.add_node(operation, inputs.clone())?;
        let node = &self.net.nodes()[self.holds.len()];
        let (is_constant, has_effects) = (is_constant(node, &self.constant), node.has_effects());
        outputs.values().for_each(|_| self.define(is_constant));
        self.holds.push(has_effects.into());
        self.ordered.push(has_effects || inputs.values().any(|&input| self.net.is_state(input)));
        inputs.values().for_each(|&input| self.acquire(input, has_effects.into()));
        Ok(outputs)
    }

    fn tensor_type(&self, value: Value) -> Result<TensorType> {
        self.net.tensor_type(value)
    }
}
