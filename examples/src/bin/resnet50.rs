//! Classifies a photograph. The network itself is in `src/resnet`.

#![forbid(unsafe_code)]

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use cudnn_safe::{Cudnn, Layout, Options, f16, weights::Weights};
use examples::picture;
use examples::resnet::{Architecture, DEVIATIONS, MEANS, ResNet, SIDE};
use image::{ImageFormat, RgbImage};

/// Classifies a photograph with ResNet-50, or with any ResNet from 18 to 152.
#[derive(Parser)]
struct Arguments {
    /// A PNG or JPEG
    image: PathBuf,
    /// torchvision's or timm's weights, such as model.safetensors of timm/resnet50.a1_in1k
    #[arg(long, value_name = "SAFETENSORS")]
    weights: PathBuf,
    /// The names of the classes, one on each line
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Time cuDNN's engines for this long on each new shape; later runs reuse the choice
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 0)]
    tune: u64,
    /// Write all logits here, one on each line
    #[arg(long, value_name = "FILE")]
    logits: Option<PathBuf>,
    /// Write the pixels that the network saw here
    #[arg(long, value_name = "PNG")]
    crop: Option<PathBuf>,
}

fn main() -> Result<()> {
    env_logger::init();
    let arguments = Arguments::parse();
    let crop = picture::center_crop(&picture::read(&arguments.image)?, SIDE as u32);
    let checkpoint = Weights::open(&arguments.weights)?;
    let architecture = Architecture::of(&checkpoint)
        .with_context(|| format!("{} does not hold a ResNet", arguments.weights.display()))?;
    let labels = labels(arguments.labels.as_deref(), architecture.classes())?;

    let options = Options::new().tune(Duration::from_millis(arguments.tune));
    let gpu = Cudnn::new(0)?.with_options(options);
    let model = ResNet::load(&gpu, &architecture, &checkpoint)?.compile(&gpu, 1)?;
    let image = gpu.upload([1, 3, SIDE, SIDE], Layout::ChannelsLast, &normalize(&crop))?;
    let logits = gpu.download(&model.run::<f16>(&gpu, &image)?)?;
    let logits: Vec<f32> = logits.into_iter().map(f32::from).collect();
    ensure!(logits.iter().all(|logit| logit.is_finite()), "the network overflows in f16");

    println!("ResNet-{} sees in {}:", architecture.depth(), arguments.image.display());
    let mut ranking: Vec<_> = logits.iter().zip(&labels).collect();
    ranking.sort_by(|a, b| b.0.total_cmp(a.0));
    let weight = |logit: &f32| (logit - ranking[0].0).exp();
    let total: f32 = logits.iter().map(weight).sum();
    for (logit, label) in ranking.iter().take(5) {
        println!("{:6.2}%  {label}", 100.0 * weight(logit) / total);
    }

    if let Some(path) = &arguments.logits {
        let lines: Vec<String> = logits.iter().map(|logit| format!("{logit}\n")).collect();
        fs::write(path, lines.concat())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if let Some(path) = &arguments.crop {
        crop.save_with_format(path, ImageFormat::Png)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Standardises each colour by its mean and deviation in ImageNet.
fn normalize(crop: &RgbImage) -> Vec<f16> {
    crop.iter()
        .zip(MEANS.iter().zip(DEVIATIONS).cycle())
        .map(|(&byte, (mean, deviation))| {
            f16::from_f32((f32::from(byte) / 255.0 - mean) / deviation)
        })
        .collect()
}

fn labels(path: Option<&Path>, classes: usize) -> Result<Vec<String>> {
    let Some(path) = path else {
        return Ok((0..classes).map(|class| format!("class {class}")).collect());
    };
    let name = path.display();
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
    let labels: Vec<String> = text.trim_end().lines().map(str::to_owned).collect();
    ensure!(labels.len() == classes, "{name} has {} lines for {classes} classes", labels.len());
    Ok(labels)
}
