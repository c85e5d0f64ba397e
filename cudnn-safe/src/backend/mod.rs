//! The layer that calls cuDNN, cuBLASLt, NVRTC and the driver, and holds the `unsafe` code.
//!
//! The planner hands it a [`Recipe`](crate::ir::Recipe), which is plain data. A [`Queue`] builds
//! that into a [`Program`], which launches only on operands like those that it was written for.

mod allocation;
mod bindings;
mod building;
mod cache;
mod capture;
mod context;
mod cores;
mod cublas;
mod cudnn;
mod device;
mod disk_cache;
mod exit;
mod foreign_buffer;
mod foreign_work;
mod frozen;
mod guard_bands;
mod handover;
mod kernel;
mod lease;
mod memory;
mod memory_pool;
mod nccl;
mod per_thread;
mod platform;
mod program;
mod queue;
mod recording;
mod retirement;
mod setup;
mod side_stream;
mod stream;
mod symbol;
#[cfg(feature = "full")]
mod task_graph;
mod tensor_ref;
mod timer;
mod tracing;
mod transfer;
mod users;
mod workspace;

#[cfg(feature = "full")]
pub(crate) use self::cores::on_all_cores;
#[cfg(feature = "testing")]
pub(crate) use self::guard_bands::POISON;
#[cfg(all(test, feature = "installed"))]
pub(crate) use self::kernel::Nvrtc;
#[cfg(feature = "full")]
pub(crate) use self::task_graph::{Arena, Task, Work};
#[cfg(feature = "full")]
pub use self::transfer::{PinnedBuffer, Transfer};
pub(crate) use self::{
    cache::Cache,
    cudnn::{Engine, EngineId, EngineNote, Heuristic},
    device::PerContext,
    disk_cache::{CacheFolder, DiskCache},
    exit::{ExitGuard, GuardedDrop, close_before_destructors},
    foreign_buffer::{borrow, borrow_mut},
    handover::{give_slice, take_slice},
    kernel::{TracedKernel, UserKernel, load_together},
    memory::Memory,
    platform::Platform,
    program::Program,
    queue::Queue,
    recording::Replay,
    stream::Stream,
    timer::Timer,
    tracing::{Event, Tracing},
    transfer::{copy_from_host, copy_into_host, copy_to_host},
};
pub use self::{
    foreign_buffer::{Buffer, BufferMut},
    nccl::CommunicatorId,
    tensor_ref::TensorRef,
};
