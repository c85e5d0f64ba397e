//! CUDA kernels: ours, from source to launch, and those that users bring.

mod launch;
mod loader;
mod nvrtc;
mod user;

pub(super) use self::launch::Kernel;
pub(crate) use self::loader::load_together;
#[cfg(all(test, feature = "installed"))]
pub(crate) use self::nvrtc::Nvrtc;
pub(crate) use self::user::{TracedKernel, UserKernel};
