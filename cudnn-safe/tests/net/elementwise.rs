//! Elementwise operations: broadcasting, integers, the edges of each function, and gradients.

use cudnn_safe::{
    Activation, AnyArray, Binary, Clamp, Compare, Conv, DataType, Layout, Net, Storable, Unary,
    Where, dims, net::AnyOperation,
};

use crate::{
    FIRST, apply, array, assert_refused,
    gradients::{check, check_node},
    input,
};

fn vector<T: Storable>(values: &[T]) -> AnyArray {
    array(&[values.len()], values)
}

fn unary<T: Storable>(function: Unary, x: &[T]) -> Vec<T> {
    apply(function, &[("x", vector(x))]).unwrap().to_vec(FIRST)
}

fn binary<T: Storable>(function: Binary, a: &[T], b: &[T]) -> Vec<T> {
    apply(function, &[("a", vector(a)), ("b", vector(b))]).unwrap().to_vec(FIRST)
}

#[test]
fn operands_align_at_their_last_dimensions() {
    let (column, row) = (array(&[2, 1], &[10, 20]), vector(&[1, 2, 3]));
    let sums = apply(Binary::Add, &[("a", column), ("b", row.clone())]).unwrap();
    assert_eq!(sums, array(&[2, 3], &[11, 12, 13, 21, 22, 23]));
    let none = apply(Binary::Add, &[("a", array::<i32>(&[0, 1], &[])), ("b", row.clone())]);
    assert_eq!(none.unwrap().dims(), [0, 3]);
    assert_refused(
        apply(Binary::Add, &[("a", vector(&[1, 2])), ("b", row)]),
        "the shapes [[2], [3]] do not broadcast: dimension 0 would be both 2 and 3",
    );
}

#[test]
fn the_inverse_hyperbolic_functions_of_the_largest_numbers_are_finite() {
    let largest = 710.475_860_073_943_9;
    assert_eq!(unary(Unary::Asinh, &[f64::MAX, f64::MIN]), [largest, -largest]);
    assert_eq!(unary(Unary::Acosh, &[f64::MAX]), [largest]);
}

#[test]
fn the_result_has_the_layout_of_the_larger_operand() {
    let mut net = Net::new();
    let gate = input(&mut net, "gate", DataType::F32, &[2, 8, 1, 1]);
    let x = net.input("x", DataType::F32, dims![2, 8, 4, 4], Layout::ChannelsLast).unwrap();
    let y = net.apply(Binary::Mul, [("a", gate), ("b", x)]).unwrap();
    assert_eq!(net.desc(y).unwrap().unwrap().layout(), Layout::ChannelsLast);
}

#[test]
fn integers_are_exact_wrap_and_never_trap() {
    let large = (1_i64 << 53) + 1;
    assert_eq!(binary(Binary::Add, &[large, i64::MAX], &[2, 1]), [large + 2, i64::MIN]);
    assert_eq!(binary(Binary::Mul, &[200_u8], &[2]), [144]);
    let (a, b) = ([7, -7, 7, 7, i32::MIN], [2, 2, -2, 0, -1]);
    assert_eq!(binary(Binary::Div, &a, &b), [3, -3, -3, 0, i32::MIN]);
    assert_eq!(binary(Binary::Rem, &a, &b), [1, -1, 1, 0, 0]);
    assert_eq!(binary(Binary::Mod, &a, &b), [1, 1, -1, 0, 0]);
    assert_eq!(
        binary(Binary::Pow, &[3_i64, 2, -1, 0], &[39, -1, -3, 0]),
        [3_i64.pow(39), 0, -1, 1]
    );
    assert_eq!(binary(Binary::ShiftLeft, &[1_i8, 1, 1], &[7, 8, -1]), [-128, 0, 0]);
    assert_eq!(binary(Binary::ShiftRight, &[-8, -8, 8], &[1, 99, -1]), [-4, -1, 0]);
    assert_eq!(unary(Unary::Abs, &[-3_i8, i8::MIN]), [3, i8::MIN]);
    assert_eq!(unary(Unary::Round, &[large]), [large]);
    let less = apply(Compare::Less, &[("a", vector(&[large - 1])), ("b", vector(&[large]))]);
    assert_eq!(less.unwrap(), vector(&[true]));
}

#[test]
fn logic_is_bitwise_on_integers() {
    assert_eq!(unary(Unary::Not, &[true, false]), [false, true]);
    assert_eq!(unary(Unary::Not, &[5_u8]), [250]);
    assert_eq!(binary(Binary::Xor, &[true, true], &[true, false]), [false, true]);
    assert_eq!(binary(Binary::And, &[12], &[10]), [8]);
}

#[test]
fn floats_round_to_even_and_keep_nan() {
    assert_eq!(unary(Unary::Round, &[0.5, 1.5, 2.5, -2.5]), [0.0, 2.0, 2.0, -2.0]);
    assert_eq!(binary(Binary::Mod, &[-1.5, 1.5], &[1.0, -1.0]), [0.5, -0.5]);
    let (a, b) = ([f64::NAN, 1.0], [1.0, f64::NAN]);
    let clamped = apply(Clamp::new(0.0, 1.0), &[("x", vector(&a[..1]))]).unwrap().to_vec(FIRST);
    for values in [binary(Binary::Min, &a, &b), binary(Binary::Max, &a, &b), clamped] {
        assert!(values.iter().all(|value| value.is_nan()), "{values:?}");
    }
}

