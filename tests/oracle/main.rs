//! `cudnn-safe` against PyTorch and ONNX. docs/testing.md has the method.

mod backend;
mod case;
mod cpu;
mod gpu;
mod judge;
mod node;
mod operations;
mod placed;
mod report;
mod suite;

use anyhow::{Result, bail, ensure};
use cudnn_safe::Options;

use crate::backend::{Backend, Gpu, Reference};
use crate::case::{Source, Type};
use crate::judge::{Outcome, judge, tolerance};
use crate::suite::Suite;

/// The family of `f32` convolutions that cuDNN would like to run in TF32.
const TF32: &str = "tf32_conv";

#[test]
fn gpu_agrees_with_pytorch_and_onnx() -> Result<()> {
    Suite::chosen()?.run(|| Gpu::new(Options::new()))
}

#[test]
fn reference_agrees_with_pytorch_and_onnx() -> Result<()> {
    Suite::chosen()?.run(|| Ok(Reference { rounding: |value| value }))
}

/// cuDNN may pass over the tensor cores for some shapes, so one result is enough.
#[test]
fn gpu_with_tf32_fails_the_f32_tolerance() -> Result<()> {
    let caught = tf32_is_caught(&Gpu::new(Options::new().tf32(true).no_plan_cache())?)?;
    ensure!(caught.contains(&true), "TF32 was not used, or not noticed");
    Ok(())
}

#[test]
fn reference_with_inputs_rounded_to_tf32_always_fails_the_f32_tolerance() -> Result<()> {
    // TF32 drops the last 13 bits of an f32.
    let rounding =
        |value| f32::from_bits(((value as f32).to_bits() + (1 << 12)) >> 13 << 13).into();
    let caught = tf32_is_caught(&Reference { rounding })?;
    ensure!(!caught.contains(&false), "TF32 was not always noticed");
    Ok(())
}

/// For each sum of products, whether it is too inexact for `f32`. It must still be as exact as
/// `f16`, which has TF32's digits.
fn tf32_is_caught(backend: &impl Backend) -> Result<Vec<bool>> {
    let [strict, loose] = [Type::F32, Type::F16].map(|element| tolerance(Source::PyTorch, element));
    let mut caught = Vec::new();
    for case in Suite::load(&[format!("--only=^{TF32}")])?.family(TF32)? {
        for verdict in judge(backend, &case).into_iter().filter(|v| v.result != "dbias") {
            let error = match verdict.outcome {
                Outcome::Within(error) | Outcome::Beyond(error, _) => error,
                Outcome::Unsupported(reason) | Outcome::Broken(reason) => bail!(reason),
            };
            println!("{} {} with TF32: error {error:.1e}", case.name, verdict.result);
            ensure!(error <= loose, "that is more than TF32 explains");
            caught.push(error > strict);
        }
    }
    Ok(caught)
}
