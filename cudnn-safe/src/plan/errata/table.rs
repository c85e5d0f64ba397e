//! The known faults. `docs/safety.md` lists them for users.
//!
//! A fault holds for every release until one is known to mend it. One that depends on an engine's
//! number holds only for the GPUs that it was seen on.

use std::ops::{Range, RangeInclusive};

use cuda_locate::Version;
use cudnn_sys::cudnnBackendAttributeName_t as Attribute;

use super::erratum::{
    Engines, Erratum,
    GraphKind::{Data, Filter, Forward, FusedForward},
};
use crate::{
    ir::cudnn::{
        ConvPass, Convolution, CudnnGraph, GraphTensor, Node, PoolMode, PoolWindow, limits,
    },
    shape::{Axis, DataType, Layout},
};

pub(super) const EVERY_RELEASE: Range<Version> =
    Version::new(0, 0, 0)..Version::new(u32::MAX, 0, 0);
pub(super) const EVERY_GPU: RangeInclusive<u32> = 0..=u32::MAX;
const HOPPER: RangeInclusive<u32> = 90..=90;

const SEEN_IN_9_14_AND_9_19: &str = "seen on sm_90 with cuDNN 9.14 and 9.19";
const SEEN_IN_9_14: &str = "seen on sm_90 with cuDNN 9.14";
const SEEN_IN_9_19: &str = "seen on sm_90 with cuDNN 9.19";

