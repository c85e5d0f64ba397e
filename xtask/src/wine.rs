//! The steps that build for Windows on Linux, and run the result under Wine.

use std::process::Command;

use anyhow::Result;
use serde_json::json;

use crate::process::{Run, command, root};
use crate::releases::{WINDOWS, WINDOWS_NEWEST};

const TARGET: &str = "x86_64-pc-windows-msvc";

/// All that needs no C++ compiler for Windows.
const FEATURES: &str = "--features cli,installed,second-cudnn,link,nvcc-exe,cudnn-sys/bindgen";

/// The tests that need no CUDA.
pub(crate) fn plain() -> Result<()> {
    cargo("test", "--no-fail-fast --tests -p cuda-locate -p cudnn-sys --features cli").run()?;
    cargo("test", "-p cuda-locate --features cli --test shells cmd_in_ascii").run()
}

/// The layers, the importer with its command, and training, as far as they need no GPU.
pub(crate) fn networks() -> Result<()> {
    let packages = "-p cudnn-safe -p cudnn-onnx -p cudnn-train --features cli,nccl";
    cargo("test", &format!("--no-fail-fast --tests {packages}")).run()
}

/// The doctor, the loader, linking and bindgen, on NVIDIA's Windows wheels.
pub(crate) fn wheels() -> Result<()> {
    let mut test = cargo("test", &format!("-p cuda-locate -p cudnn-sys -p tests {FEATURES}"));
    test.args(
        ["real_install", "loader", "link", "bindings", "nvcc_exe"]
            .map(|name| format!("--test={name}")),
    );
    test.arg("--no-fail-fast").env("SECOND_CUDNN", WINDOWS_NEWEST.root()?);

    // Build scripts run on the host and tests under Wine, so each gets the paths in its own form.
    let wheels = WINDOWS.variables()?;
    let settings = wheels.iter().map(|(name, path)| format!("{name}=Z:{}", path.display()));
    let runner: Vec<_> =
        ["env".into()].into_iter().chain(settings).chain(["wine".into()]).collect();
    test.arg(format!("--config=target.{TARGET}.runner={}", json!(runner)));
    test.envs(wheels).env("EXPECTED_CUDNN", WINDOWS.version).run()
}

/// The examples are left out, because their kernels need a C++ compiler for Windows.
pub(crate) fn clippy() -> Result<()> {
    let mut clippy = cargo(
        "clippy",
        &format!("--workspace --exclude examples --all-targets {FEATURES} -- -D warnings"),
    );
    clippy.envs(WINDOWS.variables()?).run()
}

/// Cargo's `task` for Windows, in any folder.
pub(crate) fn cargo(task: &str, arguments: &str) -> Command {
    let mut bash = command("bash", "");
    bash.arg(root().join(".ci/wine")).args(["cargo", task, "--target", TARGET]);
    bash.args(arguments.split_whitespace());
    bash
}
