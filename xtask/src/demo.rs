//! `cargo xtask demo`: from a machine with nothing installed to a convolution and an ONNX network.

use std::fs;

use anyhow::{Context, Result};

use crate::cargo::{executables, target_dir};
use crate::machine::Machine;
use crate::process::{Run, command};

const MODEL: &str = "examples/models/stripes.onnx";

pub(crate) fn run(machine: &Machine) -> Result<()> {
    let cuda = machine.cuda()?;
    heading("What this machine has");
    cuda.locator("doctor").status().context("cannot start cuda-locate")?;

    heading("Building the bindings, the kernels and the examples");
    // Optimising them would take minutes, and save seconds.
    let programs = executables(&mut machine.cargo_with_bindgen(
        "build -p cudnn-sys --example version \
         -p examples --features examples/kernels,examples/onnx --bin saxpy --bin conv --bin stripes",
    )?)?;
    let program = |name: &str, arguments: &str| {
        let program = programs.iter().find(|program| program.name == name);
        let mut command =
            command(&program.with_context(|| format!("no {name} was built"))?.path, arguments);
        command.envs(cuda.variables.iter().cloned());
        anyhow::Ok(command)
    };

    heading("Loading cuDNN");
    program("version", "")?.run()?;

    let folder = target_dir()?.join("demo");
    fs::create_dir_all(&folder)?;
    let picture = folder.join("feature-maps.png");
    if cuda.has_gpu() {
        heading("SAXPY on the GPU");
        program("saxpy", "")?.run()?;
        heading("A convolution on the GPU");
        program("conv", "--out")?.arg(picture).run()?;
        heading("A network from an ONNX file, on the GPU");
        program("stripes", MODEL)?.run()
    } else {
        heading("There is no GPU here: SAXPY is not run, and the CPU reference makes the picture");
        program("conv", "--cpu --out")?.arg(picture).run()?;
        heading("A network from an ONNX file, on the CPU reference");
        program("stripes", MODEL)?.arg("--cpu").run()
    }
}

fn heading(text: &str) {
    eprintln!("\n== {text}");
}
