//! Reductions over any dimensions, and their gradients.

mod description;
mod dim_set;
#[cfg(feature = "full")]
mod fused;
mod gradient;
mod operation;
mod recipes;
mod reference;
#[cfg(test)]
pub(super) mod tests;

pub use self::description::{ArgReduce, Reduce};
#[cfg(feature = "full")]
pub(crate) use self::fused::{AFTER, FusedReduce};
pub(in crate::ops) use self::{
    dim_set::{DimSet, HostLines},
    recipes::{REDUCTIONS, TOTAL_BYTES, fold, sum_lines},
    reference::{mean, sum},
};
use crate::{
    error::Result,
    handle::Cudnn,
    ir::port::{X, Y},
    ops::forward::forward_calls,
    shape::Storable,
    tensor::{Tensor, TensorRef},
};

impl Reduce {
    forward_calls! {
        /// Reduces `x`, which is read in place whatever its strides.
        Storable
    }
}

impl ArgReduce {
    /// The positions in `x`, which is read in place whatever its strides.
    pub fn forward<T: Storable>(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
    ) -> Result<Tensor<i64>> {
        Ok(gpu.call(*self, [(X, x.as_ref().memory())])?.take(Y))
    }

    /// As [`forward`](Self::forward), into `y`.
    pub fn forward_into<T: Storable>(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<T>>,
        mut y: impl AsMut<TensorRef<i64>>,
    ) -> Result<()> {
        gpu.run(*self, &[(X, x.as_ref().memory()), (Y, y.as_mut().memory())])
    }
}
