//! The ResNet family (He et al., 2015) in half precision, from torchvision's or timm's weights.
//!
//! `architecture` lists the layers that a file must hold, and `network` puts them on the GPU and
//! compiles them for inference. `training` is the same network on parameters that change.

#![forbid(unsafe_code)]

mod architecture;
mod network;
mod training;

pub use self::{
    architecture::{Architecture, ConvShape, DEVIATIONS, Epilogue, MEANS, SIDE},
    network::ResNet,
};
