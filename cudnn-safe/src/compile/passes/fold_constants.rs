//! Works out small constants on the CPU, so that later passes can read them.
//!
//! Work on large ones stays in the net. A model does it once, on the GPU, for all its shapes.

use crate::{
    compile::rewriter::rewrite,
    error::Result,
    ir::{Net, Ports},
    ops::convert::Convert,
    shape::Layout,
};

/// The most elements that an operand of a folded node may have: a vector for each channel of a
/// wide layer, but no filter.
const LARGEST: usize = 1 << 13;

pub(super) fn run(net: &Net) -> Result<Net> {
    rewrite(net, |new, node| {
        let mut operands = node.inputs.values().chain(node.outputs.0.values());
        let arrays = node.inputs.iter().map(|&(port, input)| Some((port, new.array(input)?)));
        let Some(arrays) = arrays.collect::<Option<Ports<_>>>() else { return Ok(()) };
        if node.has_effects() || operands.any(|&operand| new.desc(operand).len() > LARGEST) {
            return Ok(());
        }
        // An array is row-major, so a filter that was given channels last would lose them.
        let layout = new.desc(node.outputs.first()).layout();
        if node.operation.downcast_ref::<Convert>().is_some() && layout == Layout::ChannelsLast {
            return Ok(());
        }
        let descs = node.outputs.0.map(|&output| new.desc(output));
        let results = node.operation.get().reference(&arrays, &descs)?;
        for &(port, output) in node.outputs.0.iter() {
            let folded = new.constant(results[port].convert(new.type_of(output).data_type)?);
            new.replace(output, folded);
        }
        Ok(())
    })
}
