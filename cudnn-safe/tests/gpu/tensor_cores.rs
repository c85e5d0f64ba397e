//! Our tensor-core kernel against the CPU reference, with each tile that tuning could choose.

use std::time::Duration;

use cudnn_safe::{
    Activation, Binary, Conv, Cudnn, Element, Layout, Linear, Options, Result, Tensor, bf16, dims,
    f16,
    reference::{self, Array},
    testing::{Trial, with_own_plans},
};

use crate::fixture::{Checks, assert_close, pair, reference, shared};

const LAST: Layout = Layout::ChannelsLast;

/// A budget that times nothing, but makes every tile a recipe.
fn listing(gpu: &Cudnn) -> Cudnn {
    with_own_plans(gpu).with_options(Options::new().tune(Duration::from_nanos(1)).no_plan_cache())
}

/// Checks `run` as planned, and then with each tile.
fn check_tiles<T: Element>(gpu: &Cudnn, run: impl Fn() -> Result<Tensor<T>>, expected: &Array) {
    let mut checks = Checks::default();
    checks.close(gpu, (expected.dims(), "as planned"), run(), expected);
    for trial in Trial::all(gpu).unwrap() {
        let description = format!("{trial:?}");
        if ["ImplicitGemm", "FilterGradient"].iter().any(|ours| description.contains(ours)) {
            assert!(trial.adopt(gpu), "{description}");
            checks.close(gpu, (expected.dims(), description), run(), expected);
        }
    }
}

/// The forward pass, whose input is a slice from the channel `skipped` on.
fn check<T: Element>(gpu: &Cudnn, conv: Conv, x: [usize; 4], w: [usize; 4], skipped: usize) {
    let (_, whole) = pair::<T>(gpu, &[x[0], skipped + x[1], x[2], x[3]], LAST, 1);
    let (on_x, (w, on_w)) =
        (whole.narrow(1, skipped..skipped + x[1]).unwrap(), pair::<T>(gpu, &w, LAST, 2));
    let output = conv.output(on_x.desc(), on_w.desc()).unwrap();
    let (z, on_z) = pair::<T>(gpu, output.dims(), LAST, 3);
    let (b, on_b) = pair::<T>(gpu, &output.dims()[1..2], LAST, 4);
    let (conv, x) = (conv.activation(Activation::Silu), Array::download(gpu, &on_x).unwrap());
    let expected = reference::conv(conv, &x, &w, Some(&b), Some(&z)).unwrap();
    check_tiles(gpu, || conv.bias(&on_b).residual(&on_z).forward(gpu, &on_x, &on_w), &expected);
}

#[test]
fn every_tile_is_right_on_a_pointwise_layer_and_on_a_window() {
    let lease = shared();
    let gpu = listing(&lease);
    check::<f16>(&gpu, Conv::new(), [2, 600, 9, 8], [184, 600, 1, 1], 8);
    let spread = Conv::new().padding_asymmetric([1, 0], 2).stride([2, 1]).dilation([1, 2]);
    check::<bf16>(&gpu, spread, [2, 40, 9, 8], [24, 40, 3, 3], 0);
}

#[test]
fn few_unaligned_and_grouped_channels_are_right() {
    let lease = shared();
    let gpu = listing(&lease);
    check::<f16>(&gpu, Conv::new().stride(2), [3, 20, 9, 8], [10, 20, 1, 1], 4);
    check::<f16>(&gpu, Conv::new().padding(1), [1, 7, 5, 6], [5, 7, 3, 3], 1);
    check::<f16>(&gpu, Conv::new().padding(1).groups(3), [2, 72, 5, 6], [36, 24, 3, 3], 0);
    check::<f16>(&gpu, Conv::new().stride(8), [2, 3, 17, 24], [16, 3, 8, 8], 0);
}

#[test]
fn rows_of_taps_that_lie_in_the_padding_add_nothing() {
    let lease = shared();
    let gpu = listing(&lease);
    // Tiles lack the first row of taps, the last, or both, and one has pixels of two images.
    let wide = Conv::new().dilation([13, 2]).padding([13, 2]);
    check::<f16>(&gpu, wide, [2, 40, 21, 17], [24, 40, 3, 3], 0);
    // The first and the last tiles see nothing but padding.
    check::<f16>(&gpu, Conv::new().padding([12, 1]), [1, 16, 3, 16], [8, 16, 3, 3], 0);
}

