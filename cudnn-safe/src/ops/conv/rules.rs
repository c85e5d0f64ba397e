//! Which way of running a convolution goes first, and so is taken when nothing is tuned.
//!
//! The times are in microseconds on an H100 or an H200 with cuDNN 9.19, in `f16` with channels last at batch 32.
//! They are among those of about 900 layers of 20 networks. Where a row gives only cuDNN's time, ours is
//! estimated from like layers. `depthwise/layer.rs` has its own rule.

use self::Winner::{Cudnn, Ours};
use super::pass::{Pass, Tensors};
use crate::{
    ir::{
        cudnn::ConvPass::{self, BackwardData, BackwardFilter, Forward},
        elementwise::max_lanes,
    },
    ops::{activation::Activation, implicit_gemm::Workload},
};

/// cuDNN has kernels for groups of these widths, if they have this many channels together.
const CUDNN_GROUP_WIDTHS: [usize; 4] = [4, 8, 16, 32];
const CUDNN_GROUPED_CHANNELS: usize = 64;

/// What the rules know of a layer.
struct Layer {
    pass: ConvPass,
    workload: Workload,
    /// The input and the output channels of a group.
    channels: [usize; 2],
    taps: usize,
    dilation: usize,
    is_strided: bool,
    is_aligned: bool,
    /// Whether cuDNN needs a second kernel, since only a bias, a residual and ReLU are precompiled.
    takes_second_kernel: bool,
}

impl Layer {
    fn products(&self) -> f64 {
        let Workload { pixels, groups, outputs, depth } = self.workload;
        [pixels, groups, outputs, depth].map(|size| size as f64).iter().product()
    }

    fn weights(&self) -> usize {
        self.workload.outputs * self.workload.depth
    }

    fn is_grouped(&self) -> bool {
        self.workload.groups > 1
    }

    fn has_groups_of_cudnn(&self) -> bool {
        let [inputs, outputs] = self.channels;
        self.is_grouped()
            && inputs == outputs
            && CUDNN_GROUP_WIDTHS.contains(&inputs)
            && inputs * self.workload.groups >= CUDNN_GROUPED_CHANNELS
    }

    fn has_wide_groups(&self) -> bool {
        self.is_grouped() && self.channels[0] >= 16
    }
}

enum Winner {
    Ours,
    Cudnn,
}

type Rule = (fn(&Layer) -> bool, Winner);

/// The first that holds decides.
#[rustfmt::skip]
const RULES: &[Rule] = &[
    // 32 groups of 32 on 7×7 take 8.6 against cuDNN's 13.8.
    (|l| l.pass == Forward && l.has_wide_groups(), Ours),
    // Among few groups cuDNN's first engine may be a slow one: 44 for ten of 16 on 14×14, where its
    // best takes 15. For nine on 28×28, ours takes 27 against 25.
    (|l| l.pass == BackwardFilter && l.has_wide_groups() && l.workload.groups <= 12 && l.products() < 6e8, Ours),
    // For 32 groups of 16 on 14×14, the filter's gradient takes 28 against 15.
    (Layer::has_groups_of_cudnn, Cudnn),
    // cuDNN takes 890 for the data gradient of two groups of 16 on 112×112.
    (Layer::is_grouped, Ours),
    // With a stride, cuDNN takes 277 for the data gradient of 7×7 on 3×224×224, in one launch.
    (|l| l.pass == BackwardData && l.is_strided && l.taps > 16, Cudnn),
    // From 116 channels to 116 on 14×14, the data gradient takes 5.2 against 25.
    (|l| !l.is_aligned, Ours),
    // A few channels fill cuDNN's tiles badly: 15 against 17 for 3×3 from 96 to 128 on 28×28.
    (|l| l.pass == BackwardData && !l.is_strided && l.taps > 1 && l.channels[0] < 128 && l.channels[0] != 64 && l.workload.pixels >= 20_000, Ours),
    // cuDNN's first engine may suit other channels badly: 17 against 28 for 3×3 from 96 to 208 on 14×14.
    (|l| l.pass == BackwardData && !l.is_strided && l.taps > 1 && !l.channels[0].is_multiple_of(64) && l.products() < 1.2e9 && l.weights() < 300_000, Ours),
    // A strided 1×1 layer is one small product and zeros: 6.2 against 12.4 from 96 channels to 192 on
    // 28×28, but 32 against 22 from 1,024 to 2,048 on 14×14.
    (|l| l.pass == BackwardData && l.is_strided && l.taps == 1 && l.weights() < 600_000, Ours),
    // Ours must first transpose the filter: 6.1 against 5.4 from 480 channels to 192 on 14×14.
    (|l| l.pass == BackwardData, Cudnn),
    // Its shares' gradients grow with the filter: 7.2 against 9.3 from 512 channels to 112 on 14×14,
    // but 20 against 14 to 1,024.
    (|l| l.pass == BackwardFilter && l.products() < 1.2e9 && l.weights() < 200_000, Ours),
    // 9.7 against 15 for 3×3 with a stride, from 208 channels to 208 on 14×14.
    (|l| l.pass == BackwardFilter && l.products() < 1.2e9 && l.weights() < 400_000 && l.taps > 1 && !l.channels[0].is_multiple_of(64), Ours),
    // 49 against 69 for 5×5 from 64 channels to 192 on 27×27.
    (|l| l.pass == BackwardFilter && l.taps > 9 && l.channels[0] <= 64, Ours),
    (|l| l.pass == BackwardFilter, Cudnn),
    // cuDNN has only its older engines for these: 650 against 760 for 3×3 from 2,048 channels to 256 on 8×65×65.
    (|l| l.dilation >= 12, Ours),
    // With SiLU, 3×3 from 192 channels to 192 on 16×16 takes 15.2 against 16.7.
    (|l| l.takes_second_kernel && l.products() < 1.6e10, Ours),
    // A layer that waits for memory: 41 against 50 from 64 channels to 256 on 56×56.
    (|l| l.products() < 2e9 || l.workload.outputs.min(l.workload.depth) <= 128, Ours),
    // One that waits for the tensor cores: 19 against 17 for 3×3 on 256×14×14.
    (|_| true, Cudnn),
];

