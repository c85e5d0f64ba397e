//! A convolution's input as the kernels in this folder read it.

use crate::{
    ir::{
        Arguments, Region, Source,
        elementwise::{ELEMENTWISE, lanes_dividing},
        index_type,
        kernels::{ASYNC_COPIES, MMA},
    },
    shape::{Axis, TensorDesc},
};

static TENSOR_CORES: Source =
    Source { text: include_str!("tensor_cores.cuh"), includes: &[&ASYNC_COPIES, &MMA] };
pub(super) static PATCHES: Source =
    Source { text: include_str!("patches.cuh"), includes: &[&TENSOR_CORES, &ELEMENTWISE] };

/// The elements in 16 bytes.
pub(super) const CHUNK: usize = 8;

/// Tensor cores round their running sums towards zero, which would show in a longer one.
pub(super) const MAX_TERMS: usize = 1 << 16;

/// The kernels' coordinates are of 32 bits.
const MAX_EXTENT: usize = 1 << 28;

/// The struct of this name in `patches.cuh`.
#[derive(Clone, Copy)]
pub(in crate::ops) struct Patches {
    /// It has rank 4.
    pub(in crate::ops) x: Region,
    pub(in crate::ops) axes: [Axis; 2],
    pub(in crate::ops) groups: usize,
    /// Makes the windows slide the other way, as in a data gradient of stride 1.
    pub(in crate::ops) flipped: bool,
}

/// A product's sizes.
#[derive(Clone, Copy, Debug)]
pub(in crate::ops) struct Workload {
    pub(in crate::ops) pixels: usize,
    pub(in crate::ops) groups: usize,
    /// The channels of a group's result.
    pub(in crate::ops) outputs: usize,
    /// The terms of a patch, with the zeros that fill up each tap's last chunk.
    pub(in crate::ops) depth: usize,
}

impl Patches {
    /// Whether the kernels can read them.
    pub(super) fn are_readable(&self) -> bool {
        let is_short = |axis: &Axis| axis.before + axis.input + axis.covered() < MAX_EXTENT;
        self.x.data_type.is_half()
            && has_channels_last(self.x)
            && (1..=MAX_TERMS).contains(&self.terms())
            && self.axes.iter().all(is_short)
            && index_type([self.x]) == "i32"
    }

    /// With filters for `channels` in all.
    pub(super) fn workload(&self, channels: usize) -> Workload {
        Workload {
            pixels: self.pixels(),
            groups: self.groups,
            outputs: channels / self.groups,
            depth: self.taps() * self.inputs().next_multiple_of(CHUNK),
        }
    }

    /// Its template arguments after the element type.
    pub(super) fn settings(&self) -> String {
        format!("{}, {}", self.is_windowed(), self.lanes())
    }

    pub(super) fn arguments(&self) -> Arguments {
        let (strides, sign) = (self.x.desc.strides(), if self.flipped { -1 } else { 1 });
        let slide = |axis: Axis, x_stride| {
            Arguments::new()
                .divisor("output", axis.output)
                .divisor("window", axis.window)
                .size("input", axis.input)
                .size("stride", axis.stride)
                .offset("dilation", sign * axis.dilation as isize)
                .offset("before", sign * axis.before as isize)
                .size("x_stride", x_stride)
        };
        Arguments::new()
            .input("x", self.x)
            .size("pixels", self.pixels())
            .size("inputs", self.inputs())
            .size("terms", self.terms())
            .size("image_stride", strides[0])
            .divisor("chunks", self.inputs().div_ceil(CHUNK))
            .nested("down", slide(self.axes[0], strides[2]))
            .nested("across", slide(self.axes[1], strides[3]))
    }

    /// Whether each is one whole pixel of the input, which is read a chunk at a time.
    pub(super) fn are_whole_pixels(&self) -> bool {
        let is_unit = |axis: &Axis| axis.input == axis.output && axis.stride == 1;
        !self.is_windowed()
            && self.groups == 1
            && self.lanes() == CHUNK
            && self.axes.iter().all(is_unit)
    }

    /// The same, with a row of a window as the channels of one pixel, if windows neither overlap nor
    /// overhang along a row. That is so in a patch embedding, whose own channels are few.
    pub(in crate::ops) fn merging_rows(self) -> Self {
        let (Self { x, axes: [down, across], .. }, channels) = (self, self.inputs());
        let (dims, strides) = (x.desc.dims(), x.desc.strides());
        let merges = (across.stride, across.dilation, across.before) == (across.window, 1, 0)
            && across.covered() <= across.input
            && self.groups == 1
            && has_channels_last(x)
            && strides[3] == channels;
        let (channels, pixels) = (channels.saturating_mul(across.window), across.output);
        let merged = TensorDesc::with_strides(
            &[dims[0], channels, dims[2], pixels],
            &[strides[0], 1, strides[2], channels],
        );
        let across = Axis { input: pixels, output: pixels, ..Axis::UNIT };
        merged.ok().filter(|_| merges).map_or(self, |desc| Self {
            x: x.view(desc),
            axes: [down, across],
            ..self
        })
    }

    /// The input channels of a group.
    pub(super) fn inputs(&self) -> usize {
        self.x.desc.dims()[1] / self.groups
    }

    fn pixels(&self) -> usize {
        self.x.desc.dims()[0] * self.axes[0].output * self.axes[1].output
    }

    fn taps(&self) -> usize {
        self.axes[0].window * self.axes[1].window
    }

    fn terms(&self) -> usize {
        self.taps() * self.inputs()
    }

    fn is_windowed(&self) -> bool {
        self.axes
            .iter()
            .any(|axis| axis.window > 1 || axis.before > 0 || axis.covered() > axis.input)
    }

    /// The channels that one aligned access can read.
    fn lanes(&self) -> usize {
        let (desc, most) = (self.x.desc, if self.x.aligned { CHUNK } else { 1 });
        let strides = [0, 2, 3].into_iter().filter(|&dim| desc.dims()[dim] > 1);
        let multiples = strides.map(|dim| desc.strides()[dim]).chain([self.inputs()]);
        multiples.fold(most, |most, count| lanes_dividing(count, most))
    }
}

pub(super) fn has_channels_last(tensor: Region) -> bool {
    tensor.desc.dims()[1] == 1 || tensor.desc.strides()[1] == 1
}
