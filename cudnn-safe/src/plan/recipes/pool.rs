//! Pooling: our kernels first, since they are faster and need no compiling per shape, then cuDNN's.

use super::{
    Draft, Op, Problem, at_least_2d, index_type, layouts, legacy_type,
    map::{lanes_dividing, widest},
    operand_2d, require_cudnn_size,
};
use crate::{
    Error, ErrorKind, Layout, Pool, Result,
    backend::{BLOCK, Computation, KernelCall, LegacyCall, Recipe, Source, Step, Value, Window},
    describe::{Axis, DataType, PoolGeometry, Reduction},
};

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

pub(super) fn recipes(problem: &Problem, pool: Pool, architecture: u32) -> Result<Vec<Recipe>> {
    let (x, backward) = (problem.operands[0], matches!(problem.op, Op::PoolBackward(_)));
    let geometry = pool.geometry(x.desc)?;
    let draft = || Draft::new(&problem.operands);
    if x.desc.is_empty() {
        return Ok(vec![draft().finish()]);
    }
    let mut recipes = Vec::new();
    if !problem.policy.require_cudnn {
        recipes.push(Kernels::new(&geometry, pool.reduction)?.recipe(draft(), backward));
        // cuDNN's maximum of a window of −∞ is the lowest finite number, so it is no stand-in.
        if pool.reduction == Reduction::Max {
            return Ok(recipes);
        }
    }
    let fits = require_cudnn_size(x.desc).and(require_cudnn_size(geometry.output)).is_ok();
    let Some(window) = cudnn_window(&geometry, pool.reduction).filter(|_| fits) else {
        return Ok(recipes);
    };
    let layout = x.desc.layout();
    if !backward {
        recipes.extend(layouts(layout).map(|layout| engine(draft(), &window, layout, x.data_type)));
        if x.data_type == DataType::Bf16 {
            recipes.push(engine(draft(), &window, layout, DataType::F32));
        }
    }
    if window.axes.iter().all(|axis| axis.trailing_padding() == Some(axis.before)) {
        let element = legacy_type(x.data_type, architecture);
        recipes.push(legacy(draft(), window, layout, element, backward));
    }
    Ok(recipes)
}

/// The pooling as cuDNN takes it, with ceil mode as more padding, if it can be said that way.
fn cudnn_window(geometry: &PoolGeometry, reduction: Reduction) -> Option<Window> {
    let axis = |axis: &Axis| {
        let needed = axis.covered().saturating_sub(axis.before + axis.input);
        let miscounts =
            needed > axis.after && reduction == Reduction::Average { count_padding: true };
        let after = axis.trailing_padding()?;
        (axis.dilation == 1 && !miscounts).then_some(Axis { after, ..*axis })
    };
    let axes = at_least_2d(&geometry.axes).iter().map(axis).collect::<Option<_>>()?;
    (!geometry.adaptive).then_some(Window { reduction, axes })
}

fn engine(mut draft: Draft, window: &Window, layout: Layout, element: DataType) -> Recipe {
    let [x, y] = [0, 1].map(|index| operand_2d(&draft, index));
    let x = draft.read(x, x.desc.packed(layout), element);
    let y = draft.write(y, y.desc.packed(layout), element);
    draft.step(Step::Engine(Box::new(Computation::Pool { window: window.clone(), x, y })));
    draft.finish()
}

fn legacy(
    mut draft: Draft,
    window: Window,
    layout: Layout,
    element: DataType,
    backward: bool,
) -> Recipe {
    let [x, y] = [0, 1].map(|index| operand_2d(&draft, index));
    let (x, output) = (draft.read(x, x.desc.packed(layout), element), y.desc.packed(layout));
    let call = if backward {
        let (dy, y) = (draft.read(y, output, element), draft.scratch(output, element));
        let dx = draft.write(operand_2d(&draft, 2), x.desc, element);
        draft.step(Step::Legacy(Box::new(LegacyCall::Pool { window: window.clone(), x, y })));
        LegacyCall::PoolBackward { window, x, y, dy, dx }
    } else {
        LegacyCall::Pool { window, x, y: draft.write(y, output, element) }
    };
    draft.step(Step::Legacy(Box::new(call)));
    draft.finish()
}

/// Calls of the kernels in `pool.cu`.
struct Kernels<'a> {
    geometry: &'a PoolGeometry,
    reduction: Reduction,
    /// The positions that a window spans.
    reach: usize,
}

