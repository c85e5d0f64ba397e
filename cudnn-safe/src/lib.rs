//! The layers of neural networks, safe to call, on NVIDIA's cuDNN 9 and cuBLASLt.
//!
//! It builds with no CUDA installed. cuDNN is found when [`Cudnn::new`] runs, and whatever is wrong
//! with the machine comes back as an [`Error`] with the fix in it.
//!
//! ```no_run
//! use cudnn_safe::{Activation, Conv, Cudnn, Layout};
//!
//! let gpu = Cudnn::new(0)?;
//! let x = gpu.upload([1, 3, 32, 32], Layout::ChannelsLast, &[0.5_f32; 3 * 32 * 32])?;
//! let w = gpu.upload([8, 3, 3, 3], Layout::ChannelsLast, &[0.1; 8 * 3 * 3 * 3])?;
//! let b = gpu.upload([8], Layout::ChannelsLast, &[1.0; 8])?;
//! let y = Conv::new().padding(1).activation(Activation::Relu).bias(&b).forward(&gpu, &x, &w)?;
//! println!("{:?}", gpu.download(&y)?);
//! # Ok::<(), cudnn_safe::Error>(())
//! ```
//!
//! | to | use |
//! |---|---|
//! | open a GPU, move data, add, scale and convert | [`Cudnn`], [`Options`] |
//! | hold data | [`Tensor`], [`TensorRef`], [`TensorDesc`] |
//! | reshape, slice, permute and join | the views of [`TensorRef`]; [`Cudnn::concat`] |
//! | convolve, pool, normalise and activate | [`Conv`], [`Pool`], [`BatchNorm`], [`Activation`], [`Softmax`], [`Dropout`] |
//! | serve from many threads | a [`Cudnn`] for each, and one [`SharedTensor`] for all |
//! | cut the cost of a call | [`Conv::plan`], [`Cudnn::record`] |
//! | work with cudarc and your own kernels | [`Cudnn::view`], [`Tensor::from_cuda_slice`], [`Cudnn::kernel`] |
//! | check a result on the CPU | [`reference`](mod@reference) |
//!
//! **The feature `full`** adds the compiler, the other operations and asynchronous copies. It brings no dependency, and
//! is off by default only because it takes time to build.
//!
//! | to | use, with `full` |
//! |---|---|
//! | compile a whole network into one graph, for any number of threads | [`Cudnn::compile`], [`Net::compile`], [`Model`] |
//! | move data without waiting | [`PinnedBuffer`], [`Cudnn::upload_async`], [`Cudnn::download_async`], [`Transfer`] |
//! | hold data of a type that is known only at run time | [`AnyTensor`], [`AnyArray`] |
//! | multiply matrices, attend and recur | [`Linear`], [`Cudnn::matmul`], [`Attention`], [`Rnn`] |
//! | normalise | [`LayerNorm`], [`RmsNorm`], [`GroupNorm`], [`Lrn`] |
//! | compute element by element, with broadcasting | [`Unary`], [`Binary`], [`Compare`], [`Where`], [`Clamp`] |
//! | reduce and select | [`Reduce`], [`ArgReduce`], [`CumSum`], [`TopK`], [`Nms`] |
//! | pad, repeat and rearrange | [`Pad`], [`Cudnn::tile`], [`Triangle`], [`PixelShuffle`] |
//! | index and resample | [`Gather`], [`Scatter`], [`Embedding`], [`Resize`], [`GridSample`] |
//! | turn the bytes of images into a network's input | [`Preprocess`] |
//! | measure a loss | [`CrossEntropy`], [`ElementwiseLoss`], [`CtcLoss`] |
//! | describe a whole network with no GPU, and differentiate it | [`Net`], [`net`] |
//! | read and write safetensors | the module `weights`, with the feature `safetensors`, which turns on `full` |
//!
//! An image's dimensions are always listed as batch, channels, then the spatial ones. Results follow
//! PyTorch's conventions, half-precision types accumulate in `f32`, and `f32` is never rounded to
//! TF32 unless [`Options::tf32`] allows it.
//!
//! # A ViT block
//!
//! The queries, keys and values are views of one projection, and the biases, residuals and GELU go
//! with the linear layers. This block and the next need `full`.
//!
//! ```
#![doc = include_str!("../blocks/vit.rs")]
//! ```
//!
//! # A U-Net block with attention
//!
//! A diffusion model's residual block, and then attention among the pixels. With channels last, the
//! pixels are tokens as they lie.
//!
//! ```
#![doc = include_str!("../blocks/unet.rs")]
//! ```
#![doc = include_str!("../recipes.md")]
#![deny(unsafe_code)]
// Without `full`, parts of the lower layers go unused, and so are not compiled to machine code.
#![cfg_attr(not(feature = "full"), allow(dead_code, unreachable_pub, unused_imports))]
#![cfg_attr(not(feature = "full"), allow(rustdoc::broken_intra_doc_links))]

