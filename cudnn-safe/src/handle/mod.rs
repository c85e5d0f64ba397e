//! The handle that everything runs through.

mod cudnn;
mod eager;
mod graph;
mod kernel_launch;
mod options;
mod view;

pub(crate) use self::eager::Prepared;
pub use self::{cudnn::Cudnn, graph::Graph, kernel_launch::KernelLaunch, options::Options};
