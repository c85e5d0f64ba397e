//! Tensors that own, share or borrow GPU memory.

mod any;
mod any_view;
mod device_ptr;
mod shared;
mod typed;
mod views;

pub(crate) use self::device_ptr::foreign_uses;
pub use self::{
    any::AnyTensor,
    any_view::{AnyTensorView, AnyTensorViewMut},
    shared::SharedTensor,
    typed::{Tensor, TensorView, TensorViewMut},
};
pub use crate::backend::TensorRef;