#[test]
fn both_gradients_are_right() {
    let lease = shared();
    let (gpu, grouped) = (listing(&lease), Conv::new().padding_asymmetric([2, 0], 1).groups(2));
    for (conv, x_dims, w_dims) in [
        (grouped, [2, 16, 7, 6], [48, 8, 3, 2]),
        (Conv::new(), [3, 136, 13, 12], [72, 136, 1, 1]),
        (Conv::new().dilation([9, 1]).padding([8, 1]), [1, 8, 20, 17], [24, 8, 3, 3]),
        (Conv::new().stride(2).padding(1), [3, 3, 25, 24], [10, 3, 3, 3]),
        // Some inputs lie under no window, and the last phase has none at all.
        (Conv::new().stride([3, 4]).groups(2), [2, 32, 9, 3], [32, 16, 2, 1]),
        (
            Conv::new().stride([2, 3]).padding_asymmetric([5, 1], [0, 4]),
            [2, 8, 7, 8],
            [72, 8, 5, 4],
        ),
    ] {
        let ((x, on_x), (w, on_w)) =
            (pair::<f16>(&gpu, &x_dims, LAST, 1), pair(&gpu, &w_dims, LAST, 2));
        let (dy, on_dy) =
            pair(&gpu, conv.output(on_x.desc(), on_w.desc()).unwrap().dims(), LAST, 3);
        let dx = reference::conv_backward_data(conv, &x_dims, &w, &dy).unwrap();
        check_tiles(&gpu, || conv.backward_data(&gpu, on_x.desc(), &on_w, &on_dy), &dx);
        let dw = reference::conv_backward_filter(conv, &x, &w_dims, &dy).unwrap();
        check_tiles(&gpu, || conv.backward_filter(&gpu, &on_x, on_w.desc(), &on_dy), &dw);
    }
}

#[test]
fn a_linear_layer_is_right() {
    let (lease, first) = (shared(), Layout::ChannelsFirst);
    let (gpu, layer) = (listing(&lease), Linear::new().activation(Activation::Gelu));
    let ((x, on_x), (w, on_w)) =
        (pair::<f16>(&gpu, &[2, 37, 72], first, 1), pair(&gpu, &[24, 72], first, 2));
    let (b, on_b) = pair(&gpu, &[24], first, 3);
    let expected = &reference(layer, &[("x", &x), ("w", &w), ("bias", &b)])["y"];
    check_tiles::<f16>(&gpu, || layer.bias(&on_b).forward(&gpu, &on_x, &on_w), expected);
}

#[test]
fn a_gate_before_a_pointwise_layer_is_right_in_a_model() {
    let gpu = shared();
    let ((_, x), (_, w)) =
        (pair::<f16>(&gpu, &[3, 200, 5, 7], LAST, 1), pair(&gpu, &[24, 200, 1, 1], LAST, 2));
    let (_, gate) = pair::<f16>(&gpu, &[3, 200, 1, 1], LAST, 3);
    let forward =
        |x: &Tensor<f16>| Conv::new().forward(&gpu, &Binary::Mul.forward(&gpu, x, &gate)?, &w);
    let model =
        gpu.compile(|trace| forward(&trace.input::<f16>("x", dims![3, 200, 5, 7], LAST)?)).unwrap();
    let expected = Array::download(&gpu, &forward(&x).unwrap()).unwrap();
    assert_close::<f16>(&gpu, &model.run(&gpu, &x).unwrap(), &expected);
}

#[test]
fn a_transposed_layer_has_its_epilogue_in_every_phase() {
    let lease = shared();
    let gpu = listing(&lease);
    let conv = Conv::transposed().stride([2, 3]).padding([1, 0]).output_padding([1, 2]);
    check::<f16>(&gpu, conv, [2, 24, 6, 5], [24, 16, 4, 2], 0);
    check::<bf16>(&gpu, conv.groups(2), [1, 12, 3, 7], [12, 3, 3, 3], 4);
}
