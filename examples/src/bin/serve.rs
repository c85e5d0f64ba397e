//! Serves an ONNX image classifier over HTTP. The server itself is in `src/serve`.

#![forbid(unsafe_code)]

use std::convert::Infallible;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use clap::{Parser, value_parser};
use cudnn_safe::{Cudnn, f16};
use examples::serve::{Classifier, Limits, Server, queue};

/// While one worker's batch runs, the other gathers and uploads the next.
const WORKERS: usize = 2;

/// Serves an ImageNet-style classifier. Try: curl --data-binary @cat.jpg 127.0.0.1:8080/classify
#[derive(Parser)]
struct Arguments {
    /// An ONNX file that turns [batch, 3, side, side] in f32 into logits
    model: PathBuf,
    /// The names of the classes, one on each line
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// There is no authentication or TLS, so the default admits only this machine
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// Compute in f16
    #[arg(long)]
    half: bool,
    /// The side of the model's input, unless the file fixes it
    #[arg(long, value_name = "PIXELS", default_value_t = 224)]
    side: u16,
    /// The most pictures in a batch, unless the file fixes that
    #[arg(long, default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    batch: u16,
    /// How long a request waits for others to share its batch
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 1)]
    patience: u64,
    /// The most requests at a time; others get 503
    #[arg(long, value_name = "REQUESTS", default_value_t = 64, value_parser = value_parser!(u16).range(1..))]
    queue: u16,
    /// The largest body
    #[arg(long, value_name = "BYTES", default_value_t = 16 << 20)]
    max_body: usize,
    /// The largest picture
    #[arg(long, value_name = "PIXELS", default_value_t = 1 << 24)]
    max_pixels: u32,
}

fn main() -> Result<Infallible> {
    env_logger::init();
    let arguments = Arguments::parse();
    let labels = arguments.labels.as_ref().map(|path| {
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
    });
    let labels = labels.transpose()?.unwrap_or_default().lines().map(String::from).collect();
    let file = cudnn_onnx::load(&arguments.model)?;
    let file = if arguments.half { file.precision::<f16>() } else { file };
    let listener = TcpListener::bind(arguments.listen)
        .with_context(|| format!("cannot listen on {}", arguments.listen))?;

    // Each worker has a stream of its own, and they share the model's weights.
    let gpus = (0..WORKERS).map(|_| Cudnn::new(0)).collect::<Result<Vec<_>, _>>()?;
    let classifier =
        Classifier::new(&gpus[0], &file, arguments.side.into(), arguments.batch.into())?;
    gpus.iter().try_for_each(|gpu| classifier.warm_up(gpu))?;

    let patience = Duration::from_millis(arguments.patience);
    let (queue, batches) = queue(arguments.queue, classifier.batch(), patience);
    let timeout = Duration::from_secs(10);
    let limits = Limits { body_bytes: arguments.max_body, pixels: arguments.max_pixels, timeout };
    println!("listening on http://{}/classify", listener.local_addr()?);
    thread::scope(|scope| {
        for gpu in &gpus {
            scope.spawn(|| batches.work(|pictures| classifier.classify(gpu, pictures)));
        }
        Server { queue, limits, labels }.run(listener)
    })
}
