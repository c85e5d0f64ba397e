//! Evenly spaced indices along one dimension.

use std::ops::Range;

use super::rearrange;
use crate::{
    error::{Result, ensure},
    handle::Cudnn,
    ir::{
        AnyArray, Backward, Operation, PortRule, Ports, Recipe, RecipeBuilder, RecipeContext,
        Region, Signature, Value,
        elementwise::Expr,
        kernels::copy::{Boundary, Mapping, remap},
        port::{DX, DY, X, Y},
        public_operation, try_filled,
    },
    shape::{Layout, Part, Storable, TensorDesc, TensorType},
    tensor::{Tensor, TensorRef},
};

/// `y` is `x[start:end:step]` along one dimension, as in Python. It takes any type.
///
/// A negative bound counts from the end, and one that is out of range stops at the edge.
///
/// ```
/// use cudnn_safe::{AnyArray, Layout, Net, net::Slice};
///
/// let mut net = Net::new();
/// let x = net.constant(AnyArray::new([6], Layout::ChannelsFirst, &[0, 1, 2, 3, 4, 5])?);
/// let y = net.apply(Slice::new(0).start(-2).step(-2), [("x", x)])?;
/// net.output("y", y)?;
/// assert_eq!(net.interpret([])?["y"].values::<i32>()?, [4, 2, 0]);
/// # Ok::<(), cudnn_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[must_use]
pub struct Slice {
    dim: usize,
    start: Option<i64>,
    end: Option<i64>,
    step: i64,
}

public_operation!(Slice);

impl Slice {
    /// All of dimension `dim`.
    pub const fn new(dim: usize) -> Self {
        Self { dim, start: None, end: None, step: 1 }
    }

    /// The first index to take.
    pub const fn start(self, start: i64) -> Self {
        Self { start: Some(start), ..self }
    }

    /// The index to stop before.
    pub const fn end(self, end: i64) -> Self {
        Self { end: Some(end), ..self }
    }

    /// The distance between the indices, which must not be zero. A negative one goes backwards.
    pub const fn step(self, step: i64) -> Self {
        Self { step, ..self }
    }

    /// For a range that lies within the dimension.
    pub(crate) fn range(dim: usize, range: Range<usize>) -> Self {
        Self::new(dim).start(range.start as i64).end(range.end as i64)
    }

    /// Its dimension, its first index and its step, if it takes some of `x` and goes forwards.
    pub(crate) fn forwards(&self, x: TensorDesc) -> Option<[usize; 3]> {
        let (dim, step) = (self.dim, usize::try_from(self.step).ok()?);
        let (y, first) = self.view(x).ok()?;
        Some([dim, first.checked_div(x.strides()[dim])?, step]).filter(|_| !y.is_empty())
    }

    /// The elements of `y` as a view of `x`. With a negative step, `y` has them in reverse.
    pub(crate) fn view(&self, x: TensorDesc) -> Result<Part> {
        let (size, step) = (x.size(self.dim)? as i64, self.step.unsigned_abs() as usize);
        // Going backwards, a bound stands for the place just after its index.
        let place = |bound: i64| {
            let index = if bound < 0 { bound + size } else { bound };
            index.saturating_add((self.step < 0).into()).clamp(0, size) as usize
        };
        let (low, high) =
            if self.step > 0 { (self.start, self.end) } else { (self.end, self.start) };
        let high = high.map_or(size as usize, place);
        let low = low.map_or(0, place).min(high);
        let skipped = if self.step > 0 { 0 } else { (high - low).saturating_sub(1) % step };
        x.slice(self.dim, low + skipped..high, step)
    }

    /// Copies between `y` and its [view](Self::view), in either direction.
    fn copy(&self, recipe: &mut RecipeBuilder, from: Region, to: Region) -> Result<()> {
        if self.step > 0 {
            return recipe.copy(from, to, &[]);
        }
        let mapping = |dim| if dim == self.dim { Mapping::Reversed } else { Mapping::Shifted(0) };
        recipe.kernel(remap(from, to, mapping, Boundary::Constant, None));
        Ok(())
    }

    /// The row-major index in a tensor like `x` of each element of `y`.
    fn sources(&self, x: TensorDesc) -> Result<impl Iterator<Item = usize>> {
        let (y, first) = self.view(x)?;
        let (size, stride) = (y.dims()[self.dim], y.strides()[self.dim]);
        let inner: usize = y.dims()[self.dim + 1..].iter().product();
        let backwards = self.step < 0;
        Ok(y.offsets().enumerate().map(move |(at, offset)| {
            let index = at / inner % size;
            let moved = if backwards { size - 1 - index } else { index };
            first + offset - index * stride + moved * stride
        }))
    }
}

