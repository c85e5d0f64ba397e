//! A map that threads share, which is bounded by bytes and builds each value once.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    sync::{
        Condvar, Mutex, PoisonError, RwLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use crate::error::Result;

/// The values used longest ago make room for a new one. None is built or dropped under a lock.
pub(crate) struct Cache<K, V> {
    entries: RwLock<Entries<K, V>>,
    clock: AtomicU64,
    /// The keys whose values some thread is building.
    claimed: Mutex<HashSet<K>>,
    released: Condvar,
    limit: usize,
}

struct Entries<K, V> {
    by_key: HashMap<K, Entry<V>>,
    bytes: usize,
}

struct Entry<V> {
    value: V,
    bytes: usize,
    last_used: AtomicU64,
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    /// It holds `limit` bytes, or one value if that is larger.
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            entries: RwLock::new(Entries { by_key: HashMap::new(), bytes: 0 }),
            clock: AtomicU64::new(0),
            claimed: Mutex::default(),
            released: Condvar::new(),
            limit,
        }
    }

    pub(crate) fn get(&self, key: &K) -> Option<V> {
        let entries = self.entries.read().unwrap_or_else(PoisonError::into_inner);
        let entry = entries.by_key.get(key)?;
        entry.last_used.store(self.clock.fetch_add(1, Relaxed), Relaxed);
        Some(entry.value.clone())
    }

    /// `build` gives the value and its size in bytes. Other threads that want the same key wait for
    /// it, and if it fails the next of them tries.
    pub(crate) fn get_or_build(
        &self,
        key: &K,
        build: impl FnOnce() -> Result<(V, usize)>,
    ) -> Result<V> {
        if let Some(value) = self.get(key) {
            return Ok(value);
        }
        let _claim = Claim::new(self, key);
        if let Some(value) = self.get(key) {
            return Ok(value);
        }
        let (value, bytes) = build()?;
        self.insert(key.clone(), value.clone(), bytes);
        Ok(value)
    }

    pub(crate) fn insert(&self, key: K, value: V, bytes: usize) {
        let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        let replaced = entries.by_key.remove(&key);
        entries.bytes -= replaced.as_ref().map_or(0, |entry| entry.bytes);
        let mut evicted = Vec::new();
        if entries.bytes + bytes > self.limit {
            // An eighth more than is needed goes, so that a full cache is seldom sorted.
            evicted = entries.shrink_to((self.limit - self.limit / 8).saturating_sub(bytes));
        }
        let last_used = AtomicU64::new(self.clock.fetch_add(1, Relaxed));
        entries.by_key.insert(key, Entry { value, bytes, last_used });
        entries.bytes += bytes;
        drop(entries);
        drop((replaced, evicted));
    }

    /// Returns whether there was any such value.
    pub(crate) fn remove_if(&self, mut condition: impl FnMut(&K, &V) -> bool) -> bool {
        let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        let removed = entries.extract(|key, entry| condition(key, &entry.value));
        drop(entries);
        !removed.is_empty()
    }

    /// The key that was used last, of those that meet `condition`.
    #[cfg(feature = "testing")]
    pub(crate) fn latest(&self, condition: impl Fn(&K, &V) -> bool) -> Option<K> {
        let entries = self.entries.read().unwrap_or_else(PoisonError::into_inner);
        let found = entries.by_key.iter().filter(|(key, entry)| condition(key, &entry.value));
        found.max_by_key(|(_, entry)| entry.last_used.load(Relaxed)).map(|(key, _)| key.clone())
    }
}

impl<K, V> Entries<K, V> {
    fn shrink_to(&mut self, room: usize) -> Vec<Entry<V>> {
        let ages = self.by_key.values().map(|entry| (entry.last_used.load(Relaxed), entry.bytes));
        let (mut ages, mut kept) = (Vec::from_iter(ages), 0);
        ages.sort_unstable();
        let first_to_go = ages.into_iter().rev().find_map(|(last_used, bytes)| {
            kept += bytes;
            (kept > room).then_some(last_used)
        });
        self.extract(|_, entry| Some(entry.last_used.load(Relaxed)) <= first_to_go)
    }

    fn extract(&mut self, mut condition: impl FnMut(&K, &Entry<V>) -> bool) -> Vec<Entry<V>> {
        let extracted = self.by_key.extract_if(|key, entry| condition(key, entry));
        extracted.map(|(_, entry)| entry).inspect(|entry| self.bytes -= entry.bytes).collect()
    }
}

/// A thread's sole right to build the value of a key, which a panic gives up too.
struct Claim<'a, K: Eq + Hash, V> {
    cache: &'a Cache<K, V>,
    key: &'a K,
}

impl<'a, K: Clone + Eq + Hash, V> Claim<'a, K, V> {
    fn new(cache: &'a Cache<K, V>, key: &'a K) -> Self {
        let claimed = cache.claimed.lock().unwrap_or_else(PoisonError::into_inner);
        let free = cache.released.wait_while(claimed, |claimed| claimed.contains(key));
        free.unwrap_or_else(PoisonError::into_inner).insert(key.clone());
        Self { cache, key }
    }
}

impl<K: Eq + Hash, V> Drop for Claim<'_, K, V> {
    fn drop(&mut self) {
        self.cache.claimed.lock().unwrap_or_else(PoisonError::into_inner).remove(self.key);
        self.cache.released.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::{panic::catch_unwind, sync::Barrier, thread};

    use super::*;
    use crate::error::invalid;

    fn keys(cache: &Cache<u32, u32>) -> Vec<u32> {
        (0..100).filter(|key| cache.get(key).is_some()).collect()
    }

    #[test]
    fn the_values_used_longest_ago_make_room_by_their_bytes() {
        let cache = Cache::new(80);
        (0..8).for_each(|key| cache.insert(key, key, 10));
        cache.insert(7, 7, 10);
        cache.get(&0);
        cache.insert(8, 8, 30);
        assert_eq!(keys(&cache), [0, 5, 6, 7, 8]);
        assert!(cache.remove_if(|&key, _| key == 8));
        cache.insert(9, 9, 40);
        assert_eq!(keys(&cache), [0, 5, 6, 7, 9]);
        cache.insert(10, 10, 1000);
        assert_eq!(keys(&cache), [10]);
    }

    #[test]
    fn threads_that_want_one_key_build_it_once() {
        let (cache, builds, start) = (Cache::new(100), AtomicU64::new(0), Barrier::new(8));
        let want = || {
            start.wait();
            let build = || {
                (0..100).for_each(|_| thread::yield_now());
                Ok((builds.fetch_add(1, Relaxed), 1))
            };
            assert_eq!(cache.get_or_build(&0, build), Ok(0));
        };
        thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(want))));
    }

    #[test]
    fn other_keys_are_read_and_built_during_a_build() {
        let cache = Cache::new(100);
        cache.insert(1, 10, 1);
        let others = || Ok(cache.get(&1).unwrap() + cache.get_or_build(&2, || Ok((20, 1)))?);
        let build = || thread::scope(|scope| scope.spawn(others).join().unwrap().map(|x| (x, 1)));
        assert_eq!(cache.get_or_build(&0, build), Ok(30));
    }

    #[test]
    fn a_build_that_fails_or_panics_is_tried_again() {
        let cache = Cache::new(100);
        assert!(cache.get_or_build(&0, || Err(invalid!("no"))).is_err());
        assert!(catch_unwind(|| cache.get_or_build(&0, || panic!("no"))).is_err());
        assert_eq!(cache.get_or_build(&0, || Ok((1, 1))), Ok(1));
    }
}
