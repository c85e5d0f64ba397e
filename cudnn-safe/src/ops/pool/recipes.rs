//! Pooling: our kernels first, since they are faster and need no compiling per shape, then cuDNN's.

use super::{Pool, description::PoolGeometry, direct::DirectPool, small::SmallPool};
use crate::{
    error::Result,
    ir::{
        Port, Recipe, RecipeContext, Region, Step,
        cudnn::{CudnnGraph, LegacyCall, Node, PoolMode, PoolWindow, limits},
        elementwise::Expr,
        port::{DX, DY, X, Y},
    },
    ops::reduce::{Reduce, fold},
    shape::{Axis, DataType, Layout},
};

/// cuDNN goes through a window in one thread and with one running sum. It is offered to the tuner
/// while that is as exact as our kernels, and runs on request while it keeps about four digits.
const TAPS_IF_TUNED: usize = 128;
const TAPS_IF_REQUIRED: usize = 1 << 14;

/// The graph engine divides by zero while it plans a wide window.
const MAX_GRAPH_WINDOW: usize = 32;

pub(super) fn recipes(context: RecipeContext, pool: Pool, backward: bool) -> Result<Vec<Recipe>> {
    let geometry = pool.geometry(context.operand(X).desc)?;
    let pooling = Pooling { context, geometry, mode: pool.mode, backward };
    let max = pool.mode == PoolMode::Max;
    // cuDNN's gradient of a maximum goes to the first NaN and not the last, and for −∞ to the padding.
    if context.policy.require_cudnn && !(max && backward) {
        return pooling.on_cudnn(TAPS_IF_REQUIRED);
    }
    let mut recipes = vec![pooling.on_our_kernels()?];
    // A maximum on cuDNN needs a second pass, and so is never the faster.
    if !max {
        recipes.extend(pooling.on_cudnn(TAPS_IF_TUNED).unwrap_or_default());
    }
    Ok(recipes)
}

struct Pooling<'a> {
    context: RecipeContext<'a>,
    geometry: PoolGeometry,
    mode: PoolMode,
    backward: bool,
}

impl Pooling<'_> {
    fn on_our_kernels(&self) -> Result<Recipe> {
        let layout = self.context.operand(X).desc.layout();
        self.context.recipe(|recipe| {
            if let Some(reduction) = self.as_global_reduction() {
                let (x, y) = (self.context.operand(X), self.context.operand(Y));
                return fold(recipe, reduction, x, Expr::Tensor(x), y);
            }
            match SmallPool::new(&self.geometry, self.mode, self.backward) {
                Some(small) if self.backward => small.backward(recipe, layout)?,
                Some(small) => small.forward(recipe, layout)?,
                None if self.backward => {
                    self.direct().backward(
                        recipe,
                        self.operand(X),
                        self.operand(DY),
                        self.operand(DX),
                    );
                }
                None => self.direct().forward(recipe, self.operand(X), self.operand(Y)),
            }
            Ok(())
        })
    }

    /// A forward pass whose one window is the whole image.
    fn as_global_reduction(&self) -> Option<Reduce> {
        let axes = &self.geometry.axes;
        let is_whole = |axis: &Axis| {
            (axis.output, axis.window, axis.dilation) == (1, axis.input, 1)
                && axis.before + axis.after == 0
        };
        let reduction = if self.mode == PoolMode::Max { Reduce::max() } else { Reduce::mean() };
        let spatial = Vec::from_iter(2..2 + axes.len());
        (!self.backward && axes.iter().all(is_whole))
            .then(|| reduction.over(&spatial).keep_dims(true))
    }

    fn operand(&self, port: Port) -> Region {
        self.context.operand(port).at_least_2d()
    }

    fn direct(&self) -> DirectPool {
        DirectPool::new(&self.geometry, self.mode)
    }

    fn on_cudnn(&self, most_taps: usize) -> Result<Vec<Recipe>> {
        let Some(window) = self.window() else { return Ok(Vec::new()) };
        let x = self.operand(X);
        let (layout, element) = (x.desc.layout(), x.data_type);
        limits::packed(x.desc.dims(), layout)?;
        limits::packed(self.geometry.output.dims(), layout)?;
        limits::require_indexable(&window.axes, x)?;
        let taps = window.axes.iter().map(|axis| axis.window).fold(1, usize::saturating_mul);
        limits::require(taps <= most_taps, format_args!("the window has over {most_taps} taps"))?;

        let mut recipes = Vec::new();
        // GPUs before Ampere have no `bf16`, which a legacy call cannot be asked about beforehand.
        let native = element != DataType::Bf16 || self.context.device.architecture >= 80;
        if !self.backward && window.axes.iter().all(|axis| axis.window <= MAX_GRAPH_WINDOW) {
            if native {
                recipes
                    .extend(layout.then_other().map(|layout| self.graph(&window, layout, element)));
            }
            if element == DataType::Bf16 {
                recipes.push(self.graph(&window, layout, DataType::F32));
            }
        }
        if window.axes.iter().all(|axis| axis.trailing_padding() == Some(axis.before)) {
            recipes.push(self.legacy(window, layout, if native { element } else { DataType::F32 }));
        }
        recipes.into_iter().collect()
    }

    /// The pooling as cuDNN takes it, with ceil mode as more padding, if it can be said that way.
    fn window(&self) -> Option<PoolWindow> {
        let Self { ref geometry, mode, .. } = *self;
        let axis = |axis: &Axis| {
            let needed = axis.covered().saturating_sub(axis.before + axis.input);
            let miscounts =
                needed > axis.after && mode == PoolMode::Average { count_padding: true };
            let after = axis.trailing_padding()?;
            (axis.dilation == 1 && !miscounts).then_some(Axis { after, ..*axis })
        };
        let axes = Axis::at_least_2d(&geometry.axes).iter().map(axis).collect::<Option<_>>()?;
        (!geometry.adaptive).then_some(PoolWindow { mode, axes })
    }

    fn graph(&self, window: &PoolWindow, layout: Layout, element: DataType) -> Result<Recipe> {
        self.context.recipe(|recipe| {
            let (x, y) = (self.operand(X), self.operand(Y));
            let x = recipe.stage_input(x, x.desc.packed(layout), element)?;
            let y = recipe.stage_output(y, y.desc.packed(layout), element);
            let mut graph = CudnnGraph::new(element);
            let node =
                Node::Resample { window: window.clone(), x: graph.tensor(x), y: graph.tensor(y) };
            graph.nodes.push(node);
            recipe.step(Step::Cudnn(graph));
            self.direct().repair(recipe, x, y);
            Ok(())
        })
    }

    fn legacy(&self, window: PoolWindow, layout: Layout, element: DataType) -> Result<Recipe> {
        self.context.recipe(|recipe| {
            let (x, output) = (self.operand(X), self.geometry.output.at_least_2d().packed(layout));
            let x = recipe.stage_input(x, x.desc.packed(layout), element)?;
            // The backward call wants the forward result too.
            let y = match self.backward {
                true => recipe.scratch(output, element),
                false => recipe.stage_output(self.operand(Y), output, element),
            };
            let forward = LegacyCall::PoolingForward { window: window.clone(), x, y };
            recipe.step(Step::Legacy(Box::new(forward)));
            self.direct().repair(recipe, x, y);
            if self.backward {
                let dy = recipe.stage_input(self.operand(DY), output, element)?;
                let dx = recipe.stage_output(self.operand(DX), x.desc, element);
                let backward = LegacyCall::PoolingBackward { window, x, y, dy, dx };
                recipe.step(Step::Legacy(Box::new(backward)));
            }
            Ok(())
        })
    }
}