/// Whether our tensor-core kernel should beat cuDNN, which would take `library_steps` launches if
/// it fused the whole epilogue.
pub(super) fn prefers_our_tensor_cores(
    pass: &Pass,
    workload: Workload,
    library_steps: usize,
) -> bool {
    let w = pass.tensors.w;
    let channels = [w.desc.dims()[1], w.desc.dims()[0] / pass.conv.groups];
    let is_precompiled =
        matches!(pass.epilogue.activation, Activation::Identity | Activation::Relu)
            && !pass.epilogue.residual_after_activation;
    let layer = Layer {
        pass: pass.kind,
        workload,
        channels,
        taps: w.desc.spatial().iter().product(),
        dilation: pass.axes.iter().map(|axis| axis.dilation).max().unwrap_or(1),
        is_strided: pass.is_strided(),
        is_aligned: channels.iter().all(|count| count.is_multiple_of(max_lanes(w.data_type))),
        takes_second_kernel: library_steps > 1 || !is_precompiled,
    };
    matches!(RULES.iter().find(|(holds, _)| holds(&layer)), Some((_, Ours)))
}

/// Whether a gradient that can be an explicit product should be.
pub(super) fn prefers_explicit_gemm(pass: &Pass) -> bool {
    let Tensors { x, w, .. } = pass.tensors;
    let (outputs, inputs, is_half) = (w.desc.dims()[0], w.desc.dims()[1], w.data_type.is_half());
    let stride = pass.axes.iter().map(|axis| axis.stride).max().unwrap_or(1);
    let upsamples = pass.axes.iter().all(|axis| axis.window.is_multiple_of(axis.stride));
    match pass.kind {
        // In TF32, 18 against 74 for 3×3 on 8×3×108×108. In a half type our kernel is as fast, but for
        // a transformer's patches: 22 against 42.
        BackwardFilter => w.desc.len() > outputs * inputs && (!is_half || stride >= 8),
        // On 3×224×224, 158 against 269 for 7×7, and 37 against 972 for patches of 16×16.
        _ if inputs <= 4 => true,
        // From 256 channels to 128 on 8×1,600 with a stride of 8, it takes 106 against 39.
        _ if is_half => stride >= 4 && w.desc.len() > x.desc.len(),
        // In TF32, 66 against 346 from 2,048 channels to 1,024, but 41 against 30 from 128 to 64.
        _ => upsamples && outputs >= 256,
    }
}

/// Whether cuDNN should first be given channels that are padded to 16 bytes, without which it uses
/// no tensor cores. The data gradient of 7×7 on 3×224×224 then takes 277 and not 489.
pub(super) fn prefers_padded_channels(pass: &Pass) -> bool {
    pass.tensors.x.data_type.is_half() && pass.context.device.architecture >= 70
}

#[cfg(test)]
mod tests {
    use crate::{
        ops::{
            conv::{Conv, tests::passes_in},
            tests::recipes,
        },
        shape::{DataType, Layout},
    };

    /// Whether the forward pass and the two gradients take our kernels.
    fn ours(x: [usize; 4], w: [usize; 4]) -> Vec<bool> {
        ours_with_stride(1, x, w)
    }

    fn ours_with_stride(stride: usize, x: [usize; 4], w: [usize; 4]) -> Vec<bool> {
        let conv = Conv::new().groups(x[1] / w[1]).stride(stride).padding_same();
        let passes = passes_in((Layout::ChannelsLast, DataType::F16), conv, &x, &w);
        passes.iter().map(|pass| recipes(pass)[0].cudnn_graph().is_none()).collect()
    }

    #[test]
    fn unaligned_channels_and_odd_groups_take_our_kernels_in_every_pass() {
        assert_eq!(ours([32, 480, 1, 1], [20, 480, 1, 1]), [true; 3]);
        assert_eq!(ours([32, 336, 14, 14], [336, 24, 3, 3]), [true; 3]);
    }

    #[test]
    fn a_strided_data_gradient_takes_our_kernel_where_cudnn_has_none_for_its_channels() {
        assert_eq!(ours_with_stride(2, [32, 32, 112, 112], [32, 16, 3, 3]), [true; 3]);
        assert!(ours_with_stride(2, [32, 20, 56, 56], [32, 20, 3, 3])[1]);
        assert!(ours_with_stride(2, [32, 96, 28, 28], [192, 96, 1, 1])[1]);
        assert!(!ours_with_stride(2, [32, 96, 28, 28], [192, 96, 3, 3])[1]);
    }

    #[test]
    fn cudnn_keeps_large_layers_and_the_groups_that_it_has_kernels_for() {
        assert_eq!(ours([32, 256, 14, 14], [256, 256, 3, 3]), [false; 3]);
        assert_eq!(ours([32, 128, 56, 56], [128, 4, 3, 3]), [false; 3]);
    }

    #[test]
    fn a_narrow_layer_leaves_only_its_data_gradient_to_cudnn() {
        assert_eq!(ours([32, 112, 14, 14], [672, 112, 1, 1]), [true, false, true]);
    }
}
