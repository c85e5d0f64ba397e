//! Teaches a pretrained ResNet new classes. The parts are in `src/finetune`.

#![forbid(unsafe_code)]

use std::collections::VecDeque;
use std::f64::consts::PI;
use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use cudnn_safe::{Cudnn, weights::Weights};
use cudnn_train::Parameters;
use examples::finetune::chart::{self, Confusion};
use examples::finetune::{Classifier, Folders, Loader, Recipe, Sample};
use examples::resnet::Architecture;
use fastrand::Rng;
use indicatif::{ProgressBar, ProgressStyle};

/// The share of the steps over which the learning rate rises. It then falls along half a cosine.
const WARM_UP: f64 = 0.1;

/// How many steps the host may queue before it waits for a loss.
const QUEUED: usize = 2;

/// Teaches a pretrained ResNet to tell apart folders of pictures, or classifies with the result.
#[derive(Parser)]
struct Arguments {
    /// A folder with a folder of PNG and JPEG files for each class; a fifth are kept to test on
    #[arg(long, value_name = "DIR", required_unless_present = "classify")]
    images: Option<PathBuf>,
    /// torchvision's or timm's weights, such as model.safetensors of timm/resnet18.a1_in1k
    #[arg(long, value_name = "SAFETENSORS")]
    weights: PathBuf,
    /// Only classify these, with a model that an earlier run saved as --weights
    #[arg(long, value_name = "PICTURE", num_args = 1.., conflicts_with = "images")]
    classify: Vec<PathBuf>,
    /// The folder for model.safetensors and report.svg
    #[arg(long, value_name = "DIR", default_value = "finetuned")]
    out: PathBuf,
    /// Train only the last layer, which is faster and suits few pictures
    #[arg(long)]
    head_only: bool,
    /// How often to pass over the pictures
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..))]
    epochs: u16,
    /// The pictures in a step
    #[arg(long, default_value_t = 64, value_parser = value_parser!(u16).range(2..=4096))]
    batch: u16,
    /// AdamW's highest learning rate; the last layer's is ten times this
    #[arg(long, default_value_t = 5e-4)]
    rate: f64,
    /// The width and height that pictures are scaled to
    #[arg(long, default_value_t = 224, value_parser = value_parser!(u32).range(1..=Recipe::MAX_SIDE.into()))]
    size: u32,
    /// Decides the new layer's weights, the order of the pictures and their augmentation
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn main() -> Result<()> {
    env_logger::init();
    let arguments = Arguments::parse();
    let (weights, mut parameters) =
        (Weights::open(&arguments.weights)?, Parameters::new(arguments.seed));
    let refusal = || format!("cannot use {}", arguments.weights.display());
    let architecture = Architecture::of(&weights).with_context(refusal)?;
    parameters.load(&weights)?;
    match &arguments.images {
        Some(images) => {
            let folders = Folders::scan(images)?;
            parameters.add_layer("fc", [folders.classes.len(), weights.dims("fc.weight")?[1]])?;
            finetune(&arguments, folders, architecture, parameters)
        }
        None => {
            let recipe = Recipe::of(&weights).with_context(refusal)?;
            classify(&arguments.classify, &recipe, architecture, parameters)
        }
    }
}

