//! Settings, sizes and values at which cuDNN, or a plain loop, goes wrong.

use std::time::Duration;

use cudnn_safe::{
    Activation, BatchNorm, BatchNormWeights, Conv, Cudnn, Element, ErrorKind,
    Layout::{ChannelsFirst, ChannelsLast},
    Options, Pool, Softmax, Tensor, bf16, f16, reference,
};

use crate::{
    fixture::{Checks, LAYOUTS, assert_close, assert_refused, pair, shared},
    operations::check_pool,
};

fn tuned(gpu: &Cudnn) -> Cudnn {
    gpu.with_options(Options::new().no_plan_cache().tune(Duration::from_millis(200)))
}

fn on_cudnn(gpu: &Cudnn) -> Cudnn {
    gpu.with_options(Options::new().require_cudnn(true))
}

fn spread(conv: Conv, step: usize) -> Conv {
    conv.stride(step).dilation(step).padding(step)
}

/// All three passes are right, tuned or not, and on cuDNN they are right or refused.
fn check_past_cudnn<T: Element>(conv: Conv, x: &[usize], w: &[usize]) {
    let (gpu, mut checks) = (shared(), Checks::default());
    let ((x, dx), (w, dw)) =
        (pair::<T>(&gpu, x, ChannelsLast, 1), pair::<T>(&gpu, w, ChannelsLast, 2));
    let y = reference::conv(conv, &x, &w, None, None).unwrap();
    let (g, dg) = pair::<T>(&gpu, y.dims(), ChannelsLast, 3);
    let data = reference::conv_backward_data(conv, x.dims(), &w, &g).unwrap();
    let filter = reference::conv_backward_filter(conv, &x, w.dims(), &g).unwrap();
    for gpu in [&gpu, &tuned(&gpu)] {
        checks.close(gpu, "forward", conv.forward(gpu, &dx, &dw), &y);
        checks.close(gpu, "data", conv.backward_data(gpu, dx.desc(), &dw, &dg), &data);
        checks.close(gpu, "filter", conv.backward_filter(gpu, &dx, dw.desc(), &dg), &filter);
    }
    match conv.forward(&on_cudnn(&gpu), &dx, &dw) {
        Ok(actual) => assert_close(&gpu, &actual, &y),
        refusal => assert_refused(refusal, ErrorKind::Unsupported, "cuDNN's limits"),
    }
}

#[test]
fn a_dilation_of_4096_over_long_rows_is_right() {
    let conv = Conv::new().dilation([4096, 1]).padding([4096, 0]);
    check_past_cudnn::<f16>(conv, &[1, 256, 2, 4096], &[8, 256, 3, 1]);
}

#[test]
fn a_stride_dilation_and_padding_of_half_a_billion_are_right() {
    check_past_cudnn::<bf16>(spread(Conv::new(), 1 << 29), &[2, 32, 3], &[16, 32, 2]);
}

#[test]
fn a_stride_times_a_dilation_may_pass_two_billion() {
    check_past_cudnn::<f16>(spread(Conv::new(), 46_341), &[1, 8, 2], &[8, 8, 2]);
    check_past_cudnn::<f16>(spread(Conv::transposed(), 46_341), &[1, 8, 2], &[8, 8, 2]);
}

#[test]
fn a_padding_of_a_billion_is_right() {
    let far = [(1 << 30) - 8, 1];
    check_past_cudnn::<f32>(Conv::new().stride(far).padding(far), &[2, 1, 5, 4], &[64, 1, 3, 3]);
}

/// cuDNN 9.14 divides by zero, or corrupts the heap, while it ranks the engines for these.
#[test]
fn a_data_gradient_whose_strides_share_a_factor_with_its_dilations_is_right() {
    fn check<T: Element>(conv: Conv, x: &[usize], w: &[usize]) {
        let (gpu, mut checks) = (shared(), Checks::default());
        for layout in LAYOUTS {
            let ((x, dx), (w, dw)) = (pair::<T>(&gpu, x, layout, 1), pair::<T>(&gpu, w, layout, 2));
            let y = conv.output(dx.desc(), dw.desc()).unwrap();
            let (g, dg) = pair::<T>(&gpu, y.dims(), layout, 3);
            let data = reference::conv_backward_data(conv, x.dims(), &w, &g).unwrap();
            for gpu in [&gpu, &on_cudnn(&gpu), &tuned(&gpu)] {
                checks.close(gpu, "data", conv.backward_data(gpu, dx.desc(), &dw, &dg), &data);
            }
        }
    }
    let conv = Conv::new().stride([3, 4]).dilation([1, 2]);
    check::<f16>(conv, &[1, 3, 80, 125], &[64, 3, 2, 1]);
    let conv = Conv::new().stride(8).dilation([2, 4]).padding_asymmetric([2, 0], [9, 1]);
    check::<f32>(conv, &[2, 4, 50, 70], &[2, 4, 2, 3]);
    let conv = Conv::new().stride([4, 3, 4]).dilation([2, 3, 2]);
    check::<bf16>(conv, &[2, 2, 17, 25, 20], &[2, 2, 1, 5, 1]);
}

