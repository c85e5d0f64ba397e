//! What an operation is, how it says to run it, and nets of operations. It is all plain data, and
//! needs no GPU.
//!
//! An [`Operation`] names its operands by [`Port`]. On the GPU it runs as a [`Recipe`], which a
//! [`RecipeBuilder`] writes from cuDNN's graphs and our own kernels. On the CPU it runs on
//! [`AnyArray`]s.

mod builder;
mod collective;
pub(crate) mod cudnn;
pub(crate) mod elementwise;
mod gemm;
mod host;
pub(crate) mod kernels;
mod memory_plan;
#[cfg(feature = "full")]
mod net;
mod operation;
mod policy;
pub(crate) mod port;
mod problem;
mod recipe;
mod scalar;
mod signature;
mod step;

#[cfg(feature = "full")]
pub(crate) use self::net::{Executor, Origin, by_name};
#[cfg(feature = "full")]
pub use self::net::{Net, Node, Outputs, one_node::run};
pub(crate) use self::{
    builder::{RecipeBuilder, RecipeContext},
    collective::{CollectiveCall, CollectiveKind},
    gemm::{Gemm, GemmActivation, Matrix},
    host::{ArrayIdentity, CompensatedSum, Taps, float_dot, try_filled},
    memory_plan::{BlockId, MemoryPlanner},
    operation::{Backward, NetBuilder, Operation, public_operation, run_reference},
    policy::{DeviceProperties, Policy},
    port::{Port, Ports},
    problem::Problem,
    recipe::{Recipe, Step},
    scalar::{Real, Scalar, Scalars},
    signature::{Access, PortRule, Signature, Types},
    step::{
        ALIGNMENT, ArgumentValue, Arguments, BLOCK, Base, Buffer, Code, KernelCall, LaunchShape,
        Location, Operand, Region, Source, cuda_type, index_type,
    },
};
pub use self::{
    host::{AnyArray, Array},
    operation::{AnyOperation, Value},
};
