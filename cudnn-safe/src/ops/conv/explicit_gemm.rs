//! A gradient as one product by cuBLASLt, with the patches written out as the *columns* of a matrix.
//!
//! It is for long strides and for inputs of few channels, where cuDNN's tiles are mostly zeros.

use super::{
    im2col::{Patch, im2col},
    pass::{Pass, Tensors},
    rules,
};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, Gemm, KernelCall, Matrix, Recipe, RecipeBuilder, Region, Source, Step,
        cuda_type,
        cudnn::ConvPass,
        elementwise::{Expr, Functor, IndexSpace, MAP, map, max_lanes},
        index_type,
        kernels::window::{self, WINDOW},
    },
    shape::{Axis, DataType, Layout, TensorDesc},
};

static COL2IM: Source = Source { text: include_str!("col2im.cu"), includes: &[&MAP, &WINDOW] };

/// The most channels, and the most elements of a patch, for a filter's gradient.
const MAX_CHANNELS: usize = 4;
const MAX_DEPTH: usize = 4096;

/// The most patches that may lie over one pixel of a data gradient.
const MAX_OVERLAP: usize = 16;

/// The elements of the columns, and any stride or padding, stay below this.
const MAX_INDEX: usize = 1 << 28;

/// Adds the recipe to `others`, first if it should be the fastest.
pub(super) fn add_recipe(pass: &Pass, others: &mut Vec<Recipe>) -> Result<()> {
    // What cuDNN is not given is too large for this too, or is nearly all padding.
    if let Some(product) = Product::new(pass).filter(|_| !others.is_empty()) {
        let recipe = pass.context.recipe(|recipe| match pass.kind {
            ConvPass::BackwardFilter => product.filter_gradient(recipe),
            _ => product.data_gradient(recipe),
        })?;
        others.insert(if rules::prefers_explicit_gemm(pass) { 0 } else { others.len() }, recipe);
    }
    Ok(())
}

struct Product<'a> {
    pass: &'a Pass<'a>,
    axes: [Axis; 2],
    /// The elements of a patch, padded to 16 bytes.
    depth: usize,
}

impl<'a> Product<'a> {
    fn new(pass: &'a Pass) -> Option<Self> {
        let (Tensors { x, w, y }, context) = (pass.tensors, pass.context);
        let axes: [Axis; 2] = pass.axes[..].try_into().ok()?;
        let patch = w.desc.len().checked_div(w.desc.dims()[0])?;
        let depth = patch.next_multiple_of(max_lanes(w.data_type));
        let overlap: usize = axes.iter().map(|axis| axis.window.div_ceil(axis.stride)).product();
        let pays = match pass.kind {
            ConvPass::Forward => false,
            ConvPass::BackwardData => pass.is_strided() && overlap <= MAX_OVERLAP,
            ConvPass::BackwardFilter => x.desc.dims()[1] <= MAX_CHANNELS && depth <= MAX_DEPTH,
        };
        let terms = [pass.epilogue.bias, pass.epilogue.residual].into_iter().flatten();
        let can = context.device.architecture >= 80
            && !context.policy.require_cudnn
            && pass.conv.groups == 1
            && axes
                .iter()
                .all(|axis| axis.dilation == 1 && axis.stride.max(axis.before) < MAX_INDEX)
            && (1..MAX_INDEX).contains(&(y.desc.len() / w.desc.dims()[0]).saturating_mul(depth))
            && w.desc.dims()[0].saturating_mul(depth) < MAX_INDEX
            && index_type(terms.chain([x, w, y])) == "i32";
        (pays && can).then_some(Self { pass, axes, depth })
    }

    fn data_gradient(&self, recipe: &mut RecipeBuilder) -> Result<()> {
        let Tensors { w, y, .. } = self.pass.tensors;
        let padded = self.padded_filter(w.desc.layout())?;
        let filter = match w.aligned
            && w.desc.lies_like(&padded)
            && w.desc.len() == self.depth * w.desc.dims()[0]
        {
            true => w,
            false => self.scratch_filter(recipe, padded)?,
        };
        recipe.copy(w, filter, &[])?;
        let dy = recipe.stage_input(y, y.desc.packed(Layout::ChannelsLast), y.data_type)?;
        let columns = self.columns(recipe)?;
        let a = matrix(filter, self.depth, w.desc.dims()[0]);
        recipe.step(self.gemm(a, by_pixel(dy), by_pixel(columns)));
        self.col2im(columns, padded).map(|call| recipe.kernel(call))
    }

