//! Memory that nothing writes again, so that any stream of its context may read it.

use std::{
    mem,
    sync::{Arc, Mutex, PoisonError},
};

use cudarc::driver::{CudaEvent, CudaStream};

use super::{
    ExitGuard, GuardedDrop, Stream,
    allocation::Allocation,
    context::{clean_up, make_ready},
    users::Users,
};
use crate::error::{Result, ensure};

/// A stream waits for the last write before its first read, and the free waits for every reader.
pub(super) struct Frozen {
    pub(super) allocation: Arc<Allocation>,
    /// The stream that wrote the memory, and that frees it.
    home: Arc<CudaStream>,
    written: GuardedDrop<CudaEvent>,
    readers: Mutex<Users>,
}

impl Frozen {
    /// All writes to `allocation` have been queued on `home`.
    pub(super) fn new(allocation: &Arc<Allocation>, home: &Arc<CudaStream>) -> Result<Self> {
        let _guard = ExitGuard::new();
        make_ready(home)?;
        Ok(Self {
            written: GuardedDrop::new(home.record_event(None)?),
            allocation: Arc::clone(allocation),
            home: Arc::clone(home),
            readers: Mutex::default(),
        })
    }

    /// Lets `stream` read the memory from now on.
    pub(super) fn admit(&self, stream: &Stream) -> Result<()> {
        let reader = stream.cuda();
        if *reader == self.home {
            return Ok(());
        }
        let _guard = ExitGuard::new();
        let mut readers = self.readers.lock().unwrap_or_else(PoisonError::into_inner);
        if !readers.contains(reader) {
            ensure!(
                reader.context() == self.home.context(),
                "a shared tensor is of another GPU or CUDA context\n  fix: upload it to this one too"
            );
            stream.make_ready()?;
            reader.wait(&self.written)?;
            readers.add(reader);
        }
        Ok(())
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        let readers = self.readers.get_mut().unwrap_or_else(PoisonError::into_inner);
        let mut is_ordered = false;
        clean_up(self.home.context(), || {
            make_ready(&self.home)?;
            let Some(last_reads) = readers.last_uses() else { return Ok(()) };
            last_reads.iter().try_for_each(|read| self.home.wait(read))?;
            is_ordered = true;
            Ok(())
        });
        if !is_ordered {
            // The free might overtake a read, and a leak harms less.
            mem::forget(Arc::clone(&self.allocation));
        }
    }
}
