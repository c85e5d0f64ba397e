//! Tensors of any strides as lines of terms, for the kernels that reduce, scan or normalise them.

use super::{
    WARP,
    reduce::{Lines, Reduction, reduce_vectors},
    team::{TEAMS, Teams},
};
use crate::{
    error::Result,
    ir::{
        Arguments, BLOCK, Code, KernelCall, Port, Recipe, RecipeBuilder, RecipeContext, Region,
        Source,
        elementwise::{
            ELEMENTWISE, Expr, Functor, IndexSpace, Input, assign, lanes_dividing, max_lanes,
        },
        index_type,
    },
    shape::{DataType, TensorDesc},
};

pub(crate) static LINES: Source =
    Source { text: include_str!("lines.cuh"), includes: &[&ELEMENTWISE, &TEAMS] };

/// More would leave a block's totals no room in shared memory.
pub(crate) const MAX_LANES: usize = 8;

/// The groups of lanes that a thread of [`LineSpace::assign`] takes.
const ASSIGNED_TERMS: usize = 8;

/// How a kernel's `LineSpace` runs over a tensor that has elements, in the order of its memory.
pub(crate) struct LineSpace {
    space: IndexSpace,
    /// The number of coordinates on the side of the fastest dimension, which come first.
    leading: usize,
    across: bool,
}

impl LineSpace {
    /// The lines of `lead` run along the dimensions for which `along` holds. `others` are all else
    /// that the kernel indexes, broadcast to its dimensions. A thread takes up to `lanes` at once.
    pub(crate) fn new(
        lead: Region,
        along: &dyn Fn(usize) -> bool,
        others: &[TensorDesc],
        lanes: usize,
    ) -> Self {
        let (desc, over) = (lead.desc, lead.desc.packed(lead.desc.layout()));
        let (sizes, strides) = (desc.dims(), desc.strides());
        let mut order: Vec<_> =
            desc.layout().order(desc.rank()).filter(|&dim| sizes[dim] > 1).collect();
        order.sort_by_key(|&dim| (strides[dim] == 0, strides[dim]));
        let across = order.first().is_some_and(|&dim| !along(dim));
        let (leading, trailing): (Vec<_>, _) = order.iter().partition(|&&dim| along(dim) != across);

        let tensors = [&[desc, over], others].concat();
        let mut coordinates = coalesce(&leading, &tensors);
        let leading = coordinates.len();
        coordinates.extend(coalesce(&trailing, &tensors));
        let mut lines = Self { space: IndexSpace { over, coordinates, lanes: 1 }, leading, across };

        let strides = lines.strides(desc);
        if lead.aligned && strides[0] == 1 {
            let multiples = strides[1..].iter().copied().chain([lines.space.sizes()[0]]);
            let most = lanes.min(max_lanes(lead.data_type));
            lines.space.lanes = multiples.fold(most, |most, count| lanes_dividing(count, most));
        }
        lines
    }

    /// The elements that a thread takes at once.
    pub(crate) fn lanes(&self) -> usize {
        self.space.lanes
    }

    /// The lines that those elements belong to.
    pub(crate) fn lines_per_item(&self) -> usize {
        if self.across { self.lanes() } else { 1 }
    }

    /// Counted in groups of lanes.
    pub(crate) fn lines(&self) -> Lines {
        let (sizes, across) = (self.space.sizes(), self.across);
        let leading = sizes[..self.leading].iter().product::<usize>() / self.lanes();
        let trailing = sizes[self.leading..].iter().product();
        let (count, terms) = if across { (leading, trailing) } else { (trailing, leading) };
        Lines { count, terms, across }
    }

    /// Adds the steps that reduce its lines, which are of `data_type`. One line's total takes up to
    /// `room` bytes.
    pub(crate) fn reduce(
        &self,
        recipe: &mut RecipeBuilder,
        data_type: DataType,
        reduction: &Reduction,
        room: usize,
    ) {
        let vectors = (self.lines(), self.lanes() * data_type.bytes());
        reduce_vectors(recipe, vectors, reduction, room * self.lines_per_item());
    }

    /// The size of the first coordinate, which the lanes run along.
    pub(crate) fn leading_len(&self) -> usize {
        self.space.sizes()[0]
    }

    /// Teams whose members take `terms` groups of lanes each, or more if a line is too long for
    /// that. A warp reads memory that lies together.
    pub(crate) fn teams(&self, terms: usize) -> Teams {
        let (lines, width) = (self.lines(), self.leading_len() / self.lanes());
        let most = if self.across { BLOCK / width.min(WARP).next_power_of_two() } else { BLOCK };
        let size = lines.terms.div_ceil(terms).min(most).next_power_of_two();
        Teams { count: lines.count, size, across: self.across }
    }

    /// Its type in [`LINES`].
    pub(crate) fn type_name(&self) -> String {
        let (rank, Self { leading, across, .. }) = (self.space.coordinates.len(), self);
        format!("LineSpace<{rank}, {leading}, {}, {across}>", self.lanes())
    }

