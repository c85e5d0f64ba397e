//! The examples' ResNet, as one graph.

use std::path::Path;

use anyhow::{Result, ensure};
use cudnn_safe::{Cudnn, Layout, f16, weights::Weights};
use examples::resnet::{Architecture, ResNet, SIDE};

use crate::report;
use crate::timing::device_us;

/// The relative error of an image's logits that `f16` may cause, as in `resnets.py`.
const TOLERANCE: f32 = 1e-2;

/// Runs the weights in `files` on the images there, repeated to fill `batch`.
pub(crate) fn resnet50(gpu: &Cudnn, files: &Path, batch: usize) -> Result<()> {
    let checkpoint = Weights::open(files.join("resnet50.safetensors"))?;
    let architecture = Architecture::of(&checkpoint)?;
    let model = ResNet::load(gpu, &architecture, &checkpoint)?.compile(gpu, batch)?;
    let case = Weights::open(files.join("case.safetensors"))?;
    let pixels: Vec<f16> = case.array("pixels")?.to_vec(Layout::ChannelsFirst);
    let pixels: Vec<f16> = pixels.iter().copied().cycle().take(batch * 3 * SIDE * SIDE).collect();
    let images = gpu.upload([batch, 3, SIDE, SIDE], Layout::ChannelsLast, &pixels)?;

    // What tuning used is not the network's, just as PyTorch's peak is taken after its warm-up.
    gpu.release_memory()?;
    let logits = model.run::<f16>(gpu, &images)?;
    let bytes = gpu.allocated_bytes();

    let logits = gpu.download(&logits)?;
    let expected: Vec<f32> = case.array("logits")?.to_vec(Layout::ChannelsFirst);
    let classes = architecture.classes();
    let errors =
        logits.chunks(classes).zip(expected.chunks(classes).cycle()).map(|(ours, theirs)| {
            let distance: f32 =
                ours.iter().zip(theirs).map(|(a, b)| (a.to_f32() - b).powi(2)).sum();
            (distance / theirs.iter().map(|b| b * b).sum::<f32>()).sqrt().abs()
        });
    let worst = errors.max_by(f32::total_cmp).unwrap_or(f32::NAN);
    ensure!(worst <= TOLERANCE, "the logits differ from PyTorch's by {worst:.2e}");
    println!("within {worst:.2e} of PyTorch's logits");

    report("ours", &format!("bytes_b{batch}"), bytes as f64);
    let us = device_us(gpu.stream(), || Ok(model.run::<f16>(gpu, &images).map(drop)?))?;
    report("ours", &format!("resnet50_b{batch}"), us);
    Ok(())
}
