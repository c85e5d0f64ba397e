//! Runs a small network from an ONNX file, which tells the direction of a picture's stripes.

#![forbid(unsafe_code)]

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use cudnn_onnx::OnnxFile;
use cudnn_safe::{AnyArray, Cudnn, Layout::ChannelsFirst};

/// Draws stripes in four directions, and has a network from an ONNX file tell them apart.
#[derive(Parser)]
struct Arguments {
    /// The network, which is examples/models/stripes.onnx
    model: PathBuf,
    /// Use only the CPU reference, which needs no GPU
    #[arg(long)]
    cpu: bool,
}

/// The network's classes, and how far their waves advance with each row and each column.
const CLASSES: [(&str, [f32; 2]); 4] = [
    ("horizontal", [1.0, 0.0]),
    ("vertical", [0.0, 1.0]),
    ("falling", [0.7, -0.7]),
    ("rising", [0.7, 0.7]),
];
const SIDE: usize = 32;
const DIMS: [usize; 4] = [CLASSES.len(), 1, SIDE, SIDE];

fn main() -> Result<()> {
    env_logger::init();
    let arguments = Arguments::parse();
    let file = cudnn_onnx::load(&arguments.model)?;
    let pictures = Vec::from_iter(CLASSES.into_iter().flat_map(|(_, wave)| draw(wave)));
    let (probabilities, source) = match arguments.cpu {
        true => (on_cpu(&file, pictures)?, "the CPU reference"),
        false => (on_gpu(&file, &pictures)?, "the GPU"),
    };
    ensure!(probabilities.len() == CLASSES.len().pow(2), "the network has other classes");

    println!("Ran {} on {source}", arguments.model.display());
    for ((drawn, _), row) in CLASSES.into_iter().zip(probabilities.chunks(CLASSES.len())) {
        let best = CLASSES.into_iter().zip(row).max_by(|a, b| a.1.total_cmp(b.1));
        let ((seen, _), probability) = best.context("there are no classes")?;
        println!("{drawn:>10} stripes: {seen}, {:.1}%", 100.0 * probability);
        ensure!(seen == drawn, "the network is wrong");
    }
    Ok(())
}

fn draw([down, across]: [f32; 2]) -> impl Iterator<Item = f32> {
    (0..SIDE * SIDE).map(move |at| (down * (at / SIDE) as f32 + across * (at % SIDE) as f32).sin())
}

fn on_gpu(file: &OnnxFile, pictures: &[f32]) -> Result<Vec<f32>> {
    let gpu = Cudnn::new(0)?;
    let model = file.compile(&gpu)?;
    let probabilities = model.run(&gpu, &gpu.upload(DIMS, ChannelsFirst, pictures)?)?;
    Ok(gpu.download(&probabilities)?)
}

fn on_cpu(file: &OnnxFile, pictures: Vec<f32>) -> Result<Vec<f32>> {
    let net = file.net_for_shapes([("pictures", DIMS)])?;
    let outputs = net.interpret([("pictures", &AnyArray::from_vec(DIMS, pictures)?)])?;
    let probabilities = outputs.get("probabilities").context("the network has other outputs")?;
    Ok(probabilities.to_vec(ChannelsFirst))
}