#[test]
fn the_error_function_is_exact_near_zero_and_in_its_tail() {
    let expected = [1.128_379_167_095_512_6e-20, 0.520_499_877_813_046_5, -0.999_999_984_582_742_1];
    for (actual, expected) in unary(Unary::Erf, &[1e-20_f64, 0.5, -4.0]).into_iter().zip(expected) {
        assert!((actual / expected - 1.0).abs() < 2e-15, "{actual} for {expected}");
    }
}

#[test]
fn a_choice_and_a_clamp_take_integers() {
    let inputs = [
        ("condition", array(&[2, 1], &[true, false])),
        ("a", vector(&[1_i64, 2])),
        ("b", array(&[], &[i64::MAX - 1])),
    ];
    assert_eq!(apply(Where, &inputs).unwrap(), array(&[2, 2], &[1, 2, i64::MAX - 1, i64::MAX - 1]));
    let clamp = |min, max| apply(Clamp::new(min, max), &[("x", vector(&[0_u8, 9, 255]))]).unwrap();
    assert_eq!(clamp(5.0, f64::INFINITY), vector(&[5_u8, 9, 255]));
    assert_eq!(clamp(7.0, 3.0), vector(&[3_u8; 3]));
}

#[test]
fn a_type_that_a_function_does_not_take_is_named() {
    let twice = |x: AnyArray| [("a", x.clone()), ("b", x)];
    assert_refused(apply(Unary::Sqrt, &[("x", vector(&[4]))]), "is i32, but must be a floating");
    assert_refused(apply(Binary::Add, &twice(vector(&[true]))), "is bool, but must be a floating");
    assert_refused(apply(Binary::Or, &twice(vector(&[1.0]))), "must be an integer type or bool");
    let mixed = [("a", vector(&[1.0_f32])), ("b", vector(&[1.0_f64]))];
    assert_refused(apply(Compare::Less, &mixed), "`b` of compare is f64, but must be f32");
}

#[test]
fn each_function_of_one_element_gives_its_gradient() {
    use Unary::*;
    let anywhere = [Neg, Abs, Sign, Floor, Exp, Expm1, Erf, Sin, Cos, Atan, Sinh, Cosh, Asinh];
    let in_unit = [Reciprocal, Sqrt, Rsqrt, Cbrt, Log, Log1p, Tan, Asin, Acos, Atanh];
    let domains: [(&[Unary], AnyOperation); 3] = [
        (&anywhere, Activation::Identity.into()),
        (&in_unit, Activation::Sigmoid.into()),
        (&[Acosh], Cosh.into()),
    ];
    for (functions, into_domain) in domains {
        for &function in functions {
            check(&[&[7]], &[], |net, x| {
                let x = net.apply(into_domain.clone(), [("x", x[0])])?;
                net.apply(function, [("x", x)])
            });
        }
    }
    check_node(Clamp::new(-1.0, 0.5), &[("x", &[9])]);
    for activation in [Activation::HardSigmoid, Activation::HardSwish, Activation::Mish] {
        check(&[&[9]], &[], |net, x| {
            let doubled = net.apply(Binary::Add, [("a", x[0]), ("b", x[0])])?;
            net.apply(activation, [("x", doubled)])
        });
    }
}

#[test]
fn the_gradient_of_a_broadcast_operand_is_summed() {
    use Binary::*;
    for function in [Add, Sub, Mul, Div, Rem, Mod, Pow, Min, Max, Atan2, Prelu] {
        check(&[&[2, 1, 3], &[4, 1]], &[], |net, x| {
            let a = if function == Pow { net.apply(Unary::Exp, [("x", x[0])])? } else { x[0] };
            net.apply(function, [("a", a), ("b", x[1])])
        });
    }
    check(&[&[2, 3], &[]], &[], |net, x| {
        let condition = net.apply(Compare::Less, [("a", x[0]), ("b", x[1])])?;
        net.apply(Where, [("condition", condition), ("a", x[0]), ("b", x[1])])
    });
}

#[test]
fn a_gradient_keeps_only_the_inputs_that_it_reads() {
    let mut net = Net::new();
    let [a, b, dy] = ["a", "b", "dy"].map(|name| input(&mut net, name, DataType::F32, &[2]));
    let product = net.apply(Binary::Mul, [("a", a), ("b", b)]).unwrap();
    let y = net.apply(Binary::Add, [("a", product), ("b", b)]).unwrap();
    net.gradients(y, dy, &[a]).unwrap();
    let [_, _, gradient] = net.nodes() else { panic!("{net}") };
    assert_eq!(Vec::from_iter(gradient.inputs()), [("b", b), ("dy", dy)]);
}

#[test]
fn a_residual_can_follow_a_convolutions_activation() {
    let conv = Conv::new().activation(Activation::Relu);
    let inputs =
        [("x", 3.0), ("w", -1.0), ("residual", 1.0)].map(|(p, x)| (p, array(&[1, 1], &[x])));
    assert_eq!(apply(conv, &inputs).unwrap(), array(&[1, 1], &[0.0]));
    assert_eq!(
        apply(conv.residual_after_activation(true), &inputs).unwrap(),
        array(&[1, 1], &[1.0])
    );
    for activation in [Activation::Relu, Activation::Silu] {
        check_node(
            conv.activation(activation).residual_after_activation(true),
            &[("x", &[2, 2, 4]), ("w", &[3, 2, 1]), ("bias", &[3]), ("residual", &[2, 3, 4])],
        );
    }
}
