//! A step that all the ranks of a communicator take together.

use super::Region;

/// It works in place, on a packed tensor of `f32` or `f64`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CollectiveCall {
    pub(crate) kind: CollectiveKind,
    pub(crate) tensor: Region,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum CollectiveKind {
    /// Each rank gets the sum over all.
    AllReduce,
    /// Each rank gets rank 0's.
    Broadcast,
}
