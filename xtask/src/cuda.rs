//! Asks the `cuda-locate` command what this machine has, and has it install what is missing.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::cargo::{cargo, executables, items};
use crate::process::{Run, command};

/// What cudnn-safe and the examples' kernels need.
const REQUIREMENTS: &str = "--cuda >=12 --cudnn ^9";

/// A toolkit with nvcc and a cuDNN 9 with headers.
pub(crate) struct Cuda {
    locator: PathBuf,
    /// Leads builds to these, where the search would come to an older install first.
    pub(crate) variables: Vec<(&'static str, PathBuf)>,
    report: Value,
}

impl Cuda {
    /// Finds them, after installing them into the user's store if need be.
    pub(crate) fn provide() -> Result<Self> {
        let built = executables(&mut cargo("build -p cuda-locate --features cli --bins"))?;
        let locator = built.into_iter().next().context("cuda-locate has no command")?.path;
        let mut report = doctor(&locator, REQUIREMENTS)?;
        if let Some(part) = missing_part(&report) {
            eprintln!("This machine has no {part}. Installing NVIDIA's wheels.");
            command(&locator, "install").run()?;
            report = doctor(&locator, REQUIREMENTS)?;
        }
        if let Some(part) = missing_part(&report) {
            bail!("still no {part} is found; `{} doctor -v` says why", locator.display());
        }
        let variables = overrides(&report, &doctor(&locator, "")?);
        Ok(Self { locator, variables, report })
    }

    pub(crate) fn has_gpu(&self) -> bool {
        !items(&self.report["driver"]["gpus"]).is_empty()
    }

    pub(crate) fn nvcc(&self) -> &str {
        self.report["toolkit"]["nvcc"].as_str().unwrap_or_default()
    }

    /// cuDNN's version, and the CUDA major that it is built for.
    pub(crate) fn cudnn(&self) -> Result<(&str, u64)> {
        let cudnn = &self.report["cudnn"];
        let known = cudnn["version"].as_str().zip(cudnn["cuda_major"].as_u64());
        known.context("the doctor cannot tell which CUDA this cuDNN is built for")
    }

    /// The `cuda-locate` command with `arguments`.
    pub(crate) fn locator(&self, arguments: &str) -> Command {
        let mut command = command(&self.locator, arguments);
        command.envs(self.variables.iter().cloned());
        command
    }
}

fn doctor(locator: &Path, requirements: &str) -> Result<Value> {
    // It exits with 1 when it finds an error, and reports all the same.
    let mut doctor = command(locator, &format!("doctor --json {requirements}"));
    let output = doctor.stderr(Stdio::inherit()).output().context("cannot start cuda-locate")?;
    serde_json::from_slice(&output.stdout).context("`cuda-locate doctor --json` gave no report")
}

fn missing_part(report: &Value) -> Option<&'static str> {
    if report["toolkit"]["nvcc"].is_null() {
        Some("CUDA toolkit (12 or later) with nvcc")
    } else if report["cudnn"]["include_dir"].is_null() {
        Some("cuDNN 9 with headers")
    } else {
        None
    }
}

/// The variables that turn the search from `first` to `wanted`.
fn overrides(wanted: &Value, first: &Value) -> Vec<(&'static str, PathBuf)> {
    let differs = |part: &str, field: &str| wanted[part][field] != first[part][field];
    let path = |part: &str, field: &str| wanted[part][field].as_str().map(Path::new);
    let (toolkit, cudnn) = (differs("toolkit", "root"), differs("cudnn", "library"));
    [
        ("CUDA_PATH", toolkit, path("toolkit", "root")),
        ("CUDNN_INCLUDE_DIR", cudnn, path("cudnn", "include_dir")),
        ("CUDNN_LIB_DIR", cudnn, path("cudnn", "library").and_then(Path::parent)),
    ]
    .into_iter()
    .filter_map(|(name, differs, path)| Some((name, path.filter(|_| differs)?.to_owned())))
    .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn report(cudnn: &str) -> Value {
        json!({
            "toolkit": { "root": "/cuda", "nvcc": "/cuda/bin/nvcc" },
            "cudnn": { "include_dir": format!("{cudnn}/include"), "library": format!("{cudnn}/lib/c") },
        })
    }

    #[test]
    fn a_toolkit_without_nvcc_or_a_cudnn_without_headers_is_not_enough() {
        assert_eq!(missing_part(&report("/9")), None);
        for (part, field, word) in [("toolkit", "nvcc", "nvcc"), ("cudnn", "include_dir", "cuDNN")]
        {
            let mut report = report("/9");
            report[part][field] = Value::Null;
            assert!(missing_part(&report).unwrap().contains(word));
        }
    }

    #[test]
    fn variables_are_set_only_for_a_part_that_an_older_install_hides() {
        assert_eq!(overrides(&report("/9"), &report("/9")), []);
        assert_eq!(
            overrides(&report("/9"), &report("/8")),
            [("CUDNN_INCLUDE_DIR", "/9/include".into()), ("CUDNN_LIB_DIR", "/9/lib".into())]
        );
    }
}
