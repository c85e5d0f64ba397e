//! cuDNN: its handle, and the stages from a graph to an engine to a launch.

mod descriptor;
mod engine;
mod execution_plan;
mod handle;
mod idle_handles;
mod legacy;
mod nodes;
mod status;

pub(crate) use self::engine::{Engine, EngineId, EngineNote, Heuristic, OperationGraph};
pub(super) use self::{
    execution_plan::ExecutionPlan, handle::CudnnHandle, idle_handles::IdleHandles,
    legacy::LegacyPlan,
};
