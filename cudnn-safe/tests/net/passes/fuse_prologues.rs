use cudnn_safe::{
    Binary::{Div, Mul, Sub},
    Conv,
    DataType::{self, F16, F32},
    Layout::{self, ChannelsFirst, ChannelsLast},
    net::Convert,
};

use super::Case;

const PASSES: &[&str] = &["fuse_elementwise", "fuse_prologues"];

/// An image in `f32` is normalised, converted and convolved, with padding.
fn stem(data_type: DataType, channels: usize, layout: Layout) -> Case {
    Case::of(data_type, |c| {
        let image = c.given(c.noise(&[1, channels, 9, 10]).convert(F32).unwrap());
        let [mean, deviation] = [0, 1].map(|_| c.noise(&[channels, 1, 1]).convert(F32).unwrap());
        let x = c.binary(Div, c.binary(Sub, image, c.constant(mean)), c.constant(deviation));
        let x = c.unary(Convert::new(data_type, layout), x);
        c.apply(Conv::new().padding(1), [("x", x), ("w", c.weight(&[8, channels, 3, 3]))])
    })
}

#[test]
fn a_first_layer_takes_the_normalisation_the_cast_and_the_change_of_layout() {
    stem(F16, 3, ChannelsLast).becomes(PASSES, &["fused_conv"]);
}

#[test]
fn a_convolution_that_runs_on_cudnn_stays() {
    stem(F16, 8, ChannelsLast).becomes(PASSES, &["fused", "convert", "conv"]);
    stem(F32, 3, ChannelsLast).becomes(PASSES, &["fused", "convert", "conv"]);
    stem(F16, 3, ChannelsFirst).becomes(PASSES, &["fused", "conv"]);
}

#[test]
fn a_mere_conversion_of_an_input_stays() {
    let case = Case::of(F16, |c| {
        let x = c.unary(Convert::new(F16, ChannelsLast), c.input(&[1, 3, 9, 10]));
        c.apply(Conv::new().padding(1), [("x", x), ("w", c.weight(&[8, 3, 3, 3]))])
    });
    case.stays(PASSES);
}

/// A gate for each image and channel, and then a convolution.
fn gated(data_type: DataType, w: [usize; 4]) -> Case {
    Case::of(data_type, |c| {
        let x = c.unary(Convert::new(data_type, ChannelsLast), c.input(&[2, w[1], 3, 4]));
        let x = c.apply(Conv::new(), [("x", x), ("w", c.weight(&[w[1], w[1], 1, 1]))]);
        let x = c.binary(Mul, x, c.input(&[2, w[1], 1, 1]));
        c.apply(Conv::new(), [("x", x), ("w", c.weight(&w))])
    })
}

#[test]
fn a_pointwise_layer_takes_the_gate_before_it() {
    gated(F16, [24, 16, 1, 1]).becomes(PASSES, &["convert", "conv", "fused_conv"]);
}

#[test]
fn a_layer_that_would_repeat_the_work_or_cannot_do_it_leaves_it() {
    gated(F16, [24, 16, 3, 3]).stays(PASSES);
    gated(F16, [520, 16, 1, 1]).stays(PASSES);
    gated(F16, [24, 12, 1, 1]).stays(PASSES);
    gated(F32, [24, 16, 1, 1]).stays(PASSES);
}
