//! The choices that decide the depthwise kernels' speed.
//!
//! The tiles for channels last were timed on an H100, in `f16` on the layers of MobileNetV3,
//! EfficientNet-B0 and ConvNeXt-T at batches 1 and 32. Those for channels first are reasoned.

use crate::{ir::cudnn::ConvPass, shape::Layout};

/// The results that one thread works on.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Tile {
    pub(super) rows: usize,
    pub(super) columns: usize,
    /// Neighbouring channels.
    pub(super) lanes: usize,
}

/// Small blocks, since a thread may have 200 registers.
pub(super) const BLOCK: usize = 128;

/// The taps that a thread keeps in registers: in a plane of the filter, and in one row.
pub(super) const MAX_PLANE_TAPS: usize = 49;
pub(super) const MAX_ROW_TAPS: usize = 32;

/// A transposed tile has at least a stride of results along each side.
pub(super) const MAX_TILED_STRIDE: usize = 4;

/// A tile's places are counted in 32 bits.
pub(super) const MAX_TILED_DILATION: usize = 1 << 20;

/// The registers for a tile's results and taps, and its loads: those of 4×7 under a 7×7 window.
pub(super) const MAX_REGISTERS: usize = 154;
pub(super) const MAX_LOADS: usize = 130;

/// With fewer threads for each multiprocessor, the second tile goes first.
pub(super) const BUSY_THREADS: usize = 256;

/// With channels last, a warp's loads of one tap are a filter apart. Past this many taps that costs
/// more than the microsecond of a launch that transposes the filter.
pub(super) const MAX_SCATTERED_TAPS: usize = 9;

/// The threads for each multiprocessor among which the filter's gradient is split: for small
/// tiles, and for those with this many results or more, whose registers leave room for fewer.
pub(super) const FILTER_THREADS: [usize; 2] = [512, 256];
pub(super) const LARGE_TILE: usize = 56;

/// With channels last, the vectors of channels that a block of the filter's gradient reads together.
pub(super) const FILTER_VECTORS: usize = 16;

/// For when no other fits.
pub(super) const SMALLEST: Tile = Tile { rows: 1, columns: 2, lanes: 1 };

/// The tiles to offer: the best, the best for a layer too small to keep the GPU busy, and others to
/// tune. Without `planes` only a row of the filter is in registers. Most networks' images have
/// sides that are multiples of 7.
pub(super) fn tiles(
    pass: ConvPass,
    layout: Layout,
    planes: bool,
    strided: bool,
) -> impl Iterator<Item = Tile> {
    use {ConvPass::*, Layout::*};

    let tiles: &[_] = match (layout, planes, pass, strided) {
        (ChannelsLast, true, BackwardFilter, false) => &[(4, 7, 2), (2, 7, 2), (2, 4, 2)],
        (ChannelsLast, true, BackwardFilter, true) => &[(2, 7, 4), (2, 7, 2), (1, 7, 4), (2, 4, 2)],
        (ChannelsLast, true, Forward, true) => &[(2, 4, 2), (2, 2, 2), (2, 4, 4), (2, 2, 4)],
        (ChannelsLast, true, ..) => &[(2, 7, 2), (2, 4, 2), (4, 7, 2), (2, 4, 4), (1, 7, 2)],
        (ChannelsLast, false, ..) => &[(1, 14, 2), (1, 4, 2), (1, 7, 4), (1, 7, 2)],
        // Narrow tiles keep a warp's accesses together.
        (ChannelsFirst, true, ..) => &[(7, 1, 1), (2, 1, 1), (7, 2, 1)],
        (ChannelsFirst, false, ..) => &[(1, 4, 1), (1, 2, 1), (1, 8, 1)],
    };
    tiles.iter().map(|&(rows, columns, lanes)| Tile { rows, columns, lanes })
}
