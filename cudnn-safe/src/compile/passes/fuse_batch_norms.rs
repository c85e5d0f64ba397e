//! Fuses the batch norms of a training step with their activations.
//!
//! Forward, a norm becomes its statistics and elementwise work, which later takes in the residual and
//! the activation. Backward, it works out the activation's input again from its own, so that
//! neither that nor its gradient is ever stored.

use crate::{
    compile::{
        pattern::port::{MEAN, RUNNING_MEAN, RUNNING_VARIANCE, SCALE, SHIFT, VARIANCE},
        rewriter::{Rewriter, rewrite_with},
    },
    error::Result,
    ir::{
        AnyOperation, Net, NetBuilder, Node, Ports, Value,
        port::{DY, X, Y},
    },
    ops::{
        activation::{Activation, ActivationBackward},
        batch_norm::{BatchMoments, BatchNorm, BatchNormBackward, BatchNormTraining},
    },
};

pub(super) fn run(net: &Net) -> Result<Net> {
    rewrite_with(net, split, |new, node| {
        if let Some((fused, inputs)) = with_activation(new, node) {
            let outputs = new.add_node(AnyOperation::new(fused), inputs)?;
            node.outputs
                .0
                .values()
                .zip(outputs.values())
                .for_each(|(&old, &y)| new.replace(old, y));
        }
        Ok(())
    })
}

fn split(
    new: &mut Rewriter,
    operation: &AnyOperation,
    inputs: Ports<Value>,
) -> Result<Ports<Value>> {
    let Some(training) = operation.downcast_ref::<BatchNormTraining>() else {
        return new.add_node(operation.clone(), inputs);
    };
    let of = |ports: [_; 3]| Ports::from(ports.map(|port| (port, inputs[port])));
    let statistics = AnyOperation::new(BatchMoments(training.clone()));
    let statistics = new.add_node(statistics, of([X, RUNNING_MEAN, RUNNING_VARIANCE]))?;
    let weights = of([X, SCALE, SHIFT])
        .with(RUNNING_MEAN, statistics[MEAN])
        .with(RUNNING_VARIANCE, statistics[VARIANCE]);
    let mut outputs = Ports::from([(Y, new.apply(training.0, weights)?)]);
    outputs.extend(statistics);
    Ok(outputs)
}

/// The norm's gradient `node`, together with that of the activation after the norm.
fn with_activation(new: &Rewriter, node: &Node) -> Option<(BatchNormBackward, Ports<Value>)> {
    let mut backward = node.operation.downcast_ref::<BatchNormBackward>()?.clone();
    let gradient = new.sole_producer(node.inputs[DY])?;
    let &ActivationBackward(activation) = gradient.operation.downcast_ref()?;
    // A ReLU's gradient is given the ReLU's output.
    let given = gradient.inputs[X];
    let before = new
        .made_by::<Activation>(given)
        .filter(|(function, _)| (**function, activation) == (Activation::Relu, Activation::Relu));
    let (&norm, forward) =
        new.made_by::<BatchNorm>(before.map_or(given, |(_, inputs)| inputs[X]))?;
    let shared = [(X, X), (SCALE, SCALE), (RUNNING_MEAN, MEAN), (RUNNING_VARIANCE, VARIANCE)];
    let is_same = norm == backward.norm
        && node.inputs.get(SHIFT).is_none()
        && shared.iter().all(|&(theirs, ours)| forward[theirs] == node.inputs[ours]);
    backward.activation = activation;
    let mut inputs = node.inputs.clone().with(SHIFT, forward[SHIFT]);
    inputs.remove(DY);
    is_same.then(|| (backward, inputs.with(DY, gradient.inputs[DY])))
}
