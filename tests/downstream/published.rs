//! One line in Cargo.toml is enough, from the archives and from a git URL alike.

use std::fs;
use std::process::Command;

use cuda_locate::Locator;
use serde_json::Value;
use tests::package::{Outcome, checkout, readme_example};

use crate::on_a_bare_machine;
use crate::release::{SOURCES, crates, unpacked};

/// With the feature `cli`, these share the build of every crate with the installed `cudnn-onnx`.
const LIBRARIES: &str = r#"[dependencies]
cudnn-safe = { SOURCE }
cudnn-onnx = { SOURCE, features = ["cli"] }
cudnn-train = { SOURCE }"#;

const STRIPES: &str = "examples/models/stripes.onnx";

/// All that training a file takes before it needs a GPU.
const TRAINING: &str = r#"fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = cudnn_onnx::load(std::env::args().nth(1).ok_or("no model")?)?;
    let mut parameters = cudnn_train::Parameters::new(0);
    for (name, values) in file.weights() {
        parameters.insert(name, values)?;
    }
    parameters.save("weights.safetensors")?;
    let saved = cudnn_safe::weights::Weights::open("weights.safetensors")?;
    Ok(print!("{:?}", saved.dims("filters")?))
}"#;

#[test]
fn programs_build_on_a_bare_machine_and_run_until_they_need_a_gpu() {
    for source in SOURCES {
        let package = source.package("programs", LIBRARIES);
        package.write("src/bin/readme.rs", &readme_example());
        package.write("src/bin/training.rs", TRAINING).cargo("fetch").succeeds();
        let log = on_a_bare_machine(&mut package.cargo("build")).succeeds();
        // An archive that the package does not depend on is a patch that is not used.
        let mut warnings = log.lines().filter(|line| line.starts_with("warning:"));
        assert!(warnings.all(|line| line.contains("cudnn-candle")), "{log}");

        let error = on_a_bare_machine(&mut package.cargo("run --quiet --bin readme")).fails();
        assert!(error.contains("driver") || error.contains("GPU"), "{error}");
        assert!(error.contains("fix: ") && !error.contains("panicked"), "{error}");

        let mut training = package.cargo("run --quiet --bin training");
        let log = on_a_bare_machine(&mut training).arg(checkout().join(STRIPES)).succeeds();
        assert!(log.ends_with("[4, 1, 3, 3]"), "{log}");
    }
}

#[test]
fn a_build_dependency_on_cuda_locate_compiles_a_kernel() {
    let script = r#"fn main() -> Result<(), cuda_locate::Error> {
        cuda_locate::Locator::new().locate()?.kernels().files("kernels/*.cu").fatbin()?;
        Ok(())
    }"#;
    let main = r#"const FATBIN: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/fill.fatbin"));
        fn main() { print!("{:02x?}", &FATBIN[..4]) }"#;
    for source in SOURCES {
        let package = source.package("kernel", "[build-dependencies]\ncuda-locate = { SOURCE }");
        package.write("build.rs", script).write("src/main.rs", main);
        package.write("kernels/fill.cu", "extern \"C\" __global__ void fill(int *x) { *x = 1; }");
        let log = package.cargo("run").succeeds();
        assert!(log.ends_with("[50, ed, 55, ba]"), "{log}");
    }
}

#[test]
fn the_installed_cuda_locate_finds_what_the_library_finds() {
    let cuda = Locator::new().locate().unwrap();
    for source in SOURCES {
        let root = tempfile::tempdir().unwrap();
        source.install("cuda-locate", root.path()).succeeds();
        let mut doctor = Command::new(root.path().join("bin/cuda-locate"));
        let report = doctor.args(["doctor", "--json"]).output().unwrap().stdout;
        let report: Value = serde_json::from_slice(&report).unwrap();
        assert_eq!(report["toolkit"]["root"].as_str(), cuda.toolkit().root().to_str());
    }
}

#[test]
fn the_installed_cudnn_onnx_reads_a_file() {
    for source in SOURCES {
        let root = tempfile::tempdir().unwrap();
        source.install("cudnn-onnx", root.path()).succeeds();
        let mut inspect = Command::new(root.path().join("bin/cudnn-onnx"));
        let report = inspect.arg("inspect").arg(checkout().join(STRIPES)).succeeds();
        assert!(report.contains("probabilities") && report.contains("Gemm"), "{report}");
    }
}

#[test]
fn each_archive_carries_its_licences_and_a_readme() {
    for name in crates() {
        let read = |file: &str| fs::read_to_string(unpacked(name).join(file)).unwrap_or_default();
        assert!(read("LICENSE-MIT").contains("Permission is hereby granted"), "{name}");
        assert!(read("LICENSE-APACHE").contains("Apache License"), "{name}");
        assert!(read("README.md").contains(name), "{name}");
    }
}
