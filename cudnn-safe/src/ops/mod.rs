//! The operations. Each is whole in its file or its folder: its description, its public calls, its
//! [`Operation`](crate::ir::Operation), and its recipes, kernels and CPU reference.

pub(crate) mod activation;
pub(crate) mod add;
pub(crate) mod batch_norm;
mod channel_sum;
pub(crate) mod concat;
pub(crate) mod conv;
pub(crate) mod convert;
mod cuda_slice;
pub(crate) mod dropout;
pub(crate) mod fill;
mod forward;
mod implicit_gemm;
pub(crate) mod pool;
mod rearrange;
pub(crate) mod reduce;
pub(crate) mod reshape;
pub(crate) mod scale;
mod share;
pub(crate) mod softmax;
#[cfg(test)]
mod tests;
mod transfer;

#[cfg(feature = "full")]
pub(crate) mod assign;
#[cfg(feature = "full")]
pub(crate) mod attention;
#[cfg(feature = "full")]
pub(crate) mod collective;
#[cfg(feature = "full")]
pub(crate) mod ctc;
#[cfg(feature = "full")]
pub(crate) mod cumsum;
#[cfg(feature = "full")]
pub(crate) mod elementwise;
#[cfg(feature = "full")]
pub(crate) mod embedding;
#[cfg(feature = "full")]
pub(crate) mod expand;
#[cfg(feature = "full")]
pub(crate) mod fused;
#[cfg(feature = "full")]
pub(crate) mod gather;
#[cfg(feature = "full")]
pub(crate) mod grid_sample;
#[cfg(feature = "full")]
pub(crate) mod linear;
#[cfg(feature = "full")]
pub(crate) mod loss;
#[cfg(feature = "full")]
pub(crate) mod lrn;
#[cfg(feature = "full")]
pub(crate) mod matmul;
#[cfg(feature = "full")]
pub(crate) mod nms;
#[cfg(feature = "full")]
pub(crate) mod norm;
#[cfg(feature = "full")]
pub(crate) mod pad;
#[cfg(feature = "full")]
pub(crate) mod permute;
#[cfg(feature = "full")]
pub(crate) mod pixel_shuffle;
#[cfg(feature = "full")]
pub(crate) mod preprocess;
#[cfg(feature = "full")]
pub(crate) mod resize;
#[cfg(feature = "full")]
pub(crate) mod rnn;
#[cfg(feature = "full")]
pub(crate) mod slice;
#[cfg(feature = "full")]
pub(crate) mod tile;
#[cfg(feature = "full")]
pub(crate) mod top_k;
#[cfg(feature = "full")]
pub(crate) mod triangle;
#[cfg(feature = "full")]
pub(crate) mod user_kernel;
