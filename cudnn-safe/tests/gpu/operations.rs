//! Each operation against the CPU reference.

use cudnn_safe::{
    Activation, BatchNorm, BatchNormWeights, Conv, Cudnn, Dropout, Element, Generator, Layout,
    Options, Pool, Softmax, bf16, f16,
    reference::{self, Array, NormWeights},
};

use crate::fixture::{Checks, LAYOUTS, assert_close, pair, shared};

/// Makes a test for each type from a function that takes a handle and a layout.
macro_rules! for_each_type {
    ($($name:ident),*) => {$(
        mod $name {
            for_each_type!(@ $name: in_f16 super::f16, in_bf16 super::bf16, in_f32 f32, in_f64 f64);
        }
    )*};
    (@ $name:ident: $($test:ident $type:ty),*) => {$(
        #[test]
        fn $test() {
            let (gpu, mut checks) = (super::shared(), super::Checks::default());
            for layout in super::LAYOUTS {
                super::$name::<$type>(&gpu, layout, &mut checks);
            }
        }
    )*};
}
for_each_type!(convolution, pooling, activation, batch_norm, softmax, arithmetic);

fn convolution<T: Element>(gpu: &Cudnn, layout: Layout, checks: &mut Checks) {
    let cases: [(Conv, &[usize], &[usize]); 14] = [
        (Conv::new().padding(1), &[2, 16, 9, 10], &[32, 16, 3, 3]),
        (Conv::new().stride(2).padding(3), &[2, 3, 21, 18], &[7, 3, 7, 7]),
        (Conv::new().stride(2).padding(3), &[2, 3, 37, 18], &[72, 3, 7, 7]),
        (Conv::new().padding_same().dilation([1, 2]), &[300, 1, 8, 9], &[8, 1, 2, 3]),
        (Conv::new().stride([1, 3]), &[1, 4, 20, 60], &[40, 4, 4, 1]),
        (Conv::new().groups(8).padding_same().stride(2), &[3, 8, 10, 9], &[8, 1, 3, 3]),
        (Conv::new().padding_asymmetric(4, 0).dilation(2), &[2, 5, 33], &[6, 5, 3]),
        (Conv::new().padding_asymmetric([1, 0], 1).groups(3), &[3, 24, 11, 6], &[48, 8, 7, 5]),
        (Conv::new().padding([0, 1]), &[2, 4, 13, 11], &[4, 4, 5, 5]),
        (Conv::new().groups(2).padding([0, 1, 1]), &[1, 4, 4, 5, 6], &[6, 2, 2, 3, 3]),
        (Conv::transposed().stride(2).padding(1).output_padding(1), &[2, 8, 5, 6], &[8, 3, 3, 3]),
        (Conv::transposed().stride(3).padding_same(), &[1, 3, 7], &[3, 2, 2]),
        (Conv::new(), &[5, 19], &[11, 19]),
        (Conv::new().padding(1), &[0, 4, 5, 5], &[4, 4, 3, 3]),
    ];
    for (conv, x_dims, w_dims) in cases {
        let ((x, dx), (w, dw)) =
            (pair::<T>(gpu, x_dims, layout, 1), pair::<T>(gpu, w_dims, layout, 2));
        let out = conv.output(dx.desc(), dw.desc()).unwrap();
        let ((z, dz), (b, db)) =
            (pair::<T>(gpu, out.dims(), layout, 3), pair::<T>(gpu, &out.dims()[1..2], layout, 4));
        let mut check = |pass, actual, expected: cudnn_safe::Result<Array>| {
            checks.close(gpu, (pass, layout, x_dims, w_dims), actual, &expected.unwrap());
        };
        check("plain", conv.forward(gpu, &dx, &dw), reference::conv(conv, &x, &w, None, None));
        check(
            "bias",
            conv.bias(&db).forward(gpu, &dx, &dw),
            reference::conv(conv, &x, &w, Some(&b), None),
        );
        for (name, activation) in
            [("relu", Activation::Relu), ("leaky", Activation::LeakyRelu(0.2))]
        {
            let fused = conv.activation(activation);
            let actual = fused.bias(&db).residual(&dz).forward(gpu, &dx, &dw);
            check(name, actual, reference::conv(fused, &x, &w, Some(&b), Some(&z)));
        }
        check(
            "data",
            conv.backward_data(gpu, dx.desc(), &dw, &dz),
            reference::conv_backward_data(conv, x_dims, &w, &z),
        );
        check(
            "filter",
            conv.backward_filter(gpu, &dx, dw.desc(), &dz),
            reference::conv_backward_filter(conv, &x, w_dims, &z),
        );
        check("bias gradient", conv.backward_bias(gpu, &dz), reference::conv_backward_bias(&z));
    }
}

