//! MNIST's IDX files, gzipped or not.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;

/// The width and height of an image.
pub const SIDE: usize = 28;

/// The number of digits to tell apart.
pub const CLASSES: usize = 10;

/// Far above MNIST's 47 MB, and a bound on what a false header can make us read.
const MAX_BYTES: usize = 1 << 30;

/// Labelled images of digits. There is at least one.
#[derive(Debug, PartialEq)]
pub struct Digits {
    pixels: Vec<u8>,
    labels: Vec<u8>,
}

impl Digits {
    /// Reads the set called `name`, which is `train` or `t10k`, from `folder`.
    pub fn read(folder: &Path, name: &str) -> Result<Self> {
        let images_path = find(folder, &format!("{name}-images"), 3)?;
        let labels_path = find(folder, &format!("{name}-labels"), 1)?;
        let pixels = read_idx(&images_path, &[SIDE, SIDE])?;
        let labels = read_idx(&labels_path, &[])?;
        let (images_path, labels_path) = (images_path.display(), labels_path.display());
        let images = pixels.len() / (SIDE * SIDE);
        ensure!(
            images == labels.len(),
            "{images_path} has {images} images, but {labels_path} has {} labels",
            labels.len()
        );
        if let Some(label) = labels.iter().find(|&&label| usize::from(label) >= CLASSES) {
            bail!("{labels_path} has the label {label}, which is no digit");
        }
        Ok(Self { pixels, labels })
    }

    /// The number of images.
    pub fn count(&self) -> usize {
        self.labels.len()
    }

    /// The pixels of all images, scaled so that MNIST's have mean 0 and variance 1.
    pub fn pixels(&self) -> Vec<f32> {
        self.pixels.iter().map(|&byte| (f32::from(byte) / 255.0 - 0.1307) / 0.3081).collect()
    }

    /// The digit that each image shows.
    pub fn labels(&self) -> Vec<i32> {
        self.labels.iter().map(|&label| label.into()).collect()
    }
}

/// Some archivers unpack `train-images-idx3-ubyte.gz` as `train-images.idx3-ubyte`.
fn find(folder: &Path, stem: &str, rank: usize) -> Result<PathBuf> {
    let name = format!("{stem}-idx{rank}-ubyte");
    [name.clone(), format!("{name}.gz"), format!("{stem}.idx{rank}-ubyte")]
        .into_iter()
        .map(|name| folder.join(name))
        .find(|path| path.is_file())
        .with_context(|| format!("{} has neither {name} nor {name}.gz", folder.display()))
}

/// The bytes of a list whose items have the dimensions `item`.
fn read_idx(path: &Path, item: &[usize]) -> Result<Vec<u8>> {
    let read = || {
        let mut file = BufReader::new(File::open(path)?);
        if file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
            parse_idx(MultiGzDecoder::new(file), item)
        } else {
            parse_idx(file, item)
        }
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn parse_idx(mut source: impl Read, item: &[usize]) -> Result<Vec<u8>> {
    const UNSIGNED_BYTES: usize = 0x800;
    let mut word = || {
        let mut bytes = [0; 4];
        source.read_exact(&mut bytes).context("its header is cut short or damaged")?;
        anyhow::Ok(u32::from_be_bytes(bytes) as usize)
    };
    let rank = item.len() + 1;
    ensure!(word()? == UNSIGNED_BYTES + rank, "it is no IDX file of bytes with rank {rank}");
    let count = word()?;
    let dims = item.iter().map(|_| word()).collect::<Result<Vec<_>>>()?;
    ensure!(dims == item, "its items are {dims:?}, but must be {item:?}");
    let length = count.saturating_mul(item.iter().product());
    ensure!((1..=MAX_BYTES).contains(&length), "its header claims {count} items");

    // Asking for one byte more finds trailing data, and makes gzip verify its checksum.
    let mut bytes = Vec::new();
    source.take(length as u64 + 1).read_to_end(&mut bytes).context("its data is damaged")?;
    ensure!(bytes.len() <= length, "it is longer than the {count} items that its header claims");
    ensure!(bytes.len() == length, "it is cut short: {} of {length} bytes are there", bytes.len());
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};

    use super::*;

    fn idx(header: &[u32], data: &[u8]) -> Vec<u8> {
        header.iter().flat_map(|word| word.to_be_bytes()).chain(data.iter().copied()).collect()
    }

    fn images() -> Vec<u8> {
        idx(&[0x803, 2, 28, 28], [[0; 784], [255; 784]].as_flattened())
    }

    fn labels() -> Vec<u8> {
        idx(&[0x801, 2], &[7, 9])
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    fn read(images: &[u8], labels: &[u8]) -> Result<Digits> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("train-images-idx3-ubyte"), images).unwrap();
        fs::write(folder.path().join("train-labels-idx1-ubyte.gz"), labels).unwrap();
        Digits::read(folder.path(), "train")
    }

    #[test]
    fn gzip_is_told_by_the_contents_and_not_by_the_name() {
        let plain = read(&images(), &labels()).unwrap();
        assert_eq!(plain, read(&gzip(&images()), &gzip(&labels())).unwrap());
        assert_eq!(plain.count(), 2);
    }

    #[test]
    fn images_are_normalised_and_keep_their_labels() {
        let digits = read(&images(), &labels()).unwrap();
        let pixels = digits.pixels();
        assert_eq!((digits.labels(), pixels.len()), (vec![7, 9], 2 * 784));
        assert!((pixels[783] + 0.4242).abs() < 1e-4 && (pixels[784] - 2.8215).abs() < 1e-4);
    }

    #[test]
    fn each_fault_is_explained_with_the_name_of_its_file() {
        let cases = [
            (vec![], labels(), "header is cut short"),
            (labels(), labels(), "no IDX file of bytes with rank 3"),
            (b"<!DOCTYPE html>".to_vec(), labels(), "no IDX file"),
            (idx(&[0x803, 2, 32, 32], &[]), labels(), "[32, 32], but must be [28, 28]"),
            (idx(&[0x803, 0, 28, 28], &[]), labels(), "claims 0 items"),
            (idx(&[0x803, u32::MAX, 28, 28], &[]), labels(), "claims 4294967295 items"),
            (images()[..1000].to_vec(), labels(), "984 of 1568 bytes"),
            (images(), idx(&[0x801, 2], &[1, 2, 3]), "longer than the 2 items"),
            (images(), idx(&[0x801, 3], &[1, 2, 3]), "has 3 labels"),
            (images(), idx(&[0x801, 2], &[1, 10]), "label 10"),
        ];
        for (images, labels, reason) in cases {
            let error = format!("{:#}", read(&images, &labels).unwrap_err());
            assert!(error.contains(reason) && error.contains("-ubyte"), "{error}");
        }
    }

    #[test]
    fn a_gzip_file_that_is_cut_or_altered_never_gives_other_data() {
        let (whole, expected) = (gzip(&images()), read(&images(), &labels()).unwrap());
        for place in 0..whole.len() {
            assert!(read(&whole[..place], &labels()).is_err(), "cut at {place}");
            let mut altered = whole.clone();
            altered[place] ^= 0x10;
            assert!(read(&altered, &labels()).ok().is_none_or(|digits| digits == expected));
        }
    }

    #[test]
    fn a_missing_file_is_named() {
        let error = Digits::read(tempfile::tempdir().unwrap().path(), "t10k").unwrap_err();
        assert!(error.to_string().contains("neither t10k-images-idx3-ubyte nor"), "{error}");
    }
}
