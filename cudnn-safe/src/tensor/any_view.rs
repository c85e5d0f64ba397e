//! Views whose element type is known only at run time.

use std::{fmt, sync::Arc};

use super::{AnyTensor, SharedTensor, Tensor, TensorView, TensorViewMut};
use crate::{
    backend::{Memory, TensorRef},
    shape::Storable,
};

/// A borrowed tensor of any type, as [`Model::run_named`](crate::Model::run_named) reads it.
///
/// A reference to any kind of tensor converts to one. Inputs of several types or kinds need
/// [`as_any`](TensorRef::as_any) to stand in one array:
///
/// ```no_run
/// # use cudnn_safe::{Cudnn, Model, Result, Tensor};
/// fn encode(gpu: &Cudnn, model: &Model, ids: &Tensor<i64>, mask: &Tensor<bool>) -> Result<()> {
///     let outputs = model.run_named(gpu, [("ids", ids.as_any()), ("mask", mask.as_any())])?;
///     println!("{:?}", gpu.download(outputs["hidden"].downcast_ref::<f32>()?)?);
///     Ok(())
/// }
/// ```
#[derive(Clone, Copy)]
pub struct AnyTensorView<'a>(pub(crate) &'a Memory);

impl<'a> AnyTensorView<'a> {
    /// The dimensions: batch, channels, then the spatial ones, whatever the layout.
    #[doc(hidden)]
    pub fn dims(self) -> &'a [usize] {
        self.0.desc().dims()
    }

    /// The same memory, which must not outlive this view, nor reach a user.
    pub(crate) fn share(self) -> AnyTensor {
        AnyTensor(Arc::new(self.0.share()))
    }
}

impl<T> TensorRef<T> {
    /// Borrows it as one of a model's several inputs, whose types may differ.
    pub fn as_any(&self) -> AnyTensorView<'_> {
        AnyTensorView(self.memory())
    }
}

impl AnyTensor {
    /// Borrows it as one of a model's several inputs, beside tensors of known types.
    pub fn as_any(&self) -> AnyTensorView<'_> {
        AnyTensorView(&self.0)
    }
}

impl<'a> From<&'a AnyTensor> for AnyTensorView<'a> {
    fn from(tensor: &'a AnyTensor) -> Self {
        tensor.as_any()
    }
}

macro_rules! erasable {
    ($($tensor:ty),*) => {$(
        impl<'a, T> From<&'a $tensor> for AnyTensorView<'a> {
            fn from(tensor: &'a $tensor) -> Self {
                tensor.as_any()
            }
        }
    )*};
}
erasable!(TensorRef<T>, Tensor<T>, TensorView<'_, T>, TensorViewMut<'_, T>, SharedTensor<T>);

impl fmt::Debug for AnyTensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AnyTensorView({})", self.0.operand())
    }
}

/// A [`TensorViewMut`] of any type, as [`Net::run_into`](crate::Net::run_into) writes it.
#[doc(hidden)]
#[derive(Debug)]
pub struct AnyTensorViewMut<'a>(pub(crate) TensorViewMut<'a, ()>);

impl<'a, T: Storable> From<TensorViewMut<'a, T>> for AnyTensorViewMut<'a> {
    fn from(view: TensorViewMut<'a, T>) -> Self {
        Self(view.erase())
    }
}
