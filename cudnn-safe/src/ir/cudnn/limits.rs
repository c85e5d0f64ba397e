//! What cuDNN can be given. `docs/safety.md` states the same for users.
//!
//! Its engines index in 32 bits and do not check, so past these limits they read outside their
//! tensors, divide by zero or give wrong values. cuDNN documents only the first of them. The others
//! follow from what its kernels must compute, and the fuzzer checks that they suffice.

use std::fmt;

use crate::{
    error::{Error, ErrorKind, Result},
    ir::Region,
    shape::{Axis, Layout, TensorDesc},
};

/// What a signed 32-bit integer holds.
const INDICES: usize = i32::MAX as usize;

/// A data gradient engine loses values at a stride of 2¹⁷ + 1, as if it kept 16 bits of it.
const MAX_STEP: usize = i16::MAX as usize;

/// A bound on the product of all strides and dilations. A data gradient has a phase for each.
const MAX_PHASES: usize = 1 << 24;

/// The phases that a data gradient engine of Hopper has room for.
const ENGINE_PHASES: usize = 10;

/// Some engines give each group a block along a dimension of the grid that has no more.
pub(crate) const MAX_GROUPS: usize = 65_535;

/// Padding may multiply the memory of a convolution by this much, or take it to this many elements.
const MEMORY: (f64, f64) = (64.0, (1 << 24) as f64);

/// Likewise for its multiplications. The direct kernel is slower by less than this factor.
const WORK: (f64, f64) = (4096.0, (1_u64 << 32) as f64);

/// Whether cuDNN can index a tensor that spans this many elements.
pub(crate) fn can_index(span: usize) -> bool {
    span <= INDICES
}

/// Describes a tensor that cuDNN can index.
pub(crate) fn packed(dims: &[usize], layout: Layout) -> Result<TensorDesc> {
    let len = dims.iter().copied().fold(1, usize::saturating_mul);
    require(can_index(len), format_args!("{dims:?} has 2³¹ elements or more"))?;
    TensorDesc::new(dims, layout)
}

/// For windows that slide over `x`.
pub(crate) fn require_indexable(axes: &[Axis], x: Region) -> Result<()> {
    // An engine steps past the last window, and past the last tap, before it stops.
    let extent =
        |axis: &Axis| axis.before + axis.input + axis.after + axis.stride + axis.dilation - 2;
    let channels = x.desc.dims()[1];
    let padded = axes.iter().map(extent).fold(channels, usize::saturating_mul);
    let margin = padded - channels * axes.iter().map(|axis| axis.input).product::<usize>();
    require(
        margin.saturating_mul(x.data_type.bytes()) <= INDICES && x.desc.len() + margin <= INDICES,
        format_args!(
            "with its padding, strides and dilations, an image of {:?} spans {padded} elements",
            x.desc
        ),
    )?;
    let step = axes.iter().map(|axis| axis.stride.max(axis.dilation)).fold(0, usize::max);
    require(step <= MAX_STEP, format_args!("a stride or a dilation is {step}"))?;
    let phases = axes.iter().map(|axis| axis.stride * axis.dilation).fold(1, usize::saturating_mul);
    require(phases <= MAX_PHASES, format_args!("the strides and dilations multiply to over 2²⁴"))
}

/// Whether a data gradient has more phases than that engine has room for, but no more on which a tap
/// can fall. Some releases check only the second count.
pub(crate) fn hides_phases(axes: &[Axis]) -> bool {
    let reached = |axis: &Axis| {
        (1..=ENGINE_PHASES).find(|tap| (tap * axis.dilation).is_multiple_of(axis.stride))
    };
    let reached: Option<usize> = axes.iter().map(reached).product();
    axes.iter().map(|axis| axis.stride).fold(1, usize::saturating_mul) > ENGINE_PHASES
        && reached.is_some_and(|phases| phases <= ENGINE_PHASES)
}

/// Refuses a form of a convolution that is nearly all zeros, which the direct kernel skips.
pub(crate) fn require_not_mostly_padding(
    (given, [large, small]): (&[Axis], [TensorDesc; 2]),
    (axes, [x, w]): (&[Axis], [TensorDesc; 2]),
) -> Result<()> {
    let within =
        |(factor, floor): (f64, f64), size: f64, needed: f64| size <= floor.max(factor * needed);
    let planes =
        x.dims()[..1].iter().chain(&w.dims()[..2]).map(|&size| size as f64).product::<f64>();
    let work = |axes: &[Axis], terms: fn(&Axis) -> usize| {
        planes * axes.iter().map(|axis| terms(axis) as f64).product::<f64>()
    };
    let done = work(axes, |axis| axis.output.max(axis.input / axis.stride) * axis.window);
    let needed = work(given, |axis| axis.output * axis.taps_per_window());
    require(
        within(MEMORY, x.len() as f64, large.len() as f64 + small.len() as f64)
            && within(WORK, done, needed),
        format_args!("it is nearly all padding"),
    )
}

pub(crate) fn require(holds: bool, otherwise: fmt::Arguments) -> Result<()> {
    if holds {
        return Ok(());
    }
    let fix = "use `Options::require_cudnn(false)`";
    Err(Error::new(
        ErrorKind::Unsupported,
        format_args!("{otherwise}, which is past cuDNN's limits\n  fix: {fix}"),
    ))
}
