//! The operations. Each reads its settings from a case, and is either a [`Node`] of a net or makes
//! its own calls of the reference and the GPU.

mod activation;
mod add;
mod attention;
mod batch_norm;
mod concat;
mod conv;
mod convert;
mod ctc;
mod dropout;
mod elementwise;
mod fold;
mod indexing;
mod layer_norm;
mod loss;
mod matmul;
mod network;
mod pool;
mod preprocess;
mod reduce;
mod resample;
mod rnn;
mod scale;
mod shape;
mod softmax;
mod window;

use anyhow::Result;
use cudnn_safe::{Element, reference::Array};
use serde::Deserialize;

use crate::case::Case;
use crate::node::Node;
use crate::{cpu, gpu};

/// Computes the result of the same case that has the given name.
type Compute<'a> = &'a dyn Fn(&str) -> Result<Array>;

pub(crate) trait Run {
    fn on_reference(&self, job: &cpu::Job) -> Result<Array>;

    fn on_gpu<T: Element>(&self, job: &gpu::Job<T>) -> Result<Array>;

    /// What a result must be, if the case has `listed` for it. They differ where it depends on a
    /// choice that the backend is free to make.
    fn expected(&self, listed: Array, _backend: Compute) -> Result<Array> {
        Ok(listed)
    }
}

/// Lists the operations. A case's `kind` is a variant's name in snake case.
macro_rules! operations {
    ($($variant:ident($type:ty),)*) => {
        #[derive(Deserialize)]
        #[serde(tag = "kind", rename_all = "snake_case")]
        enum Operation {
            $($variant($type),)*
        }

        impl Run for Operation {
            fn on_reference(&self, job: &cpu::Job) -> Result<Array> {
                match self { $(Self::$variant(operation) => operation.on_reference(job),)* }
            }

            fn on_gpu<T: Element>(&self, job: &gpu::Job<T>) -> Result<Array> {
                match self { $(Self::$variant(operation) => operation.on_gpu(job),)* }
            }

            fn expected(&self, listed: Array, backend: Compute) -> Result<Array> {
                match self { $(Self::$variant(operation) => operation.expected(listed, backend),)* }
            }
        }
    };
}

operations! {
    Activation(activation::Activation),
    AdaptivePool(pool::Pool<pool::Adaptive>),
    Add(add::Add),
    BatchNorm(batch_norm::BatchNorm),
    Conv(conv::Conv),
    Convert(convert::Convert),
    Dropout(dropout::Dropout),
    Fold(fold::Fold),
    Pool(pool::Pool<pool::Sliding>),
    Scale(scale::Scale),
    Softmax(softmax::Softmax),
}

/// Lists the operations that are nodes, with kinds as in [`operations`].
macro_rules! nodes {
    ($($variant:ident($type:ty),)*) => {
        /// The node that `case` describes, if its kind is one.
        pub(crate) fn node(case: &Case) -> Result<Option<Box<dyn Node>>> {
            #[derive(Deserialize)]
            #[serde(tag = "kind", rename_all = "snake_case")]
            enum Kind {
                $($variant($type),)*
                #[serde(other)]
                Other,
            }
            Ok(match Kind::deserialize(&case.operation)? {
                $(Kind::$variant(node) => Some(Box::new(node)),)*
                Kind::Other => None,
            })
        }
    };
}

nodes! {
    Attention(attention::Attention),
    Concat(concat::Concat),
    Ctc(ctc::Ctc),
    Elementwise(elementwise::Elementwise),
    Indexing(indexing::Indexing),
    LayerNorm(layer_norm::LayerNorm),
    Loss(loss::Loss),
    Matmul(matmul::Matmul),
    Network(network::Network),
    Preprocess(preprocess::Preprocess),
    Reduce(reduce::Reduce),
    Resample(resample::Resample),
    Rnn(rnn::Rnn),
    Shape(shape::Shape),
}

/// The operation that `case` describes, if it is no [`node`].
pub(crate) fn of(case: &Case) -> Result<impl Run> {
    Ok(Operation::deserialize(&case.operation)?)
}
