//! Every way to configure the published crates.

use serde_json::Value;
use tests::package::{Outcome, cargo_in, checkout};

use crate::on_a_bare_machine;
use crate::release::MEMBERS;

const CUDA_VERSION: &str = "default-cuda-version";

/// These only choose among a crate's own tests.
const FOR_TESTS: [&str; 3] = ["gpu", "installed", "old-nvrtc"];

/// Cargo's description of each published crate.
fn published() -> Vec<(&'static str, Value)> {
    let output = cargo_in(checkout(), "metadata --format-version 1 --no-deps").output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let find = |name| (name, packages.iter().find(|p| p["name"] == name).unwrap().clone());
    MEMBERS.map(find).into()
}

#[test]
fn every_feature_builds_alone_and_with_all_the_others() {
    for (name, package) in published() {
        let features = Vec::from_iter(package["features"].as_object().unwrap().keys().cloned());
        let alone = features.iter().filter(|feature| {
            !feature.starts_with("default") && !FOR_TESTS.contains(&feature.as_str())
        });
        for chosen in alone.cloned().chain([String::new(), features.join(",")]) {
            let mut cargo = cargo_in(checkout(), "check --locked --no-default-features --package");
            cargo.args([name, "--features", &chosen]);
            // cudarc does not build without a CUDA version.
            if features.iter().any(|feature| feature == CUDA_VERSION) {
                cargo.args(["--features", CUDA_VERSION]);
            }
            let log = cargo.succeeds();
            assert!(!log.contains("warning:"), "{name} with [{chosen}]:\n{log}");
        }
    }
}

#[test]
fn the_documentation_builds_as_docs_rs_builds_it() {
    cargo_in(checkout(), "fetch --locked").succeeds();
    for (name, package) in published() {
        let settings = &package["metadata"]["docs"]["rs"];
        let mut cargo = cargo_in(checkout(), "doc --locked --lib --no-deps --package");
        cargo.arg(name).env("DOCS_RS", "1");
        for switch in ["all-features", "no-default-features"] {
            cargo.args((settings[switch] == true).then(|| format!("--{switch}")));
        }
        for feature in settings["features"].as_array().into_iter().flatten() {
            cargo.args(["--features", feature.as_str().unwrap()]);
        }
        let log = on_a_bare_machine(&mut cargo).succeeds();
        assert!(!log.contains("warning:"), "{log}");
    }
}
