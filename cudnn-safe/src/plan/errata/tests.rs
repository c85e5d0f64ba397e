use cuda_locate::Version;

use super::*;
use crate::{
    ir::{
        Region,
        cudnn::{
            ConvPass, Convolution, Diagonal, FusedAttention, FusedGradient, GraphTensor, Node,
            PoolMode, PoolWindow,
        },
    },
    shape::{
        Axis,
        DataType::{self, Bf16, F16, F32},
        Layout::{self, ChannelsFirst, ChannelsLast},
        TensorDesc,
    },
};

const HOPPER: Platform = Platform {
    driver: Version::new(13, 0, 0),
    cudnn: Version::new(9, 19, 0),
    cublas: Some(Version::new(13, 1, 0)),
    architecture: 90,
};

fn tensor(data_type: DataType, dims: &[usize], layout: Layout) -> GraphTensor {
    GraphTensor {
        id: 0,
        desc: TensorDesc::new(dims, layout).unwrap(),
        data_type,
        location: None,
        value: None,
    }
}

fn graph_of(node: Node) -> CudnnGraph {
    CudnnGraph { nodes: vec![node], ..CudnnGraph::new(F32) }
}

fn conv(pass: ConvPass, axes: &[Axis], x: GraphTensor, y: GraphTensor) -> CudnnGraph {
    graph_of(Node::Convolution(Convolution { pass, axes: axes.to_vec(), x, w: y, y }))
}

fn small_conv(pass: ConvPass, data_type: DataType) -> CudnnGraph {
    let x = tensor(data_type, &[8; 4], ChannelsFirst);
    conv(pass, &[], x, x)
}

fn is_faulty(platform: Platform, graph: &CudnnGraph, index: i64) -> bool {
    find(&platform, &Policy::default(), graph, (index, &[])).is_some()
}

#[test]
fn half_volumes_go_channels_last_in_the_releases_that_miscompute_them() {
    let faulty = |minor, data_type, dims: &[usize], layout| {
        let x = tensor(data_type, dims, layout);
        let platform = Platform { cudnn: Version::new(9, minor, 1), ..HOPPER };
        is_faulty(platform, &conv(ConvPass::BackwardData, &[], x, x), 0)
    };
    let volume = &[2; 5];
    let releases = [7, 8, 14, 15].map(|minor| faulty(minor, Bf16, volume, ChannelsFirst));
    assert_eq!(releases, [false, true, true, false]);
    assert!(!faulty(14, F32, volume, ChannelsFirst));
    assert!(!faulty(14, F16, &[2; 4], ChannelsFirst));
    assert!(!faulty(14, F16, volume, ChannelsLast));
}

#[test]
fn only_a_forward_engine_is_given_asymmetric_padding() {
    let x = tensor(F32, &[2; 4], ChannelsLast);
    let faulty = |pass, after| {
        let axes = [Axis::UNIT, Axis { before: 1, after, ..Axis::UNIT }];
        is_faulty(HOPPER, &conv(pass, &axes, x, x), 0)
    };
    assert!(faulty(ConvPass::BackwardFilter, 2) && faulty(ConvPass::BackwardData, 0));
    assert!(!faulty(ConvPass::BackwardFilter, 1) && !faulty(ConvPass::Forward, 2));
}

#[test]
fn no_engine_pools_bf16() {
    let faulty = [Bf16, F16].map(|data_type| {
        let x = tensor(data_type, &[2; 4], ChannelsLast);
        let window = PoolWindow { mode: PoolMode::Max, axes: vec![Axis::UNIT; 2] };
        is_faulty(HOPPER, &graph_of(Node::Resample { window, x, y: x }), 0)
    });
    assert_eq!(faulty, [true, false]);
}

#[test]
fn an_engine_is_faulty_only_in_its_own_pass_and_types() {
    let faulty = |pass, index, element| is_faulty(HOPPER, &small_conv(pass, element), index);
    assert!(faulty(ConvPass::BackwardFilter, 17, F32));
    assert!(faulty(ConvPass::BackwardFilter, 61, F16));
    assert!(!faulty(ConvPass::BackwardFilter, 61, Bf16));
    assert!(!faulty(ConvPass::BackwardData, 17, F32));
    assert!(!faulty(ConvPass::Forward, 62, F16));
}

