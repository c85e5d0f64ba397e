//! Trains a convolutional network on MNIST. The network itself is in `src/mnist`.

#![forbid(unsafe_code)]

use std::f64::consts::PI;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use cudnn_safe::{AnyTensor, ArgReduce, Cudnn, Gather, Layout::ChannelsLast, Options, Tensor};
use cudnn_train::Trainer;
use examples::mnist::{self, BATCH, Digits, RATE, SIDE};
use fastrand::Rng;
use indicatif::{ProgressBar, ProgressStyle};

/// Trains a convolutional network on MNIST's handwritten digits.
#[derive(Parser)]
struct Arguments {
    /// The folder of MNIST's four IDX files, gzipped or not
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// How often to pass over the training set
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..))]
    epochs: u16,
    /// Decides the first weights, the order of the images and the dropout
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

fn main() -> Result<()> {
    env_logger::init();
    let Arguments { data, epochs, seed } = Arguments::parse();
    let (train, test) = (Digits::read(&data, "train")?, Digits::read(&data, "t10k")?);
    println!("{} images to train on, {} to test on", train.count(), test.count());

    let gpu = Cudnn::new(0)?.with_options(Options::new().tf32(true));
    let upload =
        |set: &Digits| gpu.upload([set.count(), 1, SIDE, SIDE], ChannelsLast, &set.pixels());
    let (images, test_images) = (upload(&train)?, upload(&test)?);
    let labels = gpu.upload([train.count()], ChannelsLast, &train.labels())?;

    let start = Instant::now();
    let (mut trainer, mut rng) = (mnist::trainer(&gpu, seed)?, Rng::with_seed(seed));
    let steps = train.count().div_ceil(BATCH);
    let style = ProgressStyle::with_template("{wide_bar} step {pos} of {len}, {eta} left")?;
    let bar = ProgressBar::new(u64::from(epochs) * steps as u64).with_style(style);
    let mut accuracy = 0.0;
    for epoch in 1..=epochs {
        // The rate falls along half a cosine.
        let progress = f64::from(epoch - 1) / f64::from(epochs);
        trainer.set_learning_rate(RATE * (1.0 + (PI * progress).cos()) / 2.0)?;

        // The images stay on the GPU. Repeating the first ones fills the last batch.
        let mut order = Vec::from_iter((0..train.count() as i32).cycle().take(steps * BATCH));
        rng.shuffle(&mut order);
        let order = gpu.upload([steps, BATCH], ChannelsLast, &order)?;
        let mut total = gpu.scalar::<f32>(0.0)?;
        for step in 0..steps {
            let batch = order.select(0, step)?;
            let images: AnyTensor = Gather::slices(0).forward(&gpu, &images, &batch)?.into();
            let labels: AnyTensor = Gather::slices(0).forward(&gpu, &labels, &batch)?.into();
            let outputs = trainer.step([("images", &images), ("labels", &labels)])?;
            gpu.add_in_place(&mut total, 1.0, outputs["loss"].downcast_ref()?)?;
            bar.inc(1);
        }

        let loss = gpu.download(&total)?[0] / steps as f32;
        ensure!(loss.is_finite(), "the loss of epoch {epoch} is {loss}");
        accuracy = percent_right(&gpu, &trainer, &test_images, &test.labels())?;
        bar.suspend(|| println!("epoch {epoch:2}: loss {loss:.4}, test accuracy {accuracy:.2}%"));
    }
    bar.finish_and_clear();
    println!("Test accuracy: {accuracy:.2}%, after {:.1?}", start.elapsed());
    Ok(())
}

fn percent_right(
    gpu: &Cudnn,
    trainer: &Trainer,
    images: &Tensor<f32>,
    labels: &[i32],
) -> Result<f64> {
    let mut right = 0;
    for (first, labels) in (0..).step_by(BATCH).zip(labels.chunks(BATCH)) {
        let images =
            images.narrow(0, first..first + labels.len())?.to_contiguous(gpu, ChannelsLast)?;
        let outputs = trainer.evaluate([("images", &images)])?;
        let logits = outputs["logits"].downcast_ref::<f32>()?;
        let guesses = gpu.download(&ArgReduce::max().over(&[1]).forward(gpu, logits)?)?;
        right += guesses.iter().zip(labels).filter(|&(&a, &b)| a == i64::from(b)).count();
    }
    Ok(100.0 * right as f64 / labels.len() as f64)
}
