//! The end of a copy, which a thread or a task can wait for.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, Receiver, Sender},
    },
    task::{Poll, Waker},
    thread,
    time::Duration,
};

use cudarc::driver::{CudaEvent, CudaStream, result};

use crate::{
    backend::{ExitGuard, GuardedDrop},
    error::{Error, ErrorKind, Result},
};

/// How long the watching thread sleeps between two looks at its events.
const WATCH_INTERVAL: Duration = Duration::from_micros(20);

/// A point in a stream.
pub(super) struct Completion {
    event: GuardedDrop<CudaEvent>,
    /// It is set exactly while the watching thread has this completion.
    waker: Mutex<Option<Waker>>,
}

impl Completion {
    /// The end of what is queued on `stream` now.
    pub(super) fn of(stream: &CudaStream) -> Result<Arc<Self>> {
        let event = GuardedDrop::new(stream.record_event(None)?);
        Ok(Arc::new(Self { event, waker: Mutex::new(None) }))
    }

    /// Makes what is queued on `stream` from now on wait for it.
    pub(super) fn precede(&self, stream: &CudaStream) -> Result<()> {
        Ok(stream.wait(&self.event)?)
    }

    pub(super) fn is_reached(&self) -> Result<bool> {
        let _guard = self.bind()?;
        Ok(self.event.try_is_complete()?)
    }

    pub(super) fn wait(&self) -> Result<()> {
        let _guard = self.bind()?;
        // SAFETY: the event is alive.
        Ok(unsafe { result::event::synchronize(self.event.cu_event()) }?)
    }

    pub(super) fn poll(self: &Arc<Self>, waker: &Waker) -> Poll<Result<()>> {
        if self.is_reached()? {
            return Poll::Ready(Ok(()));
        }
        if self.swap_waker(Some(waker.clone())).is_none() {
            watch(Arc::clone(self))?;
        }
        Poll::Pending
    }

    fn swap_waker(&self, waker: Option<Waker>) -> Option<Waker> {
        std::mem::replace(&mut self.waker.lock().unwrap_or_else(PoisonError::into_inner), waker)
    }

    /// cudarc's `bind_to_thread` would take an error that it has deferred, and skip the wait.
    fn bind(&self) -> Result<ExitGuard> {
        let guard = ExitGuard::new();
        // SAFETY: the event keeps its context alive.
        unsafe { result::ctx::set_current(self.event.context().cu_ctx()) }?;
        Ok(guard)
    }
}

/// Hands `completion` to the thread that wakes tasks, which starts on the first call.
///
/// A host function on the stream would need no thread. But it holds up the stream, never runs once
/// a kernel has faulted, and may not call CUDA, as a waker that drops its task would.
fn watch(completion: Arc<Completion>) -> Result<()> {
    static WATCHER: Mutex<Option<Sender<Arc<Completion>>>> = Mutex::new(None);
    let mut watcher = WATCHER.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(sender) = &*watcher {
        let _ = sender.send(completion);
        return Ok(());
    }
    let (sender, arrivals) = mpsc::channel();
    let _ = sender.send(completion);
    let thread = thread::Builder::new().name("cudnn-transfers".into());
    thread.spawn(move || wake_when_reached(&arrivals)).map_err(|error| {
        Error::new(ErrorKind::OutOfMemory, error).during("starting the thread that wakes tasks")
    })?;
    *watcher = Some(sender);
    Ok(())
}

fn wake_when_reached(arrivals: &Receiver<Arc<Completion>>) {
    for first in arrivals {
        let mut watched = vec![first];
        while !watched.is_empty() {
            thread::sleep(WATCH_INTERVAL);
            watched.extend(arrivals.try_iter());
            let ended = watched.extract_if(.., |completion| completion.is_reached() != Ok(false));
            for waker in ended.filter_map(|completion| completion.swap_waker(None)) {
                // One executor's panic must not leave the other tasks asleep.
                let _ = panic::catch_unwind(AssertUnwindSafe(|| waker.wake()));
            }
        }
    }
}
