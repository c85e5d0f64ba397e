//! [candle](https://github.com/huggingface/candle)'s layers on cuDNN and on cudnn-safe's kernels.
//!
//! This crate has all of `candle_nn`, with its own convolutions and norms in place of candle's. So
//! a model changes only its import:
//!
//! ```
//! use candle_core::{DType, Device, Tensor};
//! use cudnn_candle::{Activation, Conv2dConfig, Module, VarBuilder, conv2d};
//!
//! let device = Device::Cpu; // or `Device::new_cuda(0)?`, with the feature `cuda`
//! let weights = VarBuilder::zeros(DType::F32, &device);
//! let depthwise = Conv2dConfig { padding: 1, groups: 8, ..Default::default() };
//! let layer = conv2d(8, 8, 3, depthwise, weights)?.with_activation(Activation::Relu6);
//! let y = layer.forward(&Tensor::ones((1, 8, 5, 5), DType::F32, &device)?)?;
//! assert_eq!(y.dims(), [1, 8, 5, 5]);
//! # Ok::<(), candle_core::Error>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | convolve | [`Conv1d`], [`Conv2d`], [`Conv3d`], [`ConvTranspose1d`], [`ConvTranspose2d`], [`ConvTranspose3d`] |
//! | normalise | [`BatchNorm`], [`LayerNorm`], [`RmsNorm`], [`GroupNorm`] |
//! | pool and attend | [`Pool`], [`Attention`] |
//! | run a whole network, such as an ONNX file | [`Model`] |
//!
//! The layers read candle's tensors where they lie, give contiguous ones, and take part in its
//! autograd. Off a CUDA device they call candle's own operation or, where candle lacks that or its
//! gradient, cudnn-safe's slow [reference](cudnn_safe::reference).
#![deny(unsafe_code)]

// Each module imports only from those before it in this order:
// types, host, cuda, execute, gradient, call, layers, model.
mod call;
#[cfg(feature = "cuda")]
mod cuda;
mod execute;
mod gradient;
mod host;
mod layers;
mod model;
mod types;

#[doc(no_inline)]
pub use candle_nn::*;
pub use cudnn_safe;

#[cfg(feature = "cuda")]
pub use self::cuda::set_options;
pub use self::{
    layers::{
        attention::Attention,
        batch_norm::{BatchNorm, batch_norm},
        conv::{
            Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d,
            conv_transpose1d, conv_transpose1d_no_bias, conv_transpose2d, conv_transpose2d_no_bias,
            conv_transpose3d, conv_transpose3d_no_bias, conv1d, conv1d_no_bias, conv2d,
            conv2d_no_bias, conv3d, conv3d_no_bias,
        },
        conv_config::Conv3dConfig,
        norm::{
            GroupNorm, LayerNorm, RmsNorm, group_norm, layer_norm, layer_norm_no_bias, rms_norm,
        },
        pool::Pool,
    },
    model::Model,
};

#[cfg(doctest)]
#[doc = include_str!("../../docs/candle.md")]
struct Manual;
