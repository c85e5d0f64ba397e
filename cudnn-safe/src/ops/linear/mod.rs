//! The linear layer and its gradients.

mod description;
mod operation;
mod tensor_cores;

pub use self::description::Linear;
use self::{
    description::{features, require_features},
    operation::{BIAS, RESIDUAL, W, weights_gradient},
};
use super::{
    matmul::{A, GRADIENT, MatmulBackward},
    reduce::Reduce,
};
use crate::{
    backend::Memory,
    error::{Result, invalid},
    handle::Cudnn,
    ir::{
        Ports,
        port::{DY, X, Y},
    },
    shape::{Element, Layout, TensorDesc},
    tensor::{Tensor, TensorRef},
};

impl Linear {
    /// Adds `bias`, which has one value per output feature, before the activation.
    pub fn bias<T: Element>(self, bias: &TensorRef<T>) -> FusedLinear<'_, T> {
        self.alone().bias(bias)
    }

    /// Adds `residual`, which has the output's dimensions, before the activation or
    /// [after it](Self::residual_after_activation).
    pub fn residual<T: Element>(self, residual: &TensorRef<T>) -> FusedLinear<'_, T> {
        self.alone().residual(residual)
    }

    /// Multiplies `x` by the transpose of the weights `w`, and applies the activation.
    pub fn forward<T: Element>(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        w: impl AsRef<TensorRef<T>>,
    ) -> Result<Tensor<T>> {
        self.alone().forward(gpu, x, w)
    }

    /// As [`forward`](Self::forward), into `y`.
    pub fn forward_into<T: Element>(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        w: impl AsRef<TensorRef<T>>,
        y: impl AsMut<TensorRef<T>>,
    ) -> Result<()> {
        self.alone().forward_into(gpu, x, w, y)
    }

    /// The gradient of the input, from the output's gradient `dy`.
    ///
    /// A description with an activation is refused: take `dy` through
    /// [`Activation::backward`](crate::Activation::backward) first, and call this on the layer
    /// without it.
    pub fn backward_data<T: Element>(
        &self,
        gpu: &Cudnn,
        w: impl AsRef<TensorRef<T>>,
        dy: impl AsRef<TensorRef<T>>,
    ) -> Result<Tensor<T>> {
        self.check_backward_data(w.as_ref().desc(), dy.as_ref().dims())?;
        gpu.matmul(dy, w)
    }

    /// As [`backward_data`](Self::backward_data), into `dx`.
    pub fn backward_data_into<T: Element>(
        &self,
        gpu: &Cudnn,
        w: impl AsRef<TensorRef<T>>,
        dy: impl AsRef<TensorRef<T>>,
        dx: impl AsMut<TensorRef<T>>,
    ) -> Result<()> {
        self.check_backward_data(w.as_ref().desc(), dy.as_ref().dims())?;
        gpu.matmul_into(dy, w, dx)
    }

    /// The gradient of the weights, from the input `x` and the output's gradient `dy`.
    ///
    /// An activation is refused, as in [`backward_data`](Self::backward_data).
    pub fn backward_weights<T: Element>(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        dy: impl AsRef<TensorRef<T>>,
    ) -> Result<Tensor<T>> {
        let (x, dy) = (x.as_ref(), dy.as_ref());
        let backward = self.weights_pass(x.dims(), dy.dims())?;
        Ok(gpu.call(backward, [(A, x.memory()), (DY, dy.memory())])?.take(GRADIENT))
    }

    /// As [`backward_weights`](Self::backward_weights), into `dw`.
    pub fn backward_weights_into<T: Element>(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        dy: impl AsRef<TensorRef<T>>,
        mut dw: impl AsMut<TensorRef<T>>,
    ) -> Result<()> {
        let (x, dy) = (x.as_ref(), dy.as_ref());
        let backward = self.weights_pass(x.dims(), dy.dims())?;
        gpu.run(backward, &[(A, x.memory()), (DY, dy.memory()), (GRADIENT, dw.as_mut().memory())])
    }

    /// The gradient of the bias: the sum of `dy` over all but its last dimension.
    ///
    /// An activation is refused, as in [`backward_data`](Self::backward_data).
    pub fn backward_bias<T: Element>(
        &self,
        gpu: &Cudnn,
        dy: impl AsRef<TensorRef<T>>,
    ) -> Result<Tensor<T>> {
        self.bias_pass(dy.as_ref().dims())?.forward(gpu, dy)
    }

    /// As [`backward_bias`](Self::backward_bias), into `db`.
    pub fn backward_bias_into<T: Element>(
        &self,
        gpu: &Cudnn,
        dy: impl AsRef<TensorRef<T>>,
        db: impl AsMut<TensorRef<T>>,
    ) -> Result<()> {
        self.bias_pass(dy.as_ref().dims())?.forward_into(gpu, dy, db)
    }

    fn alone<'a, T>(self) -> FusedLinear<'a, T> {
        FusedLinear { linear: self, bias: None, residual: None }
    }

    fn check_backward_data(&self, w: TensorDesc, dy: &[usize]) -> Result<()> {
        self.require_linear()?;
        require_features("output's gradient", dy, features(w)?[0], w).map(drop)
    }

    fn weights_pass(&self, x: &[usize], dy: &[usize]) -> Result<MatmulBackward> {
        self.require_linear()?;
        let w = [last_size("output's gradient", dy)?, last_size("input", x)?];
        TensorDesc::new(w, Layout::ChannelsFirst).map(weights_gradient)
    }

    fn bias_pass(&self, dy: &[usize]) -> Result<Reduce> {
        self.require_linear()?;
        last_size("output's gradient", dy)?;
        Ok(Reduce::sum().over(&Vec::from_iter(0..dy.len() - 1)))
    }
}

