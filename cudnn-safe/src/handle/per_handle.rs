//! A value for each handle, as a thread-local is one for each thread.

use std::{
    any::Any,
    collections::HashMap,
    marker::PhantomData,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

/// The values that one handle holds, by the number of their [`PerHandle`].
#[derive(Default)]
pub(crate) struct Attachments(Mutex<HashMap<u64, Arc<dyn Any + Send + Sync>>>);

/// Each value is dropped with its handle or with this, whichever goes first. So it must not hold
/// its handle.
pub(crate) struct PerHandle<T> {
    number: u64,
    handles: Mutex<Vec<Weak<Attachments>>>,
    value: PhantomData<T>,
}

impl<T: Default + Send + Sync + 'static> PerHandle<T> {
    pub(crate) fn new() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let number = COUNT.fetch_add(1, Ordering::Relaxed);
        Self { number, handles: Mutex::default(), value: PhantomData }
    }

    pub(crate) fn get(&self, handle: &Arc<Attachments>) -> Arc<T> {
        let new = || -> Arc<dyn Any + Send + Sync> {
            let mut handles = lock(&self.handles);
            handles.retain(|handle| handle.strong_count() > 0);
            handles.push(Arc::downgrade(handle));
            Arc::new(T::default())
        };
        let value = Arc::clone(lock(&handle.0).entry(self.number).or_insert_with(new));
        value.downcast().expect("a number belongs to one type")
    }
}

impl<T> Drop for PerHandle<T> {
    fn drop(&mut self) {
        for handle in lock(&self.handles).iter().filter_map(Weak::upgrade) {
            // Its destructor may wait for the GPU, so it runs after the lock is released.
            let _value = lock(&handle.0).remove(&self.number);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_lasts_until_its_handle_or_its_owner_is_dropped() {
        let (values, [first, second]) = (PerHandle::<u8>::new(), [(); 2].map(|()| Arc::default()));
        let held = [&first, &second].map(|handle| Arc::downgrade(&values.get(handle)));
        assert!(held[0].ptr_eq(&Arc::downgrade(&values.get(&first))));
        let alive = || held.each_ref().map(Weak::strong_count);
        assert_eq!(alive(), [1, 1]);
        drop(first);
        assert_eq!(alive(), [0, 1]);
        drop(values);
        assert_eq!(alive(), [0, 0]);
    }
}
