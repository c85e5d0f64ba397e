//! Checks the two sides against each other, and times them.

use std::time::{Duration, Instant};

use candle_core::{Module, Result, Tensor};
use cudnn_candle::cudnn_safe::Options;

/// The calls of one sample take about this long, so that its one wait hardly counts.
const SAMPLE: Duration = Duration::from_millis(3);
const SAMPLES: usize = 11;
/// A slow side gets fewer samples, but three at least.
const PATIENCE: Duration = Duration::from_secs(1);
const TUNING: Duration = Duration::from_millis(100);

/// The most by which the results may differ, as a share of their norm. TF32 has three digits.
const TOLERANCE: f64 = 1e-2;

/// In microseconds for a call.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Times {
    pub(crate) ours: f64,
    pub(crate) theirs: f64,
}

/// Also prints the times, with ours once it is tuned.
pub(crate) fn race(
    what: &str,
    x: &Tensor,
    ours: &impl Module,
    theirs: &impl Module,
) -> Result<Times> {
    let (actual, expected) = (x.apply(ours)?, x.apply(theirs)?);
    let norm = |y: &Tensor| {
        Ok::<_, candle_core::Error>(f64::from(y.sqr()?.sum_all()?.to_scalar::<f32>()?).sqrt())
    };
    let error = norm(&(actual - &expected)?)? / norm(&expected)?;
    if error.is_nan() || error > TOLERANCE {
        candle_core::bail!("{what}: the results differ by {error:.1e} of their norm")
    }
    // One pass of candle's over a whole network takes seconds, so each side is printed as it ends.
    println!("{what}: the results are apart by {error:.1e}");
    let time = |side, layer: &dyn Module| {
        microseconds(x, layer).inspect(|us| println!("{what}: {side} takes {us:.1} us"))
    };
    let times = Times { ours: time("ours", ours)?, theirs: time("candle", theirs)? };
    cudnn_candle::set_options(Options::new().tf32(true).tune(TUNING));
    let tuned = x.apply(ours).and_then(|_| time("ours, tuned,", ours));
    cudnn_candle::set_options(None);
    tuned.map(|_| times)
}

fn microseconds(x: &Tensor, layer: &dyn Module) -> Result<f64> {
    let time = |calls: u32| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| layer.forward(x).map(drop))?;
        x.device().synchronize()?;
        Ok::<_, candle_core::Error>(start.elapsed() / calls)
    };
    // A call that takes seconds needs no warming up, and counts as the first sample.
    let (first, start) = (time(1)?, Instant::now());
    let mut samples = Vec::from_iter((first > PATIENCE).then_some(first));
    let calls =
        if samples.is_empty() { SAMPLE.div_duration_f64(time(1)?).ceil() as u32 } else { 1 };
    while samples.len() < if start.elapsed() < PATIENCE { SAMPLES } else { 3 } {
        samples.push(time(calls)?);
    }
    samples.sort();
    Ok(samples[samples.len() / 2].as_secs_f64() * 1e6)
}
