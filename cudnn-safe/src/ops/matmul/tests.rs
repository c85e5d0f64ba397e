use proptest::prelude::*;

use super::Matmul;
use crate::{
    ir::{DeviceProperties, Gemm, GemmActivation, Operand, Problem, Recipe, Step},
    ops::{
        activation::Activation,
        linear::Linear,
        tests::{
            HOPPER, problems,
            properties::{circumstances, config, size},
            recipes, tensor,
        },
    },
    shape::{DataType, Layout, TensorDesc, TensorType},
};

fn packed(dims: &[usize], data_type: DataType) -> TensorType {
    tensor(dims, Layout::ChannelsFirst, data_type).unwrap()
}

/// The product, and for floats its two gradients.
fn passes(data_type: DataType, a: &[usize], b: &[usize]) -> Vec<Problem> {
    let inputs = [("a", packed(a, data_type)), ("b", packed(b, data_type))];
    problems(Matmul::new(), &inputs, if data_type.is_float() { &["a", "b"] } else { &[] }).unwrap()
}

fn product(a: &[usize], b: &[usize]) -> Problem {
    passes(DataType::F16, a, b).remove(0)
}

/// 768 to 3072 features on 32 times 197 rows, with a bias and a residual.
fn layer(linear: Linear, data_type: DataType) -> Problem {
    let inputs: [(_, &[usize]); 4] = [
        ("x", &[32, 197, 768]),
        ("w", &[3072, 768]),
        ("bias", &[3072]),
        ("residual", &[32, 197, 3072]),
    ];
    let inputs = inputs.map(|(port, dims)| (port, packed(dims, data_type)));
    problems(linear, &inputs, &[]).unwrap().remove(0)
}

fn changed(mut problem: Problem, name: &str, change: impl Fn(Operand) -> Operand) -> Problem {
    let operands = problem.operands.iter();
    let operands = operands.map(|&(port, x)| (port, if port.0 == name { change(x) } else { x }));
    problem.operands = operands.collect();
    problem
}

fn strided(problem: Problem, name: &str, strides: &[usize]) -> Problem {
    let view = |x: Operand| TensorDesc::strided(x.desc.dims(), strides).unwrap();
    changed(problem, name, |x| Operand { desc: view(x), ..x })
}

fn first(problem: &Problem) -> Recipe {
    recipes(problem).remove(0)
}

/// The one call of cuBLASLt's first recipe, which works in place, and the number of kernels after it.
#[track_caller]
fn only_gemm(problem: &Problem) -> (Gemm, usize) {
    let recipe = recipes(problem).into_iter().find(|recipe| recipe.gemms().count() > 0).unwrap();
    match (&recipe.steps[0], recipe.gemms().count(), recipe.scratch_bytes) {
        (Step::Gemm(gemm), 1, 0) => ((**gemm).clone(), recipe.steps.len() - 1),
        _ => panic!("{recipe:?}"),
    }
}

#[test]
fn a_usual_layer_is_one_call_that_reads_both_factors_along_their_sums() {
    let problem = layer(Linear::new().activation(Activation::Relu), DataType::F16);
    let (gemm, kernels) = only_gemm(&problem);
    let expected = "cuBLASLt algorithm 0 for 1 of 3072×6304×768 TN + bias + residual, Relu";
    assert_eq!((gemm.to_string().as_str(), kernels), (expected, 0));
    assert_eq!([gemm.a, gemm.b, gemm.d].map(|matrix| gemm.alignment(matrix)), [16; 3]);
}

#[test]
fn the_library_applies_an_activation_only_if_that_is_the_same_function() {
    use {Activation::*, DataType::*};

    for (activation, data_type, propagate_nan, fused) in [
        (GeluTanh, Bf16, false, Some(GemmActivation::GeluTanh)),
        (GeluTanh, F32, false, None),
        (Gelu, F16, false, None),
        (Relu, F64, false, Some(GemmActivation::Relu)),
        (Relu, F16, true, None),
    ] {
        let mut problem = layer(Linear::new().activation(activation), data_type);
        problem.policy.propagate_nan = propagate_nan;
        let (gemm, kernels) = only_gemm(&problem);
        assert_eq!((gemm.activation, kernels), (fused, usize::from(fused.is_none())), "{problem}");
        assert!(gemm.bias.is_some() && gemm.c.is_some());
    }
}