fn finetune(
    arguments: &Arguments,
    Folders { classes, mut train, test, strays }: Folders,
    architecture: Architecture,
    parameters: Parameters,
) -> Result<()> {
    let &Arguments { ref out, head_only, epochs, batch, rate, size, seed, .. } = arguments;
    ensure!(rate > 0.0 && rate <= 1.0, "the rate {rate} must be above 0 and at most 1");
    println!(
        "{} classes: {} pictures to train on, {} to test on",
        classes.len(),
        train.len(),
        test.len()
    );
    if let Some(first) = strays.first() {
        println!("{} other files are left out, such as {first:?}", strays.len());
    }
    fs::create_dir_all(out).with_context(|| format!("cannot make {}", out.display()))?;

    let (start, gpu) = (Instant::now(), Cudnn::new(0)?);
    let recipe = Recipe { classes, side: size, batch: train.len().min(batch.into()), head_only };
    let mut classifier = Classifier::new(&gpu, architecture, parameters, &recipe)?;
    let steps = usize::from(epochs) * (train.len() / recipe.batch);
    let style = ProgressStyle::with_template("{wide_bar} step {pos} of {len}, {eta} left")?;
    let bar = ProgressBar::new(steps as u64).with_style(style);
    let mut loader = Loader::new(size, recipe.batch, |error| bar.suspend(|| warn(&error)));
    let (mut rng, mut losses) = (Rng::with_seed(seed), Vec::new());
    for epoch in 1..=epochs {
        rng.shuffle(&mut train);
        let (first, mut queued) = (losses.len(), VecDeque::new());
        loader.run(&train, |batch| {
            // A few pictures that are left over would make a poor step.
            let step = losses.len() + queued.len();
            if batch.samples.len() == recipe.batch || step == first {
                let rate = rate * schedule((step as f64 + 0.5) / steps as f64);
                queued.push_back(classifier.learn(batch, rate, &mut rng)?);
                bar.inc(1);
            }
            for loss in queued.drain(..queued.len().saturating_sub(QUEUED)) {
                losses.push(loss.wait()?[0]);
            }
            Ok(())
        })?;
        for loss in queued {
            losses.push(loss.wait()?[0]);
        }
        ensure!(losses.len() > first, "none of the pictures to train on can be read");
        let loss = losses[first..].iter().sum::<f32>() / (losses.len() - first) as f32;
        ensure!(loss.is_finite(), "the loss of epoch {epoch} is {loss}\n  fix: lower --rate");
        bar.suspend(|| println!("epoch {epoch:2}: loss {loss:.4}, after {:.1?}", start.elapsed()));
    }
    bar.finish_and_clear();
    let (model, report) = (out.join("model.safetensors"), out.join("report.svg"));
    classifier.save(&model)?;

    let mut confusion = Confusion::new();
    loader.run(&test, |batch| {
        for (sample, (guess, _)) in batch.samples.iter().zip(classifier.classify(batch)?) {
            *confusion.entry((sample.label, guess)).or_default() += 1;
        }
        Ok(())
    })?;
    ensure!(!confusion.is_empty(), "none of the pictures to test on can be read");
    let svg = chart::draw(&losses, &recipe.classes, &confusion);
    fs::write(&report, svg).with_context(|| format!("cannot write {}", report.display()))?;
    println!("Test accuracy: {:.2}%, after {:.1?}", chart::accuracy(&confusion), start.elapsed());
    println!("The loss curve and the confusion matrix are in {}", report.display());
    println!("To use the model: finetune --weights {model:?} --classify PICTURE...");
    Ok(())
}

/// The share of the highest learning rate, at a `progress` from 0 to 1.
fn schedule(progress: f64) -> f64 {
    (progress / WARM_UP).min((1.0 + (PI * progress).cos()) / 2.0)
}

fn classify(
    paths: &[PathBuf],
    recipe: &Recipe,
    architecture: Architecture,
    parameters: Parameters,
) -> Result<()> {
    let gpu = Cudnn::new(0)?;
    let classifier = Classifier::new(&gpu, architecture, parameters, recipe)?;
    let samples = Vec::from_iter(paths.iter().map(|path| Sample { path: path.clone(), label: 0 }));
    let mut unread = paths.len();
    Loader::new(recipe.side, recipe.batch, |error| warn(&error)).run(&samples, |batch| {
        for (sample, (class, odds)) in batch.samples.iter().zip(classifier.classify(batch)?) {
            println!("{:6.2}%  {}  {}", 100.0 * odds, recipe.classes[class], sample.path.display());
            unread -= 1;
        }
        Ok(())
    })?;
    ensure!(unread == 0, "{unread} of the pictures cannot be read");
    Ok(())
}

fn warn(error: &anyhow::Error) {
    eprintln!("skipped: {error:#}");
}
