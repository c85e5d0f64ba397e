//! One of cudnn-safe's operations on candle's tensors.

use std::collections::HashMap;

use candle_core::{Context, Result, Tensor, Var};
use cudnn_safe::{Net, net::AnyOperation};

use crate::{
    execute::{execute, require_device},
    gradient::{MAX_TRACKED, Saved},
    types::{Wrap, data_type, declare, wide},
};

/// An operation, with a tensor at each of its ports.
pub(crate) struct Call<'a> {
    operation: AnyOperation,
    /// There is one at least.
    inputs: Vec<(&'static str, &'a Tensor)>,
    state: Vec<(&'static str, &'a Tensor)>,
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        operation: impl Into<AnyOperation>,
        port: &'static str,
        x: &'a Tensor,
    ) -> Self {
        Self { operation: operation.into(), inputs: vec![(port, x)], state: Vec::new() }
    }

    pub(crate) fn input(mut self, port: &'static str, x: impl Into<Option<&'a Tensor>>) -> Self {
        self.inputs.extend(x.into().map(|x| (port, x)));
        self
    }

    /// Adds a variable that the operation updates. It may be of a narrower type than the port.
    pub(crate) fn state(mut self, port: &'static str, variable: &'a Tensor) -> Self {
        self.state.push((port, variable));
        self
    }

    /// The operation's first output.
    ///
    /// `builtin` gives the same by candle's own operations, if candle can. It is told whether a
    /// gradient is wanted too, and is called only on operands that suit the operation.
    pub(crate) fn run(
        self,
        builtin: impl FnOnce(bool) -> Option<Result<Tensor>>,
    ) -> Result<Tensor> {
        let device = self.inputs[0].1.device();
        let widened = self.state.iter().map(|(_, x)| x.detach().to_dtype(wide(x.dtype())));
        let widened = widened.collect::<Result<Vec<_>>>()?;
        let state = self.state.iter().map(|(port, _)| *port).zip(&widened);
        let operands = Vec::from_iter(self.inputs.iter().copied().chain(state.clone()));
        require_device(device, &operands)?;

        let mut net = Net::new();
        let mut ports = Vec::new();
        for &(port, x) in &self.inputs {
            ports.push((port, declare(&mut net, port, x)?));
        }
        for (port, x) in state {
            ports.push((port, net.state(port, data_type(x.dtype())?, x.dims()).wrap()?));
        }
        let node = net.add(self.operation, ports.iter().copied()).wrap()?;
        let inputs = ports.iter().zip(&self.inputs).map(|(&(_, value), &(_, x))| (value, x));
        let tracked = inputs.clone().filter(|(_, x)| x.track_op()).map(|(value, _)| value);
        let tracked = Vec::from_iter(tracked);

        if (!device.is_cuda() || tracked.len() > MAX_TRACKED)
            && let Some(y) = builtin(!tracked.is_empty())
        {
            return y;
        }

        let variable = |port| self.state.iter().find(|(name, _)| *name == port).map(|(_, x)| *x);
        let outputs = Vec::from_iter(node.iter());
        for &(port, value) in outputs.iter().filter(|(port, _)| variable(*port).is_none()) {
            net.output(port, value).wrap()?;
        }
        let mut results = execute(&net, device, &operands, &outputs)?.into_iter();
        let y = results.next().context("the operation has no output")?;
        let mut tensors = HashMap::new();
        for (&(port, value), result) in outputs[1..].iter().zip(results) {
            let result = result.into_tensor();
            match variable(port) {
                Some(old) => Var::from_tensor(old)?.set(&result.to_dtype(old.dtype())?)?,
                None => _ = tensors.insert(value, result),
            }
        }
        if tracked.is_empty() {
            return Ok(y.into_tensor());
        }
        tensors.extend(inputs.map(|(value, x)| (value, x.clone())));
        Saved { net, y: node.first(), tensors, tracked }.track(y)
    }
}
