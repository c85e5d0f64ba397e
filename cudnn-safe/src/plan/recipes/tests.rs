use super::*;
use crate::{
    Activation, Conv, Pool,
    backend::{Computation, Operand, Step},
    describe::Policy,
    plan::ConvPass,
};

fn operand(dims: &[usize], layout: Layout, data_type: DataType) -> Operand {
    Operand::new(TensorDesc::new(dims, layout).unwrap(), data_type)
}

fn problem(op: Op, operands: &[Operand]) -> Problem {
    Problem { op, operands: operands.to_vec(), policy: Policy::default() }
}

fn conv(conv: Conv, x: &[usize], w: &[usize], pass: ConvPass) -> Problem {
    let [x, w] = [x, w].map(|dims| operand(dims, Layout::ChannelsLast, DataType::F16));
    let y = Operand::new(conv.output(x.desc, w.desc).unwrap(), DataType::F16);
    let bias = operand(&y.desc.dims()[1..2], Layout::ChannelsLast, DataType::F16);
    let count = if pass == BIASED { 4 } else { 3 };
    problem(Op::Conv(conv, pass), &[x, w, y, bias][..count])
}

const HOPPER: Chip = Chip { architecture: 90, processors: 132 };
const BIASED: ConvPass = ConvPass::Forward { bias: true, residual: false };

#[test]
fn a_usual_layer_is_one_fused_engine_with_no_scratch() {
    let layer = Conv::new().padding(1).activation(Activation::Relu);
    let first = &list(&conv(layer, &[8, 64, 9, 9], &[64, 64, 3, 3], BIASED), HOPPER).unwrap()[0];
    assert!(matches!(first.steps[..], [Step::Engine(_)]), "{first:?}");
    assert_eq!(first.scratch, 0);
}

#[test]
fn a_thin_input_runs_on_our_kernel_where_that_can_run_it() {
    let is_thin = |problem: &Problem, architecture| {
        let recipes = list(problem, Chip { architecture, ..HOPPER }).unwrap();
        format!("{:?}", recipes[0]).contains("ThinConv")
    };
    let layer = |x: &[usize], w: &[usize]| conv(Conv::new().stride(2), x, w, BIASED);
    let mut stem = layer(&[1, 3, 99, 99], &[64, 3, 7, 7]);
    assert!(is_thin(&stem, 80) && !is_thin(&stem, 75));
    stem.policy.require_cudnn = true;
    assert!(!is_thin(&stem, 90));
    for (x, w) in [
        (&[1, 5, 99, 99][..], &[64, 5, 7, 7][..]),
        (&[1, 3, 99, 99], &[12, 3, 7, 7]),
        (&[1, 3, 99, 99], &[64, 3, 11, 11]),
        (&[1, 3, 99], &[64, 3, 7]),
    ] {
        assert!(!is_thin(&layer(x, w), 90), "{x:?} by {w:?}");
    }
}

#[test]
fn keeping_nan_takes_the_activation_out_of_the_engine() {
    let mut problem =
        conv(Conv::new().activation(Activation::Relu), &[1, 8, 9, 9], &[8, 8, 3, 3], BIASED);
    problem.policy.propagate_nan = true;
    for recipe in list(&problem, HOPPER).unwrap() {
        assert!(format!("{:?}", recipe.steps.last()).contains("Activate<f16, Relu"), "{recipe:?}");
    }
}

#[test]
fn cudnn_takes_a_maximum_only_on_request() {
    let x = operand(&[1, 8, 4, 4], Layout::ChannelsLast, DataType::F16);
    let on_cudnn = |pool, require_cudnn| {
        let mut problem = problem(Op::Pool(pool), &[x, x]);
        problem.policy.require_cudnn = require_cudnn;
        let steps = list(&problem, HOPPER).unwrap().into_iter().flat_map(|recipe| recipe.steps);
        steps.filter(|step| !matches!(step, Step::Kernel(_))).count()
    };
    assert_eq!(on_cudnn(Pool::max(1), false), 0);
    assert_eq!((on_cudnn(Pool::max(1), true), on_cudnn(Pool::average(1), false)), (3, 3));
}

