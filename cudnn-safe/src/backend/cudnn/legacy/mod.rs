//! The calls of cuDNN's legacy API.

mod ctc;
mod descriptor;
mod launch;
mod pooling;
mod rnn;

use std::sync::Arc;

use cudarc::driver::CudaStream;

use self::{
    ctc::CtcPlan,
    launch::{Launch, Plan},
    pooling::PoolingPlan,
    rnn::RnnPlan,
};
use super::{CudnnHandle, idle_handles::RawHandle};
use crate::{backend::bindings::Bindings, error::Result, ir::cudnn::LegacyCall};

/// A call that is ready to launch.
pub(in crate::backend) struct LegacyPlan {
    pub(in crate::backend) call: LegacyCall,
    /// In bytes.
    pub(in crate::backend) workspace: usize,
    plan: Box<dyn Plan>,
    /// The one that it was built with. Any handle of the context may launch it.
    _handle: Arc<RawHandle>,
}

impl LegacyPlan {
    pub(in crate::backend) fn new(handle: &CudnnHandle, call: &LegacyCall) -> Result<Self> {
        let library = handle.library();
        let plan: Box<dyn Plan> = match *call {
            LegacyCall::PoolingForward { ref window, x, y } => {
                Box::new(PoolingPlan::new(library, window, [x, y], None)?)
            }
            LegacyCall::PoolingBackward { ref window, x, y, dy, dx } => {
                Box::new(PoolingPlan::new(library, window, [x, y], Some([dx, dy]))?)
            }
            LegacyCall::Rnn(ref call) => Box::new(RnnPlan::new(handle, call)?),
            LegacyCall::CtcLoss(ref call) => Box::new(CtcPlan::new(handle, call)?),
        };
        Ok(Self {
            call: call.clone(),
            workspace: plan.workspace(),
            plan,
            _handle: handle.keep_alive(),
        })
    }

    /// # Safety
    /// `bindings` holds the call's tensors, and `workspace` its workspace, until the work is done.
    pub(in crate::backend) unsafe fn launch(
        &self,
        handle: &CudnnHandle,
        stream: &CudaStream,
        bindings: Bindings,
        workspace: u64,
    ) -> Result<()> {
        let (library, handle) = (handle.library(), handle.on(stream)?);
        // SAFETY: the caller promises the same.
        unsafe { self.plan.launch(Launch { library, handle, bindings, workspace }) }
    }
}
