//! One stream's place among the ranks.

use std::{
    ffi::{c_int, c_void},
    fmt, ptr,
    sync::{
        Mutex, PoisonError,
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Duration,
};

use cudarc::driver::{CudaStream, sys};

use super::{
    library::{Config, FLOAT32, FLOAT64, Nccl, SUM, UniqueId},
    watchdog::Watchdog,
};
use crate::{
    backend::{ExitGuard, bindings::Bindings, close_before_destructors},
    error::{Error, ErrorKind, Result, invalid},
    ir::{CollectiveCall, CollectiveKind},
    shape::DataType,
};

/// How long a drop waits for NCCL to send what other ranks may still need.
const GRACE: Duration = Duration::from_secs(5);

/// What the processes that are to [join](crate::Cudnn::join) each other have in common. One makes it
/// and sends its bytes to the rest, and must go on running until they have joined.
#[derive(Clone, Copy)]
pub struct CommunicatorId(UniqueId);

impl CommunicatorId {
    /// Loads NCCL, which then listens for the ranks.
    ///
    /// # Errors
    /// If there is no NCCL from 2.18 on that can run here.
    pub fn new() -> Result<Self> {
        let (_guard, nccl, mut id) = (ExitGuard::new(), Nccl::get()?, UniqueId([0; 128]));
        // SAFETY: the pointer is to an id.
        nccl.check(unsafe { (nccl.get_unique_id)(&mut id) }).map(|()| Self(id))
    }

    /// The bytes to send.
    pub fn to_bytes(self) -> [u8; 128] {
        self.0.0
    }

    /// Undoes [`to_bytes`](Self::to_bytes). They hold an address that NCCL will connect to.
    pub fn from_bytes(bytes: [u8; 128]) -> Self {
        Self(UniqueId(bytes))
    }
}

impl fmt::Debug for CommunicatorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommunicatorId").finish_non_exhaustive()
    }
}

/// Its stream keeps it, so it outlives all the graphs and the work that use it.
pub(crate) struct Communicator {
    pub(crate) rank: usize,
    pub(crate) world_size: usize,
    /// It is never freed, since the driver's and its own thread may use it at any time.
    watchdog: &'static Watchdog,
    /// Dropping this tells the watchdog's thread to end the communicator.
    open: Option<Sender<()>>,
    /// That thread has the sender.
    ended: Mutex<Receiver<()>>,
}

impl Communicator {
    /// For the GPU whose context is current.
    pub(in crate::backend) fn new(
        id: &CommunicatorId,
        (rank, world_size): (usize, usize),
        limit: Duration,
    ) -> Result<Self> {
        let ranks = c_int::try_from(world_size).ok().filter(|_| rank < world_size);
        let ranks = ranks.ok_or_else(|| invalid!("there is no rank {rank} among {world_size}"))?;
        let watchdog: &Watchdog = Box::leak(Box::new(Watchdog::new(Nccl::get()?, limit)));
        let ((open, is_open), (running, ended)) = (mpsc::channel(), mpsc::channel());
        let watch = move || {
            watchdog.run(&is_open);
            drop(running);
        };
        let spawned = thread::Builder::new().name("cudnn-watchdog".into()).spawn(watch);
        spawned.map_err(|error| Error::new(ErrorKind::OutOfMemory, error))?;
        let joined = Self { rank, world_size, watchdog, open: Some(open), ended: ended.into() };

        let mut config = Config::NON_BLOCKING;
        // SAFETY: the pointers are to a communicator's place and to a configuration.
        let made = watchdog.call(|nccl, comm| unsafe {
            (nccl.init)(comm, ranks, id.0, rank as c_int, &mut config)
        });
        close_before_destructors();
        made.map(|()| joined)
    }

    pub(in crate::backend) fn require_healthy(&self) -> Result<()> {
        self.watchdog.require_healthy()
    }

    /// # Safety
    /// The call's tensor is valid in `bindings` whenever the work runs, which is on this
    /// communicator's stream: at once, or from a graph that `stream` captures.
    pub(in crate::backend) unsafe fn launch(
        &self,
        CollectiveCall { kind, tensor }: &CollectiveCall,
        stream: &CudaStream,
        bindings: Bindings,
    ) -> Result<()> {
        let (at, len, stream) =
            (bindings.address(tensor.location), tensor.desc.len(), stream.cu_stream());
        let data_type = match tensor.data_type {
            DataType::F32 => FLOAT32,
            DataType::F64 => FLOAT64,
            other => return Err(invalid!("a collective cannot take {other}")),
        };
        let tell = |function: unsafe extern "C" fn(*mut c_void)| {
            let watchdog = ptr::from_ref(self.watchdog).cast_mut().cast();
            // SAFETY: these functions take a watchdog, and call no CUDA.
            unsafe { sys::cuLaunchHostFunc(stream, Some(function), watchdog) }.result()
        };
        tell(Watchdog::begin)?;
        // SAFETY: the caller promises the tensor, and NCCL works in place.
        self.watchdog.call(|nccl, &mut comm| unsafe {
            match kind {
                CollectiveKind::AllReduce => {
                    (nccl.all_reduce)(at, at, len, data_type, SUM, comm, stream)
                }
                CollectiveKind::Broadcast => {
                    (nccl.broadcast)(at, at, len, data_type, 0, comm, stream)
                }
            }
        })?;
        Ok(tell(Watchdog::end)?)
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        self.open = None;
        let _ = self.ended.get_mut().unwrap_or_else(PoisonError::into_inner).recv_timeout(GRACE);
    }
}
