//! One line in Cargo.toml is enough, from the archives and from a git URL alike.

use std::fs;
use std::process::Command;

use cuda_locate::Locator;
use serde_json::Value;
use tests::package::{Outcome, cargo_in, checkout, readme_example, shared_target};

use crate::on_a_bare_machine;
use crate::release::{CRATES, Source, unpacked};

const SOURCES: [Source; 2] = [Source::Archives, Source::Git];

#[test]
fn the_readme_example_builds_on_a_bare_machine_and_says_what_is_missing() {
    for source in SOURCES {
        let package = source.package("readme", "[dependencies]\ncudnn-safe = { SOURCE }");
        package.write("src/main.rs", &readme_example()).cargo("fetch").succeeds();
        let log = on_a_bare_machine(&mut package.cargo("build")).succeeds();
        assert!(!log.contains("warning:"), "{log}");

        let error = on_a_bare_machine(&mut package.cargo("run --quiet")).fails();
        assert!(error.contains("driver") || error.contains("GPU"), "{error}");
        assert!(error.contains("fix: ") && !error.contains("panicked"), "{error}");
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
fn the_installed_command_finds_what_the_library_finds() {
    let cuda = Locator::new().locate().unwrap();
    for source in SOURCES {
        let root = tempfile::tempdir().unwrap();
        source.install(root.path()).succeeds();
        let mut doctor = Command::new(root.path().join("bin/cuda-locate"));
        let report = doctor.args(["doctor", "--json"]).output().unwrap().stdout;
        let report: Value = serde_json::from_slice(&report).unwrap();
        assert_eq!(report["toolkit"]["root"].as_str(), cuda.toolkit().root().to_str());
    }
}

#[test]
fn each_archive_carries_its_licences_and_a_readme() {
    for name in CRATES {
        let read = |file: &str| fs::read_to_string(unpacked(name).join(file)).unwrap_or_default();
        assert!(read("LICENSE-MIT").contains("Permission is hereby granted"), "{name}");
        assert!(read("LICENSE-APACHE").contains("Apache License"), "{name}");
        assert!(read("README.md").contains(name), "{name}");
    }
}

/// Its archive is made apart, and with no lock file, since no registry has its cudnn-safe.
#[test]
fn the_archive_of_cudnn_candle_carries_its_licences_and_a_readme() {
    let folder = checkout().join("cudnn-candle");
    cargo_in(&folder, "package --no-verify --allow-dirty --exclude-lockfile").succeeds();
    let root = format!("cudnn-candle-{}", env!("CARGO_PKG_VERSION"));
    let archive = shared_target().join(format!("package/{root}.crate"));
    for (file, says) in [
        ("LICENSE-MIT", "hereby granted"),
        ("LICENSE-APACHE", "Apache License"),
        ("README.md", "cudnn-safe"),
        ("src/lib.rs", "candle_nn"),
    ] {
        let text =
            Command::new("tar").arg("-xzOf").arg(&archive).arg(format!("{root}/{file}")).succeeds();
        assert!(text.contains(says), "{file}");
    }
}
