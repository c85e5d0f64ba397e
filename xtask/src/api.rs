//! `cargo xtask api`: lists each crate's public API, so that a change to it shows in review.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::candle;
use crate::cargo::{cargo, target_dir};
use crate::generated::Mode;
use crate::process::Run;

/// The crates that users depend on.
const CRATES: &[&str] = &["cuda-locate", "cudnn-sys", "cudnn-safe", "cudnn-onnx", "cudnn-train"];

/// Those that add to the API, beside the default ones.
const FEATURES: &str = "cudnn-safe/safetensors,cudnn-train/nccl";

pub(crate) fn run(mode: Mode) -> Result<()> {
    let documents = CRATES.iter().copied().zip(document(CRATES, FEATURES)?);
    for (name, json) in documents.chain([(candle::CRATE, candle::document()?)]) {
        mode.apply("api", &format!("{name}/public-api.txt"), &list(&json)?)?;
    }
    Ok(())
}

/// Writes rustdoc's JSON for each of `crates`, and returns the files.
pub(crate) fn document(crates: &[&str], features: &str) -> Result<Vec<PathBuf>> {
    // A folder of its own, because RUSTC_BOOTSTRAP makes some dependencies build again.
    let target = target_dir()?.join("api");
    let mut document = cargo("doc --quiet --lib --no-deps --target-dir");
    document.arg(&target).args(["--features", features]);
    document.args(crates.iter().flat_map(|name| ["-p", name])).env("RUSTC_BOOTSTRAP", "1");
    document.env("RUSTDOCFLAGS", "-Zunstable-options --output-format json").run()?;
    let json = |name: &&str| target.join("doc").join(name.replace('-', "_")).with_extension("json");
    Ok(crates.iter().map(json).collect())
}

/// The public items of a [documented](document) crate, one on each line.
pub(crate) fn list(json: &Path) -> Result<String> {
    cargo("run --quiet -p xtask --features list-api --bin list-api").arg(json).read()
}
