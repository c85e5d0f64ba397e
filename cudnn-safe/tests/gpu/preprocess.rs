//! Preprocessing of images, against the reference.

use cudnn_safe::{
    AnyArray, Cudnn, DataType, Layout::ChannelsLast, Preprocess, Tensor, TensorRef, f16,
    reference::Array,
};

use crate::fixture::{Checks, LAYOUTS, assert_close, noise, reference, shared};

fn images(gpu: &Cudnn, dims: [usize; 4]) -> Tensor<u8> {
    let noise = noise::<f32>(&dims, 1);
    let pixels = Vec::from_iter(noise.values().iter().map(|value| (128.0 * (value + 1.0)) as u8));
    gpu.upload_async(dims, ChannelsLast, gpu.pin(&pixels).unwrap()).unwrap().0
}

fn expected(gpu: &Cudnn, preprocess: Preprocess, x: &TensorRef<u8>) -> Array {
    let x = AnyArray::new(x.dims(), x.desc().layout(), &gpu.download(x).unwrap()).unwrap();
    reference(preprocess.data_type(DataType::F64), &[("x", &x)]).remove("y").unwrap()
}

#[test]
fn each_fit_agrees_with_the_reference_on_a_region_of_interleaved_pixels() {
    let (gpu, mut checks) = (shared(), Checks::default());
    let frames = images(&gpu, [2, 4, 37, 61]);
    let x = frames.narrow(3, 3..56).unwrap();
    for fit in [
        Preprocess::new(),
        Preprocess::resize([50, 9]),
        Preprocess::letterbox([21, 16], 114),
        Preprocess::center_crop([15, 12], 13),
    ] {
        for (layout, antialias) in LAYOUTS.into_iter().zip([false, true]) {
            let preprocess = fit.antialias(antialias).layout(layout).channels([2, 1, 0]);
            let preprocess = preprocess.normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
            let expected = expected(&gpu, preprocess, &x);
            checks.close::<f16>(&gpu, preprocess, preprocess.forward(&gpu, &x), &expected);
            checks.close::<f32>(&gpu, preprocess, preprocess.forward(&gpu, &x), &expected);
        }
    }
}

#[test]
fn whole_frames_that_keep_their_size_are_right_with_any_choice_of_channels() {
    let (gpu, mut checks) = (shared(), Checks::default());
    let plain = Preprocess::new();
    let colour = plain.channels([2, 1, 0]).normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]);
    for (preprocess, channels) in
        [(colour, 3), (colour, 4), (plain, 1), (plain.channels([0; 3]), 2)]
    {
        let x = images(&gpu, [3, channels, 38, 20]);
        for preprocess in LAYOUTS.map(|layout| preprocess.layout(layout)) {
            let expected = expected(&gpu, preprocess, &x);
            checks.close::<f16>(&gpu, preprocess, preprocess.forward(&gpu, &x), &expected);
            checks.close::<f64>(&gpu, preprocess, preprocess.forward(&gpu, &x), &expected);
        }
    }
}

#[test]
fn a_pixel_that_blocks_share_and_a_side_past_32_bits_of_positions_are_right() {
    let (gpu, mut checks) = (shared(), Checks::default());
    for (size, dims) in [([1, 1], [1, 1, 150, 160]), ([1, 17_000], [1, 1, 1, 70_000])] {
        let (preprocess, x) = (Preprocess::resize(size).antialias(true), images(&gpu, dims));
        let expected = expected(&gpu, preprocess, &x);
        checks.close::<f64>(&gpu, preprocess, preprocess.forward(&gpu, &x), &expected);
    }
}

#[test]
fn images_of_different_sizes_fill_one_batch() {
    let (gpu, preprocess) = (shared(), Preprocess::letterbox(9, 3));
    let each = [[1, 3, 20, 7], [1, 3, 4, 5]].map(|dims| images(&gpu, dims));
    let mut batch = gpu.zeros::<f32>([2, 3, 9, 9], LAYOUTS[0]).unwrap();
    for (row, x) in each.iter().enumerate() {
        preprocess.forward_into(&gpu, x, batch.narrow_mut(0, row..row + 1).unwrap()).unwrap();
    }
    for (row, x) in each.iter().enumerate() {
        assert_close(&gpu, &batch.narrow(0, row..row + 1).unwrap(), &expected(&gpu, preprocess, x));
    }
}
