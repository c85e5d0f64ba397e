//! NCCL: collectives among processes that each have a GPU.

mod communicator;
mod library;
mod watchdog;

pub(crate) use self::communicator::Communicator;
pub use self::communicator::CommunicatorId;
