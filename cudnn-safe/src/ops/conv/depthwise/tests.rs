use crate::{
    ir::{Problem, Recipe},
    ops::{
        conv::{Conv, tests::passes_in},
        tests::recipes,
    },
    shape::{DataType, Layout},
};

/// The three passes of a layer with a bias, "same" padding and one filter for each channel.
fn layer(x: &[usize], window: &[usize], stride: usize, layout: Layout) -> Vec<Problem> {
    let conv = Conv::new().groups(x[1]).stride(stride).padding_same();
    passes_in((layout, DataType::Bf16), conv, x, &[&[x[1], 1], window].concat())
}

pub(in crate::ops) fn samples() -> Vec<Problem> {
    layer(&[8, 6, 4, 9, 9], &[2, 2, 2], 2, Layout::ChannelsLast)
        .into_iter()
        .chain(layer(&[64, 2, 999], &[2], 1, Layout::ChannelsFirst))
        .collect()
}

/// The name of the depthwise kernel that a recipe calls.
fn kernel(recipe: &Recipe) -> Option<String> {
    recipe.kernels().map(ToString::to_string).find(|name| name.starts_with("Depthwise"))
}

fn untuned(problem: &Problem) -> Option<String> {
    kernel(&recipes(problem)[0])
}

#[test]
fn the_layers_of_networks_run_on_our_kernels_unless_cudnn_is_required() {
    let layers = [
        layer(&[32, 64, 112, 112], &[3, 3], 2, Layout::ChannelsLast),
        layer(&[32, 128, 56, 56], &[31, 31], 1, Layout::ChannelsLast),
        layer(&[8, 54, 16, 56, 56], &[3, 3, 3], 1, Layout::ChannelsLast),
        layer(&[1, 12_288, 16_384], &[4], 1, Layout::ChannelsFirst),
    ];
    for mut problem in layers.concat() {
        assert!(untuned(&problem).is_some(), "{problem}");
        assert!(recipes(&problem).iter().all(|recipe| recipe.cudnn_graph().is_none()), "{problem}");
        problem.policy.require_cudnn = true;
        assert!(recipes(&problem).iter().all(|recipe| kernel(recipe).is_none()), "{problem}");
    }
}

#[test]
fn a_layer_whose_columns_share_no_loads_tries_cudnn_first() {
    for problem in layer(&[32, 64, 112, 112], &[8, 8], 8, Layout::ChannelsLast) {
        assert_eq!(untuned(&problem), None);
        assert!(recipes(&problem).last().and_then(kernel).is_some(), "{problem}");
    }
}

#[test]
fn a_small_window_is_one_launch_with_its_bias() {
    let first = &recipes(&layer(&[32, 32, 112, 112], &[3, 3], 1, Layout::ChannelsLast)[0])[0];
    assert_eq!((first.steps.len(), first.scratch_bytes), (1, 0), "{first:?}");
}

#[test]
fn other_sizes_share_a_kernel_until_they_leave_the_gpu_idle() {
    let forward = |x: &[usize]| untuned(&layer(x, &[7, 7], 1, Layout::ChannelsLast)[0]).unwrap();
    assert_eq!(forward(&[32, 96, 56, 56]), forward(&[20, 96, 61, 45]));
    assert!(forward(&[32, 96, 56, 56]).contains("<Tiled, 7, 1, 1, 7, false>"));
    assert!(forward(&[1, 96, 7, 7]).contains("<Tiled, 7, 1, 1, 4, false>"));
}

#[test]
fn a_huge_tensor_is_indexed_in_64_bits() {
    for problem in layer(&[1 << 10, 8, 1 << 9, 1 << 9], &[3, 3], 1, Layout::ChannelsLast) {
        assert!(untuned(&problem).unwrap().contains("<i64"), "{problem}");
    }
}
