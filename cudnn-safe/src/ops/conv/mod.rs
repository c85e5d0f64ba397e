//! Convolution and its gradients.

pub(super) mod depthwise;
mod description;
mod direct;
mod explicit_gemm;
mod im2col;
mod operation;
mod pass;
mod phases;
#[cfg(feature = "full")]
mod prologue;
mod recipes;
pub(crate) mod reference;
mod rules;
mod tensor_cores;
#[cfg(test)]
pub(super) mod tests;
mod thin;
mod transposed_filter;

use std::{fmt, marker::PhantomData};

pub use self::description::Conv;
pub(crate) use self::operation::channels_last_pass;
use self::operation::{BIAS, ConvBackwardData, ConvBackwardFilter, DW, RESIDUAL, W};
#[cfg(feature = "full")]
pub(crate) use self::prologue::{BEFORE, ConvOfExpr};
use super::channel_sum::ChannelSum;
use crate::{
    backend::Memory,
    error::Result,
    handle::{Cudnn, Prepared},
    ir::{
        Operand, Port, Ports,
        port::{DX, DY, X, Y},
    },
    shape::{Element, TensorDesc, TensorType},
    tensor::{Tensor, TensorRef},
};

impl Conv {
    /// Adds `bias`, which has one value per output channel, before the activation.
    pub fn bias<T: Element>(self, bias: &TensorRef<T>) -> FusedConv<'_, T> {
        self.alone().bias(bias)
    }

    /// Adds `residual`, which has the output's dimensions, before the activation or
    /// [after it](Self::residual_after_activation).
    pub fn residual<T: Element>(self, residual: &TensorRef<T>) -> FusedConv<'_, T> {
        self.alone().residual(residual)
    }

    /// Convolves `x` by the filter `w`. The first call for a shape plans, later ones look it up.
    pub fn forward<T: Element>(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        w: &TensorRef<T>,
    ) -> Result<Tensor<T>> {
        self.alone().forward(gpu, x, w)
    }

    /// As [`forward`](Self::forward), into `y`.
    pub fn forward_into<T: Element>(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        w: &TensorRef<T>,
        y: &mut TensorRef<T>,
    ) -> Result<()> {
        self.alone().forward_into(gpu, x, w, y)
    }

    /// Plans [`forward`](Self::forward) ahead, for a hot loop.
    pub fn plan<T: Element>(
        &self,
        gpu: &Cudnn,
        x: TensorDesc,
        w: TensorDesc,
    ) -> Result<ConvPlan<T>> {
        self.alone().plan(gpu, x, w)
    }

    /// The gradient of an input described by `x`, from the output's gradient `dy`.
    ///
    /// A description with an activation is refused: take `dy` through [`Activation::backward`](crate::Activation::backward)
    /// first, and call this on the convolution without it.
    pub fn backward_data<T: Element>(
        &self,
        gpu: &Cudnn,
        x: TensorDesc,
        w: &TensorRef<T>,
        dy: &TensorRef<T>,
    ) -> Result<Tensor<T>> {
        Ok(gpu
            .call(ConvBackwardData { conv: *self, x }, [(W, w.memory()), (DY, dy.memory())])?
            .take(DX))
    }

    /// As [`backward_data`](Self::backward_data), into `dx`.
    pub fn backward_data_into<T: Element>(
        &self,
        gpu: &Cudnn,
        w: &TensorRef<T>,
        dy: &TensorRef<T>,
        dx: &mut TensorRef<T>,
    ) -> Result<()> {
        let pass = ConvBackwardData { conv: *self, x: dx.desc() };
        gpu.run(pass, &[(W, w.memory()), (DY, dy.memory()), (DX, dx.memory())])
    }

    /// The gradient of a filter described by `w`, from the output's gradient `dy`.
    ///
    /// An activation is refused, as in [`backward_data`](Self::backward_data).
    pub fn backward_filter<T: Element>(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        w: TensorDesc,
        dy: &TensorRef<T>,
    ) -> Result<Tensor<T>> {
        Ok(gpu
            .call(ConvBackwardFilter { conv: *self, w }, [(X, x.memory()), (DY, dy.memory())])?
            .take(DW))
    }

    /// As [`backward_filter`](Self::backward_filter), into `dw`.
    pub fn backward_filter_into<T: Element>(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        dy: &TensorRef<T>,
        dw: &mut TensorRef<T>,
    ) -> Result<()> {
        let pass = ConvBackwardFilter { conv: *self, w: dw.desc() };
        gpu.run(pass, &[(X, x.memory()), (DY, dy.memory()), (DW, dw.memory())])
    }

    /// The gradient of the bias: the sum of each channel of `dy`.
    ///
    /// An activation is refused, as in [`backward_data`](Self::backward_data).
    pub fn backward_bias<T: Element>(&self, gpu: &Cudnn, dy: &TensorRef<T>) -> Result<Tensor<T>> {
        self.require_linear()?;
        Ok(gpu.call(ChannelSum, [(X, dy.memory())])?.take(Y))
    }

    /// As [`backward_bias`](Self::backward_bias), into `db`.
    pub fn backward_bias_into<T: Element>(
        &self,
        gpu: &Cudnn,
        dy: &TensorRef<T>,
        db: &mut TensorRef<T>,
    ) -> Result<()> {
        self.require_linear()?;
        gpu.run(ChannelSum, &[(X, dy.memory()), (Y, db.memory())])
    }

    fn alone<'a, T>(self) -> FusedConv<'a, T> {
        FusedConv { conv: self, bias: None, residual: None }
    }
}

