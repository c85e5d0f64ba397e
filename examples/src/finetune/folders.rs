//! Finds the pictures in a folder that has a folder for each class.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::{DirEntry, WalkDir};

const EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "jpe", "jfif"];

/// One picture in so many of each class is kept out of training, to test on.
const HELD_OUT: usize = 5;

/// A picture's file, and the number of its class.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The file.
    pub path: PathBuf,
    /// Its index among the classes.
    pub label: usize,
}

/// The pictures under a folder, by their names' endings.
#[derive(Debug, Default)]
pub struct Folders {
    /// The names of the folders that hold pictures, in order.
    pub classes: Vec<String>,
    /// The pictures to learn from.
    pub train: Vec<Sample>,
    /// The second picture of each class, and every fifth from there.
    pub test: Vec<Sample>,
    /// The files that are no pictures of a class, and what cannot be listed. Hidden ones are not named.
    pub strays: Vec<PathBuf>,
}

impl Folders {
    /// Lists `root`. A class's folder may have more folders within it, and links are followed.
    pub fn scan(root: &Path) -> Result<Self> {
        root.read_dir().with_context(|| format!("cannot list {}", root.display()))?;
        let (mut found, mut classes) = (Self::default(), BTreeMap::<_, Vec<_>>::new());
        let walk = WalkDir::new(root).min_depth(1).follow_links(true).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(|entry| !is_hidden(entry)) {
            match entry {
                Ok(entry) if entry.file_type().is_dir() => {}
                Ok(entry) if entry.depth() > 1 && is_picture(&entry) => {
                    let class = entry.path().ancestors().nth(entry.depth() - 1);
                    let class = class.and_then(Path::file_name).unwrap_or_default();
                    classes.entry(class.to_owned()).or_default().push(entry.into_path());
                }
                Ok(entry) => found.strays.push(entry.into_path()),
                Err(error) => found.strays.extend(error.path().map(Path::to_owned)),
            }
        }
        for (label, (class, paths)) in classes.into_iter().enumerate() {
            found.classes.push(class.to_string_lossy().into());
            for (index, path) in paths.into_iter().enumerate() {
                let set = if index % HELD_OUT == 1 { &mut found.test } else { &mut found.train };
                set.push(Sample { path, label });
            }
        }
        ensure!(
            found.classes.len() > 1 && !found.test.is_empty(),
            "{} has too few pictures, in the folders {:?}\n  fix: give it a folder of several PNG \
             or JPEG files for each of two or more classes",
            root.display(),
            found.classes
        );
        Ok(found)
    }
}

/// What file managers and archivers leave behind, such as `._cat.jpg` and thumbnails.
fn is_hidden(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    name.starts_with('.') || ["__MACOSX", "@eaDir"].contains(&&*name)
}

/// Reading a pipe or a device might never end, so it must be a plain file.
fn is_picture(entry: &DirEntry) -> bool {
    let ending = entry.path().extension().unwrap_or_default();
    entry.file_type().is_file() && EXTENSIONS.iter().any(|known| ending.eq_ignore_ascii_case(known))
}