#[test]
fn the_number_of_a_hopper_engine_rules_out_nothing_on_other_gpus() {
    let gradient = small_conv(ConvPass::BackwardFilter, F16);
    for index in [17, 61] {
        let faulty =
            |architecture| is_faulty(Platform { architecture, ..HOPPER }, &gradient, index);
        assert_eq!([61, 86, 90, 120].map(faulty), [false, false, true, false]);
    }
}

#[test]
fn a_half_matrix_product_needs_aligned_rows() {
    let faulty = |data_type, dims: [usize; 4], layout| {
        let (x, y) = (tensor(data_type, &dims, layout), tensor(data_type, &[8; 4], layout));
        is_faulty(HOPPER, &conv(ConvPass::Forward, &[], x, y), 58)
    };
    assert!(faulty(Bf16, [1, 500, 8, 8], ChannelsLast));
    assert!(faulty(F16, [1, 64, 7, 7], ChannelsFirst));
    assert!(!faulty(F16, [1, 64, 7, 7], ChannelsLast));
    assert!(!faulty(F16, [1, 64, 4, 6], ChannelsFirst));
    assert!(!faulty(F32, [1, 500, 7, 7], ChannelsFirst));
}

#[test]
fn a_compiled_convolution_is_given_only_channels_last() {
    let faulty = [ChannelsFirst, ChannelsLast].map(|layout| {
        let x = tensor(F16, &[8, 8, 1, 1], layout);
        let (gradient, engine) =
            (conv(ConvPass::BackwardData, &[], x, x), [EngineNote::RuntimeCompilation]);
        find(&HOPPER, &Policy::default(), &gradient, (71, &engine)).is_some()
    });
    assert_eq!(faulty, [true, false]);
}

#[test]
fn matrix_products_on_sm_120_need_a_cublas_that_is_known_to_be_mended() {
    let releases = [None, Some(Version::new(13, 6, 0)), Some(Version::new(13, 6, 1))];
    for (pass, index) in [(ConvPass::Forward, 58), (ConvPass::BackwardData, 63)] {
        let faulty = |architecture, cublas| {
            is_faulty(Platform { architecture, cublas, ..HOPPER }, &small_conv(pass, F32), index)
        };
        assert_eq!(releases.map(|cublas| faulty(120, cublas)), [true, true, false]);
        assert!(!faulty(100, None));
    }
}

#[test]
fn data_gradient_engine_23_runs_on_no_gpu() {
    let gradient = small_conv(ConvPass::BackwardData, F32);
    let faulty = |architecture| is_faulty(Platform { architecture, ..HOPPER }, &gradient, 23);
    assert_eq!([52, 90, 120].map(faulty), [true; 3]);
    assert!(!is_faulty(HOPPER, &small_conv(ConvPass::Forward, F32), 23));
}

#[test]
fn an_unmarked_nondeterministic_engine_is_dropped_only_on_request() {
    let faulty = |minor, architecture, deterministic| {
        let platform = Platform { cudnn: Version::new(9, minor, 1), architecture, ..HOPPER };
        let policy = Policy { deterministic, ..Policy::default() };
        find(&platform, &policy, &small_conv(ConvPass::Forward, F32), (5, &[])).is_some()
    };
    assert!(faulty(23, 86, true));
    assert!(!faulty(23, 86, false) && !faulty(23, 89, true));
    assert!(!faulty(22, 86, true) && !faulty(24, 86, true));
}

#[test]
fn strides_and_dilations_rule_out_only_the_engines_that_fail_on_them() {
    let x = tensor(F16, &[8; 4], ChannelsLast);
    let faulty = |pass, index, stride, dilation| {
        let axes = [Axis { stride, ..Axis::UNIT }, Axis { dilation, ..Axis::UNIT }];
        is_faulty(HOPPER, &conv(pass, &axes, x, x), index)
    };
    assert!(faulty(ConvPass::BackwardData, 78, 2, 1) && !faulty(ConvPass::BackwardData, 78, 1, 2));
    assert!(faulty(ConvPass::BackwardData, 73, 3, 3));
    assert!(!faulty(ConvPass::BackwardData, 73, 2, 1) && !faulty(ConvPass::BackwardData, 73, 1, 2));
}

