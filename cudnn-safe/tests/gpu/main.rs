//! Tests that need a GPU. They fail, and do not skip, where there is none.

mod attention;
mod blocks;
mod compile;
mod depthwise;
mod elementwise;
mod explicit_gemm;
mod extremes;
mod fixture;
mod graphs;
mod handover;
mod indexing;
mod loss;
mod matmul;
mod misuse;
mod norm;
mod operations;
mod planning;
mod preprocess;
mod reduce;
mod resample;
mod rnn;
mod serving;
mod shape;
mod streams;
mod tensor_cores;
mod tensors;
mod tracing;
mod transfers;
mod unsanitized;
#[cfg(feature = "safetensors")]
mod weights;
