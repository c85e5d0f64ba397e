//! The seam between the search and the machine: variables, files, tools and the driver.

mod deadline;
mod driver;
mod host;
mod loader;
#[cfg(feature = "build")]
mod package;
mod tool;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use driver::{DRIVER_PROBE, STUB_LIBRARY, serve_driver_probe};
pub(crate) use host::Host;
pub(crate) use loader::open_library;

use crate::parse::binary::File;
use crate::{Gpu, Platform};

/// The most that a tool may print.
const OUTPUT_LIMIT: usize = 4 << 20;

/// All that a search may do. Paths are followed through links.
pub(crate) trait Machine {
    fn platform(&self) -> Platform;
    fn variable(&self, name: &str) -> Option<OsString>;
    fn variable_names(&self) -> Vec<String>;
    fn current_folder(&self) -> Option<PathBuf>;
    fn executable(&self) -> Option<PathBuf>;
    /// The shared libraries in this process.
    fn loaded_libraries(&self) -> Vec<PathBuf>;
    /// Whether this program is linked to Linux's driver, and so never opens it by another name.
    fn links_driver(&self) -> bool;

    fn kind(&self, path: &Path) -> Option<Kind>;
    /// The names in a folder, in any order.
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// The path with every link resolved.
    fn resolve(&self, path: &Path) -> Option<PathBuf>;
    /// Whether resolving the path is sure to leave its last name as it is.
    fn is_plain(&self, path: &Path) -> bool;
    /// Whether this process is refused reading or writing of a device that exists.
    fn is_denied(&self, device: &Path) -> bool;
    /// Opens a regular file, never a pipe or a device.
    fn open(&self, file: &Path) -> io::Result<Box<dyn File>>;

    fn run(&self, call: &Call<'_>) -> Result<Output, Failure>;
    /// What pkg-config says of a package.
    #[cfg(feature = "build")]
    fn package(&self, name: &str, time_limit: Duration) -> Result<Package, Failure>;
    /// Loads a driver library and questions it: in a child, given a program that serves probes.
    fn driver(&self, library: &Path, prober: Option<&Path>) -> Result<DriverAnswer, DriverFailure>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    File { length: u64 },
    Folder,
}

/// A question to a tool.
pub(crate) struct Call<'a> {
    pub(crate) program: &'a Path,
    pub(crate) arguments: &'a [OsString],
    pub(crate) variables: &'a [(String, OsString)],
    pub(crate) time_limit: Duration,
}

#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub(crate) success: bool,
    /// Standard output, then standard error.
    pub(crate) text: String,
}

/// The folders in a pkg-config package's flags.
#[derive(Clone, Debug)]
pub(crate) struct Package {
    pub(crate) include_dirs: Vec<PathBuf>,
    pub(crate) lib_dirs: Vec<PathBuf>,
}

/// Why a tool gave no output. It displays as the end of a sentence about the tool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    NotStarted(String),
    TimedOut(Duration),
    Flooded,
}

/// How the account of a [`Failure::TimedOut`] begins, which may have come from another process.
pub(crate) const TIMED_OUT: &str = "gave no answer in";

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NotStarted(cause) => write!(f, "cannot be started: {cause}"),
            Self::TimedOut(limit) => write!(f, "{TIMED_OUT} {} s", limit.as_secs()),
            Self::Flooded => write!(f, "printed more than {} MiB", OUTPUT_LIMIT >> 20),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct DriverAnswer {
    /// The file that the loader took.
    pub(crate) file: PathBuf,
    /// What `cuInit` returned.
    pub(crate) status: i32,
    /// What `cuDriverGetVersion` gave, or 0.
    pub(crate) version: u32,
    pub(crate) gpus: Vec<Gpu>,
}

#[derive(Clone, Debug)]
pub(crate) enum DriverFailure {
    /// With the loader's reason.
    NotLoaded(String),
    /// It crashed, hung, or is no driver.
    NoAnswer(String),
}
