//! Copies between the host and packed tensors.

mod block;
mod blocking;
mod completion;
#[cfg(feature = "full")]
mod copy_streams;
#[cfg(feature = "full")]
mod pending;
mod pinned_buffer;
mod span;

pub(super) use self::block::release_pinned_memory;
pub(crate) use self::blocking::{copy_from_host, copy_into_host, copy_to_host};
#[cfg(feature = "full")]
pub(super) use self::copy_streams::CopyStreams;
#[cfg(feature = "full")]
pub use self::{pending::Transfer, pinned_buffer::PinnedBuffer};
