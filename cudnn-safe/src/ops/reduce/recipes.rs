//! Calls of the reductions in `reduce.cu`. Each reads its tensors in place, and they have elements.

use super::description::{ArgReduce, Kind, Reduce};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, RecipeBuilder, Region, Source, cuda_type,
        elementwise::{Expr, Functor},
        index_type,
        kernels::{
            MOMENTS,
            lines::{LINES, LineSpace, MAX_LANES},
            reduce::{REDUCE, Reduction},
        },
    },
    shape::{DataType, TensorDesc},
};

pub(in crate::ops) static REDUCTIONS: Source =
    Source { text: include_str!("reduce.cu"), includes: &[&REDUCE, &LINES, &MOMENTS] };

static EPILOGUE: Source = Source { text: include_str!("epilogue.cuh"), includes: &[] };

const SUM: &str = "Fold<Plus, ";

/// The largest total of one line: three `f64`.
pub(in crate::ops) const TOTAL_BYTES: usize = 24;

/// An expression, and the tensor that gets the total of each of its lines. That is repeated along
/// the lines, which is how they are known.
type Total = (Expr<Region>, Region);

/// Reduces `terms` into `y`. Their tensors, of which `x` is one, all have its dimensions.
pub(in crate::ops) fn fold(
    recipe: &mut RecipeBuilder,
    reduce: Reduce,
    x: Region,
    terms: Expr<Region>,
    y: Region,
) -> Result<()> {
    fold_then(recipe, reduce, x, terms, None, y)
}

/// As [`fold`], with an `epilogue` of each total whose tensors have the dimensions of `y`.
pub(super) fn fold_then(
    recipe: &mut RecipeBuilder,
    Reduce { kind, extent }: Reduce,
    x: Region,
    terms: Expr<Region>,
    epilogue: Option<Expr<Region>>,
    y: Region,
) -> Result<()> {
    let head = match kind {
        Kind::Sum | Kind::Mean => SUM.into(),
        Kind::Product => "Fold<Times, ".into(),
        Kind::Extreme { largest } => format!("Fold<Extreme<{largest}>, "),
        Kind::Variance { .. } => "Variance<".into(),
    };
    let divisor = kind.divisor(extent.dims.line(x.desc)?.len());
    let mut spread = |tensor: &Region| Ok(tensor.view(extent.spread(tensor.desc, x.desc)?));
    let epilogue = epilogue.map(|epilogue| epilogue.try_map(&mut spread)).transpose()?;
    let others = epilogue.iter().flat_map(Expr::tensors).map(|tensor| tensor.desc);
    let reduction = LineReduction::new(x, vec![(terms, spread(&y)?)], &Vec::from_iter(others));
    LineReduction { epilogue, ..reduction }.launch(recipe, &head, divided_by(divisor))
}

/// Takes one or two sums in one pass over `x`, and divides them. Their tensors differ only in where
/// they lie.
pub(in crate::ops) fn sum_lines(
    recipe: &mut RecipeBuilder,
    x: Region,
    totals: Vec<Total>,
    divisor: usize,
) -> Result<()> {
    LineReduction::new(x, totals, &[]).launch(recipe, SUM, divided_by(divisor as f64))
}

pub(super) fn locate(
    recipe: &mut RecipeBuilder,
    ArgReduce { largest, last, extent }: ArgReduce,
    x: Region,
    y: Region,
) -> Result<()> {
    let positions = extent.dims.line(x.desc)?.broadcast_to(x.desc.dims())?;
    let totals = vec![(Expr::Tensor(x), y.view(extent.spread(y.desc, x.desc)?))];
    let reduction = LineReduction::new(x, totals, &[positions]);
    let fields = Arguments::new().nested("positions", reduction.space.stride_arguments(positions));
    reduction.launch(recipe, &format!("Locate<Extreme<{largest}>, {last}, "), fields)
}

fn divided_by(divisor: f64) -> Arguments {
    Arguments::new().real("divisor", divisor)
}

/// The struct of this name, from which each reduction derives.
struct LineReduction {
    space: LineSpace,
    data_type: DataType,
    index: &'static str,
    terms: Vec<Expr<Region>>,
    outputs: Vec<Region>,
    /// Of its one output.
    epilogue: Option<Expr<Region>>,
}

impl LineReduction {
    /// `others` are all else that the kernel indexes.
    fn new(x: Region, totals: Vec<Total>, others: &[TensorDesc]) -> Self {
        let (terms, outputs): (Vec<_>, Vec<_>) = totals.into_iter().unzip();
        let tensors = || terms.iter().flat_map(Expr::tensors).chain(&outputs).copied();
        let others: Vec<_> =
            tensors().map(|tensor| tensor.desc).chain(others.iter().copied()).collect();
        let along = |dim| outputs[0].desc.strides()[dim] == 0;
        let space = LineSpace::new(x, &along, &others, MAX_LANES);
        let index = index_type(others.iter().map(|&desc| x.view(desc)));
        Self { space, data_type: x.data_type, index, terms, outputs, epilogue: None }
    }

    /// `head` is the derived type up to its shared template arguments, and `fields` are its own.
    fn launch(self, recipe: &mut RecipeBuilder, head: &str, fields: Arguments) -> Result<()> {
        let Self { space, data_type, index, terms, outputs, epilogue } = self;
        let terms = space.functor(&terms, data_type)?;
        let (mut types, mut outputs): (Vec<_>, Vec<_>) =
            outputs.iter().map(|&y| space.output(y)).unzip();
        let mut definitions = terms.code.clone();
        if let Some(epilogue) = epilogue {
            let Functor { code, arguments } = space.functor_in("epilogue", epilogue, data_type)?;
            types[0] = format!("ThroughEpilogue<{}, {}>", code.type_name, types[0]);
            let epilogue = Arguments::new().nested("epilogue", arguments);
            outputs[0] = epilogue.nested("output", outputs[0].clone());
            definitions = definitions.using(&code).including(&EPILOGUE);
        }
        let name = format!(
            "{head}Wide<{}>, {index}, {}, {}, {}, {}>",
            cuda_type(data_type),
            space.type_name(),
            terms.code.type_name,
            types[0],
            types.len()
        );
        let code = Code::new(&REDUCTIONS, name).using(&definitions);
        let mut arguments = Arguments::new()
            .nested("space", space.arguments())
            .nested("terms", terms.arguments)
            .array("outputs", outputs, Arguments::nested);
        arguments.append(fields);
        let reduction = Reduction { code, arguments, index, spreads: false };
        space.reduce(recipe, data_type, &reduction, TOTAL_BYTES);
        Ok(())
    }
}