impl Cudnn {
    /// A copy of `x` with dimension `dim` reversed, which no view can describe.
    ///
    /// ```no_run
    /// # use cudnn_safe::{Cudnn, Layout};
    /// # let gpu = Cudnn::new(0)?;
    /// let x = gpu.upload([2, 2], Layout::ChannelsFirst, &[1, 2, 3, 4])?;
    /// let mirrored = gpu.flip(&x, 1)?;
    /// assert_eq!(gpu.download(&mirrored)?, [2, 1, 4, 3]);
    /// # Ok::<(), cudnn_safe::Error>(())
    /// ```
    pub fn flip<T: Storable>(&self, x: impl AsRef<TensorRef<T>>, dim: usize) -> Result<Tensor<T>> {
        Ok(self.call(Slice::new(dim).step(-1), [(X, x.as_ref().memory())])?.take(Y))
    }

    /// As [`flip`](Self::flip), into `y`.
    pub fn flip_into<T: Storable>(
        &self,
        x: impl AsRef<TensorRef<T>>,
        dim: usize,
        mut y: impl AsMut<TensorRef<T>>,
    ) -> Result<()> {
        self.run(Slice::new(dim).step(-1), &[(X, x.as_ref().memory()), (Y, y.as_mut().memory())])
    }
}

impl Operation for Slice {
    fn signature(&self) -> Signature {
        rearrange::signature("slice", "slicing")
    }

    fn attributes(&self) -> Vec<String> {
        let [start, end] = [self.start, self.end].map(|at| at.map(|at| at.to_string()));
        let (start, end) = (start.unwrap_or_default(), end.unwrap_or_default());
        vec![format!("dim: {}", self.dim), format!("indices: {start}:{end}:{}", self.step)]
    }

    fn validate(&self) -> Result<()> {
        ensure!(self.step != 0, "the step along dimension {} must not be zero", self.dim);
        Ok(())
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        Ok([(Y, self.view(inputs[X])?.0)].into())
    }

    fn as_view(&self, x: TensorType) -> Option<Part> {
        self.view(x.desc).ok().filter(|_| self.step > 0)
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        let x = context.operand(X);
        let slice = x.part(self.view(x.desc)?);
        Ok(vec![context.recipe(|recipe| self.copy(recipe, slice, context.operand(Y)))?])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        outputs: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let sources = self.sources(inputs[X].desc())?.map(Some);
        Ok([(Y, inputs[X].pick(outputs[Y], sources, 0.0)?)].into())
    }

    fn gradient(&self, node: &mut Backward) -> Result<Ports<Value>> {
        let backward = SliceBackward { slice: *self, x: node.input_desc(X)? };
        Ok([(X, node.add(backward, [(DY, node.dy)])?[DX])].into())
    }
}

/// Zeros like `x`, with `dy` in the slice.
#[derive(Clone, Debug, Eq, Hash, PartialEq)]
pub(crate) struct SliceBackward {
    pub(crate) slice: Slice,
    pub(crate) x: TensorDesc,
}

impl Operation for SliceBackward {
    fn signature(&self) -> Signature {
        let ports = vec![PortRule::input(DY), PortRule::output(DX, "input's gradient")];
        Signature { name: "slice_backward", description: "slicing's gradient", ports }
    }

    fn attributes(&self) -> Vec<String> {
        self.slice.attributes()
    }

    fn output_shapes(&self, inputs: &Ports<TensorDesc>) -> Result<Ports<TensorDesc>> {
        inputs[DY].require("output's gradient", self.slice.view(self.x)?.0.dims())?;
        Ok([(DX, self.x)].into())
    }

    fn recipes(&self, context: RecipeContext) -> Result<Vec<Recipe>> {
        let (dy, dx) = (context.operand(DY), context.operand(DX));
        Ok(vec![context.recipe(|recipe| {
            recipe.assign(dx, &Expr::Constant(0.0))?;
            self.slice.copy(recipe, dy, dx.part(self.slice.view(dx.desc)?))
        })?])
    }

    fn reference(
        &self,
        inputs: &Ports<&AnyArray>,
        _: &Ports<TensorDesc>,
    ) -> Result<Ports<AnyArray>> {
        let mut origins = try_filled(self.x, None)?;
        let x = self.x.packed(Layout::ChannelsFirst);
        self.slice.sources(x)?.enumerate().for_each(|(at, source)| origins[source] = Some(at));
        Ok([(DX, inputs[DY].pick(x, origins.into_iter(), 0.0)?)].into())
    }
}
