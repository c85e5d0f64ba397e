use cudnn_safe::{
    Activation::{HardSigmoid, Relu, Sigmoid, Silu},
    Binary::Mul,
    Conv,
    DataType::{F16, F32},
    Linear, Pool,
    net::{Reshape, Value},
};

use super::{Case, operations};

const PASS: &[&str] = &["small_products"];

fn gate(c: &Case, pooled: Value) -> Value {
    let inputs = [("x", pooled), ("w", c.weight(&[2, 6, 1, 1])), ("bias", c.weight(&[2]))];
    let hidden = c.apply(Conv::new().activation(Silu), inputs);
    c.apply(Conv::new().activation(Sigmoid), [("x", hidden), ("w", c.weight(&[6, 2, 1, 1]))])
}

/// The nodes that are not views.
fn launches(case: &Case) -> Vec<String> {
    operations(&case.optimized(PASS)).into_iter().filter(|name| name != "reshape").collect()
}

#[test]
fn a_block_of_convolutions_takes_four_launches() {
    let case = Case::of(F16, |c| {
        let x = c.input(&[3, 6, 4, 4]);
        c.binary(Mul, x, gate(c, c.unary(Pool::global_average(), x)))
    });
    assert_eq!(launches(&case), ["pool", "fused_reduce", "fused_reduce", "Mul"]);
}

#[test]
fn so_does_one_of_linear_layers() {
    let case = Case::of(F32, |c| {
        let x = c.input(&[3, 6, 4, 4]);
        let pooled = c.unary(Reshape::new([3, 6]), c.unary(Pool::global_average(), x));
        let hidden =
            c.apply(Linear::new().activation(Relu), [("x", pooled), ("w", c.weight(&[2, 6]))]);
        let inputs = [("x", hidden), ("w", c.weight(&[6, 2])), ("bias", c.weight(&[6]))];
        let gate = c.apply(Linear::new().activation(HardSigmoid), inputs);
        c.binary(Mul, x, c.unary(Reshape::new([3, 6, 1, 1]), gate))
    });
    assert_eq!(launches(&case), ["pool", "fused_reduce", "fused_reduce", "Mul"]);
}

#[test]
fn products_of_several_pixels_or_of_what_was_not_pooled_stay() {
    Case::of(F32, |c| gate(c, c.unary(Pool::average(2), c.input(&[3, 6, 4, 4])))).stays(PASS);
    Case::of(F32, |c| gate(c, c.input(&[3, 6, 1, 1]))).stays(PASS);
}

#[test]
fn a_single_row_takes_one_launch_wherever_it_comes_from() {
    let classifier = |c: &Case, dims: &[usize]| {
        let inputs = [("x", c.input(dims)), ("w", c.weight(&[5, 6])), ("bias", c.weight(&[5]))];
        c.apply(Linear::new().activation(Silu), inputs)
    };
    for dims in [&[6][..], &[1, 6], &[1, 1, 6]] {
        assert_eq!(launches(&Case::of(F16, |c| classifier(c, dims))), ["fused_reduce"]);
    }
    let case = Case::of(F32, |c| gate(c, c.input(&[1, 6, 1, 1])));
    assert_eq!(launches(&case), ["fused_reduce"; 2]);
    Case::of(F16, |c| classifier(c, &[2, 6])).stays(PASS);
}