#[test]
fn cudnn_is_not_asked_about_a_data_gradient_whose_phases_it_would_miscount() {
    let ruled_out = |minor, pass, data_type, steps: &[(usize, usize)]| {
        let axis = |&(stride, dilation): &_| Axis { stride, dilation, ..Axis::UNIT };
        let x = tensor(data_type, &[8; 5][..2 + steps.len()], ChannelsLast);
        let graph = conv(pass, &Vec::from_iter(steps.iter().map(axis)), x, x);
        let platform = Platform { cudnn: Version::new(9, minor, 0), ..HOPPER };
        rules_out(&platform, &Policy::default(), &graph)
    };
    let (data, stem) = (ConvPass::BackwardData, &[(3, 1), (4, 2)][..]);
    for steps in [stem, &[(11, 11), (1, 1)], &[(5, 1), (8, 4)], &[(3, 3), (3, 2), (2, 1)]] {
        let releases = [0, 14, 18, 19].map(|minor| ruled_out(minor, data, F16, steps));
        assert_eq!(releases, [true, true, true, false], "{steps:?}");
    }
    for steps in [[(2, 2), (5, 5)], [(4, 1), (4, 1)], [(3, 2), (4, 3)], [(22, 2), (1, 1)]] {
        assert!(!ruled_out(14, data, F16, &steps), "{steps:?}");
    }
    let types = [Bf16, F32, DataType::F64].map(|element| ruled_out(14, data, element, stem));
    assert_eq!(types, [true, true, false]);
    assert!(!ruled_out(14, ConvPass::Forward, F16, stem));
    assert!(!ruled_out(14, ConvPass::BackwardFilter, F16, stem));
}

#[test]
fn a_compiled_convolution_is_given_no_stride_over_eight() {
    let x = tensor(F16, &[8; 4], ChannelsLast);
    let faulty = [8, 9].map(|stride| {
        let graph = conv(ConvPass::Forward, &[Axis { stride, ..Axis::UNIT }], x, x);
        find(&HOPPER, &Policy::default(), &graph, (0, &[EngineNote::RuntimeCompilation])).is_some()
    });
    assert_eq!(faulty, [false, true]);
}

#[test]
fn groups_of_four_channels_reach_tensor_cores_only_in_whole_bundles() {
    let faulty = [1, 3, 32].map(|groups| {
        let [x, w] = [[1, 4 * groups, 8, 8], [4 * groups, 4, 1, 1]]
            .map(|dims| tensor(F16, &dims, ChannelsLast));
        let graph = conv(ConvPass::Forward, &[], x, w);
        find(&HOPPER, &Policy::default(), &graph, (0, &[EngineNote::TensorCore])).is_some()
    });
    assert_eq!(faulty, [false, true, false]);
}

/// The releases, among some that differ, in which `change` leaves an attention any engine.
fn releases_that_attend(change: impl Fn(&mut FusedAttention)) -> Vec<(u32, u32)> {
    let x = Region::null(TensorDesc::new([1, 1, 200, 64], ChannelsFirst).unwrap(), F16);
    let mut attention = FusedAttention {
        q: x,
        k: x,
        v: x,
        y: x,
        log_sum_exp: None,
        scale: 1.0,
        bias: None,
        lengths: None,
        causal: None,
        hidden_score: f64::NEG_INFINITY,
        dropout: None,
        gradient: None,
    };
    change(&mut attention);
    let graph = CudnnGraph { attention: Some(Box::new(attention)), ..CudnnGraph::new(F16) };
    let runs = |&(minor, patch): &(u32, u32)| {
        let platform = Platform { cudnn: Version::new(9, minor, patch), ..HOPPER };
        !rules_out(&platform, &Policy::default(), &graph)
    };
    [(0, 0), (10, 1), (14, 0), (19, 0)].into_iter().filter(runs).collect()
}

#[test]
fn early_releases_take_a_causal_mask_only_with_a_finite_score() {
    let causal = |hidden_score| {
        releases_that_attend(|attention| {
            (attention.causal, attention.hidden_score) = (Some(Diagonal::TopLeft), hidden_score);
        })
    };
    assert_eq!(causal(f64::NEG_INFINITY), [(14, 0), (19, 0)]);
    assert_eq!(causal(f32::MIN.into()), [(0, 0), (14, 0), (19, 0)]);
}

#[test]
fn a_gradient_over_part_of_a_tile_needs_lengths_until_it_was_mended() {
    let gradient = |with_lengths: bool| {
        releases_that_attend(|attention| {
            let x = attention.q;
            attention.lengths = with_lengths.then_some([x; 2]);
            attention.gradient =
                Some(FusedGradient { dy: x, dq: x, dk: x, dv: x, row_products: x, dq_sums: None });
        })
    };
    assert_eq!(gradient(false), [(19, 0)]);
    assert_eq!(gradient(true), [(14, 0), (19, 0)]);
}
