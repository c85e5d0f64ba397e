//! Checks the published crates with the Rust that `rust-version` promises.

use anyhow::Result;

use crate::cargo::target_dir;
use crate::machine::Machine;
use crate::process::{Run, command};

const VERSION: &str = env!("CARGO_PKG_RUST_VERSION");

pub(crate) fn check(_: &Machine) -> Result<()> {
    let root = target_dir()?.join(format!("rust-{VERSION}"));
    let tool = |name: &str| root.join("bin").join(name);
    if !command(tool("cargo"), "--version").works() {
        command("micromamba", "create --yes --quiet --no-deps --channel conda-forge --prefix")
            .arg(&root)
            .args(["rust", "rust-std-x86_64-unknown-linux-gnu"].map(|p| format!("{p}={VERSION}")))
            .run()?;
    }
    command(
        tool("cargo"),
        "check --locked -p cuda-locate -p cudnn-sys -p cudnn-safe -p cudnn-onnx -p cudnn-train \
         --features cli,nccl,safetensors",
    )
    .env("RUSTC", tool("rustc"))
    .env("CARGO_TARGET_DIR", root.join("target"))
    .run()
}
