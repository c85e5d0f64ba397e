//! The benchmark's rows against candle with its feature `cudnn`. The arguments name rows; with none
//! it runs them all.
//!
//! Both sides are in `f32` with channels first, and may use TF32. A time is the wall clock's, up to
//! the end of the GPU's work. Ours is untuned, as it is for a model that only changes its import.

mod rows;
mod timing;
mod weights;

mod ours {
    use cudnn_candle as nn;
    include!("mobilenet.rs");
}

mod theirs {
    use candle_nn as nn;
    include!("mobilenet.rs");
}

use std::{collections::BTreeSet, env, fs};

use candle_core::{Device, Error, Result};

fn main() -> Result<()> {
    log::set_logger(&Plans).map_err(Error::msg)?;
    log::set_max_level(log::LevelFilter::Debug);
    candle_core::cuda::set_gemm_reduced_precision_f32(true);
    let device = Device::new_cuda(0)?;
    let name = device.as_cuda_device()?.cuda_stream().context().name().map_err(Error::wrap)?;
    println!("gpu {name}");

    let named = Vec::from_iter(env::args().skip(1));
    if let Some(unknown) = named.iter().find(|&name| rows::ALL.iter().all(|(row, _)| row != name)) {
        candle_core::bail!("there is no row {unknown}, only {:?}", rows::ALL.map(|(name, _)| name))
    }
    let mut failures = Vec::new();
    for (name, row) in rows::ALL {
        if named.is_empty() || named.iter().any(|named| named == name) {
            match row(&device) {
                Ok(times) => println!(
                    "figure ours/{name} {:.3}\nfigure candle/{name} {:.3}",
                    times.ours, times.theirs
                ),
                Err(error) => failures.push(format!("{name}: {error}")),
            }
        }
    }

    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    for path in BTreeSet::from_iter(paths.filter(|path| path.contains("/libcudnn"))) {
        println!("cudnn {path}");
    }
    if failures.is_empty() { Ok(()) } else { Err(Error::msg(failures.join("\n"))) }
}

/// Prints the plan that cudnn-safe chooses for each layer.
struct Plans;

impl log::Log for Plans {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        eprintln!("  {}", record.args());
    }

    fn flush(&self) {}
}
