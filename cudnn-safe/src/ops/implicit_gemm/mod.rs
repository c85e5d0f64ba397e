//! Convolutions and linear layers of a half type on tensor-core kernels of our own.
//!
//! The libraries are the faster where arithmetic is the bound. These kernels are for the rest: few or
//! unaligned channels, small groups, few pixels, slices, and any prologue or epilogue in one launch.

mod filter_gradient;
mod patches;
mod product;
mod tiles;

pub(super) use self::{
    filter_gradient::FilterGradient,
    patches::{Patches, Workload},
    product::ImplicitGemm,
};
