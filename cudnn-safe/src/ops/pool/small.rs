//! Calls of the kernels in `small.cu`, which run the poolings that networks have.

use super::description::PoolGeometry;
use crate::{
    error::Result,
    ir::{
        Arguments, BLOCK, Code, KernelCall, LaunchShape, RecipeBuilder, Region, Source, cuda_type,
        cudnn::PoolMode,
        elementwise::{lanes_dividing, max_lanes},
        index_type,
        port::{DX, DY, X, Y},
    },
    shape::{Axis, DataType, Layout},
};

static SMALL: Source = Source { text: include_str!("small.cu"), includes: &[] };

/// The most terms that one thread adds in a row, which bounds both its time and its error.
const TERMS_PER_THREAD: usize = 128;

/// The kernels add up to two positions in 32 bits.
const MAX_EXTENT: usize = 1 << 30;

/// From this many input elements on, a kernel is compiled for the size of its window.
const SPECIALISED_FROM: usize = 1 << 16;

/// The most positions that a window may span if its loops are to be unrolled.
const UNROLLED_UP_TO: usize = 128;

/// The most taps for which rows are paired. A larger window would spill registers.
const PAIRED_UP_TO: usize = 9;

/// The blocks on a multiprocessor when rows are paired. Left alone, the compiler saves registers
/// and keeps too few loads in flight.
const PAIRED_BLOCKS: usize = 6;

/// About the threads that it takes to keep a GPU busy.
const THREADS: usize = 1 << 16;

pub(super) struct SmallPool<'a> {
    geometry: &'a PoolGeometry,
    mode: PoolMode,
    /// The positions that a window spans.
    reach: usize,
}

impl<'a> SmallPool<'a> {
    /// `None` if the windows are too large, too far apart or too many for the kernels.
    pub(super) fn new(geometry: &'a PoolGeometry, mode: PoolMode, backward: bool) -> Option<Self> {
        let product = |size| geometry.axes.iter().map(size).fold(1, usize::saturating_mul);
        let [reach, taps, inside, overlap]: [fn(&Axis) -> usize; 4] = [
            Axis::reach,
            |axis| axis.window,
            Axis::taps_per_window,
            if geometry.adaptive { Axis::adaptive_overlap } else { Axis::overlap },
        ];
        let [reach, taps, inside, overlap] = [reach, taps, inside, overlap].map(product);
        let extent = |axis: &Axis| match geometry.adaptive {
            true => axis.input.max(axis.output),
            false => axis.before + axis.input + axis.after + axis.stride + axis.dilation,
        };
        let indexes = geometry.axes.iter().map(extent).chain([reach]).all(|size| size < MAX_EXTENT);
        // They visit the taps on the padding too.
        let reduces =
            taps <= inside.saturating_mul(4).clamp(TERMS_PER_THREAD, TERMS_PER_THREAD * BLOCK);
        let suits = match backward {
            true => overlap <= TERMS_PER_THREAD && (reduces || mode != PoolMode::Max),
            false => reduces,
        };
        (indexes && suits).then_some(Self { geometry, mode, reach })
    }

    pub(super) fn forward(&self, recipe: &mut RecipeBuilder, layout: Layout) -> Result<()> {
        let (x, y) = (recipe.input(X, layout)?, recipe.output(Y, layout));
        let name = if self.mode == PoolMode::Max { "Max" } else { "Mean" };
        let paired = self.pairs_rows(x, y);
        let mut call = self.reduce(&format!("{name}<{}>", cuda_type(x.data_type)), x, y, paired);
        call.shape.min_resident_blocks = paired.then_some(PAIRED_BLOCKS);
        recipe.kernel(call);
        Ok(())
    }

    pub(super) fn backward(&self, recipe: &mut RecipeBuilder, layout: Layout) -> Result<()> {
        let (dy, dx) = (recipe.input(DY, layout)?, recipe.output(DX, layout));
        let tap_type = if self.taps() <= u8::MAX.into() { DataType::U8 } else { DataType::I32 };
        let (max, [element, tap]) =
            (self.mode == PoolMode::Max, [dx.data_type, tap_type].map(cuda_type));
        let taps =
            if max { recipe.scratch(dy.desc, tap_type) } else { Region::null(dy.desc, tap_type) };
        if max {
            let x = recipe.input(X, layout)?;
            recipe.kernel(self.reduce(&format!("ArgMax<{element}, {tap}>"), x, taps, false));
        }
        let (items, geometry) = (dx.desc.len() / lanes(dx), self.geometry_type(dx, dy, false));
        recipe.kernel(KernelCall {
            code: Code::new(&SMALL, format!("PoolBackward<{element}, {max}, {tap}, {geometry}>")),
            shape: LaunchShape::threads(items),
            arguments: Arguments::new()
                .input("dy", dy)
                .input("taps", taps)
                .output("dx", dx)
                .nested("g", self.geometry_arguments(items, dx)),
        });
        Ok(())
    }

