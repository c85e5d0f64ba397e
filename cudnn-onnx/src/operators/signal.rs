//! Fourier transforms as matrix products, and their windows.

use std::f64::consts::{LN_10, TAU};

use cudnn_safe::{DataType, Unary};

use super::window::Axis;
use crate::{
    error::{Result, ensure},
    lower::{Builder, Call, Tensor},
};

pub(super) fn hann_window(call: &Call) -> Result<Tensor> {
    cosine_window(call, &[0.5, -0.5])
}

pub(super) fn hamming_window(call: &Call) -> Result<Tensor> {
    let (alpha, beta) = if call.opset() < 29 { (25.0 / 46.0, 21.0 / 46.0) } else { (0.54, 0.46) };
    cosine_window(call, &[call.get_or("alpha", alpha)?, -call.get_or("beta", beta)?])
}

pub(super) fn blackman_window(call: &Call) -> Result<Tensor> {
    cosine_window(call, &[0.42, -0.5, 0.08])
}

/// The sum of the harmonics with these `amplitudes`.
fn cosine_window(call: &Call, amplitudes: &[f64]) -> Result<Tensor> {
    let length = call.size(0)?;
    let period = length as f64 - if call.get_or("periodic", true)? { 0.0 } else { 1.0 };
    let harmonics = counting(call.builder, amplitudes.len())?.mul(TAU / period)?;
    let angles = counting(call.builder, length)?.unsqueeze(1)?.mul(harmonics)?;
    let window = angles.apply(Unary::Cos)?.matmul(call.builder.vector(amplitudes)?)?;
    window.cast(call.get_or("output_datatype", DataType::F32)?)
}

/// 0, 1, 2 and so on, in `f64`.
fn counting(builder: &Builder, length: usize) -> Result<Tensor> {
    builder.arange(length)?.cast(DataType::F64)
}

pub(super) fn mel_weight_matrix(call: &Call) -> Result<Tensor> {
    const CORNER_HERTZ: f64 = 700.0;
    const MELS_PER_NEPER: f64 = 2595.0 / LN_10;
    let (bands, length) = (call.size(0)?, call.size(1)?);
    let scalar = |index| call.original(index)?.reshape(&[])?.cast(DataType::F64);
    let mel = |index| scalar(index)?.div(CORNER_HERTZ)?.apply(Unary::Log1p)?.mul(MELS_PER_NEPER);
    let (lowest, highest) = (mel(3)?, mel(4)?);
    let step = highest.sub(&lowest)?.div((bands + 2) as f64)?;
    let mels = counting(call.builder, bands + 2)?.mul(step)?.add(lowest)?;
    let hertz = mels.div(MELS_PER_NEPER)?.apply(Unary::Expm1)?.mul(CORNER_HERTZ)?;
    let edges = hertz.mul((length + 1) as f64)?.div(scalar(2)?)?.apply(Unary::Floor)?;

    let bins = counting(call.builder, length / 2 + 1)?.unsqueeze(1)?;
    let centres = edges.slice(0, 1..bands + 1)?;
    let (offsets, is_above) = (bins.sub(&centres)?, bins.greater(&centres)?);
    let feet = edges.slice(0, 2..bands + 2)?.if_else(&is_above, edges.slice(0, 0..bands)?)?;
    let width = feet.sub(&centres)?.apply(Unary::Abs)?;
    let slopes = width.sub(offsets.apply(Unary::Abs)?)?.max(0.0)?.div(width.max(1.0)?)?;
    let triangles = slopes.if_else(&offsets.not_equal(0.0)?, 1.0)?;
    triangles.cast(call.get_or("output_datatype", DataType::F32)?)
}

