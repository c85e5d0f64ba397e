//! Makes a batch norm with constant weights a product and a sum.
//!
//! Those fold into a layer before them, or else fuse with their neighbours. They stay in the wide
//! type, since the sum cancels most of the product where a mean is far from zero.

use crate::{
    compile::{
        pattern::{
            port::{RUNNING_MEAN, RUNNING_VARIANCE, SCALE, SHIFT},
            require, substitute,
        },
        rewriter::Rewriter,
    },
    error::Result,
    ir::{Net, Port, Value, port::X},
    ops::{
        batch_norm::BatchNorm,
        elementwise::{Binary, Unary},
    },
};

const WEIGHTS: [Port; 4] = [SCALE, SHIFT, RUNNING_MEAN, RUNNING_VARIANCE];

pub(super) fn run(net: &Net) -> Result<Net> {
    substitute(net, multiply_add)
}

fn multiply_add(new: &mut Rewriter, y: Value) -> Option<Value> {
    let (norm, inputs) = new.made_by::<BatchNorm>(y)?;
    let (x, epsilon, weights) = (inputs[X], norm.epsilon.0, WEIGHTS.map(|port| inputs[port]));
    require!(weights.iter().all(|&weight| new.is_constant(weight)));
    let [scale, shift, mean, variance] = weights;
    let wide = new.data_type(scale);

    let epsilon = new.scalar(epsilon, wide)?;
    let radicand = new.binary(Binary::Add, variance, epsilon)?;
    let deviation = new.unary(Unary::Sqrt, radicand)?;
    let slope = new.binary(Binary::Div, scale, deviation)?;
    let correction = new.binary(Binary::Mul, mean, slope)?;
    let offset = new.binary(Binary::Sub, shift, correction)?;
    // An infinite slope would give NaN where the norm gives an infinity.
    require!(new.magnitude(offset)?.is_finite());

    let mut per_channel = new.dims(slope);
    per_channel.resize(new.desc(x).rank() - 1, 1);
    let mut result = new.cast(x, wide)?;
    for (function, vector) in [(Binary::Mul, slope), (Binary::Add, offset)] {
        let vector = new.reshape(vector, &per_channel)?;
        result = new.binary(function, result, vector)?;
    }
    new.cast(result, new.data_type(y))
}
