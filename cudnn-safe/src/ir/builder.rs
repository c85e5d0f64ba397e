//! Writes a recipe, staging each operand that is not in the form that a step needs.

use std::collections::{HashMap, hash_map::Entry};

use super::{
    Base, DeviceProperties, KernelCall, Location, Operand, Policy, Port, Ports, Recipe, Region,
    Step,
    elementwise::{Expr, Input, assign},
    kernels::copy::{Transposition, copy},
};
use crate::{
    error::Result,
    shape::{DataType, Layout, TensorDesc, TensorType},
};

/// The driver's own alignment, which suits every engine's workspace.
const SCRATCH_ALIGNMENT: usize = 256;

/// All that an operation's recipes may depend on.
#[derive(Clone, Copy)]
pub(crate) struct RecipeContext<'a> {
    pub(super) operands: &'a Ports<Operand>,
    pub(crate) policy: Policy,
    pub(crate) device: DeviceProperties,
}

impl<'a> RecipeContext<'a> {
    pub(crate) fn operand(&self, port: Port) -> Region {
        self.optional(port).unwrap_or_else(|| panic!("the signature does not require `{port:?}`"))
    }

    pub(crate) fn optional(&self, port: Port) -> Option<Region> {
        self.variadic(port).next()
    }

    pub(crate) fn variadic(&self, port: Port) -> impl Iterator<Item = Region> {
        self.operands().filter(move |(name, _)| *name == port).map(|(_, region)| region)
    }

    pub(crate) fn operands(&self) -> impl Iterator<Item = (Port, Region)> {
        self.operands.iter().enumerate().map(|(index, &(port, operand))| {
            (port, Region::new(Location { base: Base::Operand(index), offset: 0 }, operand))
        })
    }

    /// The recipe that `write` adds steps to.
    pub(crate) fn recipe(
        self,
        write: impl FnOnce(&mut RecipeBuilder<'a>) -> Result<()>,
    ) -> Result<Recipe> {
        let mut builder =
            RecipeBuilder { context: self, recipe: Recipe::default(), copies_back: Vec::new() };
        write(&mut builder)?;
        while let Some((staged, region)) = builder.copies_back.pop() {
            builder.copy(staged, region, &[])?;
        }
        Ok(builder.recipe)
    }

    /// The one recipe of an operation that writes `expr` to the port `output`.
    pub(crate) fn elementwise(self, output: Port, expr: &Expr<Input>) -> Result<Vec<Recipe>> {
        Ok(vec![self.recipe(|recipe| recipe.elementwise(output, expr))?])
    }
}

pub(crate) struct RecipeBuilder<'a> {
    context: RecipeContext<'a>,
    recipe: Recipe,
    /// Staged outputs, and where they are copied to at the end.
    copies_back: Vec<(Region, Region)>,
}

