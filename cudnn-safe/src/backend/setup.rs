//! The driver, a GPU and cuDNN, checked against each other.

use std::{fmt, sync::OnceLock};

use cuda_locate::{Driver, Gpu, Version};
use cudnn_sys::{Library, MissingFunction};

use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, Copy)]
pub(super) struct Setup {
    pub(super) driver: &'static Driver,
    pub(super) gpu: &'static Gpu,
    pub(super) library: &'static Library,
    /// The CUDA that cuDNN was built with.
    pub(super) cuda: Version,
}

impl Setup {
    /// Loads cuDNN, and checks that it can run on GPU number `ordinal`.
    pub(super) fn check(ordinal: usize) -> Result<Self> {
        let driver = driver()?;
        let gpu = driver.gpus().get(ordinal).ok_or_else(|| no_such_gpu(driver, ordinal))?;
        let library = Library::load().map_err(|error| Error::new(ErrorKind::Install, error))?;
        // SAFETY: it takes no arguments.
        let number = unsafe { library.cudnnGetCudartVersion() }.map_err(missing_function)? as u32;
        let cuda = Version::new(number / 1000, number % 1000 / 10, 0);
        let fit = driver.check(gpu, library.version(), cuda);
        fit.map_err(|error| Error::new(ErrorKind::Install, error))?;
        Ok(Self { driver, gpu, library, cuda })
    }
}

/// Part of the key of every stored plan.
impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { driver, gpu, library, cuda } = self;
        write!(f, "cuDNN {} for CUDA {cuda}, ", library.version())?;
        write!(f, "driver for CUDA {}, ", driver.cuda_version())?;
        write!(f, "{}, sm_{}", gpu.name(), gpu.architecture())
    }
}

pub(super) fn missing_function(function: MissingFunction) -> Error {
    Error::new(ErrorKind::Install, function)
}

/// A driver that has started never changes its answer, and asking it takes a thread.
fn driver() -> Result<&'static Driver> {
    static STARTED: OnceLock<Driver> = OnceLock::new();
    if let Some(driver) = STARTED.get() {
        return Ok(driver);
    }
    let driver = Driver::probe().map_err(|error| Error::new(ErrorKind::NoGpu, error))?;
    Ok(STARTED.get_or_init(|| driver))
}

fn no_such_gpu(driver: &Driver, ordinal: usize) -> Error {
    let list = driver.gpus().iter().enumerate().map(|(i, gpu)| format!("{i} ({})", gpu.name()));
    let list = list.collect::<Vec<_>>().join(", ");
    let fix = format!("use one of {list}, or check CUDA_VISIBLE_DEVICES");
    Error::new(ErrorKind::NoGpu, format_args!("there is no GPU {ordinal}\n  fix: {fix}"))
}
