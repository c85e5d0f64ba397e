//! Tests that need a GPU. They fail, and do not skip, where there is none.

#[path = "../cases/mod.rs"]
mod cases;
mod threads;

use std::sync::LazyLock;

use candle_core::Device;
use cases::tests_on;

/// Each new device would compile candle's kernels again.
static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::new_cuda(0).unwrap());

/// Waits for this thread's stream when it is dropped, since a test may end with work of candle's alone.
struct Lease;

impl std::ops::Deref for Lease {
    type Target = Device;

    fn deref(&self) -> &Device {
        &DEVICE
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = DEVICE.synchronize();
    }
}

tests_on!(Lease, 3 cases);