#[test]
fn wide_windows_and_windows_of_mostly_padding_are_right_when_tuned() {
    let (gpu, mut checks) = (shared(), Checks::default());
    let wide = Pool::average([2, 1000]).stride([1, 2]).ceil_mode(true).count_padding(false);
    check_pool::<f16>(&tuned(&gpu), wide, &[1, 64, 3, 1003], ChannelsLast, &mut checks);
    for pool in [Pool::max(2_000_000_001), Pool::average(2_000_000_001)] {
        let pool = pool.stride(3).padding(1_000_000_000);
        check_pool::<f32>(&tuned(&gpu), pool, &[2, 3, 10, 11], ChannelsFirst, &mut checks);
    }
}

#[test]
fn sums_of_67_million_equal_terms_keep_six_digits() {
    const TERMS: f32 = (1 << 26) as f32;
    let gpu = shared();
    let assert_all = |name, tensor: &Tensor<f32>, expected: f32| {
        let worst = gpu
            .download(tensor)
            .unwrap()
            .iter()
            .map(|value| (value / expected - 1.0).abs())
            .max_by(f32::total_cmp);
        assert!(worst < Some(2e-6), "the {name} is off by {worst:?}");
    };
    let mut x = gpu.zeros::<f32>([1, 1, 8192, 8192], ChannelsFirst).unwrap();
    gpu.fill(&mut x, 0.1).unwrap();
    for gpu in [&gpu, &gpu.with_options(Options::new().workspace_limit(0))] {
        assert_all("mean", &Pool::global_average().forward(gpu, &x).unwrap(), 0.1);
        assert_all("bias gradient", &Conv::new().backward_bias(gpu, &x).unwrap(), 0.1 * TERMS);
    }
    let mut weights = BatchNormWeights::new(&gpu, 1).unwrap();
    assert_all(
        "batch's mean",
        &BatchNorm::new().train(&gpu, &x, &mut weights).unwrap().1.mean,
        0.1,
    );
    let one = gpu.zeros::<f32>([1; 4], ChannelsFirst).unwrap();
    let gradient = Pool::adaptive_average(8192).backward(&gpu, &one, &x).unwrap();
    assert_all("gradient of upsampling", &gradient, 0.1 * TERMS);
    let line = x.view_as(cudnn_safe::TensorDesc::new([1 << 26], ChannelsFirst).unwrap()).unwrap();
    assert_all("softmax", &Softmax::new(0).forward(&gpu, &line).unwrap(), TERMS.recip());
}

#[test]
fn a_leaky_slope_over_one_is_right_or_refused() {
    let (gpu, leaky) = (shared(), Activation::LeakyRelu(3.0));
    let ((x, dx), (w, dw)) = (
        pair::<f16>(&gpu, &[1, 8, 4, 4], ChannelsLast, 1),
        pair::<f16>(&gpu, &[8, 8, 1, 1], ChannelsLast, 2),
    );
    assert_close(
        &gpu,
        &leaky.forward(&gpu, &dx).unwrap(),
        &reference::activation(leaky, &x).unwrap(),
    );
    assert_refused(
        leaky.forward(&on_cudnn(&gpu), &dx),
        ErrorKind::Unsupported,
        "require_cudnn(false)",
    );
    let conv = Conv::new().activation(leaky);
    let expected = reference::conv(conv, &x, &w, None, None).unwrap();
    for gpu in [&on_cudnn(&gpu), &tuned(&gpu)] {
        assert_close(gpu, &conv.forward(gpu, &dx, &dw).unwrap(), &expected);
    }
}

#[test]
fn the_softmax_of_nothing_but_minus_infinity_is_nan_at_every_width() {
    let gpu = shared();
    for width in [1, 3, 64, 1000, 5000, 100_000] {
        let x = gpu.upload([2, width], ChannelsFirst, &vec![f32::NEG_INFINITY; 2 * width]).unwrap();
        for softmax in [Softmax::new(1), Softmax::log(1), Softmax::new(0)] {
            let y = gpu.download(&softmax.forward(&gpu, &x).unwrap()).unwrap();
            assert!(y.iter().all(|value| value.is_nan()), "{softmax:?} of {width} gives {}", y[0]);
        }
    }
}

/// Rows start at every alignment, and take from part of a warp to more than the largest block holds.
#[test]
fn softmax_is_right_on_rows_of_any_width() {
    let (gpu, mut checks) = (shared(), Checks::default());
    for width in [2, 24, 77, 513, 1000, 8197, 50_257, 65_536, 65_537] {
        let (x, on_x) = pair::<f16>(&gpu, &[9, width], ChannelsFirst, 1);
        for softmax in [Softmax::new(1), Softmax::log(1)] {
            let expected = reference::softmax(softmax, &x).unwrap();
            checks.close(&gpu, (softmax, width), softmax.forward(&gpu, &on_x), &expected);
        }
    }
}

#[test]
fn a_maximum_on_cudnn_keeps_minus_infinity() {
    let gpu = shared();
    for layout in LAYOUTS {
        let x = gpu.upload([1, 8, 2, 2], layout, &[f16::NEG_INFINITY; 32]).unwrap();
        let y = Pool::max(2).forward(&on_cudnn(&gpu), &x).unwrap();
        assert_eq!(gpu.download(&y).unwrap(), [f16::NEG_INFINITY; 8]);
    }
}
