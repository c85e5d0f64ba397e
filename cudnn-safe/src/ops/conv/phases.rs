//! A strided data gradient, as one of stride 1 for each *phase*: the inputs that lie a stride apart.
//!
//! Only every stride-th tap of the filter reaches a phase, so no product is spent on zeros.

use super::{
    pass::{Pass, Tensors},
    transposed_filter::transposed_filter,
};
use crate::{
    error::Result,
    ir::{Recipe, RecipeBuilder, Region, elementwise::Expr},
    ops::implicit_gemm::{ImplicitGemm, Patches, Workload},
    shape::{Axis, Layout},
};

/// Each phase takes two launches.
const MAX_PHASES: usize = 16;

/// One phase of one dimension.
#[derive(Clone, Copy)]
struct Phase {
    axis: Axis,
    first_input: usize,
}

impl Phase {
    fn all_of(axis: Axis) -> impl Iterator<Item = Self> + Clone {
        (0..axis.stride.min(axis.input)).map(move |first_input| Self { axis, first_input })
    }

    fn first_tap(self) -> usize {
        (self.first_input + self.axis.before) % self.axis.stride
    }

    /// How its taps slide over the output's gradient, backwards. `None` if no tap reaches it.
    fn sliding(self) -> Option<Axis> {
        let Axis { input, output, window, stride, before, .. } = self.axis;
        (self.first_tap() < window).then(|| Axis {
            input: output,
            output: (input - self.first_input).div_ceil(stride),
            window: (window - self.first_tap()).div_ceil(stride),
            before: (self.first_input + before) / stride,
            ..Axis::UNIT
        })
    }
}

/// The recipe and the largest of its products, if our tensor-core kernel can run them all.
pub(super) fn recipe(pass: &Pass, axes: [Axis; 2]) -> Result<Option<(Recipe, Workload)>> {
    let phases = axes[0].stride.saturating_mul(axes[1].stride);
    if phases > MAX_PHASES || axes.iter().any(|axis| axis.dilation > 1) {
        return Ok(None);
    }
    let mut largest = None;
    let recipe =
        pass.context.recipe(|recipe| write(recipe, pass, axes).map(|found| largest = found))?;
    Ok(largest.map(|workload| (recipe, workload)))
}

fn write(recipe: &mut RecipeBuilder, pass: &Pass, axes: [Axis; 2]) -> Result<Option<Workload>> {
    let (Tensors { x, w, y }, groups) = (pass.tensors, pass.conv.groups);
    let epilogue = pass.epilogue.coalesced(recipe, Layout::ChannelsLast)?;
    let [rows, columns] = axes.map(Phase::all_of);
    let mut workloads = Vec::new();
    for phases in rows.flat_map(|row| columns.clone().map(move |column| [row, column])) {
        let inputs = |tensor| every_stride(tensor, phases, |phase| phase.first_input);
        let result = |sum| epilogue.expr(sum, x.desc)?.try_map(&mut |&tensor| inputs(tensor));
        let [Some(down), Some(across)] = phases.map(Phase::sliding) else {
            recipe.assign(inputs(x)?, &result(Expr::Constant(0.0))?)?;
            continue;
        };
        let product = ImplicitGemm {
            patches: Patches { x: y, axes: [down, across], groups, flipped: true },
            w: transposed_filter(recipe, every_stride(w, phases, Phase::first_tap)?, groups)?,
            y: inputs(x)?,
            prologue: None,
            epilogue: result(Expr::Fused)?,
        };
        if !product.suits(pass.context) {
            return Ok(None);
        }
        recipe.kernel(product.likely_fastest(pass.context)?);
        workloads.push(product.workload());
    }
    Ok(workloads.into_iter().max_by_key(|workload| workload.depth))
}

/// The rows and the columns of `tensor` that lie a stride apart, from each phase's `first` on.
fn every_stride(tensor: Region, phases: [Phase; 2], first: fn(Phase) -> usize) -> Result<Region> {
    phases.into_iter().zip(2..).try_fold(tensor, |tensor, (phase, dim)| {
        Ok(tensor.part(tensor.desc.slice(dim, first(phase).., phase.axis.stride)?))
    })
}
