//! `cargo xtask api`: lists each crate's public API, so that a change to it shows in review.

use anyhow::Result;

use crate::candle;
use crate::cargo::{cargo, target_dir};
use crate::generated::Mode;
use crate::process::Run;

/// The crates that users depend on.
const CRATES: &[&str] = &["cuda-locate", "cudnn-sys", "cudnn-safe", "cudnn-onnx", "cudnn-train"];

/// Those that add to the API, beside the default ones.
const FEATURES: &str = "--features=cudnn-safe/safetensors,cudnn-train/nccl";

pub(crate) fn run(mode: Mode) -> Result<()> {
    // A folder of its own, because RUSTC_BOOTSTRAP makes some dependencies build again.
    let target = target_dir()?.join("api");
    let mut document = cargo("doc --quiet --lib --no-deps --target-dir");
    document.arg(&target).arg(FEATURES).args(CRATES.iter().flat_map(|name| ["-p", name]));
    document.env("RUSTC_BOOTSTRAP", "1");
    document.env("RUSTDOCFLAGS", "-Zunstable-options --output-format json").run()?;

    let json = |name: &str| target.join("doc").join(name.replace('-', "_")).with_extension("json");
    let documents = CRATES.iter().map(|&name| (name, json(name)));
    for (name, json) in documents.chain([(candle::CRATE, candle::document()?)]) {
        let mut list = cargo("run --quiet -p xtask --features list-api --bin list-api");
        mode.apply("api", &format!("{name}/public-api.txt"), &list.arg(json).read()?)?;
    }
    Ok(())
}
