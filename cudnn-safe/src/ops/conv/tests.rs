use proptest::prelude::*;

use super::Conv;
use crate::{
    ir::{DeviceProperties, Problem, Recipe, Step},
    ops::{
        activation::Activation,
        tests::{
            HOPPER, problems,
            properties::{axes, circumstances, config, dims, setting, size},
            recipes, tensor,
        },
    },
    shape::{DataType, Layout},
};

fn passes(conv: Conv, x: &[usize], w: &[usize]) -> Vec<Problem> {
    passes_in((Layout::ChannelsLast, DataType::F16), conv, x, w)
}

/// The forward pass with a bias, and the two backward ones.
pub(super) fn passes_in(
    (layout, data_type): (Layout, DataType),
    conv: Conv,
    x: &[usize],
    w: &[usize],
) -> Vec<Problem> {
    let tensor = |dims: &[usize]| tensor(dims, layout, data_type).unwrap();
    let (x, w) = (tensor(x), tensor(w));
    let bias = tensor(&conv.output(x.desc, w.desc).unwrap().dims()[1..2]);
    let mut passes = problems(conv, &[("x", x), ("w", w), ("bias", bias)], &["x", "w"]).unwrap();
    passes.retain(|problem| problem.operation.name().starts_with("conv"));
    assert_eq!(passes.len(), 3);
    passes
}

fn forward(conv: Conv, x: &[usize], w: &[usize]) -> Problem {
    passes(conv, x, w).remove(0)
}

/// Both gradients as explicit products.
pub(in crate::ops) fn samples() -> Vec<Problem> {
    passes_in(
        (Layout::ChannelsFirst, DataType::F32),
        Conv::new().stride(4),
        &[2, 3, 40, 40],
        &[16, 3, 7, 7],
    )
}

#[test]
fn a_long_stride_or_few_channels_make_a_gradient_an_explicit_product() {
    let is_explicit = |problem: &Problem| recipes(problem)[0].gemms().count() == 1;
    assert_eq!(Vec::from_iter(samples().iter().map(is_explicit)), [false, true, true]);
    let upsampling = |stride| {
        forward(Conv::transposed().stride(stride), &[1, 256, 100], &[256, 128, 2 * stride])
    };
    assert_eq!([2, 10].map(upsampling).each_ref().map(is_explicit), [false, true]);
    for filter in [[32, 3, 3, 3], [64, 3, 7, 7]] {
        let stem = passes(Conv::new().stride(2).padding_same(), &[32, 3, 224, 224], &filter);
        assert!(is_explicit(&stem[1]), "{filter:?}");
    }
}

/// The recipes that give cuDNN the convolution.
fn on_cudnn(problem: &Problem) -> Vec<Recipe> {
    recipes(problem).into_iter().filter(|recipe| recipe.cudnn_graph().is_some()).collect()
}

fn fallback(problem: &Problem) -> String {
    format!("{:?}", problem.recipes(HOPPER).unwrap().1)
}

#[test]
fn a_usual_layer_is_one_fused_engine_with_no_scratch() {
    let layer = Conv::new().padding(1).activation(Activation::Relu);
    let first = &recipes(&forward(layer, &[32, 256, 56, 56], &[256, 256, 3, 3]))[0];
    assert!(
        matches!(&first.steps[..], [Step::Cudnn(graph)] if graph.nodes.len() == 3),
        "{first:?}"
    );
    assert_eq!(first.scratch_bytes, 0);
}

#[test]
fn a_thin_input_runs_on_our_kernel_where_that_can_run_it() {
    let is_thin = |problem: &Problem, architecture| {
        let (recipes, _) = problem.recipes(DeviceProperties { architecture, ..HOPPER }).unwrap();
        format!("{:?}", recipes[0]).contains("ThinConv")
    };
    let layer = |x: &[usize], w: &[usize]| forward(Conv::new().stride(2), x, w);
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
        forward(Conv::new().activation(Activation::Relu), &[1, 8, 9, 9], &[8, 8, 3, 3]);
    problem.policy.propagate_nan = true;
    for recipe in on_cudnn(&problem) {
        assert_eq!(recipe.cudnn_graph().unwrap().nodes.len(), 1);
        assert!(format!("{:?}", recipe.steps.last()).contains("Expr_add_relu"), "{recipe:?}");
    }
}

#[test]
fn every_form_gives_cudnn_channels_that_agree() {
    let stem = Conv::new().stride(2).padding(3);
    let convs = [
        (stem, [5, 3, 7, 7]),
        (Conv::new().padding_same().stride([2, 3]), [5, 3, 4, 2]),
        (Conv::new().padding_asymmetric([0, 4], [3, 0]).dilation(2), [5, 3, 2, 3]),
        (Conv::transposed().stride(2).dilation(3).output_padding(2).padding(1), [3, 5, 3, 3]),
        (Conv::transposed().stride(3).padding_same(), [3, 5, 2, 2]),
    ];
    for (conv, w) in convs {
        for recipes in passes(conv, &[2, 3, 11, 12], &w).iter().map(on_cudnn) {
            assert!(recipes.len() > 2);
            for recipe in recipes {
                let node = recipe.cudnn_graph().unwrap().convolution().unwrap();
                assert_eq!(node.x.desc.dims()[1], node.w.desc.dims()[1], "{recipe:?}");
            }
        }
    }
}

