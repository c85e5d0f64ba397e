//! A pass that the depthwise kernels can run, and the tilings that suit it.

use super::{
    table::{self, BUSY_THREADS, Tile},
    tiling::{Tiling, Walk, walks},
};
use crate::{
    ir::{Region, cudnn::ConvPass, elementwise::lanes_dividing},
    ops::conv::pass::{Pass, Tensors},
    shape::{Axis, DataType, Layout, TensorDesc},
};

/// A thread adds a result's products in a row, which stays exact enough for 31×31×31 of them.
const MAX_PRODUCTS: usize = 1 << 15;

/// Each group has one input or one output, and any number of the other: its *members*.
pub(super) struct Layer<'a> {
    pub(super) pass: &'a Pass<'a>,
    /// The filter as `[members, groups, ...]`, so that its channels are like an image's.
    pub(super) filter: Region,
    pub(super) group_inputs: usize,
    pub(super) group_outputs: usize,
    /// The order of the threads.
    pub(super) layout: Layout,
    axes: [Axis; 3],
}

impl<'a> Layer<'a> {
    pub(super) fn new(pass: &'a Pass<'a>) -> Option<Self> {
        let (Tensors { x, w, y }, groups) = (pass.tensors, pass.conv.groups);
        let (group_inputs, group_outputs) = (w.desc.dims()[1], w.desc.dims()[0] / groups);
        let is_depthwise = groups > 1 && group_inputs.min(group_outputs) == 1;
        if !is_depthwise || w.desc.len() / groups > MAX_PRODUCTS {
            return None;
        }
        let (mut dims, mut strides) = (w.desc.dims().to_vec(), w.desc.strides().to_vec());
        let member_stride = strides[usize::from(group_inputs > 1)];
        (dims[0], dims[1]) = (group_inputs * group_outputs, groups);
        (strides[0], strides[1]) = (member_stride, strides[0] * group_outputs);
        let filter = w.view(TensorDesc::strided(dims, strides).ok()?);

        let leading = if pass.kind == ConvPass::Forward { y.desc } else { x.desc };
        let layout =
            if leading.strides()[1] == 1 { Layout::ChannelsLast } else { leading.layout() };
        let axes = [&[Axis::UNIT][..3 - pass.axes.len()], &pass.axes].concat().try_into().ok()?;
        Some(Self { pass, filter, group_inputs, group_outputs, layout, axes })
    }

    /// Whether an untuned call should run our kernels rather than cuDNN's.
    ///
    /// With channels last, cuDNN took at least 1.2 times as long on every layer that was timed, and
    /// up to 25 times. With channels first an epilogue costs it a second pass. Columns in a loop
    /// share no loads, so gain nothing.
    pub(super) fn beats_cudnn(&self) -> bool {
        let gains = self.is_far_faster()
            || self.pass.kind != ConvPass::Forward
            || !self.pass.epilogue.is_empty();
        gains && self.walks()[2] != Walk::Looped
    }

    /// Whether cuDNN is not worth timing. It takes seconds to try its engines on thousands of groups.
    pub(super) fn is_far_faster(&self) -> bool {
        let [_, rows, columns] = self.walks();
        (self.layout == Layout::ChannelsLast || rows == Walk::Flat) && columns != Walk::Looped
    }

    /// The table's tiles that fit, with the likely fastest first.
    pub(super) fn tilings(&self) -> Vec<Tiling> {
        let (data_type, [members, groups]) = (self.filter.data_type, self.channels());
        // Members are no neighbours on both sides, and one `f64` takes the registers of a pair.
        let is_scalar = members > 1 || data_type == DataType::F64;
        let tiling = |tile: Tile| {
            let lanes = if is_scalar { 1 } else { lanes_dividing(groups, tile.lanes) };
            Tiling::new(self.axes, self.is_transposed(), Tile { lanes, ..tile })
        };
        let (planes, strided) = (self.walks()[1] == Walk::Tiled, self.axes[2].stride > 1);
        let mut tilings = Vec::new();
        for tiling in table::tiles(self.pass.kind, self.layout, planes, strided).map(tiling) {
            if tiling.fits(data_type) && !tilings.contains(&tiling) {
                tilings.push(tiling);
            }
        }
        match tilings[..] {
            [] => tilings.push(tiling(table::SMALLEST)),
            [first, _, ..] if !self.is_busy(&first) => tilings.swap(0, 1),
            _ => {}
        }
        tilings
    }

    /// Whether there is work for the whole GPU.
    fn is_busy(&self, tiling: &Tiling) -> bool {
        let threads = self.vectors(tiling).saturating_mul(self.tiles(tiling));
        threads >= BUSY_THREADS * self.pass.context.device.multiprocessors
    }

    /// The vectors of channels in the tensor that the pass writes.
    pub(super) fn vectors(&self, tiling: &Tiling) -> usize {
        let members = match self.pass.kind {
            ConvPass::Forward => self.group_outputs,
            ConvPass::BackwardData => self.group_inputs,
            ConvPass::BackwardFilter => self.channels()[0],
        };
        members * self.pass.conv.groups / tiling.lanes
    }

    /// The tiles of one channel, in all the images.
    pub(super) fn tiles(&self, tiling: &Tiling) -> usize {
        self.pass.tensors.x.desc.dims()[0].saturating_mul(tiling.tiles())
    }

    /// The members and the groups.
    pub(super) fn channels(&self) -> [usize; 2] {
        [0, 1].map(|dim| self.filter.desc.dims()[dim])
    }

    fn is_transposed(&self) -> bool {
        self.pass.kind == ConvPass::BackwardData
    }

    fn walks(&self) -> [Walk; 3] {
        walks(self.axes, self.is_transposed())
    }
}
