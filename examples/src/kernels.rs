//! Safe calls for the kernels that `build.rs` compiled. The examples have no other `unsafe`.
//!
//! `saxpy.cu` is linked as a static library and launches itself. `normalize.cu` is a fatbin, which
//! the driver loads and [`Cudnn::kernel`] launches, so that it can be part of a recorded graph.

use std::ffi::{CStr, c_char};

use anyhow::{Context, Result, bail, ensure};
use cudnn_safe::cudarc::driver::{
    CudaFunction, CudaSlice, DevicePtr, DevicePtrMut, LaunchConfig,
    sys::{CUdeviceptr, CUstream},
};
use cudnn_safe::cudarc::nvrtc::Ptx;
use cudnn_safe::{Cudnn, Tensor};

const NORMALIZE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/normalize.fatbin"));

unsafe extern "C" {
    fn launch_saxpy(
        n: u32,
        a: f32,
        x: CUdeviceptr,
        y: CUdeviceptr,
        stream: CUstream,
    ) -> *const c_char;
}

/// Queues `y = a · x + y`.
pub fn saxpy(gpu: &Cudnn, a: f32, x: &Tensor<f32>, y: &mut Tensor<f32>) -> Result<()> {
    ensure!(x.desc() == y.desc(), "{x:?} and {y:?} differ in shape");
    let (n, stream) = (count(x.desc().len())?, gpu.stream());
    // The CUDA runtime launches in the thread's current context.
    stream.context().bind_to_thread()?;
    let (x, _reading) = x.device_ptr(stream);
    let (y, _writing) = y.device_ptr_mut(stream);
    // SAFETY: the declaration matches saxpy.cu, whose kernel touches `n` floats of each tensor.
    let failure = unsafe { launch_saxpy(n, a, x, y, stream.cu_stream()) };
    if !failure.is_null() {
        // SAFETY: what is not null is one of the runtime's static C strings.
        bail!("saxpy was not launched: {}", unsafe { CStr::from_ptr(failure) }.to_string_lossy());
    }
    Ok(())
}

/// Turns a picture's bytes into values from −1 to 1.
#[derive(Debug)]
pub struct Normalize(CudaFunction);

impl Normalize {
    /// Loads the kernel.
    pub fn new(gpu: &Cudnn) -> Result<Self> {
        load(gpu, NORMALIZE, "normalize").map(Self)
    }

    /// Writes one value for each byte.
    pub fn run(&self, gpu: &Cudnn, bytes: &CudaSlice<u8>, values: &mut Tensor<f32>) -> Result<()> {
        ensure!(bytes.len() == values.desc().len(), "{} bytes do not fit {values:?}", bytes.len());
        let n = count(bytes.len())?;
        let (address, _reading) = bytes.device_ptr(gpu.stream());
        let launch = gpu.kernel(&self.0).value(n).value(address).output(values);
        // SAFETY: the arguments are normalize.cu's, and it touches `n` elements of each buffer.
        // The guard orders the launch with other uses of `bytes`.
        Ok(unsafe { launch.launch(one_thread_each(n)) }?)
    }
}

fn load(gpu: &Cudnn, fatbin: &[u8], name: &str) -> Result<CudaFunction> {
    let module = gpu.stream().context().load_module(Ptx::from_binary(fatbin.to_vec()));
    module.and_then(|module| module.load_function(name)).with_context(|| {
        format!("cannot load the kernel {name}; was it built for this GPU (see CUDA_ARCHS)?")
    })
}

/// A number of elements that the kernels' `unsigned` indices can count without wrapping.
fn count(elements: usize) -> Result<u32> {
    ensure!((1..1 << 31).contains(&elements), "a kernel cannot take {elements} elements");
    Ok(elements as u32)
}

fn one_thread_each(elements: u32) -> LaunchConfig {
    const THREADS: u32 = 256;
    LaunchConfig {
        grid_dim: (elements.div_ceil(THREADS), 1, 1),
        block_dim: (THREADS, 1, 1),
        shared_mem_bytes: 0,
    }
}
