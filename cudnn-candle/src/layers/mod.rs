//! The layers. Each names an operation of cudnn-safe's, and says when candle can do the same.

mod activation;
pub(crate) mod attention;
pub(crate) mod batch_norm;
pub(crate) mod conv;
pub(crate) mod conv_config;
pub(crate) mod norm;
pub(crate) mod pool;
