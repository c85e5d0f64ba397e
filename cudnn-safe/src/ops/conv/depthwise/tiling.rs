//! Cuts a pass into tiles, and gives the arguments for the types in `tiles.cuh`.

use super::table::{
    MAX_LOADS, MAX_PLANE_TAPS, MAX_REGISTERS, MAX_ROW_TAPS, MAX_TILED_DILATION, MAX_TILED_STRIDE,
    Tile,
};
use crate::{
    ir::{Arguments, Region, Source, cuda_type, index_type, kernels::PACKED},
    shape::{Axis, DataType},
};

pub(super) static TILES: Source = Source { text: include_str!("tiles.cuh"), includes: &[&PACKED] };

/// How a thread takes one dimension.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Walk {
    /// The tensors have no extent in it.
    Flat,
    /// Several results, with all the taps unrolled.
    Tiled,
    /// One result, with a loop over the taps. It suits any settings.
    Looped,
}

/// For slices, rows and columns.
pub(super) fn walks(axes: [Axis; 3], transposed: bool) -> [Walk; 3] {
    let walk = |axis: Axis, most_taps: usize| {
        let Axis { window, stride, dilation, .. } = axis;
        // With a common factor, the inputs of a tile would not be all those of a stride.
        let leaves_gaps = transposed
            && (2..=stride.min(MAX_TILED_STRIDE))
                .any(|factor| stride.is_multiple_of(factor) && dilation.is_multiple_of(factor));
        let tiles = window <= most_taps.min(MAX_ROW_TAPS)
            && stride <= MAX_TILED_STRIDE
            && dilation <= axis.output.min(MAX_TILED_DILATION)
            && !leaves_gaps;
        match (axis == Axis::UNIT, tiles) {
            (true, _) => Walk::Flat,
            (false, true) => Walk::Tiled,
            (false, false) => Walk::Looped,
        }
    };
    let [slices, rows, columns] = axes;
    let across = walk(columns, MAX_ROW_TAPS);
    let row_taps = if across == Walk::Tiled { columns.window } else { 1 };
    [walk(slices, 0), walk(rows, MAX_PLANE_TAPS / row_taps), across]
}

/// The work of each thread.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(super) struct Tiling {
    dimensions: [Dimension; 3],
    pub(super) lanes: usize,
}

impl Tiling {
    pub(super) fn new(axes: [Axis; 3], transposed: bool, tile: Tile) -> Self {
        let (walks, results) = (walks(axes, transposed), [1, tile.rows, tile.columns]);
        let dimensions =
            [0, 1, 2].map(|dim| Dimension::new(axes[dim], walks[dim], transposed, results[dim]));
        Self { dimensions, lanes: tile.lanes }
    }

    /// The tiles of one channel of one image.
    pub(super) fn tiles(&self) -> usize {
        self.product(Dimension::tiles)
    }

    /// Those of one thread, in all its channels.
    pub(super) fn results(&self) -> usize {
        self.product(Dimension::results) * self.lanes
    }

    /// The parts of the filter that a thread would take one after another.
    pub(super) fn steps(&self) -> usize {
        self.product(|dimension| dimension.axis.window / dimension.taps)
    }

    /// Whether a thread has the registers for it, and its code is short.
    pub(super) fn fits(&self, data_type: DataType) -> bool {
        let values = self.product(|dimension| dimension.taps) + self.product(Dimension::results);
        values * self.lanes * data_type.wide().bytes() / 4 <= MAX_REGISTERS
            && self.product(Dimension::sources) <= MAX_LOADS
    }

