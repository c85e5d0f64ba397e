//! `doctor --deep`: tries what the report only predicts.

use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, bail};
use cuda_locate::{Cudnn, HostCompiler, Locator, Report, Toolkit};

use super::probe::KERNEL_SOURCE;

/// For each step. A first load of cuDNN from a network drive takes most of a minute.
const TIME_LIMIT: Duration = Duration::from_secs(120);
const OUTPUT_LIMIT: u64 = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Passed,
    Failed,
    /// The machine lacks a part, which the report's problems explain.
    Skipped,
}

impl Status {
    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
        }
    }
}

#[derive(Debug)]
pub(super) struct Check {
    pub(super) name: &'static str,
    pub(super) status: Status,
    pub(super) detail: String,
}

impl Check {
    fn tried(name: &'static str, outcome: Result<String>) -> Self {
        match outcome {
            Ok(detail) => Self { name, status: Status::Passed, detail },
            Err(error) => Self { name, status: Status::Failed, detail: format!("{error:#}") },
        }
    }

    fn skipped(name: &'static str, reason: &str) -> Self {
        Self { name, status: Status::Skipped, detail: reason.to_owned() }
    }
}

pub(super) fn checks(report: &Report) -> Vec<Check> {
    let gpus = report.driver().map_or(0, |driver| driver.gpus().len());
    let mut checks = vec![match report.cudnn() {
        Some(cudnn) => Check::tried("load", load(cudnn, gpus > 0)),
        None => Check::skipped("load", "there is no cuDNN"),
    }];

    let toolkit = report.toolkit().filter(|toolkit| toolkit.nvcc().is_some());
    let mut compiled = None;
    checks.push(match (toolkit, report.host_compiler()) {
        (None, _) => Check::skipped("compile", "there is no nvcc"),
        (_, None) => Check::skipped("compile", "there is no host compiler"),
        (Some(toolkit), Some(compiler)) => {
            let outcome = compile(toolkit, compiler).map(|files| compiled = Some(files));
            Check::tried("compile", outcome.map(|()| "nvcc built a kernel".to_owned()))
        }
    });

    match &compiled {
        _ if gpus == 0 => checks.push(Check::skipped("launch", "there is no GPU")),
        None => checks.push(Check::skipped("launch", "no kernel was built")),
        Some((_, fatbin)) => {
            checks.extend((0..gpus).map(|ordinal| Check::tried("launch", launch(fatbin, ordinal))));
        }
    }
    checks
}

fn load(cudnn: &Cudnn, has_gpu: bool) -> Result<String> {
    let mut command = probe("cudnn")?;
    command.args(has_gpu.then_some("--handle")).arg("--").args(cudnn.load_order());
    finish(command)
}

/// Gives the fatbin, and the folder that it lives as long as.
fn compile(toolkit: &Toolkit, compiler: &HostCompiler) -> Result<(tempfile::TempDir, PathBuf)> {
    let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
    let source = folder.path().join("square.cu");
    fs::write(&source, KERNEL_SOURCE)?;
    let cuda = Locator::new().cuda_root(toolkit.root()).host_compiler(compiler.path()).locate()?;
    let kernels = cuda.kernels().files(source).out_dir(folder.path()).time_limit(TIME_LIMIT);
    let fatbin = kernels.fatbin()?.pop().context("nvcc wrote nothing")?;
    Ok((folder, fatbin))
}

fn launch(fatbin: &Path, ordinal: usize) -> Result<String> {
    let mut command = probe("kernel")?;
    command.arg(fatbin).arg(ordinal.to_string());
    let outcome = finish(command).with_context(|| format!("GPU {ordinal}"))?;
    Ok(format!("GPU {ordinal}: {outcome}"))
}

fn probe(name: &str) -> Result<Command> {
    let program = env::current_exe().context("cannot find this program")?;
    let mut command = Command::new(&program);
    // Windows seeks a library's dependencies in the current folder, which may hold anyone's files.
    let folder = program.parent().context("cannot find this program's folder")?;
    command.args(["deep-check", name]).current_dir(folder);
    Ok(command)
}

/// Gives what the child said. That goes to a file, which unlike a pipe never makes it wait.
fn finish(mut command: Command) -> Result<String> {
    let mut log = tempfile::tempfile().context("cannot create a temporary file")?;
    command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    let mut child = command.env("NO_COLOR", "1").spawn().context("cannot start a child process")?;
    let deadline = Instant::now() + TIME_LIMIT;
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        if Instant::now() > deadline {
            // No wait follows: a process stuck in the driver may never end.
            child.kill()?;
            bail!("no answer in {} seconds", TIME_LIMIT.as_secs());
        }
        thread::sleep(Duration::from_millis(10));
    };

    let mut said = Vec::new();
    log.rewind()?;
    log.take(OUTPUT_LIMIT).read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said);
    match (status.success(), said.trim().strip_prefix("error: ")) {
        (true, _) => Ok(said.trim().to_owned()),
        (false, Some(reason)) => Err(anyhow!("{reason}")),
        (false, None) => Err(anyhow!("the process died ({status})\n{}", said.trim())),
    }
}
