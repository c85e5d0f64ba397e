//! One node's part in candle's autograd.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::{Mutex, PoisonError},
};

use candle_core::{
    Context, CpuStorage, CudaStorage, CustomOp3, Layout, MetalStorage, Result, Shape, Storage,
    Tensor, bail,
};
use cudnn_safe::{Net, net::Value};

use crate::{
    execute::execute,
    types::{Output, Wrap, declare},
};

/// How many operands candle can pass a gradient back to.
pub(crate) const MAX_TRACKED: usize = 3;

/// What a node leaves for its backward pass.
pub(crate) struct Saved {
    /// The node alone.
    pub(crate) net: Net,
    pub(crate) y: Value,
    /// Its inputs, and its outputs but `y`.
    pub(crate) tensors: HashMap<Value, Tensor>,
    /// The inputs that want a gradient.
    pub(crate) tracked: Vec<Value>,
}

impl Saved {
    /// The node's `output` as a tensor that autograd traces back to the tracked inputs.
    pub(crate) fn track(self, output: Output) -> Result<Tensor> {
        let count = self.tracked.len();
        if !(1..=MAX_TRACKED).contains(&count) {
            bail!("candle passes gradients to 1 to {MAX_TRACKED} operands, but {count} want one")
        }
        // A place that is left over repeats an operand, and gets no gradient.
        let [a, b, c] = [0, 1, 2].map(|place| self.tensors[&self.tracked[place % count]].clone());
        a.apply_op3(&b, &c, Computed { output: Mutex::new(Some(output)), saved: self })
    }

    /// The gradients of the tracked inputs, in order.
    fn gradients(&self, y: &Tensor, dy: &Tensor) -> Result<Vec<Output>> {
        let mut whole = self.net.clone();
        let seed = declare(&mut whole, "dy", dy)?;
        let gradients = whole.gradients(self.y, seed, &self.tracked).wrap()?;

        let saved = self.tensors.iter().map(|(value, tensor)| (*value, tensor));
        let mut tail = Tail::new(saved.chain([(self.y, y), (seed, dy)]).collect());
        for node in &whole.nodes()[self.net.nodes().len()..] {
            tail.copy(node)?;
        }
        tail.run(&gradients, dy)
    }
}

/// The nodes that a gradient adds to a net, as a net of their own, so that the forward pass does
/// not run again.
struct Tail<'a> {
    net: Net,
    known: HashMap<Value, &'a Tensor>,
    inputs: Vec<(String, &'a Tensor)>,
    /// Each value of the whole net, as this one has it.
    copies: HashMap<Value, Value>,
}

impl<'a> Tail<'a> {
    fn new(known: HashMap<Value, &'a Tensor>) -> Self {
        Self { net: Net::new(), known, inputs: Vec::new(), copies: HashMap::new() }
    }

    fn copy(&mut self, node: &cudnn_safe::net::Node) -> Result<()> {
        let inputs = node.inputs().map(|(port, value)| Ok((port, self.value(value)?)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let outputs = self.net.add(node.operation().clone(), inputs).wrap()?;
        let pairs = node.outputs().iter().zip(outputs.iter());
        self.copies.extend(pairs.map(|((_, original), (_, copy))| (original, copy)));
        Ok(())
    }

    /// What no node here gives becomes an input.
    fn value(&mut self, original: Value) -> Result<Value> {
        Ok(match self.copies.entry(original) {
            Entry::Occupied(copy) => *copy.get(),
            Entry::Vacant(copy) => {
                let tensor =
                    self.known.get(&original).context("a gradient needs an unsaved value")?;
                let name = format!("saved {}", self.inputs.len());
                let input = declare(&mut self.net, &name, tensor)?;
                self.inputs.push((name, tensor));
                *copy.insert(input)
            }
        })
    }

    fn run(mut self, gradients: &[Value], dy: &Tensor) -> Result<Vec<Output>> {
        let mut outputs = Vec::new();
        for (name, &gradient) in ["da", "db", "dc"].into_iter().zip(gradients) {
            let value = self.value(gradient)?;
            self.net.output(name, value).wrap()?;
            outputs.push((name, value));
        }
        let inputs = Vec::from_iter(self.inputs.iter().map(|(name, x)| (name.as_str(), *x)));
        execute(&self.net, dy.device(), &inputs, &outputs)
    }
}

/// An operation of candle's whose forward pass has run already. That lets a node have more operands
/// and outputs than candle's operations may.
struct Computed {
    output: Mutex<Option<Output>>,
    saved: Saved,
}

macro_rules! hand_over {
    ($($method:ident: $variant:ident($storage:ty)),*) => {$(
        fn $method(
            &self,
            _: &$storage,
            _: &Layout,
            _: &$storage,
            _: &Layout,
            _: &$storage,
            _: &Layout,
        ) -> Result<($storage, Shape)> {
            match self.output.lock().unwrap_or_else(PoisonError::into_inner).take() {
                Some(Output { storage: Storage::$variant(storage), shape }) => Ok((storage, shape)),
                _ => bail!("the result is not on the device of its operands"),
            }
        }
    )*};
}

impl CustomOp3 for Computed {
    fn name(&self) -> &'static str {
        "cudnn-candle"
    }

    hand_over!(cpu_fwd: Cpu(CpuStorage), cuda_fwd: Cuda(CudaStorage), metal_fwd: Metal(MetalStorage));

    fn bwd(
        &self,
        _: &Tensor,
        _: &Tensor,
        _: &Tensor,
        y: &Tensor,
        dy: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let mut gradients = self.saved.gradients(y, dy)?.into_iter().map(Output::into_tensor);
        Ok((gradients.next(), gradients.next(), gradients.next()))
    }
}
