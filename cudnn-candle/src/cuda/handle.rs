//! The handle that serves each GPU.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::{Mutex, MutexGuard, PoisonError},
};

use candle_core::{CudaDevice, Result, cuda::gemm_reduced_precision_f32};
use cudnn_safe::{Cudnn, Options};

use crate::types::Wrap;

struct Handles {
    by_ordinal: BTreeMap<usize, Cudnn>,
    options: Option<Options>,
}

/// Sets how the layers, and the models that are made from now on, choose their engines.
///
/// With `None`, as at the start, nothing is tuned, and TF32 is allowed where
/// [`set_gemm_reduced_precision_f32`](candle_core::cuda::set_gemm_reduced_precision_f32) allows it
/// in candle's matrix products.
pub fn set_options(options: impl Into<Option<Options>>) {
    lock().options = options.into();
}

/// All of candle's devices and threads on a GPU share one handle, and so its plans and workspace.
pub(crate) fn handle(device: &CudaDevice) -> Result<Cudnn> {
    let (Handles { by_ordinal, options }, stream) = (&mut *lock(), device.cuda_stream());
    let gpu = match by_ordinal.entry(stream.context().ordinal()) {
        Entry::Occupied(gpu) => gpu.into_mut(),
        // Each view of a tensor is ordered with the stream of that tensor's device.
        Entry::Vacant(gpu) => gpu.insert(Cudnn::new(stream.context().ordinal()).wrap()?),
    };
    let candles = || Options::new().tf32(gemm_reduced_precision_f32());
    Ok(gpu.with_options(options.clone().unwrap_or_else(candles)))
}

fn lock() -> MutexGuard<'static, Handles> {
    static HANDLES: Mutex<Handles> =
        Mutex::new(Handles { by_ordinal: BTreeMap::new(), options: None });
    HANDLES.lock().unwrap_or_else(PoisonError::into_inner)
}
