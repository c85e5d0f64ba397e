//! Preprocessing of images: worked values and refusals.

use cudnn_safe::{AnyArray, DataType, Layout, Preprocess};

use crate::{FIRST, any, apply, array, assert_refused};

/// The result for one grey row, in the bytes' own scale.
fn row(preprocess: Preprocess, pixels: &[u8]) -> Vec<f32> {
    let x = array(&[1, 1, 1, pixels.len()], pixels);
    apply(preprocess.normalize([0.0], [1.0 / 255.0]), &[("x", x)]).unwrap().to_vec(FIRST)
}

#[test]
fn channels_are_picked_and_then_normalised() {
    let bgra = AnyArray::new([1, 4, 1, 2], Layout::ChannelsLast, &[0_u8, 51, 255, 9, 255, 0, 0, 9]);
    let rgb = Preprocess::new().channels([2, 1, 0]).normalize([0.5, 0.0, 1.0], [0.25, 0.2, 1.0]);
    let y = apply(rgb.data_type(DataType::F16), &[("x", bgra.unwrap())]).unwrap();
    assert_eq!((y.dims(), y.data_type()), (&[1, 3, 1, 2][..], DataType::F16));
    assert_eq!(y.to_vec::<f32>(FIRST), [2.0, -2.0, 1.0, 0.0, -1.0, 0.0]);
}

#[test]
fn each_fit_puts_the_image_in_its_own_place() {
    assert_eq!(row(Preprocess::resize([1, 4]), &[0, 10]), [0.0, 2.5, 7.5, 10.0]);
    assert_eq!(row(Preprocess::letterbox([1, 5], 7), &[1, 2]), [7.0, 1.0, 2.0, 7.0, 7.0]);
    assert_eq!(row(Preprocess::center_crop([1, 2], 1), &[1, 2, 3, 4, 5]), [3.0, 4.0]);
    assert_eq!(row(Preprocess::center_crop([1, 3], 1), &[5]), [0.0, 5.0, 0.0]);
    assert_eq!(Preprocess::center_crop(224, 256).placement([480, 640]), Ok([-16..240, -58..283]));
    assert_eq!(Preprocess::letterbox(8, 0).placement([1, 1000]), Ok([3..4, 0..8]));
}

#[test]
fn antialiasing_lets_every_pixel_count() {
    let (pixels, shrink) = ([0, 0, 70, 0], Preprocess::resize([1, 2]));
    assert_eq!(row(shrink, &pixels), [0.0, 35.0]);
    assert_eq!(row(shrink.antialias(true), &pixels), [10.0, 30.0]);
}

#[test]
fn what_does_not_fit_is_refused_by_name() {
    let (keep, image) = (Preprocess::new(), |dims: &[usize]| any(dims, 0).convert(DataType::U8));
    for (preprocess, dims, says) in [
        (keep, &[1, 6, 6, 3][..], "`Layout::ChannelsLast`"),
        (keep, &[3, 6, 6], "[batch, channels, height, width]"),
        (keep, &[1, 3, 0, 6], "the image's spatial dimensions"),
        (Preprocess::resize(0), &[1, 3, 6, 6], "size"),
        (Preprocess::letterbox(1 << 21, 0), &[1, 3, 6, 6], "1 to 1048576"),
        (Preprocess::center_crop(4, usize::MAX), &[1, 3, 6, 6], "the scaled image's"),
        (keep.channels([0, 3]), &[1, 3, 6, 6], "not all among its 3"),
        (keep.channels([0; 5]), &[1, 3, 6, 6], "not 5"),
        (keep.normalize([0.5; 3], [0.5; 3]), &[1, 4, 6, 6], "3 means, for 4 channels"),
        (keep.normalize([0.5], [0.0]), &[1, 1, 6, 6], "no finite result"),
        (keep.data_type(DataType::U8), &[1, 3, 6, 6], "gives floats"),
    ] {
        assert_refused(apply(preprocess, &[("x", image(dims).unwrap())]), says);
    }
    assert_refused(apply(keep, &[("x", any(&[1, 3, 6, 6], 0))]), "u8");
}