fn pooling<T: Element>(gpu: &Cudnn, layout: Layout, checks: &mut Checks) {
    let cases: [(Pool, &[usize]); 9] = [
        (Pool::average(3).padding(1), &[2, 24, 37, 39]),
        (Pool::max(3).stride(2).padding(1), &[2, 16, 47, 45]),
        (Pool::max(2).ceil_mode(true).dilation(2), &[3, 5, 12]),
        (Pool::average(3).stride(2).padding(1).ceil_mode(true), &[2, 3, 8, 9]),
        (Pool::average([2, 3, 2]).padding(1).count_padding(false), &[1, 4, 5, 6, 7]),
        (Pool::adaptive_max([3, 11]), &[2, 6, 10, 7]),
        (Pool::adaptive_average(2), &[1, 8, 23, 19]),
        (Pool::global_average(), &[2, 24, 7, 7]),
        (Pool::global_max(), &[1, 3, 40, 33]),
    ];
    cases.into_iter().for_each(|(pool, dims)| check_pool::<T>(gpu, pool, dims, layout, checks));
}

pub(crate) fn check_pool<T: Element>(
    gpu: &Cudnn,
    pool: Pool,
    dims: &[usize],
    layout: Layout,
    checks: &mut Checks,
) {
    let (x, dx) = pair::<T>(gpu, dims, layout, 1);
    let (g, dg) = pair::<T>(gpu, pool.output(dx.desc()).unwrap().dims(), layout, 2);
    checks.close(
        gpu,
        ("forward", layout, dims),
        pool.forward(gpu, &dx),
        &reference::pool(pool, &x).unwrap(),
    );
    let expected = reference::pool_backward(pool, &x, &g).unwrap();
    checks.close(gpu, ("backward", layout, dims), pool.backward(gpu, &dx, &dg), &expected);
}

fn activation<T: Element>(gpu: &Cudnn, layout: Layout, checks: &mut Checks) {
    use Activation::*;
    for function in [
        Identity,
        Relu,
        LeakyRelu(0.1),
        ClippedRelu(0.5),
        Elu(1.5),
        Gelu,
        GeluTanh,
        Silu,
        Sigmoid,
        Tanh,
        Softplus,
    ] {
        check_activation::<T>(gpu, function, &[3, 5, 7, 3], layout, checks);
    }
}

fn check_activation<T: Element>(
    gpu: &Cudnn,
    function: Activation,
    dims: &[usize],
    layout: Layout,
    checks: &mut Checks,
) {
    let ((x, mut dx), (g, mut dg)) =
        (pair::<T>(gpu, dims, layout, 1), pair::<T>(gpu, dims, layout, 2));
    let gradient = reference::activation_backward(function, &x, &g).unwrap();
    checks.close(gpu, ("backward", function), function.backward(gpu, &dx, &dg), &gradient);
    checks.close(
        gpu,
        ("backward in place", function),
        function.backward_in_place(gpu, &dx, &mut dg).map(|()| dg),
        &gradient,
    );
    let value = reference::activation(function, &x).unwrap();
    checks.close(gpu, ("forward", function), function.forward(gpu, &dx), &value);
    checks.close(
        gpu,
        ("forward in place", function),
        function.forward_in_place(gpu, &mut dx).map(|()| dx),
        &value,
    );
}

