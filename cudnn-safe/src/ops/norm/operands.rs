//! A norm's operands as its kernels see them.

use super::{
    description::{Groups, Norm},
    ports::{ADDEND, DSCALE, DSHIFT, DSUM, RESIDUAL},
};
use crate::{
    error::Result,
    ir::{
        Port, Ports, RecipeBuilder, RecipeContext, Region,
        elementwise::Expr,
        kernels::lines::LineSpace,
        port::{DY, X},
    },
    shape::{Layout, TensorDesc},
};

/// All have the dimensions of `x`, which has elements.
#[derive(Clone)]
pub(super) struct Operands {
    pub(super) groups: Groups,
    pub(super) tensors: Ports<Region>,
}

impl Operands {
    /// `result` is the port of the output that decides the order of the work.
    pub(super) fn new(
        norm: &Norm,
        context: RecipeContext,
        recipe: &mut RecipeBuilder,
        result: Port,
    ) -> Result<Self> {
        let (x, result) = (context.operand(X).desc, context.operand(result).desc);
        let groups = norm.groups(x)?;
        let tensors = context.operands().map(|(port, region)| {
            let region = match port {
                X | ADDEND | RESIDUAL | DY | DSUM => ordered_like(recipe, region, result)?,
                DSCALE | DSHIFT => recipe.output(port, Layout::ChannelsFirst),
                _ => region,
            };
            Ok((port, region.view(groups.view(port, region.desc, x)?)))
        });
        Ok(Self { groups, tensors: tensors.collect::<Result<_>>()? })
    }

    pub(super) fn x(&self) -> Region {
        self.tensors[X]
    }

    pub(super) fn exprs(&self) -> Ports<Expr<Region>> {
        self.tensors.map(|&tensor| Expr::Tensor(tensor))
    }

    /// The number of elements in a group.
    pub(super) fn group_len(&self) -> Result<usize> {
        Ok(self.groups.along.line(self.x().desc)?.len() * self.groups.lines)
    }

    /// The same, with the channels split in two dimensions, so that each group is one line. There
    /// may be no room for another dimension.
    pub(super) fn with_whole_groups(&self) -> Option<Self> {
        let (x, lines) = (self.x().desc, self.groups.lines);
        if lines == 1 {
            return Some(self.clone());
        }
        let dims = [&[x.dims()[0], x.dims()[1] / lines, lines], x.spatial()].concat();
        let tensors = self.tensors.iter().map(|&(port, tensor)| {
            Some((port, tensor.view(tensor.desc.reshape(&dims).ok().flatten()?)))
        });
        let groups = Groups::of_lines((2..dims.len()).collect());
        Some(Self { groups, tensors: tensors.collect::<Option<_>>()? })
    }

    /// The number of each element's line, in row-major order, as the offsets of a tensor.
    pub(super) fn line_numbers(&self) -> Result<TensorDesc> {
        self.line_starts()?.broadcast_to(self.x().desc.dims())
    }

    /// Scratch with a wide value for each line, repeated along it.
    pub(super) fn per_line(&self, recipe: &mut RecipeBuilder) -> Result<Region> {
        let scratch = recipe.scratch(self.line_starts()?, self.x().data_type.wide());
        Ok(scratch.view(self.line_numbers()?))
    }

    /// It can index every operand, and anything [per line](Self::per_line).
    pub(super) fn space(&self) -> Result<LineSpace> {
        let mut others: Vec<_> = self.tensors.values().map(|tensor| tensor.desc).collect();
        others.push(self.line_numbers()?);
        Ok(LineSpace::new(self.x(), &|dim| self.groups.along.contains(dim), &others, usize::MAX))
    }

    fn line_starts(&self) -> Result<TensorDesc> {
        self.groups.along.complement().line(self.x().desc)
    }
}

/// `input`, or a copy if another dimension is its fastest: the kernels' accesses to one of the two
/// would be scattered.
fn ordered_like(recipe: &mut RecipeBuilder, input: Region, result: TensorDesc) -> Result<Region> {
    let fastest = |desc: TensorDesc| {
        (0..desc.rank()).filter(|&dim| desc.dims()[dim] > 1).min_by_key(|&dim| desc.strides()[dim])
    };
    let packed = result.packed(result.layout());
    let helps = fastest(input.desc) != fastest(result) && fastest(packed) == fastest(result);
    let bytes = packed.len() * input.data_type.bytes();
    if helps && !input.desc.is_broadcast() && recipe.has_room_for(bytes) {
        recipe.stage_input(input, packed, input.data_type)
    } else {
        Ok(input)
    }
}
