//! The operations. Each is whole in its file or its folder: its description, its public calls, its
//! [`Operation`](crate::ir::Operation), and its recipes, kernels and CPU reference.

pub(crate) mod activation;
pub(crate) mod add;
pub(crate) mod assign;
pub(crate) mod attention;
pub(crate) mod batch_norm;
mod channel_sum;
pub(crate) mod concat;
pub(crate) mod conv;
pub(crate) mod convert;
pub(crate) mod ctc;
pub(crate) mod cumsum;
pub(crate) mod dropout;
pub(crate) mod elementwise;
pub(crate) mod embedding;
pub(crate) mod expand;
pub(crate) mod fill;
mod forward;
pub(crate) mod fused;
pub(crate) mod gather;
pub(crate) mod grid_sample;
pub(crate) mod linear;
pub(crate) mod loss;
pub(crate) mod lrn;
pub(crate) mod matmul;
pub(crate) mod nms;
pub(crate) mod norm;
pub(crate) mod pad;
pub(crate) mod permute;
pub(crate) mod pixel_shuffle;
pub(crate) mod pool;
mod rearrange;
pub(crate) mod reduce;
pub(crate) mod reshape;
pub(crate) mod resize;
pub(crate) mod rnn;
pub(crate) mod scale;
mod share;
pub(crate) mod slice;
pub(crate) mod softmax;
#[cfg(test)]
mod tests;
pub(crate) mod tile;
pub(crate) mod top_k;
mod transfer;
pub(crate) mod triangle;
pub(crate) mod user_kernel;
