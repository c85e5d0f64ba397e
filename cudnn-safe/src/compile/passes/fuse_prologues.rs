//! Moves elementwise work into the convolution after it, where a kernel of ours can do it as it
//! reads: an image's cast, normalisation and change of layout into the first layer, and a norm, an
//! activation or a gate into a 1×1 layer.

use crate::{
    compile::{
        chain::Chain,
        pattern::port::W,
        rewriter::{Rewriter, rewrite},
    },
    error::Result,
    ir::{Net, Value, elementwise::max_lanes, port::X},
    ops::{
        conv::{BEFORE, Conv, ConvOfExpr},
        convert::Convert,
    },
    shape::{Layout, TensorDesc},
};

/// Work before a transposition, the transposition, and work after it.
const MOST_NODES: usize = 3;

/// A 1×1 layer does the work again for every 128 of its outputs. Cheap work is worth that up to here.
const MOST_OUTPUTS: usize = 512;

pub(super) fn run(net: &Net) -> Result<Net> {
    rewrite(net, |new, node| {
        if let Some(&conv) = node.operation.downcast_ref::<Conv>()
            && let (x, w) = (node.inputs[X], new.desc(node.inputs[W]))
            && let Some(chain) = prologue(new, conv, x, w)?
        {
            let (prologue, operands) = chain.at_port(BEFORE)?;
            let mut inputs = node.inputs.clone();
            inputs.remove(X);
            inputs.extend(operands);
            let y = new.apply(ConvOfExpr { conv, prologue, x: new.type_of(x) }, inputs)?;
            new.replace(node.outputs.first(), y);
        }
        Ok(())
    })
}

/// The work that `conv` can take over from the nodes that give `input`.
fn prologue(new: &mut Rewriter, conv: Conv, input: Value, w: TensorDesc) -> Result<Option<Chain>> {
    let x = new.type_of(input);
    if conv.is_thin(x, w) && !is_converted_input(new, input) {
        return work_before(new, input, MOST_NODES);
    }
    let has_vectors = x.data_type.is_half()
        && x.desc.is_packed(Layout::ChannelsLast)
        && x.desc.dims()[1].is_multiple_of(max_lanes(x.data_type));
    if !has_vectors || !conv.is_pointwise(x.desc, w) || w.dims()[0] > MOST_OUTPUTS {
        return Ok(None);
    }
    let is_like_input = |operand: &Value| new.type_of(*operand) == x;
    let operands = new.sole_producer(input).map(|node| node.inputs.values().any(is_like_input));
    let chain = if operands == Some(true) { work_before(new, input, 1)? } else { None };
    Ok(chain.filter(|chain| chain.is_cheap() || w.dims()[0] <= MOST_OUTPUTS / 4))
}

/// A model copies its inputs anyway, and that copy converts for nothing.
fn is_converted_input(new: &Rewriter, value: Value) -> bool {
    new.input_of::<Convert>(value).is_some_and(|x| new.producer(x).is_none())
}

/// The elementwise work of up to `nodes` in a row that gives `value`, and nothing else.
fn work_before(new: &mut Rewriter, value: Value, nodes: usize) -> Result<Option<Chain>> {
    let Some(node) = new.sole_producer(value).filter(|_| nodes > 0).cloned() else {
        return Ok(None);
    };
    let Some(mut chain) = Chain::in_any_order(new, &node)? else { return Ok(None) };
    for operand in chain.operands() {
        if new.desc(operand).len() == chain.result.desc.len()
            && let Some(earlier) = work_before(new, operand, nodes - 1)?
        {
            chain = chain.after(operand, &earlier).unwrap_or(chain);
        }
    }
    Ok(Some(chain))
}
