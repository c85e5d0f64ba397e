//! The kernels that several operations build on.

pub(crate) mod copy;
pub(crate) mod lines;
pub(crate) mod loops;
pub(crate) mod reduce;
pub(crate) mod sort;
pub(crate) mod team;
pub(crate) mod window;

use super::Source;

/// The random numbers of SplitMix64.
pub(crate) static RANDOM: Source = Source { text: include_str!("random.cuh"), includes: &[] };

/// The threads in a warp.
pub(crate) const WARP: usize = 32;

/// Passing values of any type between the threads of a warp.
pub(crate) static WARP_SHUFFLES: Source = Source { text: include_str!("warp.cuh"), includes: &[] };

/// Means and variances that merge.
pub(crate) static MOMENTS: Source = Source { text: include_str!("moments.cuh"), includes: &[] };

/// Keeping the compiler from unpacking vectors early.
pub(crate) static PACKED: Source = Source { text: include_str!("packed.cuh"), includes: &[] };

/// Sums of exponentials that cannot overflow.
pub(crate) static EXPONENTIALS: Source =
    Source { text: include_str!("exponentials.cuh"), includes: &[] };

/// Copies to shared memory that run in the background.
pub(crate) static ASYNC_COPIES: Source =
    Source { text: include_str!("async_copy.cuh"), includes: &[] };

/// A warp's products on the tensor cores.
pub(crate) static MMA: Source = Source { text: include_str!("mma.cuh"), includes: &[] };
