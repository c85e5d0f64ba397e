//! Puts a limit on each wait for other ranks.
//!
//! A collective's kernel spins until they all take part, and so stops whoever waits for its stream.
//! Only aborting the communicator from another thread ends it.

use std::{
    ffi::c_void,
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError,
        mpsc::{Receiver, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use super::library::{Comm, IN_PROGRESS, Nccl, Status};
use crate::{
    backend::ExitGuard,
    error::{Error, ErrorKind, Result},
};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);
const CALL_INTERVAL: Duration = Duration::from_micros(50);

/// A communicator of NCCL's, with all that is known of its health.
pub(super) struct Watchdog {
    nccl: &'static Nccl,
    limit: Duration,
    /// Null before it is made, and once it has ended.
    comm: Mutex<Comm>,
    /// When the GPU began the collective that it is in.
    running_since: Mutex<Option<Instant>>,
    /// It is set before the abort, so whoever that releases will see it.
    failure: OnceLock<Error>,
}

impl Watchdog {
    pub(super) fn new(nccl: &'static Nccl, limit: Duration) -> Self {
        let comm = Mutex::new(Comm(std::ptr::null_mut()));
        Self { nccl, limit, comm, running_since: Mutex::new(None), failure: OnceLock::new() }
    }

    pub(super) fn require_healthy(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Makes a call, and waits for the thread in which NCCL carries it out.
    pub(super) fn call(&self, call: impl FnOnce(&Nccl, &mut Comm) -> Status) -> Result<()> {
        let (mut comm, started) = (lock(&self.comm), Instant::now());
        self.require_healthy()?;
        let mut status = call(self.nccl, &mut comm);
        while status == IN_PROGRESS && started.elapsed() < self.limit {
            thread::sleep(CALL_INTERVAL);
            status = self.status(*comm);
        }
        self.judge(status, status == IN_PROGRESS);
        self.require_healthy()
    }

    /// A host function for the stream, before a collective.
    pub(super) unsafe extern "C" fn begin(watchdog: *mut c_void) {
        // SAFETY: it is queued with a watchdog that is never freed.
        *lock(&unsafe { &*watchdog.cast::<Self>() }.running_since) = Some(Instant::now());
    }

    /// As [`begin`](Self::begin), after it.
    pub(super) unsafe extern "C" fn end(watchdog: *mut c_void) {
        // SAFETY: as above.
        *lock(&unsafe { &*watchdog.cast::<Self>() }.running_since) = None;
    }

    /// Watches until something fails or `open` has no sender, and then ends the communicator.
    pub(super) fn run(&self, open: &Receiver<()>) {
        while self.failure.get().is_none()
            && open.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout)
        {
            // Between collectives, another rank may well have finished and gone.
            let (_guard, comm) = (ExitGuard::new(), lock(&self.comm));
            let running_since = *lock(&self.running_since);
            if let Some(since) = running_since {
                self.judge(self.status(*comm), since.elapsed() >= self.limit);
            }
        }
        let end = if self.failure.get().is_some() { self.nccl.abort } else { self.nccl.destroy };
        let comm = std::mem::replace(&mut *lock(&self.comm), Comm(std::ptr::null_mut()));
        // SAFETY: no call follows a failure or the close, and both functions take null. They free
        // nothing until the graphs that hold its collectives are gone.
        unsafe { end(comm) };
    }

    fn status(&self, comm: Comm) -> Status {
        let mut status = IN_PROGRESS;
        // SAFETY: the caller has the lock, and NCCL refuses null.
        match unsafe { (self.nccl.get_async_error)(comm, &mut status) } {
            0 => status,
            failure => failure,
        }
    }

    fn judge(&self, status: Status, is_late: bool) {
        let late = || {
            let fix = "see whether one has ended or is stuck, or raise the time limit";
            let cause = format!("the other ranks did not all take part within {:?}", self.limit);
            Error::new(ErrorKind::Device, format_args!("{cause}\n  fix: {fix}"))
        };
        if let Some(error) = self.nccl.check(status).err().or_else(|| is_late.then(late)) {
            let _ = self.failure.set(error);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
