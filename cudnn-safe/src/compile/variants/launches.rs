//! What a net launches.

use std::{collections::HashSet, iter};

use super::resize::Resizable;
use crate::{
    compile::{
        CompileOptions,
        analysis::{find_constants, is_constant},
        interface::{Named, input_types, output_types},
        schedule::{Buffer, Place, Placement, WRITE_IN_PLACE, place},
    },
    error::Result,
    ir::{
        AnyOperation, DeviceProperties, Net, NetBuilder, Node, Operand, Policy, Problem,
        port::{X, Y},
    },
    ops::{convert::Convert, user_kernel::KernelNode},
    shape::TensorType,
};

/// The steps of a run, and the copies of its inputs and outputs. An image may come in either layout.
pub(in crate::compile) fn of_run(
    placement: &Placement,
    [inputs, outputs]: [&Named<TensorType>; 2],
    policy: Policy,
) -> Vec<Resizable> {
    let varies = |place: &Place| matches!(placement.buffers[place.buffer], Buffer::Working(_));
    let ours = placement.steps.iter().filter(|step| !step.operation.is::<KernelNode>());
    let steps = ours.map(|step| Resizable {
        problem: step.problem(policy).0,
        varies: step.map(varies).values().copied().collect(),
    });
    let copy = |from: Operand, to: Operand| {
        let operation = AnyOperation::new(Convert::new(to.data_type, to.desc.layout()));
        let problem = Problem { operation, operands: [(X, from), (Y, to)].into(), policy };
        Resizable { problem, varies: vec![true; 2] }
    };
    let copies_in = placement.inputs.iter().flat_map(|(name, x)| {
        let TensorType { desc, data_type } = inputs[name];
        let given = |layout| TensorType { desc: desc.packed(layout), data_type };
        let is_image = matches!(desc.dims(), [_, ..=4, _, _]);
        let layouts = desc.layout().then_other().into_iter().take(if is_image { 2 } else { 1 });
        Vec::from_iter(layouts.map(|layout| copy(given(layout).into(), x.operand())))
    });
    let copies_out =
        placement.outputs.iter().map(|(name, y)| copy(y.operand(), outputs[name].into()));
    steps.chain(copies_in).chain(copies_out).collect()
}

/// All that a net launches once it is optimised: for its constants, and then in each run.
pub(super) fn of_net(
    net: &Net,
    options: &CompileOptions,
    policy: Policy,
    device: DeviceProperties,
) -> Result<Vec<Resizable>> {
    let (types, net) = ([&input_types(net)?, &output_types(net)?], net.optimize(options)?);
    let constants = find_constants(&net);
    let launch = |node: &Node| {
        let operands = node.inputs.iter().chain(node.outputs.0.iter());
        let operands = operands.map(|&(port, x)| Ok((port, net.tensor_type(x)?.into())));
        let (operation, _) = node.operation.split_scalars();
        let problem = Problem { operation, operands: operands.collect::<Result<_>>()?, policy };
        Ok(Resizable { varies: vec![false; problem.operands.as_slice().len()], problem })
    };
    let nodes = net.nodes().iter().filter(|node| is_constant(node, &constants));
    let mut launches = nodes.map(launch).collect::<Result<Vec<_>>>()?;
    // Whether a step writes in place depends on its kernel, and so on its size.
    for options in [options, &options.clone().skip(WRITE_IN_PLACE)] {
        launches.extend(of_run(&place(&net, options, policy, device)?, types, policy));
    }
    Ok(launches)
}

/// The distinct launches of `nets` that depend on the shapes.
///
/// A constant may do so too, as a mask or a table of positions does, unless all the nets have one of
/// its shape. A launch that reads such a constant comes twice: with it fixed, and with it varying.
pub(super) fn that_vary(nets: &[Vec<Resizable>]) -> Vec<Resizable> {
    let dims = |x: &Operand| x.desc.dims().to_vec();
    let constants = |net: &Vec<Resizable>| -> HashSet<_> {
        let operands =
            net.iter().flat_map(|step| iter::zip(step.problem.operands.values(), &step.varies));
        operands.filter(|(_, varies)| !**varies).map(|(x, _)| dims(x)).collect()
    };
    let weights = nets.iter().map(constants).reduce(|all, own| &all & &own).unwrap_or_default();
    let with_constants = |Resizable { problem, varies }: &Resizable| {
        let operands = iter::zip(problem.operands.values(), varies);
        let varies = operands.map(|(x, &varies)| varies || !weights.contains(&dims(x))).collect();
        Resizable { problem: problem.clone(), varies }
    };
    let mut seen = HashSet::new();
    let launches =
        nets.iter().flatten().flat_map(|launch| [launch.clone(), with_constants(launch)]);
    launches.filter(|launch| launch.varies.contains(&true) && seen.insert(launch.clone())).collect()
}