    /// The type of indices into `tensors`, of places in the padding, and of up to `count` threads.
    pub(super) fn index_type(&self, tensors: &[Region], count: usize) -> &'static str {
        // A last tile overhangs by less than 64 dilated strides, each shorter than the extent.
        let is_short = |Dimension { axis, .. }: &Dimension| {
            (axis.before + axis.input + axis.after).max(axis.covered()) < 1 << 24
        };
        match count < 1 << 30 && self.dimensions.iter().all(is_short) {
            true => index_type(tensors.iter().copied()),
            false => "i64",
        }
    }

    /// The C++ types of the three dimensions, and their fields.
    pub(super) fn dimensions(&self) -> (String, Arguments) {
        let named = ["slices", "rows", "columns"].into_iter().zip(&self.dimensions);
        let fields = named.fold(Arguments::new(), |all, (name, dimension)| {
            all.nested(name, dimension.arguments())
        });
        (self.dimensions.map(|dimension| dimension.type_name()).join(", "), fields)
    }

    /// The C++ type and the fields of a `Volume`.
    pub(super) fn volume(&self, tensor: Region, written: bool) -> (String, Arguments) {
        let (dims, strides) = (tensor.desc.dims(), tensor.desc.strides());
        let keeps_alignment =
            |dim: usize| dim == 1 || dims[dim] == 1 || strides[dim].is_multiple_of(self.lanes);
        let vector = strides[1] == 1
            && (tensor.aligned || self.lanes == 1)
            && (0..dims.len()).all(keeps_alignment);
        let spatial = [&[0][..5 - dims.len()], &strides[2..]].concat();
        let fields = Arguments::new()
            .tensor("data", tensor, written)
            .size("image_stride", strides[0])
            .size("channel_stride", strides[1])
            .size("slice_stride", spatial[0])
            .size("row_stride", spatial[1]);
        let qualifier = if written { "" } else { "const " };
        let element = cuda_type(tensor.data_type);
        // That of a single column may follow the other sizes, and each value is another kernel.
        let column_stride = if dims[dims.len() - 1] > 1 { spatial[2] } else { 0 };
        (format!("Volume<{qualifier}{element}, {vector}, {column_stride}>"), fields)
    }

    fn product(&self, size: impl Fn(&Dimension) -> usize) -> usize {
        self.dimensions.iter().map(size).fold(1, usize::saturating_mul)
    }
}

#[derive(Clone, Copy, Eq, PartialEq)]
struct Dimension {
    axis: Axis,
    walk: Walk,
    transposed: bool,
    /// What is unrolled: the taps, the stride, and the outputs of a tile. All are 1 unless tiled.
    taps: usize,
    stride: usize,
    outputs: usize,
}

impl Dimension {
    /// With about this many `results` in a tile.
    fn new(axis: Axis, walk: Walk, transposed: bool, results: usize) -> Self {
        let outputs = if transposed { results.div_ceil(axis.stride) } else { results };
        let (taps, stride, outputs) = match walk {
            Walk::Tiled => (axis.window, axis.stride, outputs),
            Walk::Flat | Walk::Looped => (1, 1, 1),
        };
        Self { axis, walk, transposed, taps, stride, outputs }
    }

    fn results(&self) -> usize {
        if self.transposed { self.outputs * self.stride } else { self.outputs }
    }

    fn sources(&self) -> usize {
        match self.transposed {
            true => self.outputs + (self.taps - 1) / self.stride,
            false => (self.outputs - 1) * self.stride + self.taps,
        }
    }

    /// The sizes of the source and of the result.
    fn sizes(&self) -> (usize, usize) {
        let Axis { input, output, .. } = self.axis;
        if self.transposed { (output, input) } else { (input, output) }
    }

    /// The output at which the tiles start. Transposed, it is the last from which each phase of the
    /// dilation still reaches its first input.
    fn first_output(&self) -> isize {
        let Axis { before, stride, dilation, .. } = self.axis;
        match self.transposed {
            true => ((before + dilation - 1) / stride) as isize - (dilation - 1) as isize,
            false => 0,
        }
    }

    fn tiles(&self) -> usize {
        let Axis { input, output, before, stride, dilation, .. } = self.axis;
        let extent = match (self.walk, self.transposed) {
            (Walk::Flat | Walk::Looped, _) => return self.sizes().1,
            (Walk::Tiled, false) => output,
            (Walk::Tiled, true) => {
                (input + before).saturating_add_signed(-self.first_output() * stride as isize)
            }
        };
        extent.div_ceil(self.results() * dilation) * dilation
    }

    fn type_name(&self) -> String {
        let Self { walk, taps, stride, outputs, transposed, .. } = self;
        let dilation = if *walk == Walk::Tiled { self.axis.dilation } else { 1 };
        format!("Dimension<{walk:?}, {taps}, {stride}, {dilation}, {outputs}, {transposed}>")
    }

    fn arguments(&self) -> Arguments {
        let (sources, results) = self.sizes();
        Arguments::new()
            .divisor("tiles", self.tiles())
            .divisor("window", self.axis.window)
            .divisor("stride", self.axis.stride)
            .size("dilation", self.axis.dilation)
            .size("source_size", sources)
            .size("result_size", results)
            .size("before", self.axis.before)
            .offset("first_output", self.first_output())
    }
}
