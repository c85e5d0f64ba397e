//! From the bytes of images to a network's input.

mod description;
mod geometry;
mod operation;
mod recipes;
mod reference;
#[cfg(test)]
pub(super) mod tests;

use std::ops::Range;

pub use self::description::Preprocess;
use crate::{
    error::Result,
    handle::Cudnn,
    ir::port::{X, Y},
    shape::Element,
    tensor::{Tensor, TensorRef},
};

impl Preprocess {
    /// Turns the bytes `x` into a tensor of `T`.
    pub fn forward<T: Element>(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<u8>>,
    ) -> Result<Tensor<T>> {
        Ok(gpu.call(self.data_type(T::TYPE), [(X, x.as_ref().memory())])?.take(Y))
    }

    /// As [`forward`](Self::forward), into `y`, in the layout that `y` has. Images of different
    /// sizes become one batch if each goes into its own [part](TensorRef::narrow_mut) of it.
    pub fn forward_into<T: Element>(
        &self,
        gpu: &Cudnn,
        x: impl AsRef<TensorRef<u8>>,
        mut y: impl AsMut<TensorRef<T>>,
    ) -> Result<()> {
        gpu.run(self.data_type(T::TYPE), &[(X, x.as_ref().memory()), (Y, y.as_mut().memory())])
    }

    /// The rows and the columns of the output that a whole image of this height and width is
    /// scaled to. With a crop they reach outside it. They take a detector's boxes back to the image.
    ///
    /// ```
    /// let placement = cudnn_safe::Preprocess::letterbox(640, 114).placement([1080, 1920])?;
    /// assert_eq!(placement, [140..500, 0..640]);
    /// # Ok::<(), cudnn_safe::Error>(())
    /// ```
    pub fn placement(&self, image: [usize; 2]) -> Result<[Range<isize>; 2]> {
        Ok(self.axes(image)?.map(|axis| axis.offset..axis.offset + axis.scaled as isize))
    }
}
