//! The development tasks of this workspace. `docs/development.md` describes them.

mod api;
mod bindings;
mod bundle;
mod candle;
mod cargo;
mod compatibility;
mod cuda;
mod demo;
mod generated;
mod libclang;
mod lint;
mod machine;
mod oldest_rust;
mod onnx;
mod process;
mod python;
mod releases;
mod steps;
mod test;
mod wine;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::generated::Mode;
use crate::machine::Machine;
use crate::steps::Selection;

/// The development tasks of this workspace.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install what is missing, then build and run the examples
    Demo,
    /// Run every test that this machine can run, and list the others
    Test(Selection),
    /// Check formatting, lints, documentation and generated files
    Lint(Selection),
    /// Regenerate cudnn-sys's checked-in bindings from the pinned cuDNN
    Bindings(Mode),
    /// Regenerate the listing of each crate's public API
    Api(Mode),
    /// Regenerate the table of ONNX's operators, by running their node tests
    OnnxOperators(Mode),
    /// Pack the GPU tests and the examples for a machine that has no Rust
    GpuBundle {
        /// A new or empty folder, or an earlier bundle
        dir: PathBuf,
        /// The parts of `run.sh` to pack the programs for
        #[arg(value_parser = bundle::part_names(), default_values = bundle::part_names())]
        parts: Vec<String>,
    },
}

fn main() -> ExitCode {
    let machine = Machine::default();
    let result = match Task::parse() {
        Task::Demo => demo::run(&machine),
        Task::Test(selection) => steps::run(&machine, test::STEPS, &selection),
        Task::Lint(selection) => steps::run(&machine, lint::STEPS, &selection),
        Task::Bindings(mode) => bindings::run(&machine, mode),
        Task::Api(mode) => api::run(mode),
        Task::OnnxOperators(mode) => onnx::operators(mode),
        Task::GpuBundle { dir, parts } => bundle::run(&machine, &dir, &parts),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod documented;
