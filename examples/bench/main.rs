//! One job of the benchmark: cudnn-safe's side of a row, and its peer if that is written in Rust.
//!
//! `compare.py` runs the jobs and reads three kinds of line: `figure SIDE/NAME VALUE`, `gpu NAME`,
//! and `cudnn PATH` for each of cuDNN's libraries in the process. All else is for people.

mod convs;
mod descriptor;
mod layer_list;
mod layers;
mod legacy;
mod networks;
mod operations;
mod raw;
mod sampled;
mod seeded;
mod serving;
mod sweeps;
mod timing;
mod training;
mod transfers;

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use cudnn_safe::{Cudnn, Layout, Options};

/// Runs one job of the benchmark. `run.sh bench` runs them all, and makes the table.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    job: Job,
    /// The folder that resnets.py wrote
    #[arg(long, value_name = "DIR", global = true)]
    files: Option<PathBuf>,
    /// Other convolutions than ResNet-50's, in the form that `layers` prints
    #[arg(long, value_name = "CSV", global = true)]
    layers: Option<PathBuf>,
    /// The tuning budget for each shape
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 300, global = true)]
    tune: u64,
    /// Time only cudnn-safe
    #[arg(long, global = true)]
    no_peers: bool,
}

#[derive(Subcommand)]
enum Job {
    /// Print the convolutions as CSV
    Layers,
    /// Print the GPU's name and cuDNN's version
    Gpu,
    /// The whole of ResNet-50
    Resnet50 { batch: usize },
    /// ResNet-50 at a hundred sizes, untuned: their first requests, and their second
    Shapes,
    /// ResNet-50 from eight threads
    Threads,
    /// ResNet-50, untuned, while another thread meets new sizes
    Stalled,
    /// The convolutions at batch 32, summed
    Convs,
    /// The host's time for one prepared convolution
    HostCall,
    /// Max pooling, channels last
    MaxpoolNhwc,
    /// Max pooling, channels first
    MaxpoolNchw,
    /// Max pooling's gradient, channels last
    MaxpoolBackward,
    /// ReLU
    Relu,
    /// One training step of the mnist example
    MnistStep,
    /// One training step of the network that training.py wrote
    Train { network: training::Network },
    /// A frame of pinned bytes to a normalised tensor
    Frame,
    /// 256 MiB to pinned memory
    Download,
    /// One layer of a transformer, a U-Net or a recurrent network
    Operation { row: operations::Row },
    /// The layers that layer_list.py wrote for a row or a model, untuned
    LayerList { name: String },
}

fn main() -> Result<()> {
    env_logger::init();
    let arguments = Arguments::parse();
    let outcome = run(&arguments);
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    for path in paths.filter(|path| path.contains("/libcudnn")).collect::<BTreeSet<_>>() {
        println!("cudnn {path}");
    }
    outcome
}

fn run(arguments: &Arguments) -> Result<()> {
    let layers =
        arguments.layers.as_deref().map_or_else(|| Ok(layers::resnet50()), layers::read)?;
    let (peers, tuning) = (!arguments.no_peers, Duration::from_millis(arguments.tune));
    let tuned = Options::new().tune(tuning);
    let files = || arguments.files.as_deref().context("this job needs --files");
    match arguments.job {
        Job::Layers => {
            print!("{}", layers::to_csv(&layers));
            Ok(())
        }
        Job::Gpu => open(Options::new()).map(drop),
        Job::Resnet50 { batch } => networks::resnet50(&open(tuned)?, files()?, batch),
        Job::Shapes => serving::run(&open(Options::new())?, files()?, serving::shapes),
        Job::Threads => serving::run(&open(tuned)?, files()?, serving::threads),
        Job::Stalled => serving::run(&open(Options::new())?, files()?, serving::stalled),
        Job::Convs => convs::device_time(&open(tuned)?, &layers, peers),
        // Untuned and on cuDNN, a plan has the same engine as the bare call.
        Job::HostCall => {
            convs::host_time(&open(Options::new().require_cudnn(true))?, &layers, peers)
        }
        Job::MaxpoolNhwc => sweeps::max_pool(&open(tuned)?, Layout::ChannelsLast, peers),
        Job::MaxpoolNchw => sweeps::max_pool(&open(tuned)?, Layout::ChannelsFirst, peers),
        Job::MaxpoolBackward => sweeps::max_pool_backward(&open(tuned)?),
        Job::Relu => sweeps::relu(&open(tuned)?, peers),
        Job::MnistStep => training::mnist_step(&open(tuned.tf32(true))?),
        Job::Train { network } => {
            let files = arguments.files.as_deref().context("this job needs --files")?;
            training::run(&open(tuned)?, files, network)
        }
        Job::Frame => transfers::frame_1080p(&open(Options::new())?),
        Job::Download => transfers::download(&open(Options::new())?),
        Job::Operation { row } => operations::run(&open(tuned)?, row, peers),
        Job::LayerList { ref name } => layer_list::run(&open(Options::new())?, files()?, name),
    }
}

fn open(options: Options) -> Result<Cudnn> {
    let gpu = Cudnn::new(0)?.with_options(options);
    println!("gpu {}", gpu.stream().context().name()?);
    println!("cuDNN's version is {}", gpu.cudnn_version());
    Ok(gpu)
}

/// Prints a time in microseconds, or a size in bytes.
fn report(side: &str, name: &str, value: f64) {
    println!("figure {side}/{name} {value:.3}");
}
