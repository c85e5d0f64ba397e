//! Convolution and its gradients.

use std::{fmt, marker::PhantomData, sync::Arc};

use crate::{
    Conv, Cudnn, Element, Layout, Result, Tensor, TensorDesc, TensorRef,
    backend::{Memory, Operand, Program},
    plan::{ConvPass, Op},
};

impl Conv {
    /// Adds `bias`, which has one value per output channel, before the activation.
    pub fn bias<T: Element>(self, bias: &TensorRef<T>) -> FusedConv<'_, T> {
        self.alone().bias(bias)
    }

    /// Adds `residual`, which has the output's dimensions, before the activation.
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
        gpu.produce(x, |dx| self.backward_data_into(gpu, w, dy, dx))
    }

    /// As [`backward_data`](Self::backward_data), into `dx`.
    pub fn backward_data_into<T: Element>(
        &self,
        gpu: &Cudnn,
        w: &TensorRef<T>,
        dy: &TensorRef<T>,
        dx: &mut TensorRef<T>,
    ) -> Result<()> {
        self.backward(gpu, ConvPass::Data, [dx, w, dy])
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
        gpu.produce(w, |dw| self.backward_filter_into(gpu, x, dy, dw))
    }

    /// As [`backward_filter`](Self::backward_filter), into `dw`.
    pub fn backward_filter_into<T: Element>(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        dy: &TensorRef<T>,
        dw: &mut TensorRef<T>,
    ) -> Result<()> {
        self.backward(gpu, ConvPass::Filter, [x, dw, dy])
    }

    /// The gradient of the bias: the sum of each channel of `dy`.
    ///
    /// An activation is refused, as in [`backward_data`](Self::backward_data).
    pub fn backward_bias<T: Element>(&self, gpu: &Cudnn, dy: &TensorRef<T>) -> Result<Tensor<T>> {
        let channels = dy.desc().channels("output's gradient")?;
        let db = TensorDesc::new([channels], Layout::ChannelsFirst)?;
        gpu.produce(db, |db| self.backward_bias_into(gpu, dy, db))
    }

    /// As [`backward_bias`](Self::backward_bias), into `db`.
    pub fn backward_bias_into<T: Element>(
        &self,
        gpu: &Cudnn,
        dy: &TensorRef<T>,
        db: &mut TensorRef<T>,
    ) -> Result<()> {
        self.require_linear()?;
        db.desc().require("bias's gradient", &[dy.desc().channels("output's gradient")?])?;
        gpu.run(Op::ChannelSum, &[dy.memory(), db.memory()])
    }

    fn alone<'a, T>(self) -> FusedConv<'a, T> {
        FusedConv { conv: self, bias: None, residual: None }
    }

    fn backward<T: Element>(
        self,
        gpu: &Cudnn,
        pass: ConvPass,
        [x, w, dy]: [&TensorRef<T>; 3],
    ) -> Result<()> {
        self.require_linear()?;
        dy.desc().require("output's gradient", self.output(x.desc(), w.desc())?.dims())?;
        gpu.run(Op::Conv(self, pass), &[x.memory(), w.memory(), dy.memory()])
    }
}

/// A convolution with a bias, a residual or both: `activation(conv(x, w) + bias + residual)`.
///
/// [`Conv::bias`] and [`Conv::residual`] make one. It runs as one kernel where cuDNN has one.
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
        gpu.produce(self.conv.output(x.desc(), w.desc())?, |y| self.forward_into(gpu, x, w, y))
    }

    /// As [`forward`](Self::forward), into `y`.
    pub fn forward_into(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        w: &TensorRef<T>,
        y: &mut TensorRef<T>,
    ) -> Result<()> {
        y.desc().require("convolution's output", self.output(x.desc(), w.desc())?.dims())?;
        self.with_operands([x, w, y], |operands| gpu.run(self.op(), operands))
    }

    /// Plans [`forward`](Self::forward) ahead, for a hot loop. The plan keeps only the shapes of
    /// the bias and the residual: [`ConvPlan::run_fused`] takes their values.
    pub fn plan(&self, gpu: &Cudnn, x: TensorDesc, w: TensorDesc) -> Result<ConvPlan<T>> {
        let output = self.output(x, w)?;
        let descs = [x, w, output].into_iter().chain(self.addends().map(TensorRef::desc));
        let program =
            gpu.plan(self.op(), descs.map(|desc| Operand::new(desc, T::TYPE)).collect())?;
        Ok(ConvPlan { gpu: gpu.clone(), conv: self.conv, output, program, element: PhantomData })
    }

    fn op(&self) -> Op {
        let (bias, residual) = (self.bias.is_some(), self.residual.is_some());
        Op::Conv(self.conv, ConvPass::Forward { bias, residual })
    }

    fn addends(&self) -> impl Iterator<Item = &'a TensorRef<T>> {
        self.bias.into_iter().chain(self.residual)
    }

    fn output(&self, x: TensorDesc, w: TensorDesc) -> Result<TensorDesc> {
        let y = self.conv.output(x, w)?;
        self.require_addends(&y).map(|()| y)
    }

    fn require_addends(&self, y: &TensorDesc) -> Result<()> {
        self.bias.map_or(Ok(()), |bias| bias.desc().require("bias", &y.dims()[1..2]))?;
        self.residual.map_or(Ok(()), |residual| residual.desc().require("residual", y.dims()))
    }

    /// Lists the operands without allocating.
    fn with_operands<R>(&self, xwy: [&TensorRef<T>; 3], run: impl FnOnce(&[&Memory]) -> R) -> R {
        let [x, w, y] = xwy.map(TensorRef::memory);
        let (mut operands, mut count) = ([x, w, y, y, y], 3);
        for addend in self.addends() {
            operands[count] = addend.memory();
            count += 1;
        }
        run(&operands[..count])
    }
}

/// A forward convolution with its engine chosen, which runs with no allocation and no lookup.
///
/// Tensors that differ from the planned ones only in layout or alignment still run, through the
/// plan cache.
pub struct ConvPlan<T> {
    gpu: Cudnn,
    conv: Conv,
    output: TensorDesc,
    program: Arc<Program>,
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
        // The ranks tell a bias from a residual, which would otherwise take the same place.
        fused.require_addends(&self.output)?;
        fused.with_operands([x, w, y], |operands| {
            self.gpu.run_planned(fused.op(), &self.program, operands)
        })
    }
}

/// Shows the steps that were chosen, and their workspace.
impl<T> fmt::Debug for ConvPlan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ConvPlan({})", self.program)
    }
}