pub(super) const ERRATA: &[Erratum] = &[
    Erratum {
        fault: "gradient engines take asymmetric padding for symmetric, and ranking them can crash",
        source: SEEN_IN_9_14_AND_9_19,
        cudnn: EVERY_RELEASE,
        architectures: EVERY_GPU,
        cublas: EVERY_RELEASE,
        engines: Engines::All,
        condition: |graph, _| {
            convolves(graph, |conv| {
                conv.pass != ConvPass::Forward && conv.axes.iter().any(is_asymmetric)
            })
        },
    },
    Erratum {
        fault: "ranking the engines of a data gradient overruns a table of its phases",
        source: SEEN_IN_9_14,
        cudnn: EVERY_RELEASE.start..Version::new(9, 19, 0),
        architectures: HOPPER,
        cublas: EVERY_RELEASE,
        engines: Engines::All,
        condition: |graph, _| {
            convolves(graph, |Convolution { pass, axes, x, w, .. }| {
                *pass == ConvPass::BackwardData
                    && x.data_type != DataType::F64
                    && x.desc.dims()[1] == w.desc.dims()[1]
                    && limits::hides_phases(axes)
            })
        },
    },
    // Only large volumes come out wrong, but no bound is documented.
    Erratum {
        fault: "3-D convolutions of a half type in NCDHW are wrong",
        source: "https://github.com/pytorch/pytorch/issues/163539",
        cudnn: Version::new(9, 8, 0)..Version::new(9, 15, 0),
        architectures: EVERY_GPU,
        cublas: EVERY_RELEASE,
        engines: Engines::All,
        condition: |graph, _| {
            convolves(graph, |Convolution { x, .. }| {
                x.data_type.is_half() && x.desc.rank() == 5 && is_channels_first(x)
            })
        },
    },
    Erratum {
        fault: "a leaky ReLU is the larger of x and slope · x, which is wrong for a slope over 1",
        source: SEEN_IN_9_14_AND_9_19,
        cudnn: EVERY_RELEASE,
        architectures: EVERY_GPU,
        cublas: EVERY_RELEASE,
        engines: Engines::All,
        condition: |graph, _| leaky_slopes(graph).any(|slope| slope > 1.0),
    },
    Erratum {
        fault: "pooling of bf16 returns noise",
        source: SEEN_IN_9_19,
        cudnn: EVERY_RELEASE,
        architectures: EVERY_GPU,
        cublas: EVERY_RELEASE,
        engines: Engines::All,
        condition: |graph, _| pools(graph, |_, x| x.data_type == DataType::Bf16),
    },
    Erratum {
        fault: "a mean counts the padding after the input as if it were that before",
        source: SEEN_IN_9_14_AND_9_19,
        cudnn: EVERY_RELEASE,
        architectures: EVERY_GPU,
        cublas: EVERY_RELEASE,
        engines: Engines::Precompiled,
        condition: |graph, _| {
            pools(graph, |window, _| {
                window.mode == PoolMode::Average { count_padding: true }
                    && window.axes.iter().any(is_asymmetric)
            })
        },
    },
    Erratum {
        fault: "a maximum drops NaN",
        source: SEEN_IN_9_14_AND_9_19,
        cudnn: EVERY_RELEASE,
        architectures: EVERY_GPU,
        cublas: EVERY_RELEASE,
        engines: Engines::RuntimeCompiled,
        condition: |graph, _| pools(graph, |window, _| window.mode == PoolMode::Max),
    },
    Erratum {
        fault: "with a dimension of size 1, NCHW can be taken for NHWC, which leaves outputs unwritten",
        source: SEEN_IN_9_19,
        cudnn: EVERY_RELEASE,
        architectures: EVERY_GPU,
        cublas: EVERY_RELEASE,
        engines: Engines::RuntimeCompiled,
        condition: |graph, _| convolves(graph, |conv| is_channels_first(&conv.x)),
    },
    Erratum {
        fault: "a Winograd engine is not marked as one, and loses digits even in f32",
        source: SEEN_IN_9_14_AND_9_19,
        cudnn: EVERY_RELEASE,
        architectures: HOPPER,
        cublas: EVERY_RELEASE,
        engines: Engines::Numbered(&[(Filter, 17)]),
        condition: |_, _| true,
    },
    Erratum {
        fault: "convolutions with a stride over 8 are wrong",
        source: SEEN_IN_9_14_AND_9_19,
        cudnn: EVERY_RELEASE,
        architectures: EVERY_GPU,
        cublas: EVERY_RELEASE,
        engines: Engines::RuntimeCompiled,
        condition: |graph, _| convolves(graph, |conv| conv.axes.iter().any(|axis| axis.stride > 8)),
    },
    // Only odd numbers have been seen to fail, but how many groups a block takes is not documented.
    Erratum {
        fault: "groups of four channels are read and written in whole bundles, past the tensors' ends",
        source: SEEN_IN_9_19,
        cudnn: EVERY_RELEASE,
        architectures: EVERY_GPU,
        cublas: EVERY_RELEASE,
        engines: Engines::OnTensorCores,
        condition: |graph, _| {
            convolves(graph, |Convolution { x, w, .. }| {
                let (filters, inputs) = (w.desc.dims()[0], w.desc.dims()[1]);
                let groups = x.desc.dims()[1] / inputs;
                groups > 1 && !groups.is_multiple_of(8) && [inputs, filters / groups].contains(&4)
            })
        },
    },
    Erratum {
        fault: "a data gradient engine does not write the inputs that a stride skips",
        source: SEEN_IN_9_14_AND_9_19,
        cudnn: EVERY_RELEASE,
        architectures: HOPPER,
        cublas: EVERY_RELEASE,
        engines: Engines::Numbered(&[(Data, 78)]),
        condition: |graph, _| convolves(graph, |conv| conv.axes.iter().any(|axis| axis.stride > 1)),
    },
    Erratum {
        fault: "a data gradient engine can hang if it has both a stride and a dilation",
        source: SEEN_IN_9_14,
        cudnn: EVERY_RELEASE,
        architectures: HOPPER,
        cublas: EVERY_RELEASE,
        engines: Engines::Numbered(&[(Data, 73)]),
        condition: |graph, _| {
            convolves(graph, |Convolution { axes, .. }| {
                axes.iter().any(|axis| axis.stride > 1) && axes.iter().any(|axis| axis.dilation > 1)
            })
        },
    },
    Erratum {
        fault: "partial sums are kept in f16",
        source: SEEN_IN_9_14_AND_9_19,
        cudnn: EVERY_RELEASE,
        architectures: HOPPER,
        cublas: EVERY_RELEASE,
        engines: Engines::Numbered(&[(Filter, 61), (Data, 2)]),
        condition: |graph, _| convolves(graph, |conv| conv.x.data_type == DataType::F16),
    },
    Erratum {
        fault: "partial sums are kept in bf16",
        source: SEEN_IN_9_14_AND_9_19,
        cudnn: EVERY_RELEASE,
        architectures: HOPPER,
        cublas: EVERY_RELEASE,
        engines: Engines::Numbered(&[(Filter, 47)]),
        condition: |graph, _| convolves(graph, |conv| conv.x.data_type == DataType::Bf16),
    },
    Erratum {
        fault: "a matrix product keeps partial sums in a half type unless its rows are 16-byte aligned",
        source: SEEN_IN_9_14_AND_9_19,
        cudnn: EVERY_RELEASE,
        architectures: HOPPER,
        cublas: EVERY_RELEASE,
        engines: Engines::Numbered(&[(Forward, 58), (FusedForward, 39), (Data, 63), (Filter, 62)]),
        condition: |graph, _| {
            convolves(graph, |Convolution { x, y, .. }| {
                x.data_type.is_half() && !(has_aligned_rows(x) && has_aligned_rows(y))
            })
        },
    },
    Erratum {
        fault: "the engines that call cuBLASLt read or write outside their tensors",
        source: "https://github.com/pytorch/pytorch/pull/190112 and 191701",
        cudnn: EVERY_RELEASE,
        architectures: 120..=120,
        cublas: EVERY_RELEASE.start..Version::new(13, 6, 1),
        engines: Engines::Numbered(&[(Forward, 58), (Data, 63)]),
        condition: |_, _| true,
    },
    // PyTorch blocks it on every GPU.
    Erratum {
        fault: "a data gradient engine gives wrong values",
        source: "https://github.com/pytorch/pytorch/pull/171747",
        cudnn: EVERY_RELEASE,
        architectures: EVERY_GPU,
        cublas: EVERY_RELEASE,
        engines: Engines::Numbered(&[(Data, 23)]),
        condition: |_, _| true,
    },
    Erratum {
        fault: "a forward engine is not deterministic, and is not marked so",
        source: "https://github.com/pytorch/pytorch/pull/188318 and 189483",
        cudnn: Version::new(9, 23, 1)..Version::new(9, 24, 0),
        architectures: 86..=86,
        cublas: EVERY_RELEASE,
        engines: Engines::Numbered(&[(Forward, 5)]),
        condition: |_, policy| policy.deterministic,
    },
];

