//! What the programs in `src/bin` and the benchmark are made of.
//!
//! This package uses only the public API of the other crates, so any part of it can be lifted
//! into another crate. `build.rs` compiles `kernels/`.

pub mod finetune;
#[cfg(feature = "kernels")]
pub mod kernels;
pub mod mnist;
pub mod picture;
pub mod resnet;
#[cfg(feature = "serve")]
pub mod serve;