    /// Reduces each window of `x` to an element of `y`.
    fn reduce(&self, reduction: &str, x: Region, y: Region, paired: bool) -> KernelCall {
        let items = y.desc.len() / lanes(x);
        let (element, team) = (cuda_type(x.data_type), self.team(items, x.desc.layout()));
        let geometry = self.geometry_type(x, y, paired);
        KernelCall {
            code: Code::new(&SMALL, format!("Pool<{element}, {reduction}, {team}, {geometry}>")),
            shape: LaunchShape::threads(items.saturating_mul(team)),
            arguments: Arguments::new()
                .input("x", x)
                .output("y", y)
                .nested("g", self.geometry_arguments(items, x)),
        }
    }

    /// The threads that share a window: enough to fill the GPU, or a warp to read a plane's rows
    /// together, while each still has a few taps.
    fn team(&self, items: usize, layout: Layout) -> usize {
        if self.taps() < 32 {
            return 1;
        }
        let least = if layout == Layout::ChannelsFirst { 32 } else { 1 };
        let team = 1 << (THREADS / items).max(least).min(self.taps() / 4).min(BLOCK).ilog2();
        self.taps().div_ceil(TERMS_PER_THREAD).next_power_of_two().max(team)
    }

    fn taps(&self) -> usize {
        self.geometry.axes.iter().map(|axis| axis.window).product()
    }

    /// A global window is not, since each new size of image would then compile a kernel.
    fn is_specialised(&self, x: Region) -> bool {
        let is_global = self.geometry.axes.iter().all(|axis| axis.output == 1);
        !is_global && x.desc.len() >= SPECIALISED_FROM && self.reach <= UNROLLED_UP_TO
    }

    /// Whether a block takes two rows of the output at once, so that it fetches the inputs that
    /// they share only once.
    fn pairs_rows(&self, x: Region, y: Region) -> bool {
        let [.., height, width] = self.geometry.axes[..] else { return false };
        let small =
            self.is_specialised(x) && !self.geometry.adaptive && self.taps() <= PAIRED_UP_TO;
        let rows = y.desc.len() / y.desc.dims()[1] / width.output;
        small
            && x.desc.layout() == Layout::ChannelsLast
            && height.reach() > height.stride
            && rows.is_multiple_of(2)
    }

    fn geometry_type(&self, x: Region, y: Region, paired: bool) -> String {
        let axis = |&Axis { window, stride, dilation, .. }: &Axis| match () {
            () if self.geometry.adaptive => "Adaptive".to_owned(),
            () if self.is_specialised(x) => format!("Sliding<{window}, {stride}, {dilation}>"),
            () => "Sliding<0, 0, 0>".to_owned(),
        };
        let mut axes = vec!["Absent".to_owned(); 3 - self.geometry.axes.len()];
        axes.extend(self.geometry.axes.iter().map(axis));
        let last = x.desc.layout() == Layout::ChannelsLast;
        let (index, lanes, rows) = (index_type([x, y]), lanes(x), if paired { 2 } else { 1 });
        format!("Geometry<{index}, {lanes}, {last}, {rows}, {}>", axes.join(", "))
    }

    fn geometry_arguments(&self, items: usize, x: Region) -> Arguments {
        let axes = [&[Axis::UNIT; 3][self.geometry.axes.len()..], &self.geometry.axes].concat();
        let counts_padding = self.mode == PoolMode::Average { count_padding: true };
        let fields = |axis: Axis| {
            let (before, after) = if counts_padding { (axis.before, axis.after) } else { (0, 0) };
            Arguments::new()
                .divisor("input", axis.input)
                .divisor("output", axis.output)
                .size("window_size", axis.window)
                .size("stride_size", axis.stride)
                .size("dilation_size", axis.dilation)
                .size("before", axis.before)
                .offset("counted_from", -(before as isize))
                .size("counted_to", axis.input + after)
        };
        Arguments::new()
            .size("items", items)
            .divisor("groups", x.desc.dims()[1] / lanes(x))
            .nested("depth", fields(axes[0]))
            .nested("height", fields(axes[1]))
            .nested("width", fields(axes[2]))
    }
}

/// The channels that one thread takes.
fn lanes(x: Region) -> usize {
    let dims = x.desc.dims();
    match x.desc.layout() {
        Layout::ChannelsFirst => lanes_dividing(dims[0] * dims[1], 4),
        Layout::ChannelsLast => lanes_dividing(dims[1], max_lanes(x.data_type)),
    }
}
