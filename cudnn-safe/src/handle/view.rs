//! Memory from outside this crate as tensors.

use cudarc::driver::sys::CUdeviceptr;

use super::Cudnn;
use crate::{
    backend::{self, Buffer, BufferMut, Memory},
    error::Result,
    shape::{Storable, TensorDesc, TensorType},
    tensor::{TensorView, TensorViewMut},
};

impl Cudnn {
    /// A cudarc buffer as a tensor, without a copy.
    ///
    /// A buffer of another stream is ordered with this one's work in both directions. One that
    /// does not start on a 16-byte boundary is slower to use.
    ///
    /// ```no_run
    /// use cudnn_safe::{Activation, Cudnn, Layout, TensorDesc, cudarc::driver::CudaContext};
    ///
    /// let stream = CudaContext::new(0)?.default_stream();
    /// let input = stream.clone_htod(&[-1.0_f32, 2.0, -3.0, 4.0])?;
    /// let mut output = stream.alloc_zeros::<f32>(4)?;
    ///
    /// let gpu = Cudnn::with_stream(stream.clone())?;
    /// let desc = TensorDesc::new([1, 4], Layout::ChannelsFirst)?;
    /// let x = gpu.view(desc, &input)?;
    /// let mut y = gpu.view_mut(desc, &mut output)?;
    /// Activation::Relu.forward_into(&gpu, &x, &mut y)?;
    /// drop(y);
    /// assert_eq!(stream.clone_dtoh(&output)?, [0.0, 2.0, 0.0, 4.0]);
    /// # Ok::<(), cudnn_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the buffer is too short, or is of another context.
    pub fn view<'a, T: Storable>(
        &'a self,
        desc: TensorDesc,
        buffer: &'a impl Buffer<T>,
    ) -> Result<TensorView<'a, T>> {
        let (memory, tracking) = backend::borrow(self.backend_stream(), desc, buffer)?;
        Ok(TensorView::new(memory, Some(tracking)))
    }

    /// As [`view`](Self::view), for writing. A broadcast `desc` is refused.
    pub fn view_mut<'a, T: Storable>(
        &'a self,
        desc: TensorDesc,
        buffer: &'a mut impl BufferMut<T>,
    ) -> Result<TensorViewMut<'a, T>> {
        let (memory, tracking) = backend::borrow_mut(self.backend_stream(), desc, buffer)?;
        Ok(TensorViewMut::new(memory, Some(tracking)))
    }

    /// Any GPU memory as a tensor, without a copy.
    ///
    /// # Safety
    /// `address` must be aligned for `T`, and every element that `desc` places from there must be
    /// memory of this handle's context. It must stay allocated until the work queued on the view is
    /// done, and be used meanwhile only through this view or in order with this handle's stream.
    #[expect(unsafe_code, reason = "it hands the caller's promise to the backend")]
    pub unsafe fn view_raw<'a, T: Storable>(
        &self,
        desc: TensorDesc,
        address: CUdeviceptr,
    ) -> TensorViewMut<'a, T> {
        let tensor = TensorType { desc, data_type: T::TYPE };
        // SAFETY: the caller promises what `borrow` needs.
        let memory = unsafe { Memory::borrow(self.backend_stream(), tensor, address, None) };
        TensorViewMut::new(memory, None)
    }
}