impl<'a> Kernels<'a> {
    fn new(geometry: &'a PoolGeometry, reduction: Reduction) -> Result<Self> {
        let mut reach = 1_usize;
        for (axis, dim) in geometry.axes.iter().zip(2..) {
            reach = reach.saturating_mul(axis.reach());
            let end =
                if geometry.adaptive { axis.input } else { axis.covered() + axis.dilation - 1 };
            if i32::try_from(reach.max(end)).is_err() {
                let message = format!("the windows span 2³¹ positions or more by dimension {dim}");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        }
        Ok(Self { geometry, reduction, reach })
    }

    fn recipe(&self, mut draft: Draft, backward: bool) -> Recipe {
        let (element, layout) = (draft.operand(0).data_type, draft.operand(0).desc.layout());
        let max = self.reduction == Reduction::Max;
        if !backward {
            let (x, y) = (draft.input(0, layout), draft.output(1, layout));
            let reduction = format!("{}<{element}>", if max { "Max" } else { "Mean" });
            draft.kernel(match self.pairs_rows(x, y) {
                true => self.forward(&reduction, x, y, 2).resident(PAIRED_BLOCKS),
                false => self.forward(&reduction, x, y, 1),
            });
            return draft.finish();
        }
        let (dy, dx) = (draft.input(1, layout), draft.output(2, layout));
        let (tap, tap_bytes) = if self.taps() <= u8::MAX.into() { ("u8", 1) } else { ("u32", 4) };
        let taps = max.then(|| {
            let (x, taps) = (
                draft.input(0, layout),
                Value { slot: draft.reserve(dy.desc.len() * tap_bytes), ..dy },
            );
            draft.kernel(self.forward(&format!("ArgMax<{element}, {tap}>"), x, taps, 1));
            taps
        });
        let items = dx.desc.len() / lanes(dx);
        let instance =
            format!("PoolBackward<{element}, {max}, {tap}, {}>", self.geometry_type(dx, dy, 1));
        let call =
            KernelCall::new(Source::Pool, instance, items).tensors([Some(dy), taps, Some(dx)]);
        draft.kernel(self.geometry_fields(call, items, dx));
        draft.finish()
    }

    fn forward(&self, reduction: &str, x: Value, y: Value, rows: usize) -> KernelCall {
        let items = y.desc.len() / lanes(x);
        let team = self.team(items, x.desc.layout());
        let geometry = self.geometry_type(x, y, rows);
        let instance = format!("Pool<{}, {reduction}, {team}, {geometry}>", x.data_type);
        self.geometry_fields(
            KernelCall::new(Source::Pool, instance, items * team).tensors([x, y]),
            items,
            x,
        )
    }

    /// The threads that share a window: enough to fill the GPU, or a warp to read a plane's rows
    /// together, while each still has a few taps.
    fn team(&self, items: usize, layout: Layout) -> usize {
        if self.taps() < 32 {
            return 1;
        }
        let least = if layout == Layout::ChannelsFirst { 32 } else { 1 };
        1 << (THREADS / items).max(least).min(self.taps() / 4).min(BLOCK).ilog2()
    }

    fn taps(&self) -> usize {
        self.geometry.axes.iter().map(|axis| axis.window).product()
    }

    fn is_specialised(&self, x: Value) -> bool {
        x.desc.len() >= SPECIALISED_FROM && self.reach <= UNROLLED_UP_TO
    }

    /// Whether a block takes two rows of the output at once, so that it fetches the inputs that
    /// they share only once.
    fn pairs_rows(&self, x: Value, y: Value) -> bool {
        let [.., height, width] = self.geometry.axes[..] else { return false };
        let small =
            self.is_specialised(x) && !self.geometry.adaptive && self.taps() <= PAIRED_UP_TO;
        let rows = y.desc.len() / y.desc.dims()[1] / width.output;
        small
            && x.desc.layout() == Layout::ChannelsLast
            && height.reach() > height.stride
            && rows.is_multiple_of(2)
    }

    fn geometry_type(&self, x: Value, y: Value, rows: usize) -> String {
        let axis = |&Axis { window, stride, dilation, .. }: &Axis| match () {
            () if self.geometry.adaptive => "Adaptive".to_owned(),
            () if self.is_specialised(x) => format!("Sliding<{window}, {stride}, {dilation}>"),
            () => "Sliding<0, 0, 0>".to_owned(),
        };
        let mut axes = vec!["Absent".to_owned(); 3 - self.geometry.axes.len()];
        axes.extend(self.geometry.axes.iter().map(axis));
        let last = x.desc.layout() == Layout::ChannelsLast;
        let (index, lanes) = (index_type(&[x, y]), lanes(x));
        format!("Geometry<{index}, {lanes}, {last}, {rows}, {}>", axes.join(", "))
    }

    fn geometry_fields(&self, call: KernelCall, items: usize, x: Value) -> KernelCall {
        let axes = [&[Axis::UNIT; 3][self.geometry.axes.len()..], &self.geometry.axes].concat();
        let counts_padding = self.reduction == Reduction::Average { count_padding: true };
        axes.iter().fold(
            call.sizes([items]).divisors([x.desc.dims()[1] / lanes(x)]),
            |call, axis| {
                let (before, after) =
                    if counts_padding { (axis.before, axis.after) } else { (0, 0) };
                call.divisors([axis.input, axis.output])
                    .sizes([axis.window, axis.stride, axis.dilation, axis.before])
                    .offset(-(before as isize))
                    .sizes([axis.input + after])
            },
        )
    }
}

/// The channels that one thread takes.
fn lanes(x: Value) -> usize {
    let dims = x.desc.dims();
    match x.desc.layout() {
        Layout::ChannelsFirst => lanes_dividing(dims[0] * dims[1], 4),
        Layout::ChannelsLast => lanes_dividing(dims[1], widest(x.data_type)),
    }
}
