//! `cargo xtask test`: every test, in the order of what it needs.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::cargo::{cargo, target_dir};
use crate::machine::Machine;
use crate::machine::Need::{Gpu, Libclang, Linux, Program, Wine};
use crate::process::Run;
use crate::releases::{self, Release};
use crate::steps::Step;
use crate::{candle, compatibility, oldest_rust, onnx, wine};

pub(crate) const STEPS: &[Step] = &[
    Step { name: "plain", needs: &[], run: plain },
    Step { name: "installed", needs: &[], run: installed },
    Step { name: "nvrtc", needs: &[], run: nvrtc },
    Step { name: "onnx", needs: &[], run: |_| onnx::conformance() },
    Step { name: "onnx-model", needs: &[], run: |_| onnx::published() },
    Step { name: "candle", needs: &[], run: candle::test },
    Step { name: "shell", needs: &[], run: system_shell },
    Step { name: "zsh", needs: &[Program("zsh")], run: |_| shell("zsh") },
    Step { name: "fish", needs: &[Program("fish")], run: |_| shell("fish") },
    Step { name: "pwsh", needs: &[Program("pwsh")], run: |_| shell("pwsh") },
    Step { name: "link", needs: &[], run: link },
    Step { name: "headers-9", needs: &[Libclang, Linux], run: headers_9 },
    Step {
        name: "headers-old",
        needs: &[Libclang, Linux, Program("micromamba")],
        run: headers_old,
    },
    Step { name: "wine-plain", needs: &[Wine], run: |_| wine::plain() },
    Step { name: "wine-networks", needs: &[Wine], run: |_| wine::networks() },
    Step { name: "wine-candle", needs: &[Wine], run: candle::test_under_wine },
    Step { name: "wine-wheels", needs: &[Wine, Libclang], run: |_| wine::wheels() },
    Step {
        name: "downstream",
        needs: &[Libclang, Program("git"), Program("tar")],
        run: downstream,
    },
    Step { name: "old-api", needs: &[Program("git")], run: |_| compatibility::api() },
    Step { name: "old-store", needs: &[Linux, Program("git")], run: |_| compatibility::store() },
    Step {
        name: "old-tests",
        needs: &[Linux, Program("git"), Program("tar")],
        run: compatibility::tests,
    },
    Step { name: "oldest-rust", needs: &[Linux, Program("micromamba")], run: oldest_rust::check },
    Step { name: "gpu", needs: &[Gpu], run: gpu },
    Step { name: "candle-gpu", needs: &[Gpu, Linux], run: candle::test_on_gpu },
];

/// What a user's `cargo test` runs. The store is hidden, so that an earlier install cannot help.
fn plain(_: &Machine) -> Result<()> {
    cargo("test --workspace --no-fail-fast")
        .env("CUDA_LOCATE_HOME", target_dir()?.join("empty-store"))
        .run()
}

/// Adds the tests of the commands, and those that use the real nvcc and cuDNN.
fn installed(machine: &Machine) -> Result<()> {
    let (version, cuda) = machine.cuda()?.cudnn()?;
    machine
        .cargo_with_bindgen("test --workspace --no-fail-fast --tests")?
        // The first has the next step, and the others would only repeat the last.
        .args(["cudnn-safe", "cudnn-train", "fuzz"].map(|name| format!("--exclude={name}")))
        .arg("--features=cli,installed,second-cudnn")
        .env("SECOND_CUDNN", releases::other_than(version, cuda).root()?)
        .run()
}

/// cudnn-safe's tests with the real libraries. They compile every kernel, and on Linux also for the
/// GPUs that CUDA 13 dropped.
fn nvrtc(machine: &Machine) -> Result<()> {
    let mut test = machine.cargo("test -p cudnn-safe --no-fail-fast --lib --test machines")?;
    if cfg!(target_os = "linux") {
        test.arg("--features=old-nvrtc").env("OLD_NVRTC", releases::old_nvrtc()?);
    }
    test.arg("--features=installed").run()
}

fn system_shell(_: &Machine) -> Result<()> {
    shell(if cfg!(windows) { "cmd" } else { "sh_and_bash" })
}

/// Has a real shell apply `cuda-locate env`.
fn shell(name: &str) -> Result<()> {
    cargo("test -p cuda-locate --features cli --test shells").arg(name).run()
}

fn link(machine: &Machine) -> Result<()> {
    machine.cargo("test -p tests --features link --test link")?.run()
}

fn headers_9(machine: &Machine) -> Result<()> {
    for release in [releases::NEWEST, releases::FIRST_OF_9] {
        test_bindings(machine, &release)?;
        check_cudnn_safe(machine, &release)?.run()?;
    }
    Ok(())
}

fn headers_old(machine: &Machine) -> Result<()> {
    for release in releases::BEFORE_9 {
        test_bindings(machine, &release)?;
        let output = check_cudnn_safe(machine, &release)?.output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(
            !output.status.success() && errors.contains("needs cuDNN 9") && !errors.contains("[E0"),
            "cudnn-safe should refuse cuDNN {} with one message, but:\n{errors}",
            release.version
        );
    }
    Ok(())
}

/// Generates the bindings from the release's own headers.
fn test_bindings(machine: &Machine, release: &Release) -> Result<()> {
    let mut test = machine.cargo("test -p cudnn-sys --features bindgen --test bindings")?;
    test.envs(release.variables()?).env("EXPECTED_CUDNN", release.version).run()
}

fn check_cudnn_safe(machine: &Machine, release: &Release) -> Result<Command> {
    let mut check = machine.cargo("check -p cudnn-safe --features bindgen")?;
    check.envs(release.variables()?);
    Ok(check)
}

fn downstream(machine: &Machine) -> Result<()> {
    machine.cargo("test -p tests --features downstream --test downstream")?.run()
}

fn gpu(machine: &Machine) -> Result<()> {
    machine.cargo_with_bindgen("test --workspace --no-fail-fast --tests --features gpu")?.run()
}
