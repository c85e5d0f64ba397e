//! One stream of one GPU.

use std::{
    env,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use cudarc::driver::{CudaContext, CudaStream, sys};
use cudnn_sys::Library;

use super::{
    GuardedDrop, Platform,
    context::{clean_up, make_ready},
    device::Device,
    guard_bands::GuardBands,
    nccl::{Communicator, CommunicatorId},
    per_thread::{drain_at_thread_exit, is_per_thread},
    platform::cublas_version,
    setup::Setup,
};
use crate::{
    error::{Result, ensure, invalid},
    ir::DeviceProperties,
};

/// A CUDA stream with its device: what a handle needs without its lock. Dropping it waits for its
/// work.
pub(crate) struct Stream {
    cuda: GuardedDrop<Arc<CudaStream>>,
    pub(super) library: &'static Library,
    pub(super) device: Arc<Device>,
    /// The bytes of its allocations.
    pub(super) in_use: AtomicUsize,
    guard_bands: GuardBands,
    properties: DeviceProperties,
    platform: Platform,
    identity: String,
    communicator: OnceLock<Communicator>,
}

impl Stream {
    pub(crate) fn open(ordinal: usize) -> Result<Arc<Self>> {
        // cudarc panics without a driver, so everything is checked before it is first called.
        let setup = Setup::check(ordinal)?;
        let context = CudaContext::new(ordinal)?;
        // While it tracks events, cudarc makes a context's first stream by waiting for the whole
        // device. That would stall this thread, and spoil any capture in another.
        // SAFETY: the context is not shared yet, and has no buffer to lose track of.
        let stream = unsafe {
            context.disable_event_tracking();
            let stream = context.new_stream();
            context.enable_event_tracking();
            stream
        };
        Self::new(stream?, setup)
    }

    pub(crate) fn adopt(stream: Arc<CudaStream>) -> Result<Arc<Self>> {
        let context = stream.context();
        match (is_per_thread(&stream), context.is_primary()) {
            // A stream from the application's `CudaContext` would have it track all its buffers.
            (true, true) => Self::open(context.ordinal()),
            (true, false) => Self::adopt(context.new_stream()?),
            (false, _) => {
                Setup::check(context.ordinal()).and_then(|setup| Self::new(stream, setup))
            }
        }
    }

    fn new(stream: Arc<CudaStream>, setup: Setup) -> Result<Arc<Self>> {
        make_ready(&stream)?;
        let (context, library) = (stream.context(), setup.library);
        let processors =
            context.attribute(sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let identity = format!("{setup}, {processors} SMs");
        let platform = Platform {
            cudnn: library.version(),
            driver: setup.driver.cuda_version(),
            cublas: cublas_version(setup.cuda.major()),
            architecture: setup.gpu.architecture(),
        };
        let architecture = platform.architecture.min(architecture_cap()?);
        Ok(Arc::new(Self {
            device: Device::of(context)?,
            in_use: AtomicUsize::new(0),
            cuda: GuardedDrop::new(stream),
            library,
            guard_bands: GuardBands::default(),
            properties: DeviceProperties { architecture, multiprocessors: processors as usize },
            platform,
            identity,
            communicator: OnceLock::new(),
        }))
    }

    pub(crate) fn cuda(&self) -> &Arc<CudaStream> {
        &self.cuda
    }

    /// Whether all the work on it is done.
    pub(super) fn is_idle(&self) -> bool {
        // SAFETY: the stream is alive.
        unsafe { sys::cuStreamQuery(self.cuda().cu_stream()) }.result().is_ok()
    }

    pub(crate) fn properties(&self) -> DeviceProperties {
        self.properties
    }

    /// Everything about the machine that a stored plan depends on.
    pub(crate) fn identity(&self) -> &str {
        &self.identity
    }

    pub(crate) fn platform(&self) -> &Platform {
        &self.platform
    }

    pub(crate) fn guard_bands(&self) -> &GuardBands {
        &self.guard_bands
    }

    pub(crate) fn allocated_bytes(&self) -> usize {
        self.in_use.load(Ordering::Relaxed)
    }

    /// The stream is ready, and no other thread is joining it.
    pub(crate) fn join(
        &self,
        id: &CommunicatorId,
        place: (usize, usize),
        limit: Duration,
    ) -> Result<()> {
        ensure!(self.communicator().is_none(), "the handle has joined other ranks already");
        ensure!(
            !is_per_thread(&self.cuda),
            "the per-thread stream cannot keep collectives in order\n  fix: use `Cudnn::new`"
        );
        let _ = self.communicator.set(Communicator::new(id, place, limit)?);
        Ok(())
    }

    pub(crate) fn communicator(&self) -> Option<&Communicator> {
        self.communicator.get()
    }

    /// Fails once a collective has, since nothing that the stream computes after that is right.
    pub(crate) fn require_healthy(&self) -> Result<()> {
        self.communicator().map_or(Ok(()), Communicator::require_healthy)
    }

    /// See [`make_ready`].
    pub(super) fn make_ready(&self) -> Result<()> {
        make_ready(&self.cuda)
    }

    /// Waits for queued work before something that it may use is destroyed.
    pub(super) fn drain(&self) {
        clean_up(self.cuda.context(), || {
            self.make_ready()?;
            Ok(self.cuda.synchronize()?)
        });
    }

    /// Orders this stream after `home`, the stream of a buffer, and returns that if it is another.
    pub(super) fn wait_for(&self, home: &Arc<CudaStream>) -> Result<Option<Arc<CudaStream>>> {
        ensure!(
            home.context() == self.cuda.context(),
            "the buffer is of another CUDA context\n  fix: make the handle with `Cudnn::with_stream` \
             on a stream of the buffer's context"
        );
        self.make_ready()?;
        if home == self.cuda() {
            return Ok(None);
        }
        make_ready(home)?;
        drain_at_thread_exit(home);
        self.cuda.join(home)?;
        Ok(Some(Arc::clone(home)))
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        clean_up(self.cuda.context(), || self.device.pool.trim(&self.cuda));
    }
}

/// The compute capability of the older GPU whose paths a test wants run.
fn architecture_cap() -> Result<u32> {
    const VARIABLE: &str = "CUDNN_SAFE_TEST_ARCH";
    let cap = cfg!(feature = "testing").then(|| env::var(VARIABLE).ok()).flatten();
    cap.map_or(Ok(u32::MAX), |cap| cap.parse())
        .map_err(|error| invalid!("{VARIABLE} must be a number such as 61: {error}"))
}
