//! Keeps the code of dropped programs loaded until the GPU is done with it, without waiting.

use std::{
    collections::VecDeque,
    mem,
    sync::{Mutex, MutexGuard, PoisonError},
};

use cudarc::driver::CudaEvent;

use super::users::Users;

/// Whatever must outlive the work that is queued on it, with events that follow that work.
type Retired = (Box<dyn Send>, Vec<CudaEvent>);

/// The code that has been retired, oldest first. It outlasts every stream that has run any.
#[derive(Default)]
pub(super) struct Retirement(Mutex<VecDeque<Retired>>);

impl Retirement {
    /// Takes code that will not be launched again.
    pub(super) fn retire(&self, code: impl Send + 'static, users: &Users) {
        match users.last_uses() {
            Some(events) => self.lock().push_back((Box::new(code), events)),
            // Nothing tells when the GPU is done with it, and a leak harms less.
            None => mem::forget(code),
        }
    }

    /// Unloads the code that the GPU is done with. The context is current.
    ///
    /// The driver may wait for the GPU while it unloads a module, as it does while it loads one.
    /// So this is for the times when programs are built, and not for the path of a launch.
    pub(super) fn collect(&self) {
        let is_done = |(_, events): &&Retired| events.iter().all(CudaEvent::is_complete);
        let mut retired = self.lock();
        let count = retired.iter().take_while(is_done).count();
        let done: Vec<_> = retired.drain(..count).collect();
        drop(retired);
        drop(done);
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Retired>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
