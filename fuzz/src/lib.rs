//! A differential fuzzer: `cudnn-safe` on the GPU against its own CPU reference.
//!
//! A [`Case`] is plain data, drawn from a seed. A [`Campaign`] hands cases to child processes,
//! each of which [serves](serve) a batch. A case that fails is shrunk, and printed as a test that
//! calls [`check`].
//!
//! A [`Soak`] runs one small model for a long time instead, as a service would.

mod campaign;
mod case;
mod child;
mod draw;
mod element;
mod exact;
mod expected;
mod failure;
mod node;
mod operand;
mod operation;
mod pattern;
mod placement;
mod region;
mod report;
mod rig;
mod shrink;
mod soak;
mod worker;

pub use self::{
    campaign::Campaign,
    case::Case,
    report::Report,
    soak::Soak,
    worker::{Mode, check, serve},
};
