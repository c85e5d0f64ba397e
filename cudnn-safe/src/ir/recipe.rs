//! The steps that run an operation on the GPU.

use super::{
    Base, Buffer, CollectiveCall, Gemm, KernelCall, Operand,
    cudnn::{CudnnGraph, LegacyCall},
};

/// Steps over an operation's operands and scratch memory. At most one of them is a cuDNN graph.
#[derive(Clone, Debug, Default)]
pub(crate) struct Recipe {
    pub(crate) steps: Vec<Step>,
    /// The bytes that its intermediate tensors take.
    pub(crate) scratch_bytes: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    /// It needs an engine, which the planner chooses.
    Cudnn(CudnnGraph),
    Legacy(Box<LegacyCall>),
    Gemm(Box<Gemm>),
    Kernel(KernelCall),
    Collective(CollectiveCall),
}

impl Recipe {
    pub(crate) fn cudnn_graph(&self) -> Option<&CudnnGraph> {
        self.steps.iter().find_map(|step| match step {
            Step::Cudnn(graph) => Some(graph),
            _ => None,
        })
    }

    #[cfg(any(test, feature = "testing"))]
    pub(crate) fn gemms(&self) -> impl Iterator<Item = &Gemm> {
        self.steps.iter().filter_map(|step| match step {
            Step::Gemm(gemm) => Some(&**gemm),
            _ => None,
        })
    }

    pub(crate) fn kernels(&self) -> impl Iterator<Item = &KernelCall> {
        self.steps.iter().filter_map(|step| match step {
            Step::Kernel(call) => Some(call),
            _ => None,
        })
    }

    /// All the memory that its steps are given.
    pub(crate) fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.steps.iter().flat_map(|step| match step {
            Step::Cudnn(graph) => graph.buffers().collect::<Vec<_>>(),
            Step::Legacy(call) => {
                call.tensors().iter().map(|(x, written)| x.buffer(*written)).collect()
            }
            Step::Gemm(gemm) => gemm.buffers().collect(),
            Step::Kernel(call) => call.arguments.buffers().collect(),
            Step::Collective(call) => vec![call.tensor.buffer(true)],
        })
    }

    /// Whether all that its steps are given lies within `operands` or its scratch.
    pub(crate) fn stays_within(&self, operands: &[Operand]) -> bool {
        self.buffers().all(|Buffer { location, bytes, .. }| {
            let room = match location.base {
                Base::Operand(index) => operands.get(index).map(Operand::bytes),
                Base::Scratch => Some(self.scratch_bytes),
                Base::Null => Some(0),
            };
            room.is_some_and(|room| location.offset.saturating_add(bytes) <= room)
        })
    }
}
