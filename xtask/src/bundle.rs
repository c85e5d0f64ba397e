//! `cargo xtask gpu-bundle`: the GPU tests, the fuzzer and the examples, for a machine that has no Rust.

use std::env::consts::EXE_SUFFIX;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::candle;
use crate::cargo::{executables, items, metadata};
use crate::machine::Machine;
use crate::process::{Run, command, root};

/// Each package turns on those of these that it has.
const FEATURES: &[&str] = &["cli", "gpu", "oracle", "peers", "safetensors"];

/// What each part of `run.sh` needs: programs by name, and tests by the feature that they require
/// or by their name in the bundle.
const PARTS: &[(&str, &[&str])] = &[
    ("test", &["cuda-locate", "feature gpu"]),
    ("examples", &["saxpy", "conv", "resnet50", "serve"]),
    ("oracle", &["feature oracle"]),
    ("memcheck", &["feature gpu"]),
    ("fuzz", &["fuzz"]),
    ("soak", &["fuzz"]),
    ("older", &["fuzz", "feature gpu"]),
    ("onnx", &["cudnn-onnx"]),
    ("train", &["mnist", "finetune", "data_parallel", "cudnn-train-gpu"]),
    ("bench", &["bench", "resnet50", "cudnn-onnx"]),
    ("candle", &[CANDLE_BENCH]),
];

/// It comes with cudnn-candle's GPU tests, from that crate's own workspace.
const CANDLE_BENCH: &str = "bench-candle";

/// Folders of scripts and data, and their names in the bundle.
const SCRIPTS: &[(&str, &str)] = &[
    ("tests/oracle", "oracle"),
    ("examples/bench", "bench"),
    ("cudnn-onnx/tests/conformance", "onnx"),
];

/// Marks a folder as a bundle, and holds its format, commit and parts.
const MANIFEST: &str = "bundle.txt";

/// The programs share most of their code, so with a dictionary that spans several of them they
/// shrink to a seventh.
const ARCHIVE: &str = "programs.tar.xz";
const XZ_OPTIONS: &str = "--threads=1 --lzma2=preset=1,dict=64MiB";

const MAX_ARCHIVE_BYTES: u64 = 45_000_000;

pub(crate) fn part_names() -> Vec<&'static str> {
    PARTS.iter().map(|(name, _)| *name).collect()
}

pub(crate) fn run(machine: &Machine, bundle: &Path, parts: &[String]) -> Result<()> {
    let occupied = fs::read_dir(bundle).is_ok_and(|mut entries| entries.next().is_some());
    ensure!(
        !occupied || bundle.join(MANIFEST).exists(),
        "{} holds files and is no earlier bundle; name a new folder",
        bundle.display()
    );
    let chosen = PARTS.iter().filter(|(name, _)| parts.iter().any(|part| part == name));
    let wanted: Vec<_> = chosen.flat_map(|(_, needs)| *needs).copied().collect();
    let mut build = machine.cargo("build --profile bundle")?;
    let selection = selection(&metadata()?, &wanted);
    let mut built =
        if selection.is_empty() { Vec::new() } else { executables(build.args(selection))? };
    if wanted.contains(&CANDLE_BENCH) {
        built.extend(candle::programs(machine)?);
    }

    fs::create_dir_all(bundle).with_context(|| format!("cannot make {}", bundle.display()))?;
    let manifest = format!("format 1\ncommit {}\nparts {}\n", commit(), parts.join(" "));
    fs::write(bundle.join(MANIFEST), manifest)?;
    for name in
        ["bin", "tests", "unpacked"].into_iter().chain(SCRIPTS.iter().map(|(_, name)| *name))
    {
        if bundle.join(name).exists() {
            fs::remove_dir_all(bundle.join(name))?;
        }
    }

    let staging = tempfile::tempdir()?;
    for program in &built {
        let name = match program.is_test {
            true => format!("tests/{}-{}{EXE_SUFFIX}", program.package, program.name),
            false if wanted.contains(&&*program.name) => {
                format!("bin/{}{EXE_SUFFIX}", program.name)
            }
            false => continue,
        };
        let size = copy(&program.path, &staging.path().join(&name))?;
        copy(&root().join("xtask/launch.sh"), &bundle.join(&name))?;
        eprintln!("{:6.1} MB  {name}", megabytes(size));
    }
    let mut tar = command("tar", "--create --xz --sort=name --file - .");
    tar.current_dir(staging.path()).env("XZ_OPT", XZ_OPTIONS);
    tar.stdout(fs::File::create(bundle.join(ARCHIVE))?).run()?;
    let bytes = fs::metadata(bundle.join(ARCHIVE))?.len();
    for (source, name) in SCRIPTS {
        copy_scripts(&root().join(source), &bundle.join(name))?;
    }
    copy(&root().join("xtask/run.sh"), &bundle.join("run.sh"))?;

    eprintln!("{:6.1} MB  packed; run {}", megabytes(bytes), bundle.join("run.sh").display());
    ensure!(
        bytes < MAX_ARCHIVE_BYTES,
        "the packed programs exceed {} MB; name fewer parts, or one GPU in CUDA_ARCHS",
        megabytes(MAX_ARCHIVE_BYTES)
    );
    Ok(())
}

