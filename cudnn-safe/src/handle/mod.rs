//! The handle that everything runs through.

mod cudnn;
mod eager;
mod graph;
mod kernel_launch;
mod options;
mod per_handle;
mod view;

pub use self::{cudnn::Cudnn, graph::Graph, kernel_launch::KernelLaunch, options::Options};
pub(crate) use self::{eager::Prepared, per_handle::PerHandle};
