//! One of our kernels, loaded, with its arguments.

use std::{ffi::c_void, fmt, ptr, sync::Arc};

use cuda_locate::Version;
use cudarc::driver::{CudaFunction, CudaStream, result, sys};

use crate::{
    backend::{Stream, bindings::Bindings},
    error::{Error, ErrorKind, Result},
    ir::{ArgumentValue, KernelCall, LaunchShape, Location, Scalar},
};

/// The 4 KiB of parameters that every GPU takes.
const MAX_WORDS: usize = 512;

/// The dynamic shared memory that a kernel may have without asking.
const DEFAULT_SHARED_BYTES: usize = 48 << 10;

pub(in crate::backend) struct Kernel {
    function: Arc<CudaFunction>,
    name: String,
    shape: LaunchShape,
    words: Vec<Word>,
    /// Whether it may start before the kernel ahead of it has ended: a programmatic dependent launch.
    starts_early: bool,
}

/// 64 bits of a kernel's struct.
enum Word {
    Bits(u64),
    Address(Location),
    Scalar(Scalar),
}

impl Kernel {
    /// `load` gives the function that is compiled from `call`.
    pub(super) fn new(
        stream: &Stream,
        call: &KernelCall,
        load: impl FnOnce() -> Result<Arc<CudaFunction>>,
    ) -> Result<Self> {
        let mut words = Vec::new();
        for &(_, value) in call.arguments.iter() {
            match value {
                ArgumentValue::Pointer(_, buffer) => words.push(Word::Address(buffer.location)),
                ArgumentValue::Integer(value) => words.push(Word::Bits(value as u64)),
                ArgumentValue::Real(value) => words.push(Word::Bits(value.to_bits())),
                ArgumentValue::Scalar(name) => words.push(Word::Scalar(name)),
                ArgumentValue::Divisor(divisor) => {
                    let (magic, shift) = reciprocal(divisor);
                    let reciprocal = u64::from(shift) << 32 | u64::from(magic);
                    words.extend([divisor as u64, reciprocal].map(Word::Bits));
                }
            }
        }
        if words.len() > MAX_WORDS {
            let message = format!("the arguments of {call} are over CUDA's limit of 4 KiB");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        let function = load()?;
        if call.shape.dynamic_shared_bytes > DEFAULT_SHARED_BYTES {
            allow_shared_memory(stream, &function)?;
        }
        // A graph keeps such launches only from CUDA 12.3 on.
        let starts_early = stream.properties().architecture >= 90
            && stream.platform().driver >= Version::new(12, 3, 0);
        Ok(Self { function, name: call.to_string(), shape: call.shape, words, starts_early })
    }

    /// # Safety
    /// `bindings` holds the call's tensors until it is done.
    pub(in crate::backend) unsafe fn launch(
        &self,
        stream: &CudaStream,
        bindings: Bindings,
    ) -> Result<()> {
        let mut fields = [0_u64; MAX_WORDS];
        for (field, word) in fields.iter_mut().zip(&self.words) {
            *field = match *word {
                Word::Bits(bits) => bits,
                Word::Address(location) => bindings.address(location),
                Word::Scalar(name) => bindings.scalars.get(name).to_bits(),
            };
        }
        // The driver refuses a size that is too large, so saturating cannot drop work.
        let size = |size: usize| size.try_into().unwrap_or(u32::MAX);
        let LaunchShape { grid, block, cluster, dynamic_shared_bytes, .. } = self.shape;
        let (grid, block, shared) = (grid.map(size), block.map(size), size(dynamic_shared_bytes));
        let (function, stream) = (self.function.cu_function(), stream.cu_stream());
        let mut parameters = [fields.as_mut_ptr().cast::<c_void>()];
        if cluster == 1 && !self.starts_early {
            // SAFETY: the one parameter is the kernel's struct, whose fields were checked against
            // the arguments when it compiled.
            return Ok(unsafe {
                result::launch_kernel(
                    function,
                    grid.into(),
                    block.into(),
                    shared,
                    stream,
                    &mut parameters,
                )
            }?);
        }
        let mut attributes = attributes(self.starts_early, size(cluster));
        let config = sys::CUlaunchConfig {
            gridDimX: grid[0],
            gridDimY: grid[1],
            gridDimZ: grid[2],
            blockDimX: block[0],
            blockDimY: block[1],
            blockDimZ: block[2],
            sharedMemBytes: shared,
            hStream: stream,
            attrs: attributes.as_mut_ptr(),
            numAttrs: if cluster > 1 { 2 } else { 1 },
        };
        // SAFETY: as above. A kernel that starts early waits for its inputs, in `prelude.cuh`.
        Ok(unsafe {
            sys::cuLaunchKernelEx(&config, function, parameters.as_mut_ptr(), ptr::null_mut())
        }
        .result()?)
    }
}

/// Lets `function` have more dynamic shared memory than the default. Other programs may use it with
/// other amounts, so it gets all that the GPU allows.
fn allow_shared_memory(stream: &Stream, function: &CudaFunction) -> Result<()> {
    let most = sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
    let bytes = stream.cuda().context().attribute(most)? - function.shared_size_bytes()?;
    let limit = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    Ok(function.set_attribute(limit, bytes)?)
}

fn attributes(starts_early: bool, cluster: u32) -> [sys::CUlaunchAttribute; 2] {
    use sys::CUlaunchAttributeID::*;

    let blank = |id| sys::CUlaunchAttribute {
        id,
        pad: [0; 4],
        value: sys::CUlaunchAttributeValue { pad: [0; 64] },
    };
    let mut early = blank(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
    early.value.programmaticStreamSerializationAllowed = starts_early.into();
    let mut clustered = blank(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
    (clustered.value.clusterDim.x, clustered.value.clusterDim.y, clustered.value.clusterDim.z) =
        (cluster, 1, 1);
    [early, clustered]
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

/// `(magic, shift)` such that `n / divisor == ((n * magic >> 32) + n) >> shift` for `n` below 2³¹.
fn reciprocal(divisor: usize) -> (u32, u32) {
    let divisor = divisor.clamp(1, 1 << 31) as u64;
    let power = divisor.next_power_of_two();
    ((((power - divisor) << 32) / divisor + 1) as u32, power.trailing_zeros())
}

#[cfg(test)]
mod tests {
    use super::reciprocal;

    #[test]
    fn a_reciprocal_divides_exactly_up_to_the_largest_index() {
        let last = i32::MAX as u64;
        for divisor in (1..2000).chain([65_535, 65_537, (1 << 30) + 1, last]) {
            let (magic, shift) = reciprocal(divisor as usize);
            let top = last / divisor * divisor;
            for n in [0, 1, divisor - 1, divisor, top - 1, top, last] {
                assert_eq!(
                    (((n * u64::from(magic)) >> 32) + n) >> shift,
                    n / divisor,
                    "{n} / {divisor}"
                );
            }
        }
    }
}
