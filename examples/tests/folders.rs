//! Folders of pictures as people have them, from the disk to batches.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::bail;
use examples::finetune::{Folders, Loader, Sample};
use image::codecs::jpeg::JpegEncoder;
use image::{
    DynamicImage, GrayImage, ImageBuffer, ImageEncoder, ImageFormat, Luma, Rgb, RgbImage, Rgba,
    RgbaImage,
};
use tempfile::TempDir;

fn folder_of(names: &[&str]) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    for path in names.iter().map(|name| root.path().join(name)) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "").unwrap();
    }
    root
}

fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

fn samples(root: &TempDir, names: &[&str]) -> Vec<Sample> {
    names.iter().map(|name| Sample { path: root.path().join(name), label: 0 }).collect()
}

/// The one picture of 2 × 2 pixels that this file gives.
fn load(write: impl FnOnce(&Path)) -> Vec<u8> {
    let (root, mut pixels) = (folder_of(&[]), Vec::new());
    let samples = samples(&root, &["写真.png"]);
    write(&samples[0].path);
    let mut loader = Loader::new(2, 1, |error| panic!("{error:#}"));
    loader.run(&samples, |batch| Ok(pixels.write_all(&batch.pixels)?)).unwrap();
    pixels
}

#[test]
fn classes_are_the_folders_with_pictures_and_strays_are_left_out() {
    let root = folder_of(&[
        "猫/タマ.JPG",
        "猫/ミケ.jpeg",
        "猫/古い/一.Png",
        "猫/Thumbs.db",
        "猫/._タマ.JPG",
        "Dogs 2/a.png",
        "Dogs 2/folder.png/b.jpg",
        "Dogs 2/.thumbnails/a.png",
        "__MACOSX/猫/タマ.JPG",
        "notes/todo.txt",
        "cover.png",
    ]);
    let Folders { classes, train, test, strays } = Folders::scan(root.path()).unwrap();
    let listed = |set: &[Sample]| {
        Vec::from_iter(set.iter().map(|x| format!("{} {}", x.label, name(&x.path))))
    };
    assert_eq!(classes, ["Dogs 2", "猫"]);
    assert_eq!(listed(&train), ["0 a.png", "1 タマ.JPG", "1 一.Png"]);
    assert_eq!(listed(&test), ["0 b.jpg", "1 ミケ.jpeg"]);
    assert_eq!(
        Vec::from_iter(strays.iter().map(|x| name(x))),
        ["cover.png", "todo.txt", "Thumbs.db"]
    );
}

#[cfg(unix)]
#[test]
fn links_are_followed_but_not_round_a_loop() {
    let (root, elsewhere) = (folder_of(&["a/1.png", "a/2.png"]), folder_of(&["3.png"]));
    let links =
        [(elsewhere.path(), "b"), (Path::new(".."), "a/up"), (Path::new("gone"), "a/4.png")];
    for (target, link) in links {
        std::os::unix::fs::symlink(target, root.path().join(link)).unwrap();
    }
    let found = Folders::scan(root.path()).unwrap();
    assert_eq!([found.classes.len(), found.train.len(), found.strays.len()], [2, 2, 2]);
}

#[test]
fn a_folder_with_nothing_to_learn_is_explained() {
    for names in [&[][..], &["1.png", "2.png"], &["a/1.png", "a/2.png"], &["a/1.png", "b/1.png"]] {
        let error = Folders::scan(folder_of(names).path()).unwrap_err().to_string();
        assert!(error.contains("two or more classes"), "{error}");
    }
    let error = Folders::scan(&folder_of(&[]).path().join("absent")).unwrap_err().to_string();
    assert!(error.contains("cannot list") && error.contains("absent"), "{error}");
}

#[test]
fn any_size_and_kind_of_colour_becomes_a_square_of_red_green_and_blue() {
    let pictures: [(DynamicImage, _); 5] = [
        (RgbImage::from_pixel(1, 1, Rgb([1, 2, 3])).into(), [1, 2, 3]),
        (GrayImage::from_pixel(300, 7, Luma([9])).into(), [9; 3]),
        (ImageBuffer::from_pixel(5, 40, Luma([0x8080_u16])).into(), [0x80; 3]),
        (RgbaImage::from_pixel(4, 4, Rgba([0, 0, 0, 0])).into(), [255; 3]),
        (RgbaImage::from_pixel(4, 4, Rgba([10, 20, 30, 255])).into(), [10, 20, 30]),
    ];
    for (picture, colour) in pictures {
        assert_eq!(load(|path| picture.save(path).unwrap()), colour.repeat(4));
    }
}

#[test]
fn a_photograph_is_turned_as_its_exif_says() {
    let left_is_white = GrayImage::from_fn(32, 32, |x, _| Luma([if x < 16 { 255 } else { 0 }]));
    let pixels = load(|path| {
        let mut encoder = JpegEncoder::new(fs::File::create(path).unwrap());
        // One entry: the orientation is 6, a quarter turn clockwise.
        let exif = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
        encoder.set_exif_metadata(exif.into()).unwrap();
        left_is_white.write_with_encoder(encoder).unwrap();
    });
    let is_bright = Vec::from_iter(pixels.iter().step_by(3).map(|&red| red > 128));
    assert_eq!(is_bright, [true, true, false, false]);
}

#[test]
fn a_damaged_picture_is_named_once_and_the_rest_keep_their_order() {
    let root = folder_of(&["empty.jpg"]);
    let samples = samples(&root, &["1.png", "empty.jpg", "2.png", "cut.png", "gone.png", "3.png"]);
    for (level, index) in [(1, 0), (2, 2), (0, 3), (3, 5)] {
        let picture = GrayImage::from_pixel(8, 8, Luma([level]));
        picture.save_with_format(&samples[index].path, ImageFormat::Png).unwrap();
    }
    fs::write(&samples[3].path, &fs::read(&samples[3].path).unwrap()[..45]).unwrap();

    let mut warnings = Vec::new();
    let mut loader = Loader::new(1, 2, |error| warnings.push(error.to_string()));
    for _epoch in 0..2 {
        let mut batches = Vec::new();
        let outcome = loader.run(&samples, |batch| {
            let names = Vec::from_iter(batch.samples.iter().map(|sample| name(&sample.path)));
            batches.push(format!("{names:?} {:?}", batch.pixels));
            Ok(())
        });
        outcome.unwrap();
        assert_eq!(batches, [r#"["1.png", "2.png"] [1, 1, 1, 2, 2, 2]"#, r#"["3.png"] [3, 3, 3]"#]);
    }
    let many = vec![samples[0].clone(); 2000];
    assert_eq!(loader.run(&many, |_| bail!("stop")).unwrap_err().to_string(), "stop");
    assert_eq!(warnings.len(), 3);
    for (warning, file) in warnings.iter().zip(["empty.jpg", "cut.png", "gone.png"]) {
        assert!(warning.contains(file), "{warning}");
    }
}
