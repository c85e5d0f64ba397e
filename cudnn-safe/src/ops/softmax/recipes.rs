//! Calls of the reductions in `softmax.cu`, and of the kernel in `rows.cu`.
//!
//! The graph API has no engine for softmax outside attention, and cuDNN's deprecated call gives
//! NaN for a line of −∞ only at some lengths.

use super::Softmax;
use crate::{
    error::Result,
    ir::{
        Arguments, BLOCK, Code, KernelCall, LaunchShape, Port, Recipe, RecipeContext, Region,
        Source, cuda_type,
        elementwise::{lanes_dividing, max_lanes},
        index_type,
        kernels::{
            EXPONENTIALS, PACKED,
            reduce::{Lines, REDUCE, Reduction, reduce},
            team::{TEAMS, Teams},
        },
        port::{X, Y},
    },
};

static SOFTMAX: Source =
    Source { text: include_str!("softmax.cu"), includes: &[&REDUCE, &EXPONENTIALS] };

static ROWS: Source = Source { text: include_str!("rows.cu"), includes: &[&TEAMS, &PACKED] };

/// From this many classes on, few of a line's vectors are at its ends, where they may not be whole.
const RAGGED_FROM: usize = 512;

/// The vectors that a thread holds of a row that fits in a usual block, and of a longer one.
const HELD_TERMS: [usize; 2] = [4, 8];

/// The most threads that a block may have.
const MAX_TEAM: usize = 1024;

/// A packed tensor, seen as `[outer, classes, inner]`.
#[derive(Clone, Copy)]
struct Classes {
    tensor: Region,
    count: usize,
    inner: usize,
    /// The neighbouring classes in a vector.
    lanes: usize,
}

impl Classes {
    fn new(tensor: Region, dim: usize) -> Self {
        let (count, inner) = (tensor.desc.dims()[dim], tensor.desc.strides()[dim]);
        let most = if inner == 1 { max_lanes(tensor.data_type) } else { 1 };
        let lanes = if count >= RAGGED_FROM { most } else { lanes_dividing(count, most) };
        Self { tensor, count, inner, lanes }
    }

    fn lines(self) -> Lines {
        Lines {
            count: self.tensor.desc.len() / self.count,
            terms: self.count.div_ceil(self.lanes),
            across: self.inner > 1,
        }
    }

    /// The template arguments that all the kernels start with.
    fn settings(self, log: bool) -> String {
        let Self { tensor, count, lanes, .. } = self;
        let (index, ragged) = (index_type([tensor]), !count.is_multiple_of(lanes));
        format!("{index}, {lanes}, {ragged}, {}, {log}", cuda_type(tensor.data_type))
    }
}

pub(super) fn forward(context: RecipeContext, softmax: Softmax) -> Result<Recipe> {
    let y = context.operand(Y);
    let layout = y.desc.layout();
    let lines = Classes::new(y.view(y.desc.packed(layout)), softmax.dim).lines();
    if lines.across || lines.terms > MAX_TEAM * HELD_TERMS[1] {
        return reduction(context, softmax, "Softmax", &[X], Y);
    }
    context.recipe(|recipe| {
        let (y, x) = (recipe.output(Y, layout), recipe.input(X, layout)?);
        recipe.kernel(rows(x, Classes::new(y, softmax.dim), softmax.log));
        Ok(())
    })
}

fn rows(x: Region, classes: Classes, log: bool) -> KernelCall {
    let Lines { count, terms, .. } = classes.lines();
    let held = HELD_TERMS[usize::from(terms > BLOCK * HELD_TERMS[0])];
    let team = terms.div_ceil(held).next_power_of_two();
    let block = team.max(BLOCK);
    let blocks = count.div_ceil(block / team);
    let teams = Teams { count, size: team, across: false }.arguments_for(blocks);
    KernelCall {
        code: Code::new(&ROWS, format!("SoftmaxRows<{}, {held}>", classes.settings(log))),
        shape: LaunchShape { block: [block, 1, 1], ..LaunchShape::blocks(blocks) },
        arguments: Arguments::new()
            .size("rows", count)
            .size("classes", classes.count)
            .nested("teams", teams)
            .input("x", x)
            .output("y", classes.tensor),
    }
}

/// The reduction `name`, whose tensors are named as their ports are.
pub(super) fn reduction(
    context: RecipeContext,
    Softmax { dim, log }: Softmax,
    name: &str,
    inputs: &[Port],
    output: Port,
) -> Result<Recipe> {
    context.recipe(|recipe| {
        let layout = context.operand(output).desc.layout();
        let result = recipe.output(output, layout);
        let classes = Classes::new(result, dim);
        let mut arguments =
            Arguments::new().size("classes", classes.count).divisor("inner", classes.inner);
        for &input in inputs {
            arguments = arguments.input(input.0, recipe.input(input, layout)?);
        }
        let code = Code::new(&SOFTMAX, format!("{name}<{}>", classes.settings(log)));
        let (arguments, index) = (arguments.output(output.0, result), index_type([result]));
        reduce(recipe, classes.lines(), &Reduction { code, arguments, index, spreads: true });
        Ok(())
    })
}