pub(super) fn dft(call: &Call) -> Result<Tensor> {
    let x = call.input(0)?;
    let axis = if call.opset() < 20 { call.get_or("axis", 1)? } else { call.number_or(2, -2)? };
    let (dim, last) = (x.axis(axis)?, x.axis(-2)?);
    ensure!(dim <= last, "the last dimension holds the real and the imaginary part");
    let (inverse, one_sided) = (call.get_or("inverse", false)?, call.get_or("onesided", false)?);
    let given = x.dims()[dim];
    let implied = if inverse && one_sided { 2 * given.saturating_sub(1) } else { given };
    let length = if call.has(1) { call.size(1)? } else { implied };
    transform(&x.transpose(dim, last)?, length, inverse, one_sided)?.transpose(dim, last)
}

pub(super) fn stft(call: &Call) -> Result<Tensor> {
    let (x, window) = (call.input(0)?, call.optional(2)?);
    // PyTorch leaves out the last dimension of a real signal, and onnxruntime allows that.
    let x = if x.rank() == 2 { x.unsqueeze(2)? } else { x };
    let ([_, samples, _], stride) = (x.shape()?, call.size(1)?);
    let size =
        if call.has(3) { call.size(3)? } else { window.as_ref().map_or(samples, Tensor::len) };
    ensure!(size > 0 && stride > 0, "the length of a frame and their step must be positive");
    let axis = Axis { size, stride, dilation: 1, before: 0, after: 0 };
    let mut frames = x.gather(1, &axis.taps(call.builder, axis.count(samples))?)?;
    if let Some(window) = window {
        frames = frames.mul(window.reshape(&[size, 1])?)?;
    }
    transform(&frames, size, false, call.get_or("onesided", true)?)
}

/// The transform of `[..., samples, 1 or 2]`, cropped or padded to `length`.
fn transform(x: &Tensor, length: usize, inverse: bool, one_sided: bool) -> Result<Tensor> {
    let (dim, half) = (x.rank() - 2, length / 2 + 1);
    let parts = x.dims()[dim + 1];
    ensure!(matches!(parts, 1 | 2), "{:?} must end in a dimension of 1 or 2", x.dims());
    let is_real = inverse && one_sided;
    let samples = x.dims()[dim].min(if is_real { half } else { length });
    let results = if one_sided && !inverse { half } else { length };

    let rows = counting(&x.builder, samples)?.unsqueeze(1)?;
    let turns = rows.mul(counting(&x.builder, results)?)?.modulo(length as f64)?;
    let angles = turns.mul(if inverse { TAU } else { -TAU } / length as f64)?;
    // One where `steps` of a turn in `length` are no multiple of a half turn, and else zero.
    let is_off_axis =
        |steps: &Tensor| steps.mul(2.0)?.modulo(length as f64)?.not_equal(0.0)?.cast(DataType::F64);
    // The sine of a half turn must be exactly zero, or rounding picks the sign of a phase of π.
    let has_sine = is_off_axis(&turns)?;
    let (cos, sin) = (angles.apply(Unary::Cos)?, angles.apply(Unary::Sin)?.mul(has_sine)?);
    let of_imaginary = Tensor::stack(2, &[sin.apply(Unary::Neg)?, cos.clone()])?;
    // `[samples, part of the sample, results, part of the result]`.
    let mut matrix = Tensor::stack(1, &[Tensor::stack(2, &[cos, sin])?, of_imaginary])?;
    if is_real {
        // Each frequency but zero and Nyquist's also stands for its conjugate.
        let copies = is_off_axis(&rows)?.add(1.0)?.along(0, 4)?;
        matrix = matrix.slice(3, 0..1)?.mul(copies)?;
    }
    let result_parts = matrix.dims()[3];
    let matrix =
        matrix.slice(1, 0..parts)?.scaled(if inverse { 1.0 / length as f64 } else { 1.0 })?;
    let matrix = matrix.reshape(&[samples * parts, results * result_parts])?;
    x.slice(dim, 0..samples)?.widened(|x| {
        let signals = x.regroup(dim..dim + 2, &[samples * parts])?;
        signals.matmul(matrix.cast(x.data_type())?)?.regroup(dim..dim + 1, &[results, result_parts])
    })
}
