//! The folder of compiled kernels and tuned plans.
//!
//! An entry is one file: a header line with the format, a checksum of the rest, the key's length,
//! the key, and the payload. It holds GPU code, so it is trusted only in a private folder, and only
//! if all of that matches. Any failure is a miss.

mod private;
#[cfg(test)]
mod tests;

use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    hash::{DefaultHasher, Hasher},
    io::{self, Read},
    path::{Path, PathBuf},
    process,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

const HEADER: &[u8] = b"cudnn-safe plan cache, format 1\n";
const SIZE_LIMIT: u64 = 256 << 20;

/// How often the folder is listed while a whole limit's worth is written to it. Listing it for each
/// entry would take quadratic time.
const EVICTIONS: u64 = 64;

const EXTENSION: &str = "cudnn-plan";

/// Where the options put the cache.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub(crate) enum CacheFolder {
    #[default]
    Usual,
    At(Arc<Path>),
    Off,
}

pub(crate) struct DiskCache {
    folder: Option<PathBuf>,
    size_limit: u64,
}

impl DiskCache {
    pub(crate) fn open(setting: &CacheFolder) -> Self {
        let folder = match setting {
            CacheFolder::Usual => usual_folder(|name| env::var_os(name)),
            CacheFolder::At(folder) => Some(folder.to_path_buf()),
            CacheFolder::Off => None,
        };
        let usable = |folder: &PathBuf| {
            let outcome = private::create_folder(folder);
            outcome
                .inspect_err(|error| log::warn!("no plan cache in {}: {error}", folder.display()))
                .is_ok()
        };
        Self { folder: folder.filter(usable), size_limit: SIZE_LIMIT }
    }

    pub(crate) fn read(&self, key: &str) -> Option<Vec<u8>> {
        let path = self.path(key)?;
        // Opening a pipe would block.
        fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let mut file = File::open(path).ok()?;
        let metadata = file.metadata().ok()?;
        (private::is_private(&metadata) && metadata.len() <= self.size_limit).then_some(())?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (checksum, body) = bytes.strip_prefix(HEADER)?.split_first_chunk()?;
        (*checksum == hash(body).to_le_bytes()).then_some(())?;
        let payload = body.strip_prefix(&*keyed(key))?.to_vec();
        // Eviction goes by this time. A read-only cache keeps the old one.
        let _ = file.set_modified(SystemTime::now());
        Some(payload)
    }

    pub(crate) fn write(&self, key: &str, payload: &[u8]) {
        let (Some(folder), Some(path)) = (&self.folder, self.path(key)) else { return };
        let body = [&keyed(key), payload].concat();
        let checksum = hash(&body);
        let bytes = [HEADER, &checksum.to_le_bytes(), &body].concat();
        // A draft has the entries' extension, so that one left by a kill is evicted like them.
        static DRAFTS: AtomicU64 = AtomicU64::new(0);
        let draft = DRAFTS.fetch_add(1, Ordering::Relaxed);
        let draft = path.with_extension(format!("{}-{draft}.{EXTENSION}", process::id()));
        let written = private::write_file(&draft, &bytes).and_then(|()| fs::rename(&draft, &path));
        // The checksum serves as a random number, so processes need share no count.
        let evicts = checksum % self.size_limit.div_ceil(EVICTIONS) < bytes.len() as u64;
        let trim = |()| if evicts { evict(folder, self.size_limit) } else { Ok(()) };
        if let Err(error) = written.and_then(trim) {
            log::debug!("cannot keep {}: {error}", path.display());
            let _ = fs::remove_file(draft);
        }
    }

    fn path(&self, key: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{:016x}.{EXTENSION}", hash(key.as_bytes()))))
    }
}

fn keyed(key: &str) -> Vec<u8> {
    [&(key.len() as u64).to_le_bytes(), key.as_bytes()].concat()
}

/// Another release of Rust may hash differently, which costs only a rebuild.
fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// Removes the entries that were used longest ago, and no other file, until the rest fit.
fn evict(folder: &Path, size_limit: u64) -> io::Result<()> {
    let entry = |entry: io::Result<fs::DirEntry>| {
        let entry =
            entry.ok().filter(|entry| entry.path().extension() == Some(EXTENSION.as_ref()))?;
        let metadata = entry.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), entry.path()))
    };
    let mut entries: Vec<_> = fs::read_dir(folder)?.filter_map(entry).collect();
    entries.sort_unstable();
    let mut total = 0;
    for (_, size, path) in entries.into_iter().rev() {
        total += size;
        if total > size_limit {
            // Another process may have got there first.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

fn usual_folder(variable: impl Fn(&str) -> Option<OsString>) -> Option<PathBuf> {
    if let Some(chosen) = variable("CUDNN_SAFE_CACHE").filter(|value| !value.is_empty()) {
        return (!chosen.eq_ignore_ascii_case("off")).then(|| chosen.into());
    }
    let folder = |name| variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = if cfg!(windows) {
        folder("LOCALAPPDATA")
    } else {
        folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))
    };
    Some(caches?.join("cudnn-safe"))
}
