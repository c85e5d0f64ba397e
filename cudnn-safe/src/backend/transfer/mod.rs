//! Copies between the host and packed tensors.

mod block;
mod blocking;
mod completion;
mod copy_streams;
mod pending;
mod pinned_buffer;
mod span;

pub(crate) use self::blocking::{copy_from_host, copy_into_host, copy_to_host};
pub(super) use self::{block::release_pinned_memory, copy_streams::CopyStreams};
pub use self::{pending::Transfer, pinned_buffer::PinnedBuffer};
