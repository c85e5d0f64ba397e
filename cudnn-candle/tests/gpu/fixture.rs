//! The device that the tests share.

use std::{
    ops::Deref,
    sync::{LazyLock, PoisonError, RwLock},
};

use candle_core::Device;

/// Each new device would compile candle's kernels again.
static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::new_cuda(0).unwrap());

static TURNS: RwLock<()> = RwLock::new(());

/// Waits for this thread's stream when it is dropped, since a test may end having run no layer.
pub(crate) struct Lease<G> {
    _turn: G,
}

pub(crate) fn shared() -> Lease<impl Sized> {
    Lease { _turn: TURNS.read().unwrap_or_else(PoisonError::into_inner) }
}

/// For a test that waits for the whole GPU, which would spoil the capture of another's model.
pub(crate) fn exclusive() -> Lease<impl Sized> {
    Lease { _turn: TURNS.write().unwrap_or_else(PoisonError::into_inner) }
}

impl<G> Deref for Lease<G> {
    type Target = Device;

    fn deref(&self) -> &Device {
        &DEVICE
    }
}

impl<G> Drop for Lease<G> {
    fn drop(&mut self) {
        let _ = DEVICE.synchronize();
    }
}
