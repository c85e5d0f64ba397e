//! The calls of the kernels in `preprocess.cu` and `normalize.cu`.

use super::{
    Preprocess,
    geometry::{Axis, Channel, Geometry},
};
use crate::{
    error::Result,
    ir::{
        Arguments, Code, KernelCall, Recipe, RecipeContext, Region, Source, Step, cuda_type,
        elementwise::{MAP, map},
        index_type,
        kernels::reduce::{Lines, Reduction, reduce_with_room},
        port::{X, Y},
    },
    ops::resize::FILTER,
    shape::Layout,
};

static PREPROCESS: Source = Source { text: include_str!("preprocess.cu"), includes: &[&FILTER] };
static NORMALIZE: Source = Source { text: include_str!("normalize.cu"), includes: &[&MAP] };

/// The pixels that a thread of `normalize.cu` takes.
const PIXELS: usize = 8;

/// The kernel's positions reach a few times the product of an axis' two sizes.
const MAX_NARROW_PRODUCT: usize = 1 << 28;

pub(super) fn forward(context: RecipeContext, preprocess: &Preprocess) -> Result<Recipe> {
    let (x, y) = (context.operand(X), context.operand(Y));
    let Geometry { axes, channels, .. } = Geometry::new(preprocess, x.desc)?;
    if let Some(call) = normalize(x, y, axes, &channels) {
        return Ok(Recipe { steps: vec![Step::Kernel(call)], scratch_bytes: 0 });
    }
    let (x_strides, y_strides) = (x.desc.strides(), y.desc.strides());
    let axis = |dim: usize| {
        let axis @ Axis { input, scaled, offset, output } = axes[dim - 2];
        Arguments::new()
            .size("input", input)
            .size("scaled", scaled)
            .offset("offset", offset)
            .size("radius", radius(axis, preprocess))
            .size("x_stride", x_strides[dim])
            .size("y_stride", y_strides[dim])
            .divisor("output", output)
            .divisor("taps", taps(axis, preprocess))
            .divisor("pixel", 2 * scaled)
    };
    let each_channel = channels.iter().enumerate().map(|(number, channel)| {
        Arguments::new()
            .size("x_offset", channel.source * x_strides[1])
            .size("y_offset", number * y_strides[1])
            .real("factor", channel.factor)
            .real("term", channel.term)
    });
    let arguments = Arguments::new()
        .input("x", x)
        .output("y", y)
        .size("x_stride", x_strides[0])
        .size("y_stride", y_strides[0])
        .size("fill", preprocess.fill().into())
        .nested("rows", axis(2))
        .nested("columns", axis(3))
        .array("channels", each_channel, Arguments::nested);

    let is_narrow = axes.iter().all(|axis| axis.input * axis.scaled < MAX_NARROW_PRODUCT);
    let index = if is_narrow { index_type([x, y]) } else { "i64" };
    let name = format!("Preprocess<{index}, {}, {}>", cuda_type(y.data_type), channels.len());
    let code = Code::new(&PREPROCESS, name);
    let terms = axes.iter().map(|&axis| taps(axis, preprocess)).product();
    let lines = Lines { count: y.desc.len() / channels.len(), terms, across: true };
    let room = (channels.len() + 1) * y.data_type.wide().bytes();
    context.recipe(|recipe| {
        reduce_with_room(
            recipe,
            lines,
            &Reduction { code, arguments, index, spreads: false },
            room,
        );
        Ok(())
    })
}

/// The quicker kernel, if each pixel stays where it is and both tensors are packed.
fn normalize(x: Region, y: Region, axes: [Axis; 2], channels: &[Channel]) -> Option<KernelCall> {
    let keeps =
        |axis: &Axis| (axis.scaled, axis.offset, axis.output) == (axis.input, 0, axis.input);
    let (area, layout) = (axes[0].input * axes[1].input, y.desc.layout());
    let suits = axes.iter().all(keeps)
        && area.is_multiple_of(PIXELS)
        && (x.aligned && x.desc.is_packed(Layout::ChannelsLast))
        && (y.aligned && y.desc.is_packed(layout));
    if !suits {
        return None;
    }
    let sources = Vec::from_iter(channels.iter().map(|channel| channel.source.to_string()));
    let name = format!(
        "NormalizePixels<{}, {}, {}, {}>",
        cuda_type(y.data_type),
        layout == Layout::ChannelsLast,
        x.desc.dims()[1],
        sources.join(", ")
    );
    let arguments = Arguments::new()
        .input("x", x)
        .output("y", y)
        .divisor("area", area)
        .array("factors", channels.iter().map(|channel| channel.factor), Arguments::real)
        .array("terms", channels.iter().map(|channel| channel.term), Arguments::real);
    let pixels = (index_type([x, y]), x.desc.dims()[0] * area);
    Some(map(pixels, PIXELS, &Code::new(&NORMALIZE, name), arguments))
}

/// The distance at which a weight falls to zero, in the kernel's steps.
fn radius(axis: Axis, preprocess: &Preprocess) -> usize {
    2 * if preprocess.antialias { axis.scaled.max(axis.input) } else { axis.scaled }
}

/// The most pixels along `axis` that have a weight in one output.
fn taps(axis: Axis, preprocess: &Preprocess) -> usize {
    if axis.input == axis.scaled {
        return 1;
    }
    radius(axis, preprocess).div_ceil(axis.scaled).min(axis.input)
}