fn batch_norm<T: Element>(gpu: &Cudnn, layout: Layout, checks: &mut Checks) {
    let norm = BatchNorm::new().momentum(0.3);
    for dims in [&[4, 6, 5, 4][..], &[3, 8, 90, 70], &[9, 5]] {
        let ((x, dx), (g, dg)) = (pair::<T>(gpu, dims, layout, 1), pair::<T>(gpu, dims, layout, 2));
        let (mut host, mut weights) =
            (NormWeights::new(dims[1]).unwrap(), BatchNormWeights::new(gpu, dims[1]).unwrap());
        (host.scale, weights.scale) = pair(gpu, &dims[1..2], layout, 3);
        (host.shift, weights.shift) = pair(gpu, &dims[1..2], layout, 4);
        let [y, _, variance] = reference::batch_norm_train(norm, &x, &mut host).unwrap();
        let (actual, batch) = norm.train(gpu, &dx, &mut weights).unwrap();
        checks.close(gpu, ("training", layout, dims), Ok(actual), &y);
        assert_close(gpu, &batch.variance, &variance);
        for batch in [Some(&batch), None] {
            let [data, scale, shift] =
                reference::batch_norm_backward(norm, &x, &g, &host, batch.is_some()).unwrap();
            let actual = norm.backward(gpu, &dx, &dg, &weights, batch).unwrap();
            checks.close(gpu, ("data", layout, dims), Ok(actual.data), &data);
            checks.close(gpu, ("scale", layout, dims), Ok(actual.scale), &scale);
            checks.close(gpu, ("shift", layout, dims), Ok(actual.shift), &shift);
        }
        let expected = reference::batch_norm(norm, &x, &host).unwrap();
        checks.close(gpu, ("inference", layout, dims), norm.forward(gpu, &dx, &weights), &expected);

        let ((w, dw), conv) = (pair::<T>(gpu, &[dims[1], 3, 2, 2], layout, 5), Conv::new());
        let [filter, bias] = reference::batch_norm_fold(norm, conv, &w, None, &host).unwrap();
        let folded = norm.fold(gpu, conv, &dw, None, &weights).unwrap();
        checks.close(gpu, ("folded filter", layout, dims), Ok(folded.0), &filter);
        checks.close(gpu, ("folded bias", layout, dims), Ok(folded.1), &bias);
    }
}

fn softmax<T: Element>(gpu: &Cudnn, layout: Layout, checks: &mut Checks) {
    let ((x, dx), (g, dg)) =
        (pair::<T>(gpu, &[3, 10, 5], layout, 1), pair::<T>(gpu, &[3, 10, 5], layout, 2));
    for softmax in (0..3).flat_map(|dim| [Softmax::new(dim), Softmax::log(dim)]) {
        let y = reference::softmax(softmax, &x).unwrap();
        checks.close(gpu, ("forward", softmax, layout), softmax.forward(gpu, &dx), &y);
        let dy = y.upload::<T>(gpu, layout).unwrap();
        let expected =
            reference::softmax_backward(softmax, &Array::download(gpu, &dy).unwrap(), &g).unwrap();
        checks.close(
            gpu,
            ("backward", softmax, layout),
            softmax.backward(gpu, &dy, &dg),
            &expected,
        );
    }
}

fn arithmetic<T: Element>(gpu: &Cudnn, layout: Layout, checks: &mut Checks) {
    for dims in [[2, 3, 5, 7], [2, 40, 6, 6]] {
        let (a, mut da) = pair::<T>(gpu, &dims, layout, 1);
        let ((b, db), (c, dc)) = (
            pair::<T>(gpu, &dims, Layout::ChannelsLast, 2),
            pair::<T>(gpu, &dims[1..2], layout, 3),
        );
        checks.close(gpu, "sum", gpu.add(&da, &db), &reference::add(&a, 1.0, &b).unwrap());
        checks.close(gpu, "scale", gpu.scale(&da, -2.5), &reference::scale(&a, -2.5));
        for to in LAYOUTS {
            checks.close(gpu, ("to f64", layout, to), gpu.convert::<f64>(&da, to), &a);
            checks.close(gpu, ("to bf16", layout, to), gpu.convert::<bf16>(&da, to), &a);
        }
        let expected = reference::add(&a, 0.5, &c).unwrap();
        checks.close(gpu, "bias", gpu.add_in_place(&mut da, 0.5, &dc).map(|()| da), &expected);
    }
}

