//! What this crate uses of `nccl.h`, from the NCCL that cuda-locate finds on first use.

use std::{
    ffi::{CStr, c_char, c_int, c_uint, c_void},
    path::Path,
    ptr,
    sync::OnceLock,
};

use cuda_locate::Locator;
use cudarc::driver::sys::{CUdeviceptr, CUstream};

use crate::error::{Error, ErrorKind, Result};

pub(super) type Status = c_int;

const SUCCESS: Status = 0;
pub(super) const IN_PROGRESS: Status = 7;
pub(super) const FLOAT32: c_int = 7;
pub(super) const FLOAT64: c_int = 8;
pub(super) const SUM: c_int = 0;

/// `ncclComm_t`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Comm(pub(super) *mut c_void);

// SAFETY: any thread may use a communicator, one at a time.
unsafe impl Send for Comm {}

/// `ncclUniqueId`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct UniqueId(pub(super) [u8; 128]);

/// `ncclConfig_t` as NCCL 2.17 has it. A later NCCL goes by its size and its version.
#[repr(C)]
pub(super) struct Config {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking: c_int,
    cluster_and_block_counts: [c_int; 3],
    net_name: *const c_char,
}

impl Config {
    /// No call then waits for another rank, so that each wait can have a limit.
    pub(super) const NON_BLOCKING: Self = Self {
        size: size_of::<Self>(),
        magic: 0xcafe_beef,
        version: 21700,
        blocking: 0,
        // This leaves a setting to NCCL.
        cluster_and_block_counts: [c_int::MIN; 3],
        net_name: ptr::null(),
    };
}

/// From, to, the number of elements, their type, and the reduction or the root.
type Collective =
    unsafe extern "C" fn(CUdeviceptr, CUdeviceptr, usize, c_int, c_int, Comm, CUstream) -> Status;

pub(super) struct Nccl {
    pub(super) get_unique_id: unsafe extern "C" fn(*mut UniqueId) -> Status,
    pub(super) init: unsafe extern "C" fn(*mut Comm, c_int, UniqueId, c_int, *mut Config) -> Status,
    pub(super) get_async_error: unsafe extern "C" fn(Comm, *mut Status) -> Status,
    pub(super) all_reduce: Collective,
    pub(super) broadcast: Collective,
    pub(super) abort: unsafe extern "C" fn(Comm) -> Status,
    pub(super) destroy: unsafe extern "C" fn(Comm) -> Status,
    get_error_string: unsafe extern "C" fn(Status) -> *const c_char,
    _library: libloading::Library,
}

impl Nccl {
    pub(super) fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Nccl>> = OnceLock::new();
        let loaded = LOADED.get_or_init(|| {
            let found = Locator::new().nccl(">=2.18").locate_nccl_at_run_time();
            let found = found.map_err(|error| Error::new(ErrorKind::Install, error))?;
            log::debug!("loading NCCL {} from {}", found.version(), found.library().display());
            // SAFETY: the locator has checked that this file is NCCL.
            unsafe { Self::load(found.library()) }.map_err(|error| {
                let cause = std::error::Error::source(&error).unwrap_or(&error);
                let fix = "run `cuda-locate doctor`";
                Error::new(ErrorKind::Install, format_args!("loading NCCL: {cause}\n  fix: {fix}"))
            })
        });
        loaded.as_ref().map_err(Error::clone)
    }

    /// # Safety
    /// `path` is NCCL.
    unsafe fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: the types are those of nccl.h, and the functions are kept with their library.
        unsafe {
            let library = libloading::Library::new(path)?;
            Ok(Self {
                get_unique_id: *library.get("ncclGetUniqueId")?,
                init: *library.get("ncclCommInitRankConfig")?,
                get_async_error: *library.get("ncclCommGetAsyncError")?,
                all_reduce: *library.get("ncclAllReduce")?,
                broadcast: *library.get("ncclBroadcast")?,
                abort: *library.get("ncclCommAbort")?,
                destroy: *library.get("ncclCommDestroy")?,
                get_error_string: *library.get("ncclGetErrorString")?,
                _library: library,
            })
        }
    }

    /// Work that is in progress has not failed.
    pub(super) fn check(&self, status: Status) -> Result<()> {
        if matches!(status, SUCCESS | IN_PROGRESS) {
            return Ok(());
        }
        // SAFETY: NCCL has a static string for any number.
        let text = unsafe { CStr::from_ptr((self.get_error_string)(status)) }.to_string_lossy();
        let fix = "see whether another rank has ended, and run with NCCL_DEBUG=WARN for the cause";
        Err(Error::new(ErrorKind::Device, format_args!("NCCL reported: {text}\n  fix: {fix}")))
    }
}
