//! Shares a tensor among the handles of a GPU.

use crate::{
    error::Result,
    handle::Cudnn,
    shape::Storable,
    tensor::{SharedTensor, TensorRef},
};

impl Cudnn {
    /// A packed copy of `x` that every handle of this GPU may read. Being a copy, it is out of reach
    /// of any graph that writes `x`.
    ///
    /// ```no_run
    /// use cudnn_safe::{Conv, Cudnn, Layout::ChannelsLast, Result, f16};
    ///
    /// let gpu = Cudnn::new(0)?;
    /// let w = gpu.share(gpu.zeros::<f16>([64, 3, 3, 3], ChannelsLast)?)?;
    /// let worker = std::thread::spawn(move || -> Result<_> {
    ///     let gpu = Cudnn::new(0)?;
    ///     let x = gpu.zeros::<f16>([1, 3, 224, 224], ChannelsLast)?;
    ///     gpu.download(&Conv::new().forward(&gpu, &x, &w)?)
    /// });
    /// # Ok::<(), cudnn_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Recording`](crate::ErrorKind::Recording) within [`record`](Self::record) or
    /// [`compile`](Self::compile).
    pub fn share<T: Storable>(&self, x: impl AsRef<TensorRef<T>>) -> Result<SharedTensor<T>> {
        self.lock().queue.require_immediate("sharing a tensor")?;
        let x = x.as_ref();
        self.convert::<T>(x, x.desc().layout())?.memory().frozen().map(SharedTensor::new)
    }
}
