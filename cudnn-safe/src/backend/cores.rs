//! Shares out work among the host's cores.

use std::{
    iter,
    num::NonZero,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

/// Calls `work` with each index below `count`, and starts the calls in their order.
pub(crate) fn on_all_cores(count: usize, work: &(dyn Fn(usize) + Sync)) {
    let (cores, next) =
        (thread::available_parallelism().map_or(1, NonZero::get), AtomicUsize::new(0));
    let take = || Some(next.fetch_add(1, Relaxed)).filter(|&index| index < count);
    let worker = || iter::from_fn(take).for_each(work);
    thread::scope(|scope| {
        for _ in 1..cores.min(count) {
            // Where no thread can be started, this one does it all.
            let _ = thread::Builder::new().spawn_scoped(scope, worker);
        }
        worker();
    });
}
