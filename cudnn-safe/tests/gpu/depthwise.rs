//! The depthwise kernels against the CPU reference, with each tile that tuning could choose.

use cudnn_safe::{
    Activation, Conv, Cudnn, Element, Layout, Result, Tensor, bf16, dims, f16,
    reference::{self, Array},
    testing::{Trial, with_own_plans},
};

use crate::fixture::{Checks, LAYOUTS, assert_close, open, pair, shared};

/// A convolution, whose groups are the input's channels, with its input and its filter.
type Layer = (Conv, &'static [usize], &'static [usize]);

/// Checks the three passes, untuned or with every recipe.
fn check<T: Element>(layout: Layout, (conv, x_dims, w_dims): Layer, every_recipe: bool) {
    let (lease, mut checks, conv) = (shared(), Checks::default(), conv.groups(x_dims[1]));
    let gpu = with_own_plans(&lease);
    let (x, on_x) = pair::<T>(&gpu, x_dims, layout, 1);
    let (w, on_w) = pair::<T>(&gpu, w_dims, layout, 2);
    let output = conv.output(on_x.desc(), on_w.desc()).unwrap();
    let (z, on_z) = pair::<T>(&gpu, output.dims(), layout, 3);
    let (b, on_b) = pair::<T>(&gpu, &output.dims()[1..2], layout, 4);
    let mut pass = |name, run: &dyn Fn() -> Result<Tensor<T>>, expected: Result<Array>| {
        let (case, expected) = ((name, layout, x_dims, w_dims), expected.unwrap());
        checks.close(&gpu, case, run(), &expected);
        let trials = if every_recipe { Trial::all(&gpu).unwrap() } else { Vec::new() };
        for trial in trials {
            let description = format!("{trial:?}");
            if trial.erratum().is_none() && trial.adopt(&gpu) {
                checks.close(&gpu, (case, description), run(), &expected);
            }
        }
    };
    let fused = conv.activation(Activation::LeakyRelu(0.2));
    pass(
        "forward",
        &|| fused.bias(&on_b).residual(&on_z).forward(&gpu, &on_x, &on_w),
        reference::conv(fused, &x, &w, Some(&b), Some(&z)),
    );
    pass(
        "data",
        &|| conv.backward_data(&gpu, on_x.desc(), &on_w, &on_z),
        reference::conv_backward_data(conv, x_dims, &w, &z),
    );
    pass(
        "filter",
        &|| conv.backward_filter(&gpu, &on_x, on_w.desc(), &on_z),
        reference::conv_backward_filter(conv, &x, w_dims, &z),
    );
}

#[test]
fn every_tile_is_right_at_the_edges_of_an_image_and_of_a_sequence() {
    let image: Layer = (Conv::new().padding(1).stride([1, 2]), &[3, 12, 17, 31], &[12, 1, 3, 3]);
    let causal: Layer = (Conv::new().padding_asymmetric(3, 0), &[2, 8, 301], &[8, 1, 4]);
    for layout in LAYOUTS {
        check::<f16>(layout, image, true);
        check::<f32>(layout, causal, true);
    }
}

#[test]
fn windows_of_any_size_and_rank_are_right() {
    let same = Conv::new().padding_same();
    check::<f16>(Layout::ChannelsLast, (same, &[2, 6, 15, 16], &[6, 1, 7, 7]), false);
    check::<bf16>(Layout::ChannelsLast, (same, &[1, 4, 20, 33], &[4, 1, 31, 31]), false);
    check::<f32>(Layout::ChannelsLast, (same.stride(2), &[2, 6, 5, 6, 9], &[6, 1, 3, 3, 3]), false);
    check::<f64>(Layout::ChannelsFirst, (same, &[2, 3, 50], &[3, 1, 40]), true);
}

#[test]
fn strides_and_dilations_are_right_with_and_without_a_common_factor() {
    let spread = |stride: [usize; 2], dilation: [usize; 2]| -> Layer {
        let conv = Conv::new().stride(stride).dilation(dilation).padding_asymmetric([0, 5], 2);
        (conv, &[2, 5, 19, 23], &[5, 1, 3, 2])
    };
    check::<f32>(Layout::ChannelsLast, spread([1, 3], [2, 2]), false);
    check::<f32>(Layout::ChannelsFirst, spread([2, 2], [2, 3]), false);
}

#[test]
fn a_multiplier_is_right_on_either_side() {
    let up = Conv::transposed().stride(2).padding(1).output_padding(1);
    check::<bf16>(Layout::ChannelsLast, (Conv::new(), &[2, 4, 9, 9], &[12, 1, 3, 3]), false);
    check::<f64>(Layout::ChannelsLast, (up, &[2, 3, 5, 6], &[3, 2, 3, 3]), false);
}

#[test]
fn a_long_sum_for_the_filter_is_exact_and_repeats() {
    let (lease, conv, layout) = (shared(), Conv::new().groups(2), Layout::ChannelsLast);
    let gradient = |gpu: Cudnn| {
        let ((_, x), (_, w)) =
            (pair::<f16>(&gpu, &[8, 2, 9000], layout, 1), pair::<f16>(&gpu, &[2, 1, 3], layout, 2));
        let (_, dy) = pair::<f16>(&gpu, &[8, 2, 8998], layout, 3);
        gpu.download(&conv.backward_filter(&gpu, &x, w.desc(), &dy).unwrap()).unwrap()
    };
    assert_eq!(gradient(open()), gradient(open()));
    drop(lease);
    check::<f16>(layout, (conv, &[8, 2, 9000], &[2, 1, 3]), false);
}

#[test]
fn a_filter_that_a_model_has_laid_out_by_taps_is_right() {
    let (gpu, conv, layout) = (shared(), Conv::new().groups(8).padding(2), Layout::ChannelsLast);
    let ((x, on_x), (w, on_w)) =
        (pair::<f16>(&gpu, &[1, 8, 6, 7], layout, 1), pair(&gpu, &[8, 1, 5, 5], layout, 2));
    let model = gpu.compile(|trace| {
        conv.forward(&gpu, &trace.input::<f16>("x", dims![1, 8, 6, 7], layout)?, &on_w)
    });
    let expected = reference::conv(conv, &x, &w, None, None).unwrap();
    assert_close::<f16>(&gpu, &model.unwrap().run(&gpu, &on_x).unwrap(), &expected);
}
