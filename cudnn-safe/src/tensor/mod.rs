//! Tensors that own, share or borrow GPU memory.

#[cfg(feature = "full")]
mod any;
#[cfg(feature = "full")]
mod any_view;
mod device_ptr;
mod shared;
mod typed;
mod views;

pub(crate) use self::device_ptr::foreign_uses;
#[cfg(feature = "full")]
pub use self::{
    any::AnyTensor,
    any_view::{AnyTensorView, AnyTensorViewMut},
};
pub use self::{
    shared::SharedTensor,
    typed::{Tensor, TensorView, TensorViewMut},
};
pub use crate::backend::TensorRef;