#[test]
fn an_addend_that_the_library_cannot_take_goes_to_our_kernel_with_all_that_follows_it() {
    let relu = Linear::new().activation(Activation::Relu);
    let fused = |problem| {
        let (gemm, kernels) = only_gemm(&problem);
        assert_eq!(kernels, 1);
        (gemm.bias.is_some(), gemm.c.is_some(), gemm.activation.is_some())
    };
    let usual = || layer(relu, DataType::F16);
    let misaligned = changed(usual(), "bias", |bias| Operand { aligned: false, ..bias });
    assert_eq!(fused(misaligned), (false, true, false));
    assert_eq!(fused(strided(usual(), "bias", &[2])), (false, true, false));
    assert_eq!(fused(strided(usual(), "residual", &[197, 1, 6304])), (true, false, false));
    assert_eq!(fused(strided(usual(), "y", &[197, 1, 6304])), (false, false, false));
    assert_eq!(
        fused(layer(relu.residual_after_activation(true), DataType::F16)),
        (true, false, true)
    );
}

#[test]
fn transposed_sliced_and_broadcast_operands_are_read_in_place() {
    let plain = || product(&[6, 40, 24], &[6, 24, 56]);
    for (problem, expected) in [
        (plain(), "6 of 56×40×24 NN"),
        (strided(plain(), "b", &[1344, 1, 24]), "6 of 56×40×24 TN"),
        (strided(plain(), "a", &[24, 432, 1]), "6 of 56×40×24 NN"),
        (strided(plain(), "y", &[2240, 1, 40]), "6 of 40×56×24 TT"),
        (product(&[2, 3, 40, 24], &[24, 56]), "1 of 56×240×24 NN"),
        (product(&[40, 24], &[6, 24, 56]), "6 of 56×40×24 NN"),
        (product(&[2, 4, 40, 24], &[2, 1, 24, 56]), "2 of 56×160×24 NN"),
        (strided(product(&[24], &[24, 56]), "a", &[5]), "1 of 56×1×24 NT"),
    ] {
        let call = only_gemm(&problem).0.to_string();
        assert!(call.ends_with(expected), "{problem}: {call}");
    }
}

#[test]
fn a_gradient_sums_over_a_broadcast_batch_within_its_one_call() {
    let gradient = passes(DataType::F16, &[2, 4, 40, 24], &[2, 1, 24, 56]).remove(2);
    let (gemm, _) = only_gemm(&gradient);
    assert_eq!((gemm.batch, gemm.sizes()), (2, [56, 24, 160]));
}

#[test]
fn heads_are_read_in_place_by_a_few_calls_and_copied_rather_than_by_many() {
    let scores = |batch: usize, heads: usize| {
        let (row, problem) =
            (heads * 64, product(&[batch, heads, 50, 64], &[batch, heads, 64, 50]));
        strided(strided(problem, "a", &[50 * row, 64, row, 1]), "b", &[50 * row, 64, 1, row])
    };
    let shape = |recipe: Recipe| (recipe.gemms().count(), recipe.scratch_bytes > 0);
    assert_eq!(shape(first(&scores(1, 12))), (1, false));
    assert_eq!(shape(first(&scores(2, 12))), (2, false));
    let mut many = scores(32, 12);
    assert_eq!(shape(first(&many)), (1, true));
    many.policy.workspace_limit = 0;
    assert_eq!(shape(first(&many)), (12, false));
}

#[test]
fn the_heuristic_is_told_the_alignment_of_every_column() {
    let problem = strided(product(&[3, 8, 8], &[3, 8, 8]), "a", &[100, 8, 1]);
    let problem =
        changed(strided(problem, "y", &[80, 10, 1]), "b", |b| Operand { aligned: false, ..b });
    let (gemm, _) = only_gemm(&problem);
    assert_eq!([gemm.a, gemm.b, gemm.d].map(|matrix| gemm.alignment(matrix)), [2, 8, 4]);
}

#[test]
fn logits_of_four_billion_elements_and_their_gradients_stay_on_the_library() {
    for problem in passes(DataType::Bf16, &[32_768, 4096], &[4096, 128_256]) {
        assert!((2..=4).contains(&first(&problem).gemms().count()), "{problem}");
    }
    assert_eq!(first(&product(&[100_000, 4, 4], &[100_000, 4, 4])).gemms().count(), 2);
}

