//! The commands for cudnn-candle, which is a workspace of its own.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::cargo::{Executable, cargo, executables, target_dir};
use crate::machine::Machine;
use crate::process::{Run, root};
use crate::wine;

pub(crate) const CRATE: &str = "cudnn-candle";

/// The tests on candle's CPU back end.
pub(crate) fn test(_: &Machine) -> Result<()> {
    without_kernels(cargo("test --locked --no-fail-fast"))?.run()
}

/// The same, built for Windows.
pub(crate) fn test_under_wine(_: &Machine) -> Result<()> {
    without_kernels(wine::cargo("test", "--locked --test cpu"))?.run()
}

pub(crate) fn test_on_gpu(machine: &Machine) -> Result<()> {
    with_kernels(machine, "test --locked --features gpu --test gpu")?.run()
}

pub(crate) fn lint(_: &Machine) -> Result<()> {
    in_crate(cargo("fmt --check"))?.run()?;
    without_kernels(cargo("clippy --locked --all-targets --all-features -- -D warnings"))?.run()
}

/// Checks the documentation, and returns the file of its JSON.
pub(crate) fn document() -> Result<PathBuf> {
    let mut document =
        without_kernels(cargo("doc --quiet --locked --lib --no-deps --all-features"))?;
    document.env("RUSTDOCFLAGS", "-D warnings -Zunstable-options --output-format json").run()?;
    Ok(target()?.join("doc/cudnn_candle.json"))
}

/// The GPU tests and the benchmark.
pub(crate) fn programs(machine: &Machine) -> Result<Vec<Executable>> {
    let build =
        "build --locked --profile bundle --features gpu,peers --test gpu --example bench-candle";
    executables(&mut with_kernels(machine, build)?)
}

/// Cargo with empty files for candle's kernels, which is enough for all that runs none.
fn without_kernels(cargo: Command) -> Result<Command> {
    let mut cargo = in_crate(cargo)?;
    // Only rustdoc's JSON needs it, but a change of it would build most dependencies again.
    cargo.env("RUSTC_BOOTSTRAP", "cudnn_candle").env("CUDA_COMPUTE_CAP", "90");
    Ok(cargo)
}

fn with_kernels(machine: &Machine, arguments: &str) -> Result<Command> {
    let mut cargo = in_crate(machine.cargo(arguments)?)?;
    // Cargo cannot tell these kernels from the empty ones.
    cargo
        .env("CARGO_TARGET_DIR", target()?.join("kernels"))
        .env("REAL_NVCC", machine.cuda()?.nvcc());
    Ok(cargo)
}

fn in_crate(mut cargo: Command) -> Result<Command> {
    cargo.current_dir(root().join(CRATE)).env("CARGO_TARGET_DIR", target()?);
    cargo.env("NVCC", root().join(".ci/lean-nvcc"));
    Ok(cargo)
}

/// `.ci/run` gives its lints a folder of their own, and names this one for both to share.
fn target() -> Result<PathBuf> {
    std::env::var_os("CANDLE_TARGET_DIR")
        .map_or_else(|| Ok(target_dir()?.join("candle")), |folder| Ok(folder.into()))
}
