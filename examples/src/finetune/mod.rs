//! Transfer learning: a pretrained ResNet learns to tell apart the folders of some pictures.
//!
//! `folders` finds the pictures, `loader` decodes them, `classifier` augments them and learns from
//! them on the GPU, and `chart` draws how that went.

#![forbid(unsafe_code)]

pub mod chart;
mod classifier;
mod folders;
mod loader;

pub use self::{
    classifier::{Classifier, Recipe},
    folders::{Folders, Sample},
    loader::{Batch, Loader},
};
