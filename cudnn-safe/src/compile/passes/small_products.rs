//! Runs small products as sums of our own, each in one launch with its bias and its activation: the
//! two of a squeeze-and-excitation block, and any of a single row.
//!
//! A library takes one launch for the product, and most activations another. It is also slow on a
//! single row: from 1,280 features to 1,000 a sum takes 2.6 µs, and from 768 cuBLASLt takes 6.1.

use crate::{
    compile::{
        chain::Chain,
        layer::{Kind, Layer},
        pattern::port::W,
        rearrangement::{Rearrangement, reshape},
        rewriter::{Rewriter, rewrite},
    },
    error::Result,
    ir::{Net, Value, elementwise::Expr, port::X},
    ops::{
        pool::Pool,
        reduce::{AFTER, FusedReduce, Reduce},
    },
    shape::{Layout, TensorDesc, TensorType},
};

/// A sum reads the weights again for each sample, so a larger product is left to the tensor cores.
/// MobileNetV3's largest has 7.4 million terms at a batch of 32.
const MOST_TERMS: usize = 1 << 23;

pub(super) fn run(net: &Net) -> Result<Net> {
    rewrite(net, |new, node| {
        let output = node.outputs.first();
        let Some(layer) = Layer::of(node).filter(|layer| is_small_product(new, layer)) else {
            return Ok(());
        };
        let x = layer.inputs[X];
        let layer = if new.desc(x).len() == new.desc(layer.inputs[W]).dims()[1] {
            layer
        } else if let (hidden, rearrangements) = Rearrangement::behind(new, x)
            && let Some(squeeze) = Layer::sole_producer(new, hidden)
            && new.uses(x) == 1
            && is_small_product(new, &squeeze)
            && is_pooled(new, squeeze.inputs[X])
        {
            let hidden = sum(new, &squeeze, new.type_of(hidden))?;
            layer.with(X, rearrangements.iter().try_fold(hidden, |x, step| step.apply(new, x))?)
        } else {
            return Ok(());
        };
        let y = sum(new, &layer, new.type_of(output))?;
        new.replace(output, y);
        Ok(())
    })
}

fn is_pooled(new: &Rewriter, value: Value) -> bool {
    new.producer(Rearrangement::behind(new, value).0).is_some_and(|node| {
        let operation = &node.operation;
        operation.downcast_ref::<Pool>().is_some() || operation.downcast_ref::<Reduce>().is_some()
    })
}

/// Whether it multiplies few enough rows, each of which is whole in row-major order, by a matrix.
fn is_small_product(new: &Rewriter, layer: &Layer) -> bool {
    let Some(&w) = layer.inputs.get(W) else { return false };
    let [x, w] = [layer.inputs[X], w].map(|value| new.desc(value));
    let has_rows = match layer.kind {
        Kind::Conv(conv) => conv.is_pointwise(x, w) && x.spatial().iter().all(|&size| size == 1),
        _ => true,
    };
    let terms = x.len().saturating_mul(w.dims()[0]);
    has_rows && layer.residual.is_none() && (1..=MOST_TERMS).contains(&terms)
}

/// Adds `layer` as a sum, which gives a tensor like `like`.
fn sum(new: &mut Rewriter, layer: &Layer, like: TensorType) -> Result<Value> {
    let [x, w] = [X, W].map(|port| layer.inputs[port]);
    let (outputs, inputs) = (new.desc(w).dims()[0], new.desc(w).dims()[1]);
    let rows = new.desc(x).len() / inputs;
    let (x, w) = (reshape(new, x, &[rows, 1, inputs])?, reshape(new, w, &[outputs, inputs])?);
    let over = TensorDesc::new([rows, outputs, inputs], Layout::ChannelsFirst)?;
    let output =
        TensorType { desc: TensorDesc::new([rows, outputs], Layout::ChannelsFirst)?, ..like };

    let terms = Chain::new(Expr::Tensor(x) * Expr::Tensor(w), TensorType { desc: over, ..like });
    let biased = layer.bias.into_iter().fold(Expr::Fused, |sum, bias| sum + Expr::Tensor(bias));
    let (epilogue, bias) = Chain::new(layer.activation.expr(biased), output).at_port(AFTER)?;
    let (terms, mut operands) = terms.at_port(X)?;
    operands.extend(bias);
    let reduce = Reduce::sum().over(&[2]);
    let y =
        new.apply(FusedReduce { reduce, terms, over, epilogue: Some(epilogue), output }, operands)?;
    reshape(new, y, like.desc.dims())
}
