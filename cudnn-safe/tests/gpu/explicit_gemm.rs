//! A convolution's gradients as explicit products, against the CPU reference.

use cudnn_safe::{Activation, Conv, Cudnn, Element, Layout, bf16, f16, reference};

use crate::fixture::{Checks, LAYOUTS, pair, shared};

fn check_gradients<T: Element>(
    gpu: &Cudnn,
    layout: Layout,
    conv: Conv,
    [x_dims, w_dims]: [&[usize]; 2],
) {
    let ((x, on_x), (w, on_w)) = (pair::<T>(gpu, x_dims, layout, 1), pair(gpu, w_dims, layout, 2));
    let (dy, on_dy) = pair(gpu, conv.output(on_x.desc(), on_w.desc()).unwrap().dims(), layout, 3);
    let mut checks = Checks::default();
    let dx = reference::conv_backward_data(conv, x_dims, &w, &dy).unwrap();
    checks.close(
        gpu,
        (conv, layout, "dx"),
        conv.backward_data(gpu, on_x.desc(), &on_w, &on_dy),
        &dx,
    );
    let dw = reference::conv_backward_filter(conv, &x, w_dims, &dy).unwrap();
    checks.close(
        gpu,
        (conv, layout, "dw"),
        conv.backward_filter(gpu, &on_x, on_w.desc(), &on_dy),
        &dw,
    );
}

#[test]
fn both_gradients_of_a_first_layer_are_right() {
    let gpu = shared();
    let cases: [(_, [&[usize]; 2]); 4] = [
        (Conv::new().stride(2).padding(3), [&[2, 3, 21, 18], &[10, 3, 7, 7]]),
        (Conv::new().stride(4), [&[2, 4, 18, 16], &[8, 4, 4, 4]]),
        // Some pixels lie under no patch, and some patches over no pixel.
        (
            Conv::new().stride([5, 1]).padding_asymmetric([7, 0], [0, 3]),
            [&[1, 2, 17, 5], &[1, 2, 3, 2]],
        ),
        (Conv::new().stride(5).padding(2), [&[3, 1, 41], &[6, 1, 10]]),
    ];
    for (conv, dims) in cases {
        for layout in LAYOUTS {
            check_gradients::<f32>(&gpu, layout, conv, dims);
            check_gradients::<f16>(&gpu, layout, conv, dims);
        }
    }
}

#[test]
fn an_upsampling_by_a_long_stride_has_its_epilogue() {
    let (gpu, mut checks) = (shared(), Checks::default());
    let conv =
        Conv::transposed().stride(10).padding(5).output_padding(3).activation(Activation::Silu);
    for layout in LAYOUTS {
        let [(x, on_x), (w, on_w), (b, on_b), (z, on_z)] =
            [&[2, 24, 7][..], &[24, 12, 20], &[12], &[2, 12, 73]]
                .map(|dims| pair::<bf16>(&gpu, dims, layout, dims.iter().sum::<usize>() as u64));
        let expected = reference::conv(conv, &x, &w, Some(&b), Some(&z)).unwrap();
        checks.close(
            &gpu,
            layout,
            conv.bias(&on_b).residual(&on_z).forward(&gpu, &on_x, &on_w),
            &expected,
        );
    }
}
