//! Preprocessing on the CPU.

use super::{
    Preprocess,
    geometry::{Axis, Geometry},
};
use crate::{
    error::Result,
    ir::{AnyArray, Array},
    ops::resize::Filter,
};

pub(super) fn forward(preprocess: &Preprocess, x: &AnyArray) -> Result<AnyArray> {
    let Geometry { y, axes: [rows, columns], channels } = Geometry::new(preprocess, x.desc())?;
    let (pixels, planes) = (x.values::<u8>()?, x.dims()[1]);
    let y = Array::of_sums(y, |sums| {
        for (at, sum) in sums.iter_mut().enumerate() {
            let (line, column) = (at / columns.output, at % columns.output);
            let (plane, row) = (line / rows.output, line % rows.output);
            let (image, channel) = (plane / channels.len(), channels[plane % channels.len()]);
            let [down, across] = [(rows, row), (columns, column)]
                .map(|(axis, index)| taps(axis, index, preprocess.antialias));
            *sum += channel.term;
            if down.is_empty() || across.is_empty() {
                *sum += channel.factor * f64::from(preprocess.fill());
            }
            for &(row, above) in &down {
                let line = ((image * planes + channel.source) * rows.input + row) * columns.input;
                for &(column, beside) in &across {
                    *sum += channel.factor * above * beside * f64::from(pixels[line + column]);
                }
            }
        }
    })?;
    Ok(y.into())
}

/// The pixels that make the output `index`, with their weights. Outside the image there are none.
fn taps(axis: Axis, index: usize, antialias: bool) -> Vec<(usize, f64)> {
    let Axis { input, scaled, offset, .. } = axis;
    let Some(index) = index.checked_add_signed(-offset).filter(|&index| index < scaled) else {
        return Vec::new();
    };
    // The position is split, so that its fraction is as exact far into an image as at its start.
    let (numerator, denominator) = ((2 * index + 1) * input, 2 * scaled);
    let (middle, fraction) = (numerator / denominator, numerator % denominator);
    let past_middle = fraction as f64 / denominator as f64 - 0.5;
    let radius = if antialias { (input as f64 / scaled as f64).max(1.0) } else { 1.0 };
    let reach = radius as usize + 1;
    let taps = (middle.saturating_sub(reach)..input.min(middle + reach + 1)).map(|tap| {
        let distance = (tap as f64 - middle as f64 - past_middle).abs();
        (tap, Filter::Linear.weight(distance / radius, 0.0))
    });
    let total: f64 = taps.clone().map(|(_, weight)| weight).sum();
    taps.map(|(tap, weight)| (tap, weight / total)).collect()
}
