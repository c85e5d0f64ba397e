//! The operations. Each says how it is drawn, what it costs, and how it is checked.

mod activation;
mod arithmetic;
mod attention;
mod conv;
mod copy;
mod cost;
mod ctc;
mod elementwise;
mod indexing;
mod layer_norm;
mod loss;
mod matmul;
mod network;
mod norm;
mod pool;
mod preprocess;
mod reduce;
mod resample;
mod rnn;
mod shape;
mod softmax;
mod window;

use std::ops::Deref;

use cudnn_safe::{Layout, Result, reference::Array};
use serde::{Deserialize, Serialize};

pub(crate) use self::cost::{Cost, volume};
use crate::{draw::Draw, element::ElementType, failure::Verdict, rig::Rig};

/// An elementwise kernel addresses a view itself, where most others get a packed copy.
const ELEMENTWISE_VIEW_ODDS: f64 = 0.6;

pub(crate) trait Fuzz {
    fn draw(draw: &mut Draw) -> Self
    where
        Self: Sized;

    fn name(&self) -> &'static str;

    fn cost(&self) -> Cost;

    /// The types that it takes.
    fn elements(&self) -> &'static [ElementType] {
        ElementType::FLOATS
    }

    /// The widest type among its large tensors, if the case's is `element`.
    fn widest_element(&self, element: ElementType) -> ElementType {
        element
    }

    /// The chance that a tensor is drawn as a view, and not packed.
    fn view_odds(&self) -> f64 {
        0.25
    }

    /// Whether it is past a stated limit, so that a result is wrong even if the reference has one.
    fn must_be_refused(&self) -> bool {
        false
    }

    /// Runs it on the GPU and on the reference.
    fn check(&self, rig: &Rig) -> Verdict;

    /// What can be checked of it with no GPU, if anything.
    #[cfg(test)]
    fn rehearse(&self, _: &crate::Case) -> Option<Verdict> {
        None
    }
}

/// Lists the operations, each with how often it is drawn.
macro_rules! operations {
    ($($weight:literal $variant:ident($type:ty),)*) => {
        #[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
        pub(crate) enum Operation {
            $($variant($type),)*
        }

        impl Operation {
            pub(crate) const FAMILIES: &[&str] = &[$(stringify!($variant),)*];

            pub(crate) fn family(&self) -> &'static str {
                match self { $(Self::$variant(_) => stringify!($variant),)* }
            }

            pub(crate) fn draw(draw: &mut Draw) -> Self {
                let choices: &[(u32, fn(&mut Draw) -> Self)] =
                    &[$(($weight, |draw| Self::$variant(Fuzz::draw(draw))),)*];
                draw.weighted(choices)(draw)
            }
        }

        impl Deref for Operation {
            type Target = dyn Fuzz;

            fn deref(&self) -> &Self::Target {
                match self { $(Self::$variant(operation) => operation,)* }
            }
        }
    };
}

operations! {
    50 Conv(conv::Conv),
    22 Pool(pool::Pool),
    5 Activation(activation::Activation),
    6 Softmax(softmax::Softmax),
    6 Norm(norm::Norm),
    1 Fold(norm::Fold),
    2 BiasGradient(conv::BiasGradient),
    7 Arithmetic(arithmetic::Arithmetic),
    9 Copy(copy::Copy),
    10 Attention(attention::Attention),
    14 Elementwise(elementwise::Elementwise),
    10 Indexing(indexing::Indexing),
    8 Loss(loss::Loss),
    3 Ctc(ctc::Ctc),
    14 Matmul(matmul::Matmul),
    10 LayerNorm(layer_norm::LayerNorm),
    14 Reduce(reduce::Reduce),
    9 Resample(resample::Resample),
    6 Rnn(rnn::Rnn),
    10 Shape(shape::Shape),
    3 Preprocess(preprocess::Preprocess),
    6 Network(network::Network),
}

pub(crate) fn absolute(x: &Array) -> Result<Array> {
    let values: Vec<_> = x.values().iter().map(|value| value.abs()).collect();
    Array::new(x.dims(), Layout::ChannelsFirst, &values)
}
