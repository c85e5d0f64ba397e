//! CUDA kernels: ours, from source to launch, and those that users bring.

mod launch;
mod loader;
mod nvrtc;
mod user;

pub(super) use self::launch::Kernel;
#[cfg(all(test, feature = "installed"))]
pub(crate) use self::nvrtc::Nvrtc;
pub(crate) use self::user::{TracedKernel, UserKernel};