/// A convolution with a bias, a residual or both: `activation(conv(x, w) + bias + residual)`.
///
/// [`Conv::bias`] and [`Conv::residual`] make one. It runs as one kernel where cuDNN or this
/// crate has one.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct FusedConv<'a, T> {
    conv: Conv,
    bias: Option<&'a TensorRef<T>>,
    residual: Option<&'a TensorRef<T>>,
}

impl<'a, T: Element> FusedConv<'a, T> {
    /// Sets the bias, which has one value per output channel.
    pub fn bias(self, bias: &'a TensorRef<T>) -> Self {
        Self { bias: Some(bias), ..self }
    }

    /// Sets the residual, which has the output's dimensions.
    pub fn residual(self, residual: &'a TensorRef<T>) -> Self {
        Self { residual: Some(residual), ..self }
    }

    /// Convolves `x` by the filter `w`, adds, and applies the activation.
    pub fn forward(&self, gpu: &Cudnn, x: &TensorRef<T>, w: &TensorRef<T>) -> Result<Tensor<T>> {
        let inputs = [(X, x.memory()), (W, w.memory())].into_iter().chain(self.addends());
        Ok(gpu.call(self.conv, inputs.collect::<Ports<_>>())?.take(Y))
    }

    /// As [`forward`](Self::forward), into `y`.
    pub fn forward_into(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        w: &TensorRef<T>,
        y: &mut TensorRef<T>,
    ) -> Result<()> {
        self.with_operands([x, w, y], |operands| gpu.run(self.conv, operands))
    }

    /// Plans [`forward`](Self::forward) ahead, for a hot loop. The plan keeps only the shapes of
    /// the bias and the residual: [`ConvPlan::run_fused`] takes their values.
    pub fn plan(&self, gpu: &Cudnn, x: TensorDesc, w: TensorDesc) -> Result<ConvPlan<T>> {
        let output = self.conv.output(x, w)?;
        let addends = self.addends().map(|(port, addend)| (port, *addend.desc()));
        let descs = [(X, x), (W, w)].into_iter().chain(addends).chain([(Y, output)]);
        let operand = |desc| Operand::from(TensorType { desc, data_type: T::TYPE });
        let prepared =
            gpu.prepare(self.conv, descs.map(|(port, desc)| (port, operand(desc))).collect())?;
        Ok(ConvPlan { prepared, conv: self.conv, output, element: PhantomData })
    }

    fn addends(&self) -> impl Iterator<Item = (Port, &'a Memory)> {
        let addends = [(BIAS, self.bias), (RESIDUAL, self.residual)].into_iter();
        addends.filter_map(|(port, addend)| Some((port, addend?.memory())))
    }

    /// Lists the operands without allocating.
    fn with_operands<R>(
        &self,
        xwy: [&TensorRef<T>; 3],
        run: impl FnOnce(&[(Port, &Memory)]) -> R,
    ) -> R {
        let [x, w, y] = xwy.map(TensorRef::memory);
        let (mut operands, mut inputs) = ([(X, x), (W, w), (Y, y), (Y, y), (Y, y)], 2);
        for addend in self.addends() {
            operands[inputs] = addend;
            inputs += 1;
        }
        run(&operands[..=inputs])
    }
}

/// A forward convolution with its engine chosen, which runs with no allocation and no lookup.
///
/// Tensors that differ from the planned ones only in layout or alignment still run, through the
/// plan cache.
pub struct ConvPlan<T> {
    prepared: Prepared,
    conv: Conv,
    output: TensorDesc,
    element: PhantomData<T>,
}

impl<T: Element> ConvPlan<T> {
    /// The output that this plan writes.
    pub fn output(&self) -> TensorDesc {
        self.output
    }

    /// Runs a plan that has no bias and no residual.
    pub fn run(&self, x: &TensorRef<T>, w: &TensorRef<T>, y: &mut TensorRef<T>) -> Result<()> {
        self.run_fused(x, w, None, None, y)
    }

    /// Runs the plan, with a bias and a residual exactly where it was planned with them.
    pub fn run_fused(
        &self,
        x: &TensorRef<T>,
        w: &TensorRef<T>,
        bias: Option<&TensorRef<T>>,
        residual: Option<&TensorRef<T>>,
        y: &mut TensorRef<T>,
    ) -> Result<()> {
        let fused = FusedConv { conv: self.conv, bias, residual };
        fused.with_operands([x, w, y], |operands| self.prepared.run(operands))
    }
}

/// Shows the steps that were chosen, and their workspace.
impl<T> fmt::Debug for ConvPlan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ConvPlan({})", self.prepared)
    }
}
