//! cudnn-safe among an application's other dependencies.

use std::collections::BTreeSet;

use tests::package::{Outcome, Package, readme_example};

use crate::release::Source;

/// The README's example, which also hands cudnn-safe a stream of the application's `cudarc`.
fn application(source: Source, name: &str, dependencies: &str, cudarc: &str) -> Package {
    let package = source.package(name, &format!("[dependencies]\n{dependencies}"));
    let sharing = format!(
        "pub fn share(stream: std::sync::Arc<{cudarc}::driver::CudaStream>) -> bool {{
            cudnn_safe::Cudnn::with_stream(stream).is_ok()
        }}"
    );
    package.write("src/main.rs", &format!("{}\n{sharing}", readme_example()));
    package
}

#[test]
fn an_application_can_choose_cudarcs_cuda_version() {
    for version in ["cuda-12080", "cuda-13000"] {
        let dependencies = format!(
            "cudnn-safe = {{ SOURCE, default-features = false }}
            cudarc = {{ version = \"0.19\", features = [{version:?}] }}"
        );
        application(Source::Git, version, &dependencies, "cudarc").cargo("check").succeeds();
    }
}

#[test]
fn a_plain_dependency_brings_no_compiler_and_no_c_tools() {
    let package = Source::Git.package("tree", "[dependencies]\ncudnn-safe = { SOURCE }");
    let tree = package.cargo("tree --quiet --prefix none --format {lib} --target all").succeeds();
    assert!(tree.lines().any(|name| name == "cudarc"), "{tree}");
    for heavy in ["bindgen", "clang_sys", "cc", "pkg_config", "serde", "regex", "clap"] {
        assert!(!tree.lines().any(|name| name == heavy), "{heavy} is in\n{tree}");
    }
}

#[cfg(unix)]
mod with_a_stand_in_nvcc {
    use std::os::unix::fs::PermissionsExt;
    use std::path::{Path, PathBuf};
    use std::process::Command;
    use std::{env, fs};

    use tests::package::shared_target;

    use super::*;
    use crate::release::SOURCES;

    /// A toolkit with an nvcc of `release`, which writes empty outputs.
    fn toolkit(release: &str) -> PathBuf {
        let script = format!(
            "#!/bin/sh
            printf 'nvcc\\n\\n\\nCuda compilation tools, release {release}, V{release}.0\\n'
            while [ $# -gt 0 ]; do
                case $1 in
                    -o) : >\"$2\" ;;
                    --output-directory) folder=$2 ;;
                    *.cu) source=$1 ;;
                esac
                shift
            done
            [ -z \"$folder\" ] || : >\"$folder/$(basename \"$source\" .cu).ptx\""
        );
        let toolkit = shared_target().join(format!("cuda-{release}"));
        for (file, text) in [("bin/nvcc", &*script), ("include/cuda.h", "")] {
            fs::create_dir_all(toolkit.join(file).parent().unwrap()).unwrap();
            fs::write(toolkit.join(file), text).unwrap();
        }
        fs::set_permissions(toolkit.join("bin/nvcc"), fs::Permissions::from_mode(0o755)).unwrap();
        toolkit
    }

    /// `cargo check` with the nvcc of `toolkit` first on PATH.
    fn check(package: &Package, toolkit: &Path) -> Command {
        let path = format!("{}/bin:{}", toolkit.display(), env::var("PATH").unwrap());
        let mut cargo = package.cargo("check");
        // The new CUDA_PATH also makes cudarc's build script run again.
        cargo.env("PATH", path).env("CUDA_PATH", toolkit).env("NVCC", toolkit.join("bin/nvcc"));
        cargo
    }

    #[test]
    fn an_nvcc_newer_than_cudarc_knows_does_not_matter() {
        let package =
            application(Source::Git, "future", "cudnn-safe = { SOURCE }", "cudnn_safe::cudarc");
        check(&package, &toolkit("99.9")).succeeds();
    }

    /// candle's own kernels take the real nvcc many minutes, and have no bearing on ours.
    #[test]
    fn it_shares_cudarc_with_candle_and_cudnn_candle_takes_its_tensors() {
        let dependencies = r#"cudnn-safe = { SOURCE, default-features = false }
            cudnn-candle = { SOURCE, default-features = false, features = ["cuda"] }
            candle-core = { version = "0.11", features = ["cuda"] }"#;
        let layer = "pub fn layer(w: candle_core::Tensor) -> impl candle_core::Module {
            cudnn_candle::Conv2d::new(w, None, Default::default())
        }";
        let toolkit = toolkit("13.0");
        for source in SOURCES {
            let package = application(source, "candle", dependencies, "candle_core::cuda::cudarc");
            package.write("src/lib.rs", layer);
            check(&package, &toolkit).env("CUDA_COMPUTE_CAP", "80").succeeds();
        }
    }
}

#[test]
fn cudnn_candle_needs_nvcc_only_with_its_feature() {
    for (features, needs_nvcc) in [("[]", false), (r#"["cuda"]"#, true)] {
        let tables = format!("[dependencies]\ncudnn-candle = {{ SOURCE, features = {features} }}");
        let package = Source::Git.package("layers", &tables);
        let tree = package.cargo("tree --quiet --prefix none --no-dedupe --format {p}").succeeds();
        let copies =
            |name| BTreeSet::from_iter(tree.lines().filter(|line| line.starts_with(name))).len();
        assert_eq!(
            ["cudarc ", "cudnn-safe ", "candle-kernels "].map(copies),
            [1, 1, needs_nvcc.into()],
            "{tree}"
        );
    }
}
