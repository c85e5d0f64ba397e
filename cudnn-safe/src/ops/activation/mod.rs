//! Activations and their gradients.

mod description;
mod functions;
mod operation;
mod recipes;
pub(crate) mod reference;

pub use self::description::Activation;
pub(crate) use self::operation::ActivationBackward;
use crate::{
    error::Result,
    handle::Cudnn,
    ir::port::{DX, DY, X, Y},
    shape::Element,
    tensor::{Tensor, TensorRef},
};

impl Activation {
    /// Applies the function to each element of `x`.
    pub fn forward<T: Element>(&self, gpu: &Cudnn, x: &TensorRef<T>) -> Result<Tensor<T>> {
        Ok(gpu.call(*self, [(X, x.memory())])?.take(Y))
    }

    /// As [`forward`](Self::forward), into `y`.
    pub fn forward_into<T: Element>(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        y: &mut TensorRef<T>,
    ) -> Result<()> {
        gpu.run(*self, &[(X, x.memory()), (Y, y.memory())])
    }

    /// As [`forward`](Self::forward), replacing `x`.
    pub fn forward_in_place<T: Element>(&self, gpu: &Cudnn, x: &mut TensorRef<T>) -> Result<()> {
        gpu.run(*self, &[(X, x.memory()), (Y, x.memory())])
    }

    /// The gradient of the input `x`, from the output's gradient `dy`.
    ///
    /// For [`Relu`](Self::Relu) the output may stand in for `x`, as after a fused convolution.
    pub fn backward<T: Element>(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        dy: &TensorRef<T>,
    ) -> Result<Tensor<T>> {
        Ok(gpu.call(ActivationBackward(*self), [(X, x.memory()), (DY, dy.memory())])?.take(DX))
    }

    /// As [`backward`](Self::backward), into `dx`.
    pub fn backward_into<T: Element>(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        dy: &TensorRef<T>,
        dx: &mut TensorRef<T>,
    ) -> Result<()> {
        gpu.run(ActivationBackward(*self), &[(X, x.memory()), (DY, dy.memory()), (DX, dx.memory())])
    }

    /// As [`backward`](Self::backward), replacing `dy`.
    pub fn backward_in_place<T: Element>(
        &self,
        gpu: &Cudnn,
        x: &TensorRef<T>,
        dy: &mut TensorRef<T>,
    ) -> Result<()> {
        gpu.run(ActivationBackward(*self), &[(X, x.memory()), (DY, dy.memory()), (DX, dy.memory())])
    }
}