impl RecipeBuilder<'_> {
    /// An input, packed in `layout` and aligned.
    pub(crate) fn input(&mut self, port: Port, layout: Layout) -> Result<Region> {
        let region = self.context.operand(port);
        self.stage_input(region, region.desc.packed(layout), region.data_type)
    }

    /// An output, packed in `layout` and aligned.
    pub(crate) fn output(&mut self, port: Port, layout: Layout) -> Region {
        let region = self.context.operand(port);
        self.stage_output(region, region.desc.packed(layout), region.data_type)
    }

    /// State, packed in `layout` and aligned.
    pub(crate) fn state(&mut self, port: Port, layout: Layout) -> Result<Region> {
        let staged = self.input(port, layout)?;
        self.copies_back.push((staged, self.context.operand(port)));
        Ok(staged)
    }

    /// `region` as `desc`, which is packed and may be larger: the rest is zeros.
    pub(crate) fn stage_input(
        &mut self,
        region: Region,
        desc: TensorDesc,
        data_type: DataType,
    ) -> Result<Region> {
        let staged = self.staging(region, desc, data_type);
        self.copy(region, staged, &[]).map(|()| staged)
    }

    /// Where to write `desc`, so that it ends up in `region`.
    pub(crate) fn stage_output(
        &mut self,
        region: Region,
        desc: TensorDesc,
        data_type: DataType,
    ) -> Region {
        let staged = self.staging(region, desc, data_type);
        self.copies_back.push((staged, region));
        staged
    }

    /// `region` itself if it already is the packed `desc`, else scratch. Nothing is copied.
    pub(crate) fn staging(
        &mut self,
        region: Region,
        desc: TensorDesc,
        data_type: DataType,
    ) -> Region {
        let same = region.desc.dims() == desc.dims() && region.desc.is_packed(desc.layout());
        if same && region.aligned && region.data_type == data_type {
            region.view(desc)
        } else {
            self.scratch(desc, data_type)
        }
    }

    /// A tensor for an expression that runs in the order of `layout`. It stays where it is, unless
    /// it lies along another dimension: a tiled transpose is then faster than scattered reads.
    pub(crate) fn coalesced(&mut self, region: Region, layout: Layout) -> Result<Region> {
        let packed = region.desc.packed(layout);
        let transposes = !region.desc.is_broadcast()
            && Transposition::between(region.desc, packed).is_some_and(|copy| !copy.is_of_planes());
        if transposes && self.has_room_for(packed.len() * region.data_type.bytes()) {
            self.stage_input(region, packed, region.data_type)
        } else {
            Ok(region)
        }
    }

    pub(crate) fn scratch(&mut self, desc: TensorDesc, data_type: DataType) -> Region {
        let tensor = TensorType { desc, data_type };
        Region::new(self.reserve(tensor.bytes()), tensor.into())
    }

    pub(crate) fn reserve(&mut self, bytes: usize) -> Location {
        let offset = self.recipe.scratch_bytes;
        self.recipe.scratch_bytes =
            offset.saturating_add(bytes.next_multiple_of(SCRATCH_ALIGNMENT));
        Location { base: Base::Scratch, offset }
    }

    /// Whether the workspace limit allows scratch that the recipe can also do without.
    pub(crate) fn has_room_for(&self, bytes: usize) -> bool {
        let room = self.context.policy.workspace_limit.saturating_sub(self.recipe.scratch_bytes);
        bytes.checked_next_multiple_of(SCRATCH_ALIGNMENT).is_some_and(|bytes| bytes <= room)
    }

    /// Copies unless the two are one, moving each spatial dimension along by its `shift`.
    pub(crate) fn copy(&mut self, from: Region, to: Region, shift: &[isize]) -> Result<()> {
        if from.location != to.location {
            self.kernel(copy(from, to, shift)?);
        }
        Ok(())
    }

    /// Writes `expr` to the port `output`.
    pub(crate) fn elementwise(&mut self, output: Port, expr: &Expr<Input>) -> Result<()> {
        let output = self.context.operand(output);
        let expr = self.bind(expr, output.desc)?;
        self.assign(output, &expr)
    }

    /// `expr` over this recipe's operands, for a kernel that runs over a tensor like `over`.
    pub(crate) fn bind(&mut self, expr: &Expr<Input>, over: TensorDesc) -> Result<Expr<Region>> {
        let (operands, mut regions) = (Ports::from_iter(self.context.operands()), HashMap::new());
        expr.try_map(&mut |input| {
            let region = match regions.entry((input.port, input.index)) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    *new.insert(self.coalesced(*input.among(&operands), over.layout())?)
                }
            };
            Ok(region.view(input.broadcast(region.desc, over.dims())?))
        })
    }

    pub(crate) fn assign(&mut self, output: Region, expr: &Expr<Region>) -> Result<()> {
        assign(output, expr).map(|call| self.kernel(call))
    }

    pub(crate) fn kernel(&mut self, call: KernelCall) {
        if !call.is_empty() {
            self.step(Step::Kernel(call));
        }
    }

    pub(crate) fn step(&mut self, step: Step) {
        self.recipe.steps.push(step);
    }
}
