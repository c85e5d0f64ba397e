//! The programs, as far as they run without a GPU.

use std::path::Path;
use std::process::Command;

use examples::picture;
use image::RgbImage;

/// Whether the program succeeded, and all that it printed.
fn run(program: &str, folder: &Path, arguments: &str) -> (bool, String) {
    let mut command = Command::new(program);
    let output = command.args(arguments.split(' ')).current_dir(folder).output().unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn conv_on_the_cpu_says_so_and_tiles_eight_maps_of_any_size() {
    let folder = tempfile::tempdir().unwrap();
    for (size, sheet) in [((9, 6), (20, 6)), ((1, 1), (4, 2))] {
        RgbImage::new(size.0, size.1).save(folder.path().join("in.png")).unwrap();
        let (passed, text) = run(env!("CARGO_BIN_EXE_conv"), folder.path(), "in.png --cpu --out o");
        assert!(passed && text.contains("computed by the CPU reference"), "{text}");
        assert_eq!(picture::read(&folder.path().join("o")).unwrap().dimensions(), sheet);
    }
}

#[test]
fn bad_input_is_explained_before_a_gpu_is_sought() {
    let folder = tempfile::tempdir().unwrap();
    RgbImage::new(8, 8).save(folder.path().join("in.png")).unwrap();
    for (program, arguments, reason) in [
        (env!("CARGO_BIN_EXE_conv"), "absent.png", "cannot read absent.png"),
        (env!("CARGO_BIN_EXE_mnist"), "--data .", "neither train-images-idx3-ubyte"),
        (env!("CARGO_BIN_EXE_finetune"), "--images . --weights in.png", "in.png as safetensors"),
        (env!("CARGO_BIN_EXE_resnet50"), "in.png --weights in.png", "in.png as safetensors"),
    ] {
        let (passed, text) = run(program, folder.path(), arguments);
        assert!(!passed && text.contains(reason), "{text}");
    }
}
