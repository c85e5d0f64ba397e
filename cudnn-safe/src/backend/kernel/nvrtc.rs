//! Compiles our kernels with the NVRTC that came with cuDNN.
//!
//! cudarc's NVRTC bindings would search by bare name, and panic if that failed.

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    fmt,
    path::Path,
    ptr,
    sync::OnceLock,
};

use cudnn_sys::Library;

use crate::error::{Error, ErrorKind, Result};

const STANDARD: &CStr = c"-std=c++17";
/// Without it, NVRTC takes a generic lambda for a host function, and refuses it.
const ON_DEVICE: &CStr = c"-default-device";

type Program = *mut c_void;
type Texts = *const *const c_char;
/// A function that gives the size of a program's output, and one that copies it out.
type Output = (
    unsafe extern "C" fn(Program, *mut usize) -> c_int,
    unsafe extern "C" fn(Program, *mut u8) -> c_int,
);

pub(crate) struct Nvrtc {
    create: unsafe extern "C" fn(
        *mut Program,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> c_int,
    compile: unsafe extern "C" fn(Program, c_int, Texts) -> c_int,
    destroy: unsafe extern "C" fn(*mut Program) -> c_int,
    cubin: Output,
    ptx: Output,
    log: Output,
    architectures: Vec<u32>,
    version: [c_int; 2],
    _library: libloading::Library,
}

impl Nvrtc {
    pub(crate) fn get(cudnn: &Library) -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Nvrtc>> = OnceLock::new();
        let load = || {
            let path =
                cudnn.nvrtc_path().ok_or_else(|| unusable(&"it was not found beside cuDNN"))?;
            // SAFETY: cuDNN's loader has already loaded this file, as NVRTC.
            unsafe { Self::load(path) }
        };
        LOADED.get_or_init(load).as_ref().map_err(Error::clone)
    }

    /// # Safety
    /// `path` is NVRTC.
    pub(crate) unsafe fn load(path: &Path) -> Result<Self> {
        // SAFETY: the caller promises the same.
        unsafe { libloading::Library::new(path).and_then(|library| Self::bind(library)) }
            .map_err(|error| unusable(&error))
    }

    /// # Safety
    /// `library` is NVRTC.
    unsafe fn bind(library: libloading::Library) -> Result<Self, libloading::Error> {
        type List = unsafe extern "C" fn(*mut c_int) -> c_int;
        type Version = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        // SAFETY: the types are those of nvrtc.h, and the list has room for the count it gave.
        unsafe {
            let [mut major, mut minor] = [0; 2];
            library.get::<Version>("nvrtcVersion")?(&mut major, &mut minor);
            let mut count = 0;
            library.get::<List>("nvrtcGetNumSupportedArchs")?(&mut count);
            let mut architectures = vec![0_u32; count.try_into().unwrap_or(0)];
            library.get::<List>("nvrtcGetSupportedArchs")?(architectures.as_mut_ptr().cast());
            Ok(Self {
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                cubin: (*library.get("nvrtcGetCUBINSize")?, *library.get("nvrtcGetCUBIN")?),
                ptx: (*library.get("nvrtcGetPTXSize")?, *library.get("nvrtcGetPTX")?),
                log: (*library.get("nvrtcGetProgramLogSize")?, *library.get("nvrtcGetProgramLog")?),
                architectures,
                version: [major, minor],
                _library: library,
            })
        }
    }

    /// Machine code for `architecture`, which any driver of NVRTC's CUDA major loads. For a GPU
    /// that NVRTC does not know, it is PTX for the newest one before it.
    pub(crate) fn compile(&self, source: &str, architecture: u32) -> Result<Vec<u8>> {
        let known = self.architectures.iter().filter(|&&known| known <= architecture).max();
        let (target, output) = match known {
            // Only this target has Hopper's asynchronous tensor-core instructions.
            Some(90) if architecture == 90 => ("-arch=sm_90a".into(), self.cubin),
            Some(&known) if known == architecture => (format!("-arch=sm_{known}"), self.cubin),
            Some(older) => (format!("-arch=compute_{older}"), self.ptx),
            None => return Err(unusable(&format_args!("it is too new for sm_{architecture}"))),
        };
        let text =
            |text: &str| CString::new(text).map_err(|error| Error::new(ErrorKind::Device, error));
        let (source, target) = (text(source)?, text(&target)?);
        let options = [target.as_ptr(), STANDARD.as_ptr(), ON_DEVICE.as_ptr()];
        let (mut program, name, none) = (ptr::null_mut(), c"kernel.cu".as_ptr(), ptr::null());
        // SAFETY: the strings end in a zero and outlive the program, which is used only if it was
        // made, and is destroyed last.
        unsafe {
            if (self.create)(&mut program, source.as_ptr(), name, 0, none, none) != 0 {
                return Err(unusable(&"it cannot create a program"));
            }
            let compiled = (self.compile)(program, options.len() as c_int, options.as_ptr()) == 0;
            let result = compiled.then(|| read(program, output)).flatten().ok_or_else(|| {
                let log = read(program, self.log).unwrap_or_default();
                let log = String::from_utf8_lossy(&log);
                Error::new(
                    ErrorKind::Device,
                    format_args!("NVRTC failed: {}", log.trim_end_matches('\0')),
                )
            });
            (self.destroy)(&mut program);
            result
        }
    }
}

/// What compiled code depends on, besides its source and the GPU.
impl fmt::Display for Nvrtc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor] = self.version;
        write!(f, "NVRTC {major}.{minor} {STANDARD:?}")
    }
}

/// # Safety
/// `program` is alive.
unsafe fn read(program: Program, (size_of, copy): Output) -> Option<Vec<u8>> {
    let mut size = 0;
    // SAFETY: the buffer has the size that NVRTC asked for.
    unsafe {
        (size_of(program, &mut size) == 0).then_some(())?;
        let mut bytes = vec![0; size];
        (copy(program, bytes.as_mut_ptr()) == 0).then_some(bytes)
    }
}

fn unusable(reason: &dyn fmt::Display) -> Error {
    Error::new(
        ErrorKind::Install,
        format_args!(
            "NVRTC, which cuDNN 9 depends on, is unusable: {reason}\n  fix: cuda-locate install"
        ),
    )
}
