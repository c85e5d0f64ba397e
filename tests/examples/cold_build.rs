//! Times the first build of the README's example, beside the same with the feature `full`, the same on
//! the first release, and a crate on cudarc's own cuDNN.
//!
//! `cargo run -p tests --example cold_build [-- --release]`

use std::time::Instant;
use std::{env, fs};

use tests::package::{Outcome, Package, checkout, readme_example};

const ROUNDS: usize = 3;

const FIRST_RELEASE: &str = "84b661d9d205";

const PEER: &str = r#"[dependencies]
cudarc = { version = "0.19", features = ["cudnn", "f16", "cuda-12000"] }"#;

const PEER_MAIN: &str = "fn main() -> Result<(), Box<dyn std::error::Error>> {
    cudarc::cudnn::Cudnn::new(cudarc::driver::CudaContext::new(0)?.default_stream())?;
    Ok(())
}";

fn main() {
    let path = checkout().join("cudnn-safe");
    let ours = Package::new("ours", &format!("[dependencies]\ncudnn-safe.path = {path:?}"));
    let tables = format!("[dependencies]\ncudnn-safe = {{ path = {path:?}, features = ['full'] }}");
    let full = Package::new("full", &tables);
    let url = format!("file://{}", checkout().display());
    let tables =
        format!("[dependencies]\ncudnn-safe = {{ git = {url:?}, rev = {FIRST_RELEASE:?} }}");
    let (first, peer) = (Package::new("first", &tables), Package::new("peer", PEER));
    let example = readme_example();
    let packages = [(&ours, &*example), (&full, &example), (&first, &example), (&peer, PEER_MAIN)]
        .map(|(package, main)| package.write("src/main.rs", main));

    // They take turns, so that a change in the machine's load falls on both.
    let rounds: [_; ROUNDS] = std::array::from_fn(|_| packages.map(build));
    println!("median of {ROUNDS}  cudnn-safe      full     0.1.0  ratio    cudarc  ratio");
    for (clock, name) in ["wall time", "CPU time"].into_iter().enumerate() {
        let [ours, full, first, peer] = [0, 1, 2, 3].map(|package| {
            let mut times = rounds.map(|round| round[package][clock]);
            times.sort_by(f64::total_cmp);
            times[ROUNDS / 2]
        });
        let beside = |other: f64| format!("{other:>7.1} s {:>6.2}", ours / other);
        println!("{name:<12} {ours:>8.1} s {full:>7.1} s {} {}", beside(first), beside(peer));
    }
}

/// Wall and CPU seconds of one build into an empty folder, with Cargo's default profile.
fn build(package: &Package) -> [f64; 2] {
    package.cargo("fetch").succeeds();
    let target = tempfile::tempdir().unwrap();
    let mut cargo = package.cargo("build --offline");
    cargo.args(env::args_os().skip(1)).env("CARGO_TARGET_DIR", target.path());
    cargo.env_remove("CARGO_PROFILE_DEV_DEBUG").env("RUSTC_WRAPPER", "");
    // Cargo builds a path dependency incrementally, which is slower, but not the README's from git.
    cargo.env("CARGO_INCREMENTAL", "0");
    let (start, spent) = (Instant::now(), children_cpu_seconds());
    cargo.succeeds();
    [start.elapsed().as_secs_f64(), children_cpu_seconds() - spent]
}

/// `cutime` and `cstime` of proc_pid_stat(5), which count hundredths. NaN outside Linux.
fn children_cpu_seconds() -> f64 {
    let Ok(stat) = fs::read_to_string("/proc/self/stat") else { return f64::NAN };
    let fields = stat.rsplit(") ").next().unwrap().split(' ');
    fields.skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.0).sum()
}
