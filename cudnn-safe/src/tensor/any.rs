//! A tensor whose element type is known only at run time.

use std::{fmt, sync::Arc};

use super::{SharedTensor, Tensor};
use crate::{
    backend::{Memory, TensorRef},
    error::{Result, ensure},
    shape::{DataType, Storable, TensorDesc},
};

/// A [`Tensor`] of any type, which can be shared: clones are cheap, and hold the same memory.
///
/// While it is shared it can only be read.
///
/// ```no_run
/// use cudnn_safe::{Activation, AnyTensor, Cudnn, DataType, Layout};
///
/// let gpu = Cudnn::new(0)?;
/// let inputs: [AnyTensor; 2] = [
///     gpu.upload([2], Layout::ChannelsFirst, &[-1.0_f32, 1.0])?.into(),
///     gpu.upload([], Layout::ChannelsFirst, &[7_i64])?.into(),
/// ];
/// assert_eq!(inputs[1].data_type(), DataType::I64);
/// let y = Activation::Relu.forward(&gpu, inputs[0].downcast_ref::<f32>()?)?;
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone)]
pub struct AnyTensor(pub(crate) Arc<Memory>);

impl AnyTensor {
    /// The type of the elements.
    pub fn data_type(&self) -> DataType {
        self.0.operand().data_type
    }

    /// The dimensions, strides and layout.
    pub fn desc(&self) -> TensorDesc {
        *self.0.desc()
    }

    /// The dimensions: batch, channels, then the spatial ones, whatever the layout.
    pub fn dims(&self) -> &[usize] {
        self.0.desc().dims()
    }

    /// The tensor, for any operation to read.
    ///
    /// # Errors
    /// If its elements are not of type `T`.
    pub fn downcast_ref<T: Storable>(&self) -> Result<&TensorRef<T>> {
        ensure!(self.data_type() == T::TYPE, "{self:?} does not hold {}", T::TYPE);
        Ok(TensorRef::from_memory(&self.0))
    }

    /// The tensor, which can then be written again.
    ///
    /// # Errors
    /// It is handed back if its elements are not of type `T`, if a clone of it is alive, or if it
    /// was a [`SharedTensor`](crate::SharedTensor).
    pub fn downcast<T: Storable>(self) -> Result<Tensor<T>, Self> {
        if self.data_type() != T::TYPE || self.0.is_frozen() {
            return Err(self);
        }
        Arc::try_unwrap(self.0).map(Tensor::new).map_err(Self)
    }
}

impl<T: Storable> From<Tensor<T>> for AnyTensor {
    fn from(tensor: Tensor<T>) -> Self {
        Self(Arc::new(tensor.into_memory()))
    }
}

/// Every handle may read the result too, and it never [becomes writable](AnyTensor::downcast).
impl<T> From<SharedTensor<T>> for AnyTensor {
    fn from(tensor: SharedTensor<T>) -> Self {
        Self(tensor.memory)
    }
}

impl fmt::Debug for AnyTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "AnyTensor({})", self.0.operand())
    }
}
