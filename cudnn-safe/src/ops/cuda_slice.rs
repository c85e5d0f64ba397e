//! Tensors to and from cudarc's `CudaSlice`, by value.

use std::sync::Arc;

use cudarc::driver::{CudaSlice, CudaStream};

use crate::{
    backend,
    error::Result,
    handle::Cudnn,
    shape::{Layout, Storable, TensorDesc},
    tensor::Tensor,
};

impl<T: Storable> Tensor<T> {
    /// Takes over the memory of `slice`, whose elements lie in `layout`, without a copy.
    ///
    /// The slice may be of any stream of the handle's context, whose work so far comes first.
    ///
    /// ```no_run
    /// use cudnn_safe::{Activation, Cudnn, Layout, Tensor, cudarc::driver::CudaContext};
    ///
    /// let stream = CudaContext::new(0)?.default_stream();
    /// let gpu = Cudnn::with_stream(stream.clone())?;
    /// let slice = stream.clone_htod(&[-1.0_f32, 2.0])?;
    /// let mut x = Tensor::from_cuda_slice(&gpu, [2], Layout::ChannelsFirst, slice)?;
    /// Activation::Relu.forward_in_place(&gpu, &mut x)?;
    /// assert_eq!(stream.clone_dtoh(&x.into_cuda_slice(&gpu, &stream)?)?, [0.0, 2.0]);
    /// # Ok::<(), cudnn_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// If the slice has another length than `dims` or is of another context, and within
    /// [`record`](Cudnn::record) or a trace. The slice is then dropped.
    pub fn from_cuda_slice(
        gpu: &Cudnn,
        dims: impl AsRef<[usize]>,
        layout: Layout,
        slice: CudaSlice<T>,
    ) -> Result<Self> {
        gpu.lock().queue.require_immediate("taking over a slice")?;
        let desc = TensorDesc::new(dims, layout)?;
        backend::take_slice(gpu.backend_stream(), desc, slice).map(Self::new)
    }

    /// Hands the elements, as they lie in memory, to a slice of `stream`, which waits for the work
    /// that is queued on them.
    ///
    /// They are copied only if a [`Graph`](crate::Graph) or a [`Model`](crate::Model) shares them.
    ///
    /// # Errors
    /// If the tensor is not of `gpu` or `stream` is of another context, and within
    /// [`record`](Cudnn::record) or a trace.
    pub fn into_cuda_slice(self, gpu: &Cudnn, stream: &Arc<CudaStream>) -> Result<CudaSlice<T>> {
        gpu.lock().queue.require_immediate("handing a tensor to cudarc")?;
        let copy = |from: &_, to: &_| gpu.copy_any(from, to);
        backend::give_slice(gpu.backend_stream(), self.into_memory(), stream, copy)
    }
}
