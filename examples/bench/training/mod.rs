//! Whole steps of training. Each job prints its profile, and its figures before any failed check.

mod timm;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use cudnn_safe::{
    AnyTensor, CrossEntropy, Cudnn, Layout, StepProfile, bf16, dims, weights::Weights,
};
use cudnn_train::{Optimizer, Parameters, Trainer};
use examples::mnist::{self, BATCH, CLASSES, SIDE};
use examples::resnet::Architecture;

use self::timm::Layers;
use crate::timing::device_us;
use crate::{report, seeded};

/// The least cosine between a weight's change here and in PyTorch's `f32`. Rounding to `bf16` takes
/// the first layers of a deep network well below 1, and a wrong gradient gives about 0.
const LEAST_COSINE: f64 = 0.5;

type Batch = [(&'static str, AnyTensor); 2];

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(crate) enum Network {
    Resnet50,
    Mobilenetv3,
    Vit,
}

/// Trains on the batch that training.py wrote, with its optimiser.
pub(crate) fn run(gpu: &Cudnn, files: &Path, network: Network) -> Result<()> {
    let row = format!("train_{network:?}").to_lowercase();
    let open = |name| Weights::open(files.join(&row).join(format!("{name}.safetensors")));
    let (case, mut parameters) = (open("case")?, Parameters::new(0));
    parameters.load(&open("before")?)?;
    let numbers = |name| anyhow::Ok(case.array(name)?.to_vec::<f64>(Layout::ChannelsFirst));
    let (rate, decay) = (numbers("rate")?[0], numbers("decay")?[0]);
    let optimizer = match network {
        Network::Vit => Optimizer::adamw(rate),
        Network::Resnet50 | Network::Mobilenetv3 => Optimizer::sgd(rate, 0.9),
    };
    let size = case.dims("x")?;
    let batch: Batch = [
        ("images", case.tensor::<bf16>(gpu, "x", size, Layout::ChannelsLast)?.into()),
        ("labels", case.tensor::<i64>(gpu, "labels", &size[..1], Layout::ChannelsLast)?.into()),
    ];
    let mut trainer = Trainer::new(gpu, &parameters, optimizer.weight_decay(decay), |forward| {
        let x =
            forward.input("images", dims![size[0], 3, size[2], size[3]], Layout::ChannelsLast)?;
        let labels = forward.input::<i64>("labels", dims![size[0]], Layout::ChannelsLast)?;
        let layers = Layers { gpu, forward, parameters: &parameters };
        let logits = match network {
            Network::Resnet50 => Architecture::resnet50().logits(gpu, forward, &x)?,
            Network::Mobilenetv3 => layers.mobilenetv3(&x)?,
            Network::Vit => layers.vit(&x)?,
        };
        Ok(forward.minimize(&CrossEntropy::new().forward(gpu, &logits, &labels)?)?)
    })?;

    let (expected, allowed) = (numbers("losses")?, numbers("allowed")?);
    let losses = expected.iter().map(|_| step(gpu, &mut trainer, &batch));
    let losses = losses.collect::<Result<Vec<_>>>()?;
    let cosines = cosines(&parameters, &trainer.parameters()?, &open("after")?)?;
    let errors = Vec::from_iter(losses.iter().zip(&expected).map(|(a, b)| (a - b).abs()));
    report(
        "ours",
        &format!("{row}.error"),
        errors.iter().sum::<f64>() / expected.iter().sum::<f64>(),
    );
    println!("the first losses are {losses:.4?}, and PyTorch's in f32 {expected:.4?}");
    let (worst, median) = (&cosines[..cosines.len().min(5)], cosines[cosines.len() / 2].0);
    println!(
        "the cosine of a weight's change with PyTorch's: median {median:.3}, least {worst:.3?}"
    );

    // What tuning and the check used is not the step's.
    gpu.release_memory()?;
    step(gpu, &mut trainer, &batch)?;
    report("ours", &format!("{row}.bytes"), gpu.allocated_bytes() as f64);
    measure(gpu, &mut trainer, &batch, &format!("{row}.us"))?;

    ensure!(errors.iter().zip(&allowed).all(|(a, b)| a <= b), "they may differ by {allowed:.4?}");
    ensure!(worst[0].0 >= LEAST_COSINE, "some weights do not change as in PyTorch");
    Ok(())
}

/// The step is right if it learns one batch of noise by heart.
pub(crate) fn mnist_step(gpu: &Cudnn) -> Result<()> {
    let pixels = seeded::values(1, BATCH * SIDE * SIDE, 1.0);
    let pixels = Vec::from_iter(pixels.into_iter().map(f32::from));
    let labels = Vec::from_iter((0..CLASSES as i32).cycle().take(BATCH));
    let batch: Batch = [
        ("images", gpu.upload([BATCH, 1, SIDE, SIDE], Layout::ChannelsLast, &pixels)?.into()),
        ("labels", gpu.upload([BATCH], Layout::ChannelsLast, &labels)?.into()),
    ];
    let mut trainer = mnist::trainer(gpu, 0)?;
    let losses = (0..200).map(|_| step(gpu, &mut trainer, &batch)).collect::<Result<Vec<_>>>()?;
    measure(gpu, &mut trainer, &batch, "mnist_step")?;
    println!("the loss at first is {:.4}, and after 200 steps {:.4}", losses[0], losses[199]);
    ensure!(losses[0] > 2.0 && losses[199] < 0.1, "the network does not learn");
    Ok(())
}

fn inputs(batch: &Batch) -> impl Iterator<Item = (&str, &AnyTensor)> {
    batch.iter().map(|(name, x)| (*name, x))
}

/// Waits for the loss.
fn step(gpu: &Cudnn, trainer: &mut Trainer, batch: &Batch) -> Result<f64> {
    Ok(gpu.download(trainer.step(inputs(batch))?["loss"].downcast_ref::<f32>()?)?[0].into())
}

fn measure(gpu: &Cudnn, trainer: &mut Trainer, batch: &Batch, figure: &str) -> Result<()> {
    report("ours", figure, device_us(gpu.stream(), || Ok(trainer.step(inputs(batch)).map(drop)?))?);
    print_profile(&trainer.profile(inputs(batch))?);
    Ok(())
}

/// Each launch in order, and then the sums for each kind of operation.
fn print_profile(steps: &[StepProfile]) {
    let us = |time: Duration| time.as_secs_f64() * 1e6;
    let mut kinds = BTreeMap::<&str, (usize, Duration, Duration)>::new();
    for StepProfile { operation, kernel, time, floor, .. } in steps {
        let time = time.unwrap_or_default();
        println!("step {:8.1} us, floor {:8.1}: {operation} | {kernel}", us(time), us(*floor));
        for kind in ["all", operation.split(" (").next().unwrap_or_default()] {
            let sums = kinds.entry(kind).or_default();
            *sums = (sums.0 + 1, sums.1 + time, sums.2 + *floor);
        }
    }
    let mut kinds = Vec::from_iter(kinds);
    kinds.sort_by_key(|(_, (_, time, _))| Reverse(*time));
    for (kind, (count, time, floor)) in kinds {
        println!("kind {:8.1} us, floor {:8.1}: {count} of {kind}", us(time), us(floor));
    }
}

/// For each matrix and filter, how well its change agrees with PyTorch's. The worst come first.
fn cosines<'a>(
    before: &'a Parameters,
    ours: &Parameters,
    theirs: &Weights,
) -> Result<Vec<(f64, &'a str)>> {
    let mut cosines = Vec::new();
    for (name, start) in before.iter().filter(|(_, array)| array.dims().len() > 1) {
        let (theirs, mut sums) = (theirs.array(name)?, [f64::MIN_POSITIVE; 3]);
        let ends = ours.get(name)?.values::<f32>()?.iter().zip(theirs.values::<f32>()?);
        for (start, (a, b)) in start.values::<f32>()?.iter().zip(ends) {
            let (a, b) = (f64::from(a - start), f64::from(b - start));
            sums = [sums[0] + a * b, sums[1] + a * a, sums[2] + b * b];
        }
        // `max` turns NaN into the worst.
        cosines.push(((sums[0] / (sums[1].sqrt() * sums[2].sqrt())).max(-1.0), name));
    }
    cosines.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok(cosines)
}
