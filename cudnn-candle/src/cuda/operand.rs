//! candle's tensors as views, with no copy.

use std::borrow::Cow;

use candle_core::{Context, Layout, Result, Storage, Tensor, bail};
use cudnn_safe::{
    AnyTensorView, Cudnn, Layout::ChannelsFirst, Storable, TensorDesc, TensorView,
    cudarc::driver::CudaView,
};

use crate::types::{Wrap, with_element};

/// Calls `work` with a view of each tensor, while candle keeps others from writing to them. Those
/// that `booleans` names are converted to `bool`.
pub(super) fn with_views<R>(
    gpu: &Cudnn,
    tensors: &[(&str, &Tensor)],
    booleans: &[String],
    work: impl FnOnce(Vec<(&str, AnyTensorView<'_>)>) -> Result<R>,
) -> Result<R> {
    let viewable = tensors.iter().map(|(_, x)| viewable(x)).collect::<Result<Vec<_>>>()?;
    let locked = Vec::from_iter(viewable.iter().map(|tensor| tensor.storage_and_layout()));
    let operands = locked.iter().map(|(storage, layout)| operand(storage, layout));
    let operands = operands.collect::<Result<Vec<_>>>()?;
    let views = tensors.iter().zip(&operands).map(|(&(name, _), operand)| {
        let is_boolean = booleans.iter().any(|boolean| boolean == name);
        Ok((name, operand.view(gpu, is_boolean).wrap()?))
    });
    let views = views.collect::<Result<Vec<_>>>()?;
    work(views.iter().map(|(name, view)| (*name, view.erased())).collect())
}

/// A view may skip, permute and repeat elements, but not overlap them as `unfold` does.
fn viewable(tensor: &Tensor) -> Result<Cow<'_, Tensor>> {
    match unrepeated(tensor.layout()) {
        Ok(_) => Ok(Cow::Borrowed(tensor)),
        Err(_) => tensor.contiguous().map(Cow::Owned),
    }
}

/// The tensor before it was broadcast.
fn unrepeated(layout: &Layout) -> cudnn_safe::Result<TensorDesc> {
    let dims = layout.dims().iter().zip(layout.stride());
    let dims = dims.map(|(&size, &stride)| if stride == 0 { size.min(1) } else { size });
    TensorDesc::strided(Vec::from_iter(dims), layout.stride())
}

/// A buffer from a tensor's first element on, which a view must borrow.
struct Typed<'a, T> {
    buffer: CudaView<'a, T>,
    layout: &'a Layout,
}

/// A [`TensorView`] of any type.
trait View {
    fn erased(&self) -> AnyTensorView<'_>;
}

impl<T> View for TensorView<'_, T> {
    fn erased(&self) -> AnyTensorView<'_> {
        self.as_any()
    }
}

trait Operand {
    fn view<'a>(
        &'a self,
        gpu: &'a Cudnn,
        is_boolean: bool,
    ) -> cudnn_safe::Result<Box<dyn View + 'a>>;
}

impl<T: Storable> Operand for Typed<'_, T> {
    fn view<'a>(
        &'a self,
        gpu: &'a Cudnn,
        is_boolean: bool,
    ) -> cudnn_safe::Result<Box<dyn View + 'a>> {
        let view: TensorView<'a, T> =
            gpu.view(unrepeated(self.layout)?, &self.buffer)?.broadcast_to(self.layout.dims())?;
        Ok(match is_boolean {
            true => Box::new(gpu.convert::<bool>(&view, ChannelsFirst)?.into_view()),
            false => Box::new(view),
        })
    }
}

fn operand<'a>(storage: &'a Storage, layout: &'a Layout) -> Result<Box<dyn Operand + 'a>> {
    let Storage::Cuda(elements) = storage else { bail!("the tensor is on no CUDA device") };
    with_element!(storage.dtype(), T => {
        let whole = elements.as_cuda_slice::<T>()?;
        // An empty tensor may start anywhere.
        let buffer = whole.try_slice(layout.start_offset().min(whole.len())..);
        Ok(Box::new(Typed { buffer: buffer.context("the tensor starts past its storage")?, layout }))
    })
}
