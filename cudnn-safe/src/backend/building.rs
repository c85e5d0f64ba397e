//! Builds recipes into programs.

use std::sync::Arc;

use super::{
    DiskCache, Engine, Program, Queue,
    cublas::GemmPlan,
    cudnn::{ExecutionPlan, LegacyPlan, OperationGraph},
    kernel::Kernel,
    program::Stage,
};
use crate::{
    error::{Error, ErrorKind, Result},
    ir::{Operand, Ports, Recipe, Step, cudnn::CudnnGraph},
};

impl Queue {
    pub(crate) fn describe(&mut self, graph: &CudnnGraph) -> Result<Arc<OperationGraph>> {
        self.stream().make_ready()?;
        OperationGraph::new(&self.cudnn, graph)
    }

    /// `engine` is one for the recipe's cuDNN graph, with any compiled code that was stored for it.
    pub(crate) fn build(
        &mut self,
        operands: &Ports<Operand>,
        recipe: &Recipe,
        mut engine: Option<(Engine, Option<&[u8]>)>,
        disk: &DiskCache,
    ) -> Result<Arc<Program>> {
        let within = recipe.stays_within(&Vec::from_iter(operands.values().copied()));
        assert!(within, "{recipe:?} reaches outside {operands:?}");
        self.stream().make_ready()?;
        let stage = |step: &Step| {
            Ok(match step {
                Step::Cudnn(_) => {
                    let missing = || Error::new(ErrorKind::Unsupported, "no engine was chosen");
                    let (engine, compiled) = engine.take().ok_or_else(missing)?;
                    Stage::Cudnn(Box::new(ExecutionPlan::new(&self.cudnn, engine, compiled)?))
                }
                Step::Legacy(call) => Stage::Legacy(Box::new(LegacyPlan::new(&self.cudnn, call)?)),
                Step::Gemm(gemm) => {
                    let plan = GemmPlan::new(&self.cudnn.stream, gemm, recipe.scratch_bytes)?;
                    Stage::Gemm(Box::new(plan))
                }
                Step::Kernel(call) => Stage::Kernel(Kernel::load(self.stream(), call, disk)?),
                Step::Collective(call) => Stage::Collective(*call),
            })
        };
        let stages = recipe.steps.iter().map(stage).collect::<Result<_>>()?;
        let device = &self.stream().device;
        device.retirement.collect();
        Ok(Arc::new(Program::new(operands, stages, recipe.scratch_bytes, device)))
    }

    /// Makes our own kernels in `recipe` ready, so that building it compiles none.
    pub(crate) fn load_kernels(&self, recipe: &Recipe, disk: &DiskCache) -> Result<()> {
        recipe.kernels().try_for_each(|call| Kernel::load(self.stream(), call, disk).map(drop))
    }
}