/// Cargo's arguments for the programs and the tests that are `wanted`, as in [`PARTS`].
fn selection(metadata: &Value, wanted: &[&str]) -> Vec<String> {
    let mut arguments = Vec::new();
    for package in items(&metadata["packages"]) {
        let name = package["name"].as_str().unwrap_or_default();
        let targets = items(&package["targets"]).iter().filter_map(|target| {
            let kind = target["kind"][0].as_str()?;
            let is_wanted = match kind {
                "bin" => wanted.contains(&target["name"].as_str()?),
                "test" => {
                    let features = items(&target["required-features"]).iter();
                    let features = features.flat_map(Value::as_str).map(|f| format!("feature {f}"));
                    let bundled = format!("{name}-{}", target["name"].as_str()?);
                    features.chain([bundled]).any(|name| wanted.contains(&&*name))
                }
                _ => false,
            };
            is_wanted.then_some(format!("--{kind}={}", target["name"].as_str()?))
        });
        let targets: Vec<String> = targets.collect();
        if !targets.is_empty() {
            let features = FEATURES.iter().filter(|f| package["features"].get(f).is_some());
            arguments.push(format!("--package={name}"));
            arguments.extend(features.map(|feature| format!("--features={name}/{feature}")));
            arguments.extend(targets);
        }
    }
    arguments
}

fn commit() -> String {
    let described = command("git", "describe --always --dirty --abbrev=40 --exclude=*").read();
    described.map_or("unknown".into(), |commit| commit.trim().to_owned())
}

/// Copies all that is in `source` but Rust code and Python's caches.
fn copy_scripts(source: &Path, destination: &Path) -> Result<()> {
    if !source.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(source)? {
        let entry = entry?;
        let (from, to) = (entry.path(), destination.join(entry.file_name()));
        if from.extension().is_some_and(|kind| kind == "rs") || from.ends_with("__pycache__") {
            continue;
        }
        if from.is_dir() { copy_scripts(&from, &to)? } else { _ = copy(&from, &to)? }
    }
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<u64> {
    to.parent()
        .map_or(Ok(()), fs::create_dir_all)
        .and_then(|()| fs::copy(from, to))
        .with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn gpu_tests_and_programs_are_built_and_nothing_else() {
        let metadata = json!({ "packages": [
            { "name": "examples", "features": { "gpu": [], "kernels": [] }, "targets": [
                { "kind": ["bin"], "name": "saxpy" },
                { "kind": ["test"], "name": "documented", "required-features": ["saxpy"] },
            ] },
            { "name": "tests", "features": { "oracle": [] }, "targets": [
                { "kind": ["bin"], "name": "probe" },
                { "kind": ["test"], "name": "loader", "required-features": ["installed"] },
                { "kind": ["test"], "name": "oracle", "required-features": ["oracle"] },
            ] },
            { "name": "xtask", "features": {}, "targets": [{ "kind": ["bin"], "name": "xtask" }] },
        ] });
        assert_eq!(
            selection(&metadata, &["saxpy", "feature oracle"]).join(" "),
            "--package=examples --features=examples/gpu --bin=saxpy \
             --package=tests --features=tests/oracle --test=oracle"
        );
        assert_eq!(
            selection(&metadata, &["tests-oracle"]),
            selection(&metadata, &["feature oracle"])
        );
        assert!(selection(&metadata, &["fuzz", "feature gpu", "tests"]).is_empty());
    }

    #[test]
    fn a_folder_of_other_files_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("bin")).unwrap();
        let error = run(&Machine::default(), folder.path(), &[]).unwrap_err();
        assert!(error.to_string().contains("no earlier bundle"), "{error}");
        assert!(folder.path().join("bin").exists());
    }
}
