//! From a function or a [`Net`](crate::Net) to one CUDA graph.
//!
//! | module | job |
//! |---|---|
//! | [`trace`] | Turns ordinary calls into a net. |
//! | [`passes`] | Rewrite the net, each through a [`Rewriter`](rewriter::Rewriter). |
//! | [`schedule`] | Gives each value a place in memory, and each step a stream. |
//! | [`executable`] | Has the steps [planned](planning), and captures them. This is the first to need a GPU. |
//! | [`specializer`] | Keeps an executable for each set of shapes, which share their [`constants`]. |
//! | [`variants`] | Compiles, with the first set of shapes, the kernels that others would need. |
//! | [`runner`] | Keeps their graphs on one handle, and runs them. |

mod analysis;
mod chain;
mod constants;
mod executable;
mod gradient;
mod interface;
mod layer;
mod model;
mod optimize;
mod options;
mod passes;
mod pattern;
mod planning;
mod profile;
mod rearrangement;
mod rewriter;
mod run;
mod runner;
mod schedule;
mod specializer;
mod trace;
mod variants;
mod views;

#[cfg(feature = "testing")]
pub(crate) use self::run::Eager;
pub use self::{
    model::Model,
    options::CompileOptions,
    profile::StepProfile,
    trace::{Trace, TraceOutput},
};