fn convolves(graph: &CudnnGraph, condition: fn(&Convolution) -> bool) -> bool {
    graph.convolution().is_some_and(condition)
}

/// `condition` is given the window and the input.
fn pools(graph: &CudnnGraph, condition: fn(&PoolWindow, &GraphTensor) -> bool) -> bool {
    let holds =
        |node: &Node| matches!(node, Node::Resample { window, x, .. } if condition(window, x));
    graph.nodes.iter().any(holds)
}

fn leaky_slopes(graph: &CudnnGraph) -> impl Iterator<Item = f64> {
    graph.nodes.iter().filter_map(|node| {
        let Node::Pointwise { function, .. } = node else { return None };
        let (attribute, value) = function.parameter?;
        (attribute == Attribute::CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE).then_some(value)
    })
}

fn is_asymmetric(axis: &Axis) -> bool {
    axis.before != axis.after
}

fn is_channels_first(tensor: &GraphTensor) -> bool {
    tensor.desc.layout() == Layout::ChannelsFirst
}

/// Whether each row of a half tensor, as a matrix of channels and pixels, is a multiple of 16 bytes.
fn has_aligned_rows(GraphTensor { desc, .. }: &GraphTensor) -> bool {
    let pixels: usize = desc.spatial().iter().product();
    desc.dims()[1].is_multiple_of(8)
        && (desc.layout() == Layout::ChannelsLast || pixels.is_multiple_of(8))
}
