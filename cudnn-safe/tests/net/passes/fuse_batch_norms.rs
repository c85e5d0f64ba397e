use cudnn_safe::{
    Activation::{self, HardSwish, Relu},
    BatchNorm,
    Binary::Add,
    DataType::F64,
};

use super::{Case, operations};

const PASSES: &[&str] = &["fuse_batch_norms", "fuse_elementwise"];

/// A norm in training, any residual and an activation, with the gradients of the norm's inputs.
fn step(activation: Activation, has_residual: bool) -> Case {
    Case::of(F64, |c| {
        let (dims, vector) = (&[3, 4, 2, 5], &[4]);
        let varying = [c.input(dims), c.input(vector), c.input(vector)];
        let running =
            ["running_mean", "running_variance"].map(|port| (port, c.state(c.noise(vector))));
        let inputs = ["x", "scale", "shift"].into_iter().zip(varying).chain(running);
        let y = c.apply(BatchNorm::new().training(), inputs);
        let y = c.unary(activation, if has_residual { c.binary(Add, y, c.input(dims)) } else { y });
        let dy = c.input(dims);
        let gradients = c.net.borrow_mut().gradients(y, dy, &varying).unwrap();
        gradients.into_iter().for_each(|gradient| c.output(gradient));
        y
    })
}

/// What launches a kernel after the passes.
fn launches(case: &Case) -> Vec<String> {
    operations(&case.optimized(PASSES)).into_iter().filter(|name| name != "reshape").collect()
}

#[test]
fn an_activation_joins_the_norm_in_both_directions() {
    for activation in [Relu, HardSwish] {
        assert_eq!(
            launches(&step(activation, false)),
            ["batch_moments", "fused", "batch_norm_backward"]
        );
    }
}

#[test]
fn with_a_residual_the_gradient_of_the_activation_stays_apart() {
    let left = ["batch_moments", "fused", "activation_backward", "batch_norm_backward"];
    assert_eq!(launches(&step(Relu, true)), left);
}