#[test]
fn cudnn_can_be_required_for_pooling_and_activation() {
    let (gpu, mut checks) = (shared(), Checks::default());
    let gpu = gpu.with_options(Options::new().require_cudnn(true));
    for layout in LAYOUTS {
        for pool in [Pool::max(3).stride(2).padding(1), Pool::average(2)] {
            check_pool::<f16>(&gpu, pool, &[2, 8, 9, 10], layout, &mut checks);
            check_pool::<f32>(&gpu, pool, &[2, 8, 9, 10], layout, &mut checks);
        }
        check_activation::<f16>(&gpu, Activation::Relu, &[2, 8, 3, 4], layout, &mut checks);
        check_activation::<f32>(&gpu, Activation::Gelu, &[2, 8, 3, 4], layout, &mut checks);
    }
}

#[test]
fn nan_survives_pooling_activation_and_on_request_a_fused_convolution() {
    let gpu = shared();
    let mut values = [f16::ONE; 8 * 4];
    values[9] = f16::NAN;
    let x = gpu.upload([1, 8, 2, 2], Layout::ChannelsLast, &values).unwrap();
    let nans = |y: cudnn_safe::Tensor<f16>| {
        gpu.download(&y).unwrap().iter().filter(|v| v.is_nan()).count()
    };
    for gpu in [gpu.clone(), gpu.with_options(Options::new().require_cudnn(true))] {
        assert_eq!(nans(Pool::max(2).forward(&gpu, &x).unwrap()), 1);
        assert_eq!(nans(Activation::Relu.forward(&gpu, &x).unwrap()), 1);
    }
    let (w, b) = (
        pair::<f16>(&gpu, &[8, 8, 1, 1], Layout::ChannelsLast, 1).1,
        pair::<f16>(&gpu, &[8], Layout::ChannelsLast, 2).1,
    );
    let strict = gpu.with_options(Options::new().propagate_nan(true));
    assert_eq!(
        nans(Conv::new().activation(Activation::Relu).bias(&b).forward(&strict, &x, &w).unwrap()),
        8
    );
}

#[test]
fn dropout_keeps_its_share_scales_it_and_follows_the_seed() {
    let (gpu, dropout) = (shared(), Dropout::new(0.25));
    let (x, dx) = pair::<f32>(&gpu, &[100, 1001], Layout::ChannelsFirst, 1);
    let mut generator = Generator::new(&gpu, 7).unwrap();
    let (y, mask) = dropout.forward(&gpu, &dx, &mut generator).unwrap();
    let kept = Array::download(&gpu, &mask).unwrap();
    assert!((kept.values().iter().sum::<f64>() / 100_100.0 - 0.75).abs() < 0.005);
    let expected = reference::dropout(dropout, &x, &kept).unwrap();
    assert_close(&gpu, &y, &expected);
    assert_close(&gpu, &dropout.backward(&gpu, &mask, &dx).unwrap(), &expected);

    let draw = |generator: &mut Generator| {
        gpu.download(&dropout.forward(&gpu, &dx, generator).unwrap().1).unwrap()
    };
    assert_ne!(draw(&mut generator), gpu.download(&mask).unwrap());
    assert_eq!(draw(&mut Generator::new(&gpu, 7).unwrap()), gpu.download(&mask).unwrap());
}

#[test]
fn tensors_join_along_channels_and_each_range_is_a_view() {
    let gpu = shared();
    for layout in LAYOUTS {
        let ((a, da), (b, db)) = (
            pair::<f16>(&gpu, &[2, 3, 4, 5], layout, 1),
            pair::<f16>(&gpu, &[2, 6, 4, 5], layout, 2),
        );
        let mut both = gpu.concat(1, &[&da, &db]).unwrap();
        assert_close(&gpu, &both.narrow(1, 3..9).unwrap(), &b);
        Activation::Relu.forward_into(&gpu, &db, &mut both.narrow_mut(1, 3..9).unwrap()).unwrap();
        assert_close(&gpu, &both.narrow(1, 0..3).unwrap(), &a);
        assert_close(
            &gpu,
            &both.narrow(1, 3..9).unwrap(),
            &reference::activation(Activation::Relu, &b).unwrap(),
        );
    }
}
