//! Puts the half-precision convolutions of a net, and their gradients, in channels last, where the
//! tensor cores are.
//!
//! A result takes the layout of its input, so one conversion at the start of a run of convolutions
//! serves all of it, and a permutation to or from rows of channels becomes a view. Weights are
//! converted once, since they are constant.

use std::collections::{HashMap, HashSet};

use crate::{
    compile::{
        pattern::port::W,
        rewriter::{Rewriter, rewrite},
    },
    error::Result,
    ir::{Net, NetBuilder, Node, Ports, Value, port::X},
    ops::{
        conv::{Conv, channels_last_pass},
        convert::Convert,
        permute::Permute,
    },
    shape::{Layout, TensorDesc},
};

pub(super) fn run(net: &Net) -> Result<Net> {
    let mut pass = Layouts::default();
    rewrite(net, |new, node| pass.visit(new, node))
}

#[derive(Default)]
struct Layouts {
    /// The values that have channels last because they come from a convolution, and not because
    /// some matrix was transposed.
    feature_maps: HashSet<Value>,
    converted: HashMap<Value, Value>,
}

impl Layouts {
    fn visit(&mut self, new: &mut Rewriter, node: &Node) -> Result<()> {
        let y = new.type_of(node.outputs.first());
        let conv = channels_last_pass(&node.operation).filter(|_| y.data_type.is_half());
        let is_conv = conv.is_some();
        if !is_conv && !node.inputs.values().any(|input| self.feature_maps.contains(input)) {
            return Ok(());
        }
        // A conversion names a layout, even if it is only there to change the type.
        if node.operation.downcast_ref::<Convert>().is_some()
            && new.data_type(node.inputs[X]) != y.data_type
        {
            let converted = self.channels_last(new, node.outputs.first())?;
            new.replace(node.outputs.first(), converted);
            self.feature_maps.insert(converted);
            return Ok(());
        }
        // The other tensors of a sum or a concatenation join the feature map.
        let operation = node.operation.get();
        let operands = node.inputs.iter().chain(node.outputs.0.iter());
        let operands = operands.map(|&(port, value)| (port, new.type_of(value))).collect();
        let joins = operation.elementwise(&operands).is_some()
            || operation.parts(&node.inputs.map(|&x| new.desc(x)), y.desc).is_some();
        let is_map =
            |input: &Value| self.feature_maps.contains(input) && has_both(new.desc(*input));
        let leads = node.inputs.values().any(is_map) && node.inputs.as_slice().len() > 1;

        let mut outputs = node.outputs.0.clone();
        if is_conv || (joins && leads) {
            let inputs: Ports<_> = node.inputs.try_map(|&input| match new.desc(input).rank() {
                _ if is_depthwise_filter(new, node, input) => self.by_taps(new, input),
                rank if rank == y.desc.rank() => self.channels_last(new, input),
                _ => Ok(input),
            })?;
            let operation = conv.unwrap_or_else(|| node.operation.clone());
            if inputs != node.inputs || operation != node.operation {
                let converted = new.add_node(operation, inputs)?;
                outputs.values().zip(converted.values()).for_each(|(&old, &y)| new.replace(old, y));
                outputs = converted;
            }
        }
        let is_last = |output: &&Value| new.desc(**output).layout() == Layout::ChannelsLast;
        self.feature_maps.extend(outputs.values().filter(is_last));
        Ok(())
    }

    /// A depthwise filter with each tap's channels together, as those of a pixel are.
    fn by_taps(&mut self, new: &mut Rewriter, w: Value) -> Result<Value> {
        let image = new.apply(Permute::transpose(0, 1), [(X, w)])?;
        let image = self.channels_last(new, image)?;
        new.apply(Permute::transpose(0, 1), [(X, image)])
    }

    fn channels_last(&mut self, new: &mut Rewriter, value: Value) -> Result<Value> {
        let tensor = new.type_of(value);
        if tensor.desc.rank() < 3 || tensor.desc.layout() == Layout::ChannelsLast {
            return Ok(value);
        }
        if let Some(&converted) = self.converted.get(&value) {
            return Ok(converted);
        }
        // A conversion of the type can change the layout on the way.
        let is_convert = |node: &&Node| node.operation.downcast_ref::<Convert>().is_some();
        let source = new.producer(value).filter(is_convert).map_or(value, |node| node.inputs[X]);
        let converted =
            new.apply(Convert::new(tensor.data_type, Layout::ChannelsLast), [(X, source)])?;
        self.converted.insert(value, converted);
        Ok(converted)
    }
}

/// Whether `input` is the constant filter of a convolution with a group for each of its channels.
fn is_depthwise_filter(new: &Rewriter, node: &Node, input: Value) -> bool {
    let is_depthwise =
        |conv: &Conv| conv.groups > 1 && new.desc(input).dims()[..2] == [conv.groups, 1];
    node.inputs.get(W) == Some(&input)
        && new.is_constant(input)
        && node.operation.downcast_ref().is_some_and(is_depthwise)
}

/// Whether the two layouts differ for it.
fn has_both(desc: TensorDesc) -> bool {
    !desc.packed(Layout::ChannelsLast).is_packed(Layout::ChannelsFirst)
}
