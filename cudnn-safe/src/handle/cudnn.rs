//! A stream with its cuDNN handle and its workspace, behind one lock.

use std::{
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use cuda_locate::Version;
use cudarc::driver::CudaStream;

use super::{Options, per_handle::Attachments};
use crate::{
    backend::{ExitGuard, GuardedDrop, Queue, Stream, close_before_destructors},
    error::Result,
    plan::Planner,
};

/// cuDNN on one stream of one GPU, with its workspace.
///
/// Operations are queued on the stream and return at once; [`download`](Self::download) and
/// [`synchronize`](Self::synchronize) wait for them. Clones are cheap, share everything but their
/// [`Options`], and may be used from any thread.
///
/// All handles of a GPU share their kernels, their plans and one pool of memory. So a handle is
/// cheap, and threads whose work should overlap each open their own.
#[derive(Clone)]
pub struct Cudnn {
    shared: Arc<Shared>,
    pub(crate) planner: Arc<Planner>,
    options: Options,
}

struct Shared {
    attachments: Arc<Attachments>,
    stream: Arc<Stream>,
    /// Its lock is held for one launch, and never while a program is planned.
    queue: GuardedDrop<Mutex<Queue>>,
}

/// The handle's queue, with the right to call the libraries.
pub(crate) struct Locked<'a> {
    pub(crate) queue: MutexGuard<'a, Queue>,
    _guard: ExitGuard,
}

impl Cudnn {
    /// Finds and loads cuDNN, and opens a new stream on GPU number `ordinal`.
    ///
    /// # Errors
    /// [`NoGpu`](crate::ErrorKind::NoGpu) or [`Install`](crate::ErrorKind::Install), with what is wrong and how
    /// to fix it.
    pub fn new(ordinal: usize) -> Result<Self> {
        Self::on(|| Stream::open(ordinal))
    }

    /// As [`new`](Self::new), on a stream that the application already has.
    ///
    /// The per-thread stream is a different stream in each thread, so for that one the handle opens
    /// a [stream](Self::stream) of its own. Its work on a [view](Self::view) of a buffer is still in
    /// order with the per-thread stream of the thread that calls.
    pub fn with_stream(stream: Arc<CudaStream>) -> Result<Self> {
        Self::on(|| Stream::adopt(stream))
    }

    /// The same handle with `options` in place of all its own. Tensors pass freely between the two.
    #[must_use]
    pub fn with_options(&self, options: Options) -> Self {
        Self { shared: Arc::clone(&self.shared), planner: Arc::clone(&self.planner), options }
    }

    /// The options in force.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The stream that all work is queued on.
    pub fn stream(&self) -> &Arc<CudaStream> {
        self.backend_stream().cuda()
    }

    /// The release of cuDNN that was loaded.
    pub fn cudnn_version(&self) -> Version {
        self.backend_stream().platform().cudnn
    }

    /// Waits until all queued work is done.
    pub fn synchronize(&self) -> Result<()> {
        let _guard = ExitGuard::new();
        self.lock().queue.require_immediate("waiting for the GPU")?;
        self.stream().synchronize()?;
        self.backend_stream().require_healthy()
    }

    /// The GPU memory that this handle's tensors, workspace and graphs take now, in bytes.
    pub fn allocated_bytes(&self) -> usize {
        self.backend_stream().allocated_bytes()
    }

    /// Gives the workspace, and the memory of dropped tensors, back to the driver.
    ///
    /// Both are otherwise kept for reuse until some handle of the GPU and its tensors are gone.
    /// Operations that took a slower engine for want of memory are planned anew.
    pub fn release_memory(&self) -> Result<()> {
        self.planner.forget_degraded();
        self.lock().queue.release_memory()
    }

    fn on(open: impl FnOnce() -> Result<Arc<Stream>>) -> Result<Self> {
        let _guard = ExitGuard::new();
        close_before_destructors();
        let stream = open()?;
        let queue = GuardedDrop::new(Mutex::new(Queue::new(&stream, Arc::default())?));
        // This leaves one of cuDNN's handles to plan with. Making it may wait for the whole device.
        drop(Queue::new(&stream, Arc::default())?);
        close_before_destructors();
        let planner = Planner::of(&stream)?;
        Ok(Self {
            shared: Arc::new(Shared { attachments: Arc::default(), stream, queue }),
            planner,
            options: Options::default(),
        })
    }

    pub(crate) fn backend_stream(&self) -> &Arc<Stream> {
        &self.shared.stream
    }

    pub(crate) fn attachments(&self) -> &Arc<Attachments> {
        &self.shared.attachments
    }

    pub(crate) fn lock(&self) -> Locked<'_> {
        let _guard = ExitGuard::new();
        // No user code runs under the lock, and the queue is whole between any two calls.
        Locked { queue: self.shared.queue.lock().unwrap_or_else(PoisonError::into_inner), _guard }
    }

    /// Another queue on the same stream, for slow work that must not hold the handle's lock. It has
    /// a workspace of its own.
    pub(crate) fn side_queue(&self) -> Result<Queue> {
        let _guard = ExitGuard::new();
        Queue::new(self.backend_stream(), Arc::default())
    }
}

impl fmt::Debug for Cudnn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cudnn")
            .field("device", &self.backend_stream().identity())
            .field("options", &self.options)
            .finish()
    }
}