// Each layer imports only from those before it in this order, which `tests/layers.rs` holds:
// error, shape, ir, backend, plan, tensor, handle, ops, compile, weights.
#[allow(unsafe_code)]
mod backend;
#[cfg(feature = "full")]
mod compile;
mod error;
mod handle;
mod ir;
#[cfg(feature = "full")]
pub mod net;
mod ops;
mod plan;
pub mod reference;
mod shape;
mod tensor;
#[cfg(feature = "testing")]
#[doc(hidden)]
pub mod testing;
#[cfg(feature = "safetensors")]
pub mod weights;

pub use cuda_locate::Version;
pub use cudarc;
pub use half::{bf16, f16};

// Hidden items, here and among the methods, are no part of the API. They serve this project's other
// crates, which therefore require exactly this version.
#[cfg(feature = "full")]
#[doc(hidden)]
pub use self::{backend::CommunicatorId, tensor::AnyTensorViewMut};
pub use self::{
    backend::{Buffer, BufferMut},
    error::{Error, ErrorKind, Result},
    handle::{Cudnn, Graph, KernelLaunch, Options},
    ops::{
        activation::Activation,
        batch_norm::{BatchNorm, BatchNormGradients, BatchNormWeights, BatchStatistics},
        conv::{Conv, ConvPlan, FusedConv},
        dropout::{Dropout, Generator},
        pool::Pool,
        softmax::Softmax,
    },
    shape::{DataType, Element, Layout, Spatial, Storable, TensorDesc},
    tensor::{SharedTensor, Tensor, TensorRef, TensorView, TensorViewMut},
};
#[cfg(feature = "full")]
pub use self::{
    backend::{PinnedBuffer, Transfer},
    compile::{CompileOptions, Model, StepProfile, Trace, TraceOutput},
    ir::{AnyArray, Net},
    ops::{
        attention::{Attention, AttentionGradients, AttentionOutput, MaskedAttention},
        collective::Collective,
        ctc::CtcLoss,
        cumsum::CumSum,
        elementwise::{Binary, Clamp, Compare, Unary, Where},
        embedding::Embedding,
        gather::{Gather, Scatter, ScatterMode},
        grid_sample::{GridPadding, GridSample},
        linear::{FusedLinear, Linear},
        loss::{CrossEntropy, ElementwiseLoss, LossReduction, WeightedCrossEntropy},
        lrn::Lrn,
        nms::{BoxFormat, Nms},
        norm::{FusedNorm, GroupNorm, LayerNorm, NormGradients, RmsNorm},
        pad::Pad,
        pixel_shuffle::PixelShuffle,
        preprocess::Preprocess,
        reduce::{ArgReduce, Reduce},
        resize::{Coordinates, NearestRounding, Resize},
        rnn::{BoundRnn, Rnn, RnnDirection, RnnGradients, RnnOutput},
        top_k::TopK,
        triangle::Triangle,
    },
    shape::{Dim, Index},
    tensor::{AnyTensor, AnyTensorView},
};
