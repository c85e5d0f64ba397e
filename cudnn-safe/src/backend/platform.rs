//! The releases and the GPU that decide which of cuDNN's faults a process can meet.

use cuda_locate::Version;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Platform {
    pub(crate) cudnn: Version,
    /// The newest CUDA that the driver has.
    pub(crate) driver: Version,
    /// The cuBLASLt that some of cuDNN's engines call.
    pub(crate) cublas: Option<Version>,
    /// The GPU's own compute capability, such as 90.
    pub(crate) architecture: u32,
}

/// Asks the cuBLASLt for CUDA `major`, which cuDNN's loader has loaded, for its release.
pub(super) fn cublas_version(major: u32) -> Option<Version> {
    let name = match cfg!(windows) {
        true => format!("cublasLt64_{major}.dll"),
        false => format!("libcublasLt.so.{major}"),
    };
    // SAFETY: cuDNN opens the library by this very name, and the type is that of cublasLt.h.
    let number = unsafe {
        let library = libloading::Library::new(name).ok()?;
        library.get::<unsafe extern "C" fn() -> usize>("cublasLtGetVersion").ok()?()
    };
    let number = u32::try_from(number).ok()?;
    Some(Version::new(number / 10_000, number / 100 % 100, number % 100))
}

#[cfg(all(test, feature = "installed"))]
mod tests {
    use super::*;

    #[test]
    fn the_cublas_beside_cudnn_tells_its_release() {
        let cudnn = cudnn_sys::Library::load().unwrap();
        // SAFETY: it takes no arguments.
        let major = unsafe { cudnn.cudnnGetCudartVersion() }.unwrap() as u32 / 1000;
        assert_eq!(cublas_version(major).map(Version::major), Some(major));
        assert_eq!(cublas_version(99), None);
    }
}