#[test]
fn only_a_data_gradient_whose_phases_cudnn_may_miscount_is_also_offered_in_f64() {
    let in_f64 = |dilation| {
        let conv = Conv::new().stride([3, 4]).dilation([1, dilation]);
        let is_f64 = |recipe: &Recipe| {
            recipe.cudnn_graph().unwrap().convolution().unwrap().x.data_type == DataType::F64
        };
        let passes = passes(conv, &[1, 3, 80, 125], &[64, 3, 2, 1]);
        Vec::from_iter(passes.iter().map(|pass| on_cudnn(pass).iter().any(is_f64)))
    };
    assert_eq!(in_f64(2), [false, true, false]);
    assert_eq!(in_f64(3), [false; 3]);
}

#[test]
fn past_two_billion_elements_the_direct_kernel_runs_and_indexes_in_64_bits() {
    let layer = forward(Conv::new(), &[1 << 10, 8, 1 << 9, 1 << 9], &[8, 8, 1, 1]);
    assert!(recipes(&layer).is_empty());
    assert!(fallback(&layer).contains("DirectConv<i64"));
}

#[test]
fn far_padding_strides_and_dilations_never_reach_cudnn() {
    let spread = |step: usize| Conv::new().stride(step).dilation(step).padding(step);
    let far = [(1 << 30) - 8, 1];
    for (conv, x, w) in [
        (
            Conv::new().dilation([4096, 1]).padding([4096, 0]),
            &[1, 256, 2, 4096][..],
            &[8, 256, 3, 1][..],
        ),
        (spread(1 << 29), &[2, 32, 3], &[16, 32, 2]),
        (spread(46_341), &[1, 8, 2], &[8, 8, 2]),
        (Conv::new().stride(far).padding(far), &[2, 16, 5, 4], &[64, 16, 3, 3]),
    ] {
        for mut problem in passes(conv, x, w) {
            assert!(recipes(&problem).is_empty(), "{problem}");
            assert!(fallback(&problem).contains("DirectConv"));
            problem.policy.require_cudnn = true;
            let error = problem.recipes(HOPPER).unwrap_err();
            assert!(error.to_string().contains("past cuDNN's limits"), "{error}");
        }
    }
}

#[test]
fn work_that_is_nearly_all_on_padding_is_left_to_the_direct_kernel() {
    let cropped = Conv::transposed().padding_asymmetric(15_456, 293_463);
    assert!(recipes(&forward(cropped, &[16, 7, 1], &[7, 32, 308_927])).is_empty());
    let flattening = passes(Conv::new(), &[256, 512, 14, 14], &[4096, 512, 14, 14]);
    assert!(flattening.iter().all(|pass| !recipes(pass).is_empty()));
}

#[test]
fn the_dilated_layers_of_real_networks_are_within_cudnns_limits() {
    for (dilation, x, w) in [
        (4096, &[8, 512, 160_000][..], &[512, 512, 3][..]),
        (36, &[16, 2048, 33, 33], &[256, 2048, 3, 3]),
        (128, &[1, 64, 512, 512], &[64, 64, 3, 3]),
    ] {
        for problem in passes(Conv::new().dilation(dilation).padding(dilation), x, w) {
            assert!(!on_cudnn(&problem).is_empty(), "{problem}");
        }
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_convolution_is_refused_by_name_or_stays_inside_its_buffers(
        given in circumstances(),
        [batch, groups, inputs, outputs] in prop::array::uniform4(size()),
        axes in axes(),
        [transposed, bias, residual] in any::<[bool; 3]>(),
    ) {
        let conv = if transposed { Conv::transposed() } else { Conv::new() }
            .groups(groups)
            .stride(setting(&axes, 2))
            .dilation(setting(&axes, 3))
            .padding_asymmetric(setting(&axes, 4), setting(&axes, 5));
        let filter = if transposed { [groups * inputs, outputs] } else { [groups * outputs, inputs] };
        let (x, w) = (dims([batch, groups * inputs], &axes, 0), dims(filter, &axes, 1));
        given.check((|| {
            let (x, w) = (given.tensor(&x)?, given.tensor(&w)?);
            let y = conv.output(x.desc, w.desc)?;
            let mut inputs = vec![("x", x), ("w", w)];
            inputs.extend(bias.then_some(("bias", given.tensor(&y.dims()[1..2])?)));
            inputs.extend(residual.then_some(("residual", given.tensor(y.dims())?)));
            problems(conv.activation(Activation::Relu), &inputs, &["x", "w"])
        })());
    }
}
