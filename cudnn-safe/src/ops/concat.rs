//! Joining tensors along a dimension.

use std::ops::Range;

#[cfg(feature = "full")]
use super::slice::Slice;
use crate::{
    error::{Result, invalid},
    handle::Cudnn,
    ir::{
        AnyArray, Backward, Operation, Port, PortRule, Ports, Recipe, RecipeContext, Signature,
        Value,
        port::{X, Y},
        public_operation,
    },
    shape::{Part, Storable, TensorDesc},
    tensor::{Tensor, TensorRef},
};

pub(crate) const PARTS: Port = Port("parts");

/// `y` is the `parts` joined, as [`Cudnn::concat`] joins them. That port is given once for each.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[must_use]
pub struct Concat {
    pub(crate) dim: usize,
}

public_operation!(Concat);

impl Concat {
    /// Joins along `dim`.
    pub const fn new(dim: usize) -> Self {
        Self { dim }
    }

    /// Where each part lies along the dimension.
    fn ranges(&self, parts: impl Iterator<Item = TensorDesc>) -> Result<Vec<Range<usize>>> {
        let (dim, mut end) = (self.dim, 0);
        let range = |part: TensorDesc| {
            let size = part.dims().get(dim);
            let size =
                size.ok_or_else(|| invalid!("joining needs tensors that have a dimension {dim}"))?;
            end += size;
            Ok(end - size..end)
        };
        parts.map(range).collect()
    }
}

impl Cudnn {
    /// Joins tensors along `dim`, in the layout of the first. Their other dimensions must agree.
    pub fn concat<T: Storable>(&self, dim: usize, parts: &[&TensorRef<T>]) -> Result<Tensor<T>> {
        let parts: Ports<_> = parts.iter().map(|part| (PARTS, part.memory())).collect();
        Ok(self.call(Concat::new(dim), parts)?.take(Y))
    }
}

impl Operation for Concat {
    fn signature(&self) -> Signature {
        let parts = PortRule::input(PARTS).variadic().any_type();
        let ports = vec![parts, PortRule::output(Y, "joined tensor").any_type()];
        Signature { name: "concat", description: "joining", ports }
    }

    fn attributes(&self) -> Vec<String> {
        vec![format!("dim: {}", self.dim)]
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        let ranges = self.ranges(inputs.values().copied())?;
        let mut dims = inputs[PARTS].dims().to_vec();
        for (part, range) in inputs.values().zip(&ranges) {
            dims[self.dim] = range.len();
            part.require("tensor to join", &dims)?;
        }
        dims[self.dim] = ranges.iter().map(Range::len).sum();
        Ok([(Y, TensorDesc::new(dims, inputs[PARTS].layout())?)].into())
    }

    fn parts(&self, inputs: &Ports<TensorDesc>, y: TensorDesc) -> Option<Vec<Part>> {
        let ranges = self.ranges(inputs.values().copied()).ok()?;
        ranges.into_iter().map(|range| y.narrow(self.dim, range).ok()).collect()
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        let ranges = self.ranges(context.variadic(PARTS).map(|part| part.desc))?;
        let (y, mut parts) = (context.operand(Y), context.variadic(PARTS).zip(ranges));
        Ok(vec![context.recipe(|recipe| {
            parts.try_for_each(|(part, range)| recipe.copy(part, y.narrow(self.dim, range)?, &[]))
        })?])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let parts: Vec<_> = inputs.values().collect();
        let ranges = self.ranges(parts.iter().map(|part| part.desc()))?;
        let (size, inner) = (outputs[Y].dims()[self.dim], parts[0].desc().strides()[self.dim]);
        let y = AnyArray::from_fn(outputs[Y], parts[0].data_type(), |at| {
            let (outer, index) = (at / inner / size, at / inner % size);
            let part = ranges.partition_point(|range| range.end <= index);
            let row = outer * ranges[part].len() + index - ranges[part].start;
            parts[part].number(row * inner + at % inner)
        })?;
        Ok([(Y, y)].into())
    }

    #[cfg(feature = "full")]
    fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
        let parts = node.inputs.values().map(|&part| Ok(node.net.tensor_type(part)?.desc));
        let ranges = self.ranges(parts.collect::<Result<Vec<_>>>()?.into_iter())?;
        let gradient =
            |range| Ok((PARTS, node.add(Slice::range(self.dim, range), [(X, node.dy)])?[Y]));
        ranges.into_iter().map(gradient).collect()
    }
}
