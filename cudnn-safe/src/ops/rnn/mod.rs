//! Recurrent networks and their gradients.

mod cell;
mod description;
mod direct;
mod on_cudnn;
mod operation;
mod ports;
mod recipes;
mod reference;
mod staging;
#[cfg(test)]
pub(super) mod tests;

use std::fmt;

pub use self::description::{Rnn, RnnDirection};
use self::{
    operation::RnnBackward,
    ports::{DWEIGHTS, FIRST, FIRST_GRADIENTS, LAST, LAST_GRADIENTS, LENGTHS},
};
use super::convert::Convert;
use crate::{
    backend::Memory,
    error::{Result, ensure},
    handle::Cudnn,
    ir::{
        Port, Ports,
        port::{DX, DY, X, Y},
    },
    shape::{Element, Index, Layout, TensorDesc},
    tensor::{Tensor, TensorRef},
};

impl Rnn {
    /// Gives it its weights in the order of PyTorch's `parameters()`: for each layer, and within it
    /// each direction, `weight_ih`, `weight_hh`, and with [biases](Self::bias) `bias_ih` and `bias_hh`.
    pub fn weights<'a, T: Element>(
        &self,
        weights: impl IntoIterator<Item = &'a (impl AsRef<TensorRef<T>> + ?Sized + 'a)>,
    ) -> BoundRnn<'a, T> {
        let weights = weights.into_iter().map(AsRef::as_ref).collect();
        BoundRnn { rnn: self.clone(), weights, first: [None; 2], lengths: None }
    }
}

/// An [`Rnn`] with its weights, and any first states and lengths. [`Rnn::weights`] makes one.
#[derive(Clone)]
#[must_use]
pub struct BoundRnn<'a, T> {
    rnn: Rnn,
    weights: Vec<&'a TensorRef<T>>,
    first: [Option<&'a TensorRef<T>>; 2],
    lengths: Option<&'a Memory>,
}

/// What an [`Rnn`] gives.
#[derive(Debug)]
#[non_exhaustive]
pub struct RnnOutput<T> {
    /// The last layer's hidden state at each step.
    pub y: Tensor<T>,
    /// Each layer's and direction's hidden state after its last step.
    pub h_n: Tensor<T>,
    /// Likewise the cell state, which only an LSTM has.
    pub c_n: Option<Tensor<T>>,
}

/// The gradients of an [`Rnn`]'s inputs.
#[derive(Debug)]
#[non_exhaustive]
pub struct RnnGradients<T> {
    /// That of the sequences, which is zero past their lengths.
    pub data: Tensor<T>,
    /// Those of the weights, in their order.
    pub weights: Vec<Tensor<T>>,
    /// That of the first hidden state, whether or not one was given.
    pub h_0: Tensor<T>,
    /// Likewise for the cell state, which only an LSTM has.
    pub c_0: Option<Tensor<T>>,
}

impl<'a, T: Element> BoundRnn<'a, T> {
    /// Sets `h_0`, the hidden state before the first step.
    pub fn hidden_state(mut self, h_0: &'a TensorRef<T>) -> Self {
        self.first[0] = Some(h_0);
        self
    }

    /// Sets `c_0`, an LSTM's cell state before the first step.
    pub fn cell_state(mut self, c_0: &'a TensorRef<T>) -> Self {
        self.first[1] = Some(c_0);
        self
    }

    /// As [`Rnn::lengths`].
    pub fn lengths(self, lengths: impl AsRef<[usize]>) -> Self {
        Self { rnn: self.rnn.lengths(lengths), ..self }
    }

    /// Takes the lengths from a tensor, which may change between replays of a graph. Each is
    /// clamped to the number of steps. cuDNN cannot run this, so it is much slower.
    pub fn lengths_on_device(self, lengths: &'a TensorRef<impl Index>) -> Self {
        Self { lengths: Some(lengths.memory()), ..self }
    }

    /// Runs the sequences `x` through every layer.
    pub fn forward(&self, gpu: &Cudnn, x: impl AsRef<TensorRef<T>>) -> Result<RnnOutput<T>> {
        let mut results = gpu.call(self.rnn.clone(), self.inputs(x.as_ref())?)?;
        let c_n = (self.rnn.states() > 1).then(|| results.take(LAST[1]));
        Ok(RnnOutput { y: results.take(Y), h_n: results.take(LAST[0]), c_n })
    }

    /// As [`forward`](Self::forward), into `y`, `h_n` and, for an LSTM alone, `c_n`.
    pub fn forward_into(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        mut y: impl AsMut<TensorRef<T>>,
        mut h_n: impl AsMut<TensorRef<T>>,
        c_n: Option<&mut TensorRef<T>>,
    ) -> Result<()> {
        ensure!(
            c_n.is_some() == (self.rnn.states() > 1),
            "an LSTM needs a tensor for `c_n`, and no other recurrent network takes one"
        );
        let mut operands = self.inputs(x.as_ref())?.with(Y, y.as_mut().memory());
        operands.extend(given(LAST, [Some(h_n.as_mut()), c_n.as_deref()]));
        gpu.run(self.rnn.clone(), operands.as_slice())
    }

