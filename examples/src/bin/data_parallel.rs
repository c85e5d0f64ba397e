//! Trains one network on several GPUs, with a process for each:
//!
//! ```sh
//! torchrun --nproc-per-node 2 --no-python data_parallel --out checkpoints
//! ```

#![forbid(unsafe_code)]

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use cudnn_safe::{
    Activation::Gelu, BatchNorm, Collective, Cudnn, ElementwiseLoss, Layout::ChannelsFirst, Linear,
    Tensor, dims,
};
use cudnn_train::{Forward, Optimizer, Parameters, Trainer, World};
use fastrand::Rng;

/// The samples in a step, over all ranks.
const BATCH: usize = 48;
const INPUTS: usize = 8;
const LAYERS: [&str; 4] = ["fc1", "fc2", "fc3", "fc4"];

/// Teaches a dense network the length of a vector, alone or as one rank of torchrun's or Slurm's.
#[derive(Parser)]
struct Arguments {
    /// The folder for each rank's checkpoint
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// How many batches to learn from
    #[arg(long, default_value_t = 20)]
    steps: u64,
    /// The width of the hidden layers
    #[arg(long, default_value_t = 2560, value_parser = value_parser!(u16).range(1..=8192))]
    width: u16,
    /// Add batch norm and dropout, with which the result depends on the number of ranks
    #[arg(long)]
    regularize: bool,
}

fn main() -> Result<()> {
    env_logger::init();
    let Arguments { out, steps, width, regularize } = Arguments::parse();
    let gpu = World::from_env()?.join()?;
    let (rank, ranks) = (gpu.rank(), gpu.world_size());
    ensure!(BATCH.is_multiple_of(ranks), "{ranks} ranks cannot share {BATCH} samples evenly");
    let share = BATCH / ranks;

    // Whatever the others draw, all start from the parameters of rank 0.
    let (mut parameters, width) = (Parameters::new(rank as u64), usize::from(width));
    for (name, dims) in LAYERS.iter().zip([[width, INPUTS], [width; 2], [width; 2], [1, width]]) {
        parameters.add_layer(name, dims)?;
    }
    if regularize {
        parameters.add_batch_norm("bn", width)?;
    }
    let optimizer = Optimizer::sgd(0.01, 0.5);
    let mut trainer = Trainer::new(&gpu, &parameters, optimizer, |forward| {
        let x = forward.input("x", dims![share, INPUTS], ChannelsFirst)?;
        let lengths = forward.input("lengths", dims![share, 1], ChannelsFirst)?;
        let guesses = network(&gpu, forward, x, regularize)?;
        Ok(forward.minimize(&ElementwiseLoss::mse().forward(&gpu, &guesses, &lengths)?)?)
    })?;

    // Each rank draws the same batch, and takes its own part of that.
    let mut rng = Rng::with_seed(0);
    for step in 1..=steps {
        let all = Vec::from_iter((0..BATCH * INPUTS).map(|_| 2.0 * rng.f32() - 1.0));
        let x = &all[rank * share * INPUTS..][..share * INPUTS];
        let length = |row: &[f32]| row.iter().map(|x| x * x).sum::<f32>().sqrt();
        let lengths = Vec::from_iter(x.chunks(INPUTS).map(length));
        let x = gpu.upload([share, INPUTS], ChannelsFirst, x)?;
        let lengths = gpu.upload([share, 1], ChannelsFirst, &lengths)?;
        let outputs = trainer.step([("x", &x), ("lengths", &lengths)])?;

        let total =
            Collective::all_reduce().forward(&gpu, &[outputs["loss"].downcast_ref::<f32>()?])?;
        if rank == 0 {
            println!("step {step:3}: loss {:.5}", gpu.download(&total)?[0] / ranks as f32);
        }
    }
    if let Some(out) = out {
        fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;
        trainer.save(out.join(format!("rank-{rank}.safetensors")))?;
    }
    Ok(())
}

fn network(
    gpu: &Cudnn,
    forward: &Forward,
    mut x: Tensor<f32>,
    regularize: bool,
) -> Result<Tensor<f32>> {
    for (index, name) in LAYERS.into_iter().enumerate() {
        if regularize && index == 1 {
            x = forward.dropout(0.1, forward.batch_norm(BatchNorm::new(), "bn", &x)?)?;
        }
        if index > 0 {
            x = Gelu.forward(gpu, &x)?;
        }
        let layer = Linear::new().bias(forward.parameter(&format!("{name}.bias"))?);
        x = layer.forward(gpu, &x, forward.parameter(&format!("{name}.weight"))?)?;
    }
    Ok(x)
}
