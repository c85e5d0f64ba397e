//! A recipe with its engine planned and its kernels loaded.

use std::{
    fmt, mem,
    sync::{Arc, Mutex, Once, PoisonError},
};

use cudarc::driver::CudaStream;

use super::{
    EngineId, EngineNote, GuardedDrop, Memory,
    bindings::Bindings,
    close_before_destructors,
    cublas::GemmPlan,
    cudnn::{CudnnHandle, ExecutionPlan, LegacyPlan},
    device::Device,
    kernel::Kernel,
    users::Users,
};
use crate::{
    error::{Result, ensure},
    ir::{Base, CollectiveCall, Location, Operand, Port, Ports},
};

/// Any stream of its context may launch it. Dropping it waits for none of them: its code is
/// [retired](super::retirement).
pub(crate) struct Program {
    operands: Ports<Operand>,
    stages: Vec<Stage>,
    /// The workspace that a library asks for follows this much scratch. The stages share it.
    scratch_bytes: usize,
    /// Its lock also keeps two threads from launching one of the libraries' plans at once.
    users: Mutex<Users>,
    device: Arc<Device>,
    first_launch: Once,
}

/// A step that is ready to launch.
pub(super) enum Stage {
    Cudnn(Box<ExecutionPlan>),
    Legacy(Box<LegacyPlan>),
    Gemm(Box<GemmPlan>),
    Kernel(Kernel),
    Collective(CollectiveCall),
}

impl Program {
    /// The stages are those of a recipe that stays within `operands` and `scratch_bytes`.
    pub(super) fn new(
        operands: &Ports<Operand>,
        stages: Vec<Stage>,
        scratch_bytes: usize,
        device: &Arc<Device>,
    ) -> Self {
        Self {
            operands: operands.clone(),
            stages,
            scratch_bytes,
            users: Mutex::default(),
            device: Arc::clone(device),
            first_launch: Once::new(),
        }
    }

    /// The bytes of workspace that a launch needs.
    pub(crate) fn workspace(&self) -> usize {
        let own = |stage: &Stage| match stage {
            Stage::Cudnn(plan) => plan.workspace,
            Stage::Legacy(plan) => plan.workspace,
            Stage::Gemm(plan) => plan.workspace,
            Stage::Kernel(_) | Stage::Collective(_) => 0,
        };
        self.scratch_bytes.saturating_add(self.stages.iter().map(own).max().unwrap_or(0))
    }

    /// An allowance for the memory that keeping it takes, which the libraries do not report.
    pub(crate) fn bytes(&self) -> usize {
        let kibibytes = |stage: &Stage| match stage {
            Stage::Cudnn(plan) if plan.engine.has(EngineNote::RuntimeCompilation) => 1024,
            Stage::Cudnn(_) => 64,
            Stage::Legacy(_) | Stage::Gemm(_) => 8,
            Stage::Kernel(_) | Stage::Collective(_) => 2,
        };
        (2 + self.stages.iter().map(kibibytes).sum::<usize>()) << 10
    }

    /// Whether it may use memory of cuDNN's handle, so that no two such can run side by side.
    pub(crate) fn borrows_from_handle(&self) -> bool {
        self.stages.iter().any(|stage| matches!(stage, Stage::Legacy(_)))
    }

    pub(crate) fn accepts(&self, operands: &[(Port, &Memory)]) -> bool {
        let given = operands.iter().map(|&(port, memory)| (port, memory.operand()));
        given.eq(self.operands.iter().copied())
    }

    pub(crate) fn engine_id(&self) -> Option<&EngineId> {
        self.plan().map(|plan| &plan.id)
    }

    /// The code that cuDNN compiled for the engine, if it compiled any and can write it out.
    pub(crate) fn compiled_engine(&self) -> Option<Vec<u8>> {
        let compiled = |plan: &&ExecutionPlan| plan.engine.has(EngineNote::RuntimeCompilation);
        self.plan().filter(compiled)?.serialize().ok()
    }

    fn plan(&self) -> Option<&ExecutionPlan> {
        self.stages.iter().find_map(|stage| match stage {
            Stage::Cudnn(plan) => Some(&**plan),
            _ => None,
        })
    }

    /// # Safety
    /// `bindings` has operands that this program [accepts](Self::accepts) and enough workspace, all
    /// valid until the work is done. The work runs on the stream of `handle`: at once, or
    /// from a graph that `stream` captures.
    pub(super) unsafe fn launch(
        &self,
        handle: &CudnnHandle,
        stream: &CudaStream,
        bindings: Bindings,
    ) -> Result<()> {
        ensure!(
            Arc::ptr_eq(&self.device, &handle.stream.device),
            "the plan is of another GPU or CUDA context"
        );
        let mut users = self.users.lock().unwrap_or_else(PoisonError::into_inner);
        users.add(handle.stream.cuda());
        let has_no_plan = |stage: &Stage| matches!(stage, Stage::Kernel(_) | Stage::Collective(_));
        let _turn = (!self.stages.iter().all(has_no_plan)).then_some(users);
        let workspace =
            bindings.address(Location { base: Base::Scratch, offset: self.scratch_bytes });
        // SAFETY: a recipe's steps stay within its operands and its scratch.
        let launched = self.stages.iter().try_for_each(|stage| unsafe {
            match stage {
                Stage::Cudnn(plan) => plan.launch(handle, stream, bindings, workspace),
                Stage::Legacy(plan) => plan.launch(handle, stream, bindings, workspace),
                Stage::Gemm(plan) => plan.launch(stream, bindings, workspace),
                Stage::Kernel(kernel) => kernel.launch(stream, bindings),
                Stage::Collective(call) => {
                    let ranks = handle.stream.communicator();
                    ranks.map_or(Ok(()), |ranks| ranks.launch(call, stream, bindings))
                }
            }
        });
        self.first_launch.call_once(close_before_destructors);
        launched
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let users = self.users.get_mut().unwrap_or_else(PoisonError::into_inner);
        self.device.retirement.retire(GuardedDrop::new(mem::take(&mut self.stages)), users);
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for stage in &self.stages {
            match stage {
                Stage::Cudnn(plan) => {
                    write!(f, "cuDNN engine {} {:?}", plan.id, plan.engine.notes())
                }
                Stage::Legacy(plan) => f.write_str(plan.call.name()),
                Stage::Gemm(plan) => write!(f, "{}", plan.gemm),
                Stage::Kernel(kernel) => write!(f, "{kernel}"),
                Stage::Collective(call) => write!(f, "NCCL's {:?}", call.kind),
            }?;
            f.write_str("; ")?;
        }
        write!(f, "{} bytes of workspace", self.workspace())
    }
}