/// The features of the tensor that plays `role`.
fn last_size(role: &str, dims: &[usize]) -> Result<usize> {
    let error = || invalid!("the {role} of a linear layer needs a dimension for its features");
    dims.last().copied().ok_or_else(error)
}

/// A linear layer with a bias, a residual or both. [`Linear::bias`] and [`Linear::residual`] make
/// one.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct FusedLinear<'a, T> {
    linear: Linear,
    bias: Option<&'a TensorRef<T>>,
    residual: Option<&'a TensorRef<T>>,
}

impl<'a, T: Element> FusedLinear<'a, T> {
    /// Sets the bias, which has one value per output feature.
    pub fn bias(self, bias: &'a TensorRef<T>) -> Self {
        Self { bias: Some(bias), ..self }
    }

    /// Sets the residual, which has the output's dimensions.
    pub fn residual(self, residual: &'a TensorRef<T>) -> Self {
        Self { residual: Some(residual), ..self }
    }

    /// Multiplies `x` by the transpose of the weights `w`, adds, and applies the activation.
    pub fn forward(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        w: impl AsRef<TensorRef<T>>,
    ) -> Result<Tensor<T>> {
        Ok(gpu.call(self.linear, self.inputs(x.as_ref(), w.as_ref()))?.take(Y))
    }

    /// As [`forward`](Self::forward), into `y`.
    pub fn forward_into(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        w: impl AsRef<TensorRef<T>>,
        mut y: impl AsMut<TensorRef<T>>,
    ) -> Result<()> {
        let operands = self.inputs(x.as_ref(), w.as_ref()).with(Y, y.as_mut().memory());
        gpu.run(self.linear, operands.as_slice())
    }

    fn inputs<'b>(&'b self, x: &'b TensorRef<T>, w: &'b TensorRef<T>) -> Ports<&'b Memory> {
        Ports::from([(X, x.memory()), (W, w.memory())])
            .with(BIAS, self.bias.map(TensorRef::memory))
            .with(RESIDUAL, self.residual.map(TensorRef::memory))
    }
}
