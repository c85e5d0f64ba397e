//! Pooling.

use cudnn_safe::{DataType, Layout, Pad, Pool, Reduce, Scatter, Spatial, TensorDesc, Unary};

use super::{
    index::scatter,
    window::{self, AutoPad, Axis, spatial},
};
use crate::{
    error::{Result, ensure},
    lower::{Call, Tensor, sizes},
};

fn windowed(call: &Call, x: &Tensor, pool: fn(Spatial) -> Pool) -> Result<(Pool, Vec<Axis>)> {
    let axes = window::over(call, x, &call.require::<Vec<usize>>("kernel_shape")?)?;
    // With `auto_pad`, the output has the same size in both modes.
    let ceil_mode = call.get_or("ceil_mode", false)? && AutoPad::of(call)? == AutoPad::NotSet;
    let padded = unpadded(&axes, pool)?.padding_asymmetric(
        spatial(&axes, |axis| axis.before)?,
        spatial(&axes, |axis| axis.after)?,
    );
    Ok((padded.ceil_mode(ceil_mode), axes))
}

fn unpadded(axes: &[Axis], pool: fn(Spatial) -> Pool) -> Result<Pool> {
    Ok(pool(spatial(axes, |axis| axis.size)?)
        .stride(spatial(axes, |axis| axis.stride)?)
        .dilation(spatial(axes, |axis| axis.dilation)?))
}

pub(super) fn average(call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let (pool, _) = windowed(call, &x, Pool::average)?;
    x.apply(pool.count_padding(call.get_or("count_include_pad", false)?))
}

pub(super) fn max(call: &Call) -> Result<Vec<Tensor>> {
    let x = call.input(0)?;
    let (pool, axes) = windowed(call, &x, Pool::max)?;
    let y = if x.data_type().is_float() { x.apply(pool) } else { x.widened(|x| x.apply(pool)) }?;
    let indices = call.wants(1).then(|| max_indices(call, &x, &y, &axes)).transpose()?;
    Ok([y].into_iter().chain(indices).collect())
}

/// For each maximum in `y`, the first place in its window where `x` has it.
fn max_indices(call: &Call, x: &Tensor, y: &Tensor, axes: &[Axis]) -> Result<Tensor> {
    // From `[N, C, H, W]` to `[N, C, windows, taps, windows, taps]`, with zeros in the padding.
    let windows = |x: &Tensor| {
        axes.iter().enumerate().rev().try_fold(x.clone(), |x, (index, axis)| {
            let dim = index + 2;
            x.gather(dim, &axis.indices(call.builder, y.dims()[dim], x.dims()[dim])?)
        })
    };
    let taps: Vec<_> = (0..axes.len()).map(|index| 2 * index + 3).collect();
    let maxima = taps.iter().try_fold(y.clone(), |y, &dim| y.unsqueeze(dim))?;
    let places = call.builder.arange(x.len())?;
    let (values, from_one) = (windows(x)?, windows(&places.add(1.0)?.reshape(x.dims())?)?);
    let is_maximum = values.equal(maxima)?.or(values.not_equal(&values)?)?;
    let candidates = from_one.if_else(&is_maximum.and(from_one.greater(0.0)?)?, x.len() as f64)?;
    let row_major = candidates.apply(Reduce::min().over(&taps))?.sub(1.0)?;
    if !call.get_or("storage_order", false)? {
        return Ok(row_major);
    }
    let order: Vec<_> = (0..2).chain((2..x.rank()).rev()).collect();
    let reversed: Vec<_> = order.iter().map(|&dim| x.dims()[dim]).collect();
    places.reshape(&reversed)?.permute(&order)?.flatten()?.gather(0, &row_major)
}

pub(super) fn max_unpool(call: &Call) -> Result<Tensor> {
    let [x, indices] = call.inputs()?;
    let axes = window::over(call, &x, &call.require::<Vec<usize>>("kernel_shape")?)?;
    let mut dims = x.dims().to_vec();
    for (size, axis) in dims[2..].iter_mut().zip(axes) {
        *size = axis.span(*size).saturating_sub(axis.before + axis.after);
    }
    if call.has(2) {
        dims = sizes(&call.numbers(2)?)?;
    }
    let zeros = call.builder.full(&dims, 0.0, x.data_type())?.flatten()?;
    scatter(Scatter::slices(0), &zeros, &indices, &x)?.reshape(&dims)
}

pub(super) fn lp(call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let (pool, axes) = windowed(call, &x, Pool::average)?;
    let taps = axes.iter().map(|axis| axis.size as f64).product();
    p_norm(&x, call.get_or("p", 2)?, |powers| mean_of_all_taps(&powers, pool, &axes)?.scaled(taps))
}

/// With all of the padding spelled out, each window has the same divisor.
fn mean_of_all_taps(x: &Tensor, pool: Pool, axes: &[Axis]) -> Result<Tensor> {
    let output = pool.output(TensorDesc::new(x.dims(), Layout::ChannelsFirst)?)?;
    let mut pad = Pad::constant(0.0);
    for (dim, axis) in (2..).zip(axes) {
        let growth = axis.span(output.dims()[dim]) as i64 - x.dims()[dim] as i64;
        pad = pad.along(dim, axis.before as i64, growth - axis.before as i64);
    }
    x.apply(pad)?.apply(unpadded(axes, Pool::average)?)
}

pub(super) fn global_lp(call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let dims: Vec<_> = (2..x.rank()).collect();
    p_norm(&x, call.get_or("p", 2)?, |powers| powers.statistic(Reduce::sum(), &dims))
}

/// The `p`th root of what `sum` makes of the `p`th powers.
pub(super) fn p_norm(
    x: &Tensor,
    p: i64,
    sum: impl FnOnce(Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    ensure!(p > 0, "`p` is {p}, but must be positive");
    // High powers overflow even `f32`.
    let wide = x.cast(if p > 2 { DataType::F64 } else { x.wide_type() })?;
    let norm = match p {
        1 => sum(wide.apply(Unary::Abs)?),
        2 => sum(wide.mul(&wide)?)?.apply(Unary::Sqrt),
        _ => sum(wide.apply(Unary::Abs)?.pow(p as f64)?)?.pow(1.0 / p as f64),
    };
    norm?.cast(x.data_type())
}

/// `reduce` serves the ranks that `pool` does not take.
pub(super) fn global(call: &Call, pool: Pool, reduce: Reduce) -> Result<Tensor> {
    let x = call.input(0)?;
    match x.spatial()?.len() {
        1..=3 => x.apply(pool),
        _ => x.statistic(reduce, &Vec::from_iter(2..x.rank())),
    }
}