#[test]
fn every_form_gives_cudnn_sizes_that_agree() {
    let stem = Conv::new().stride(2).padding(3);
    let convs = [
        (stem, [5, 3, 7, 7]),
        (Conv::new().padding_same().stride([2, 3]), [5, 3, 4, 2]),
        (Conv::new().padding_asymmetric([0, 4], [3, 0]).dilation(2), [5, 3, 2, 3]),
        (Conv::transposed().stride(2).dilation(3).output_padding(2).padding(1), [3, 5, 3, 3]),
        (Conv::transposed().stride(3).padding_same(), [3, 5, 2, 2]),
    ];
    for (description, w) in convs {
        for pass in [BIASED, ConvPass::Data, ConvPass::Filter] {
            let recipes = list(&conv(description, &[2, 3, 11, 12], &w, pass), HOPPER).unwrap();
            assert!(recipes.len() > 2);
            for recipe in recipes {
                let Some(Computation::Conv { axes, x, w, y, .. }) = recipe.computation() else {
                    panic!("{recipe:?}")
                };
                assert_eq!(
                    (x.desc.dims()[1], y.desc.dims()[1]),
                    (w.desc.dims()[1], w.desc.dims()[0])
                );
                for (axis, dim) in axes.iter().zip(2..) {
                    let padded = x.desc.dims()[dim] + axis.before + axis.after;
                    assert_eq!(
                        (padded - axis.reach()) / axis.stride + 1,
                        y.desc.dims()[dim],
                        "{recipe:?}"
                    );
                }
            }
        }
    }
}

#[test]
fn past_two_billion_elements_cudnn_is_refused_and_our_kernels_index_in_64_bits() {
    let dims = [1 << 10, 8, 1 << 9, 1 << 9];
    let error = list(&conv(Conv::new(), &dims, &[8, 8, 1, 1], BIASED), HOPPER).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);
    assert!(error.to_string().contains("dimension 0"), "{error}");

    let x = operand(&dims, Layout::ChannelsLast, DataType::F16);
    let recipes = list(&problem(Op::Pool(Pool::average(1)), &[x, x]), HOPPER).unwrap();
    assert_eq!(recipes.len(), 1);
    assert!(format!("{recipes:?}").contains("Geometry<i64"));
}

/// Compiling also checks that each call lists as many words as its kernel has.
#[cfg(feature = "installed")]
#[test]
fn every_kernel_compiles_for_the_oldest_and_a_recent_gpu() {
    use crate::Softmax;

    let (last, first) = (Layout::ChannelsLast, Layout::ChannelsFirst);
    let mut calls = std::collections::BTreeMap::new();
    for (data_type, layout, architecture) in
        [(DataType::Bf16, first, 75), (DataType::F16, last, 90), (DataType::F64, last, 75)]
    {
        let x = operand(&[4, 8, 64, 64], layout, data_type);
        let other = operand(&[4, 8, 64, 64], layouts(layout)[1], DataType::F32);
        let [each, wide] =
            [data_type, data_type.wide()].map(|element| operand(&[8], layout, element));
        let state = operand(&[1], layout, DataType::F64);
        let mut problems = vec![
            conv(Conv::new().stride(2).padding(3), &[1, 3, 16, 16], &[8, 3, 7, 7], BIASED),
            problem(Op::Activation(Activation::Gelu), &[x, x]),
            problem(Op::ActivationBackward(Activation::GeluTanh), &[x, x, x]),
            problem(Op::Softmax(Softmax::new(1)), &[x, x]),
            problem(Op::ChannelSum, &[x, each]),
            problem(Op::Dropout, &[x, x, x, state]),
            problem(Op::DropoutBackward, &[x, x, x]),
            problem(Op::Add, &[x, each, x]),
            problem(Op::Fill, &[x]),
            problem(Op::Copy, &[x, other]),
            problem(Op::NormTraining, &[x, x, wide, wide, wide, wide, wide, wide]),
            problem(Op::NormBackward { training: true }, &[x, x, wide, wide, wide, x, wide, wide]),
            problem(Op::NormFold(Conv::transposed()), &[x, x, each, wide, wide, wide, wide, each]),
        ];
        for pool in [Pool::max(3).stride(2), Pool::global_max(), Pool::adaptive_average(7)] {
            let y = Operand::new(pool.output(x.desc).unwrap(), data_type);
            problems.extend([
                problem(Op::Pool(pool), &[x, y]),
                problem(Op::PoolBackward(pool), &[x, y, x]),
            ]);
        }
        let recipes = problems
            .iter()
            .flat_map(|problem| list(problem, Chip { architecture, ..HOPPER }).unwrap());
        for step in recipes.chain([noise(&[x])]).flat_map(|recipe| recipe.steps) {
            if let Step::Kernel(call) = step {
                calls.insert(call.to_string(), (call, architecture));
            }
        }
    }
    assert!(calls.len() > 60);
    let failure = |(name, (call, architecture)): (&String, &(crate::backend::KernelCall, u32))| {
        call.compile_for(*architecture).err().map(|error| format!("{name}: {error}"))
    };
    let failures: Vec<_> = calls.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