#[test]
fn a_gpu_that_lacks_a_half_type_multiplies_in_exact_f32() {
    let types = |data_type, architecture| {
        let mut problem = passes(data_type, &[8, 8], &[8, 8]).remove(0);
        problem.policy.tf32 = true;
        let (recipes, _) = problem.recipes(DeviceProperties { architecture, ..HOPPER }).unwrap();
        Vec::from_iter(
            recipes.iter().flat_map(Recipe::gemms).map(|gemm| (gemm.data_type, gemm.tf32)),
        )
    };
    assert_eq!(types(DataType::Bf16, 75), [(DataType::F32, false)]);
    assert_eq!(types(DataType::F16, 52), [(DataType::F16, false), (DataType::F32, false)]);
    assert_eq!(types(DataType::F32, 80), [(DataType::F32, true)]);
}

#[test]
fn tuning_tries_every_rank() {
    let mut problem = product(&[8, 8], &[8, 8]);
    problem.policy.tuning_budget = std::time::Duration::from_secs(1);
    let recipes = recipes(&problem);
    assert!(recipes.iter().flat_map(Recipe::gemms).map(|gemm| gemm.rank).eq(0..Gemm::RANKS));
}

/// Problems that reach each kernel.
pub(in crate::ops) fn samples() -> Vec<Problem> {
    let products = [&[64, 64][..], &[64]].map(|b| passes(DataType::Bf16, &[64, 64], b).remove(0));
    products.into()
}

#[cfg(feature = "installed")]
#[test]
fn the_kernels_compile() {
    use crate::ops::tests::compilation::assert_kernels_compile;

    assert_kernels_compile(&samples(), 75);
    let others = [
        passes(DataType::F64, &[2, 1, 64, 64], &[1 << 20, 64, 64]).remove(0),
        passes(DataType::I64, &[64, 64], &[64, 64]).remove(0),
        passes(DataType::Bool, &[64], &[64]).remove(0),
    ];
    assert_kernels_compile(&others, 90);
}

/// No call is past the library's limits, or has columns that overlap.
fn assert_within_limits(problem: &Problem) {
    for gemm in recipes(problem).iter().flat_map(Recipe::gemms) {
        assert!((1..=Gemm::MAX_BATCH).contains(&gemm.batch), "{gemm:?}");
        for x in [gemm.a, gemm.b, gemm.d] {
            let span = (gemm.batch - 1) * x.batch_stride + (x.columns - 1) * x.leading + x.rows;
            assert!(x.leading >= x.rows && span <= Gemm::MAX_SPAN, "{gemm:?}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..config() })]

    #[test]
    fn a_product_is_refused_by_name_or_stays_inside_its_buffers(
        given in circumstances(),
        batch in prop::collection::vec((size(), 0..4), 0..=6),
        [m, n, k] in prop::array::uniform3(size()),
        [transpose_a, transpose_b] in any::<[bool; 2]>(),
        [a_is_vector, b_is_vector] in prop::array::uniform2(prop::bool::weighted(0.15)),
    ) {
        let factor = |side, outer, inner_first, is_vector| {
            let leading = batch.iter().map(|&(size, kind)| if kind == side { 1 } else { size });
            let matrix = if inner_first { [k, outer] } else { [outer, k] };
            given.tensor(&if is_vector { vec![k] } else { leading.chain(matrix).collect() })
        };
        let passes = (|| {
            let a = factor(0, m, transpose_a, a_is_vector)?;
            let b = factor(1, n, !transpose_b, b_is_vector)?;
            let matmul = Matmul::new().transpose_a(transpose_a).transpose_b(transpose_b);
            problems(matmul, &[("a", a), ("b", b)], &["a", "b"])
        })();
        passes.iter().flatten().for_each(assert_within_limits);
        given.check(passes);
    }

    #[test]
    fn a_layer_is_refused_by_name_or_stays_inside_its_buffers(
        given in circumstances(),
        leading in prop::collection::vec(size(), 0..=4),
        [outputs, inputs] in prop::array::uniform2(size()),
        [bias, residual, late] in any::<[bool; 3]>(),
    ) {
        let linear = Linear::new().activation(Activation::Relu).residual_after_activation(late);
        let rows = |features| given.tensor(&[&leading[..], &[features]].concat());
        given.check((|| {
            let mut operands = vec![("x", rows(inputs)?), ("w", given.tensor(&[outputs, inputs])?)];
            operands.extend(bias.then_some(("bias", given.tensor(&[outputs])?)));
            operands.extend(residual.then_some(("residual", rows(outputs)?)));
            problems(linear, &operands, &["x", "w", "bias"])
        })());
    }
}