    /// Its fields.
    pub(crate) fn arguments(&self) -> Arguments {
        let Lines { count, terms, .. } = self.lines();
        Arguments::new()
            .size("items", count)
            .size("terms", terms)
            .array("sizes", self.space.sizes(), Arguments::divisor)
            .nested("packed", self.stride_arguments(self.space.over))
    }

    /// The fields of the `Strides` that give offsets in `desc`.
    pub(crate) fn stride_arguments(&self, desc: TensorDesc) -> Arguments {
        Arguments::new().array("steps", self.strides(desc), Arguments::size)
    }

    /// Expressions whose tensors were given to [`new`](Self::new).
    pub(crate) fn functor(&self, exprs: &[Expr<Region>], result_type: DataType) -> Result<Functor> {
        let exprs = exprs.iter().map(|expr| expr.try_map(&mut |&tensor| Ok(self.operand(tensor))));
        Functor::new(&exprs.collect::<Result<Vec<_>>>()?, result_type, &self.space)
    }

    /// A [`functor`](Self::functor) [within](Functor::within) a namespace.
    pub(crate) fn functor_in(
        &self,
        namespace: &str,
        expr: Expr<Region>,
        result_type: DataType,
    ) -> Result<Functor> {
        Ok(self.functor(&[expr], result_type)?.within(namespace))
    }

    /// The C++ type and the fields through which a kernel writes `tensor`.
    pub(crate) fn output(&self, tensor: Region) -> (String, Arguments) {
        self.space.access(self.operand(tensor), true)
    }

    /// Writes `expr` to `output`. Unlike the elementwise kernel, a thread takes several terms of its
    /// lines, so it reads and computes only once what is the same all along them.
    pub(crate) fn assign(&self, output: Region, expr: Expr<Region>) -> Result<KernelCall> {
        let index = index_type(expr.tensors().into_iter().copied().chain([output]));
        let expression = self.functor(&[expr], output.data_type)?;
        let ((output, output_fields), teams) = (self.output(output), self.teams(ASSIGNED_TERMS));
        let name = format!(
            "AssignLines<{index}, {ASSIGNED_TERMS}, {}, {output}, {}>",
            self.type_name(),
            expression.code.type_name
        );
        Ok(KernelCall {
            code: Code::new(&LINES, name).using(&expression.code),
            shape: teams.shape(self.lines().terms.div_ceil(teams.size * ASSIGNED_TERMS)),
            arguments: Arguments::new()
                .nested("space", self.arguments())
                .nested("teams", teams.arguments())
                .nested("output", output_fields)
                .nested("expression", expression.arguments),
        })
    }

    /// A packed tensor is reached a vector at a time only if it is aligned, and the lanes need not
    /// run along its fastest dimension.
    fn operand(&self, tensor: Region) -> Region {
        Region { aligned: tensor.aligned && self.strides(tensor.desc)[0] == 1, ..tensor }
    }

    /// What a step along each coordinate adds to an offset in `desc`.
    pub(crate) fn strides(&self, desc: TensorDesc) -> Vec<usize> {
        let stride = |dims: &Vec<usize>| dims.first().map_or(0, |&dim| desc.strides()[dim]);
        self.space.coordinates.iter().map(stride).collect()
    }
}

/// Writes `expr`, whose tensors have the dimensions of `output`. If several of them have one value
/// for each channel, as a batch norm's weights do, a thread keeps those for several elements.
pub(crate) fn assign_by_channel(output: Region, expr: Expr<Region>) -> Result<KernelCall> {
    let descs = Vec::from_iter(expr.tensors().into_iter().map(|tensor| tensor.desc));
    let is_per_channel = |desc: &&TensorDesc| {
        let is_repeated = |dim: usize| desc.dims()[dim] == 1 || desc.strides()[dim] == 0;
        desc.rank() > 1
            && (0..desc.rank()).all(|dim| is_repeated(dim) != (dim == 1))
            && desc.len() >= WARP * desc.dims()[1].max(1)
    };
    match descs.iter().filter(is_per_channel).count() {
        0 | 1 => assign(output, &expr),
        _ => LineSpace::new(output, &|dim| dim != 1, &descs, MAX_LANES).assign(output, expr),
    }
}

/// As [`RecipeContext::elementwise`], with [`assign_by_channel`].
pub(crate) fn elementwise_by_channel(
    context: RecipeContext,
    output: Port,
    expr: &Expr<Input>,
) -> Result<Vec<Recipe>> {
    let y = context.operand(output);
    let write = |recipe: &mut RecipeBuilder| {
        assign_by_channel(y, recipe.bind(expr, y.desc)?).map(|call| recipe.kernel(call))
    };
    Ok(vec![context.recipe(write)?])
}

/// `dims` in runs, each of which lies as one dimension would in all of `tensors`. There is at least
/// one run.
fn coalesce(dims: &[usize], tensors: &[TensorDesc]) -> Vec<Vec<usize>> {
    let continues = |&inner: &usize, &outer: &usize| {
        tensors.iter().all(|desc| {
            desc.strides()[inner].checked_mul(desc.dims()[inner]) == Some(desc.strides()[outer])
        })
    };
    let mut runs: Vec<_> = dims.chunk_by(continues).map(<[_]>::to_vec).collect();
    runs.resize(runs.len().max(1), Vec::new());
    runs
}