    fn filter_gradient(&self, recipe: &mut RecipeBuilder) -> Result<()> {
        let (Tensors { x, w, y }, columns) = (self.pass.tensors, self.columns(recipe)?);
        let patch =
            |axis: Axis| Patch { taps: axis.window, step: axis.stride, before: axis.before };
        recipe.kernel(im2col(x, columns, self.axes.map(patch)));
        let dy = recipe.stage_input(y, y.desc.packed(Layout::ChannelsLast), y.data_type)?;
        let sums = self.scratch_filter(recipe, self.padded_filter(Layout::ChannelsLast)?)?;
        let b = Matrix { transposed: true, ..by_pixel(dy) };
        recipe.step(self.gemm(by_pixel(columns), b, matrix(sums, self.depth, w.desc.dims()[0])));
        recipe.copy(sums, w, &[])
    }

    /// The filter in `layout`, with the patch of each output padded.
    fn padded_filter(&self, layout: Layout) -> Result<TensorDesc> {
        let packed = self.pass.tensors.w.desc.packed(layout);
        TensorDesc::strided(packed.dims(), [&[self.depth], &packed.strides()[1..]].concat())
    }

    /// What its padding holds reaches only the padding of a product.
    fn scratch_filter(&self, recipe: &mut RecipeBuilder, padded: TensorDesc) -> Result<Region> {
        let whole = TensorDesc::new([padded.dims()[0], self.depth], Layout::ChannelsFirst)?;
        Ok(recipe.scratch(whole, self.pass.tensors.w.data_type).view(padded))
    }

    /// Scratch with a patch as the channels of each output pixel.
    fn columns(&self, recipe: &mut RecipeBuilder) -> Result<Region> {
        let (y, [rows, columns]) = (self.pass.tensors.y, self.axes.map(|axis| axis.output));
        let desc =
            TensorDesc::new([y.desc.dims()[0], self.depth, rows, columns], Layout::ChannelsLast)?;
        Ok(recipe.scratch(desc, y.data_type))
    }

    fn gemm(&self, a: Matrix, b: Matrix, d: Matrix) -> Step {
        let (data_type, policy) = (self.pass.tensors.w.data_type, self.pass.context.policy);
        Step::Gemm(Box::new(Gemm {
            data_type,
            tf32: policy.tf32 && data_type == DataType::F32,
            batch: 1,
            a,
            b,
            c: None,
            d,
            bias: None,
            activation: None,
            rank: 0,
            workspace_limit: policy.workspace_limit,
        }))
    }

    /// A patch of `columns` lies as one of `filter` does.
    fn col2im(&self, columns: Region, filter: TensorDesc) -> Result<KernelCall> {
        let x = self.pass.tensors.x;
        let expr = self.pass.epilogue.expr(Expr::Fused, x.desc)?;
        let epilogue = Functor::new(&[expr], x.data_type, &IndexSpace::by_dimension(x.desc))?;
        let axis = |dim: usize| {
            let Axis { stride, before, window, output, .. } = self.axes[dim - 2];
            Arguments::new()
                .divisor("stride", stride)
                .size("before", before)
                .size("window", window)
                .size("patches", output)
                .size("patch_stride", columns.desc.strides()[dim])
                .size("tap_stride", filter.strides()[dim])
        };
        let arguments = Arguments::new()
            .nested("result", window::shape(x.desc))
            .input("columns", columns)
            .size("image_stride", columns.desc.strides()[0])
            .size("channel_stride", filter.strides()[1])
            .nested("height", axis(2))
            .nested("width", axis(3))
            .nested("x", window::strided(x, true))
            .nested("epilogue", epilogue.arguments);
        let name = format!("Col2im<{}, {}>", cuda_type(x.data_type), epilogue.code.type_name);
        Ok(map(
            ("i32", x.desc.len()),
            1,
            &Code::new(&COL2IM, name).using(&epilogue.code),
            arguments,
        ))
    }
}

/// A packed tensor with channels last, with a column for each pixel.
fn by_pixel(tensor: Region) -> Matrix {
    let channels = tensor.desc.dims()[1];
    matrix(tensor, channels, tensor.desc.len() / channels)
}

fn matrix(Region { location, aligned, .. }: Region, rows: usize, columns: usize) -> Matrix {
    Matrix { location, aligned, rows, columns, leading: rows, batch_stride: 0, transposed: false }
}