    /// The gradients of `x`, the weights and the first states, from those of the outputs. One that
    /// is `None` counts as zeros. This runs the forward pass again.
    pub fn backward(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        dy: impl AsRef<TensorRef<T>>,
        dh_n: Option<&TensorRef<T>>,
        dc_n: Option<&TensorRef<T>>,
    ) -> Result<RnnGradients<T>> {
        let inputs = self.backward_inputs(x.as_ref(), dy.as_ref(), [dh_n, dc_n])?;
        let descs = inputs.map(|input| *input.desc());
        let mut results = gpu.call(self.backward_pass(), inputs)?;
        let space = results.take(DWEIGHTS);
        let parts = self.weight_gradients(&descs, &space)?;
        let copy = |part| Ok(gpu.call(Self::COPY, [(X, part)])?.take(Y));
        Ok(RnnGradients {
            data: results.take(DX),
            weights: parts.iter().map(copy).collect::<Result<_>>()?,
            h_0: results.take(FIRST_GRADIENTS[0]),
            c_0: (self.rnn.states() > 1).then(|| results.take(FIRST_GRADIENTS[1])),
        })
    }

    /// As [`backward`](Self::backward), into the tensors that an earlier call of it gave.
    pub fn backward_into(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        dy: impl AsRef<TensorRef<T>>,
        dh_n: Option<&TensorRef<T>>,
        dc_n: Option<&TensorRef<T>>,
        gradients: &mut RnnGradients<T>,
    ) -> Result<()> {
        let RnnGradients { data: dx, weights, h_0, c_0 } = gradients;
        ensure!(
            (weights.len(), c_0.is_some()) == (self.weights.len(), self.rnn.states() > 1),
            "the gradients are those of another recurrent network"
        );
        let mut operands = self.backward_inputs(x.as_ref(), dy.as_ref(), [dh_n, dc_n])?;
        let descs = operands.map(|input| *input.desc());
        let space = gpu.zeros([self.rnn.shape(&descs)?.weight_count()], Layout::ChannelsFirst)?;
        operands.extend([(DX, dx.memory()), (DWEIGHTS, space.memory())]);
        operands.extend(given(FIRST_GRADIENTS, [Some(h_0), c_0.as_deref()]));
        gpu.run(self.backward_pass(), operands.as_slice())?;
        let parts = self.weight_gradients(&descs, &space)?;
        let mut pairs = parts.iter().zip(weights);
        pairs.try_for_each(|(part, dw)| gpu.run(Self::COPY, &[(X, part), (Y, dw.memory())]))
    }

    const COPY: Convert = Convert::new(T::TYPE, Layout::ChannelsFirst);

    fn backward_pass(&self) -> RnnBackward {
        RnnBackward { rnn: self.rnn.clone(), weights: true }
    }

    fn backward_inputs<'b>(
        &'b self,
        x: &'b TensorRef<T>,
        dy: &'b TensorRef<T>,
        last: [Option<&'b TensorRef<T>>; 2],
    ) -> Result<Ports<&'b Memory>> {
        let mut inputs = self.inputs(x)?.with(DY, dy.memory());
        inputs.extend(given(LAST_GRADIENTS, last));
        Ok(inputs)
    }

    /// Each weight's part of `space`, which holds the gradients of them all.
    fn weight_gradients(
        &self,
        inputs: &Ports<TensorDesc>,
        space: &Tensor<T>,
    ) -> Result<Vec<Memory>> {
        let (shape, mut parts) = (self.rnn.shape(inputs)?, Vec::new());
        for pass in 0..shape.passes() {
            for &(desc, first) in &shape.weights(pass)?[..self.rnn.weight_ports().len()] {
                parts.push(space.memory().narrow(0, first..first + desc.len())?.part((desc, 0)));
            }
        }
        Ok(parts)
    }

    fn inputs<'b>(&'b self, x: &'b TensorRef<T>) -> Result<Ports<&'b Memory>> {
        let (ports, count) = (self.rnn.weight_ports(), self.weights.len());
        ensure!(
            count.is_multiple_of(ports.len()),
            "{count} weights are given, but each layer and direction has {ports:?}"
        );
        let mut inputs = Ports::from([(X, x.memory())]);
        inputs.extend(ports.iter().cycle().zip(&self.weights).map(|(&port, w)| (port, w.memory())));
        inputs.extend(given(FIRST, self.first));
        Ok(inputs.with(LENGTHS, self.lengths))
    }
}

impl<T> fmt::Debug for BoundRnn<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rnn, weights, .. } = self;
        f.debug_struct("BoundRnn")
            .field("rnn", rnn)
            .field("weights", weights)
            .finish_non_exhaustive()
    }
}

fn given<T>(
    ports: [Port; 2],
    states: [Option<&TensorRef<T>>; 2],
) -> impl Iterator<Item = (Port, &Memory)> {
    ports.into_iter().zip(states).filter_map(|(port, state)| Some((port, state?.memory())))
}
