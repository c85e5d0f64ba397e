//! What this workspace's tests and fuzzer need to look inside a handle. It is no part of the API.
//!
//! With this feature, `CUDNN_SAFE_TEST_ARCH=61` also makes every handle plan and compile as it
//! would for that compute capability, though still for the GPU that is there.

mod test_net;
mod view;

pub use self::{
    test_net::TestNet,
    view::{AnyView, run_on_views},
};
use crate::{backend::DiskCache, error::Result, handle::Cudnn, plan};

/// Every byte of a guard band, and of new guarded memory. It is a NaN in each floating-point type.
pub const POISON: u8 = crate::backend::POISON;

/// Poisons each allocation from now on, and puts a guard band on either side of it.
pub fn guard_allocations(gpu: &Cudnn) {
    gpu.backend_stream().guard_bands().enable();
}

/// How many guard bands have been written to since the last call: those of the workspace, and of
/// the tensors that were dropped.
pub fn overruns(gpu: &Cudnn) -> usize {
    gpu.lock().queue.drop_workspace();
    gpu.backend_stream().guard_bands().take_overruns()
}

/// The same handle with programs of its own, which no other test on the GPU sees or changes.
pub fn with_own_plans(gpu: &Cudnn) -> Cudnn {
    let mut gpu = gpu.clone();
    gpu.planner = plan::Planner::new().into();
    gpu
}

/// Tunes the latest tunable operation again, and also offers the tuner a quick candidate that
/// only writes zeros.
pub fn tune_with_decoy(gpu: &Cudnn) -> Result<()> {
    gpu.planner.tune_with_decoy(&mut gpu.lock().queue, &DiskCache::open(&gpu.options().cache))
}

/// A way to run the latest operation that has several.
#[derive(Debug)]
pub struct Trial(plan::Trial);

impl Trial {
    /// All of them, with each engine that cuDNN offers and the options allow, faulty or not.
    pub fn all(gpu: &Cudnn) -> Result<Vec<Self>> {
        let trials =
            gpu.planner.trials(&mut gpu.lock().queue, &DiskCache::open(&gpu.options().cache))?;
        Ok(trials.into_iter().map(Self).collect())
    }

    /// The known fault for which the planner passes over it.
    pub fn erratum(&self) -> Option<&'static str> {
        self.0.erratum.map(|erratum| erratum.fault)
    }

    /// Makes the operation run this way from now on. Returns whether it can.
    pub fn adopt(self, gpu: &Cudnn) -> bool {
        gpu.planner.adopt(&mut gpu.lock().queue, &DiskCache::open(&gpu.options().cache), self.0)
    }
}
