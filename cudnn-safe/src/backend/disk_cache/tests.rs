use std::{thread, time::Duration};

use tempfile::TempDir;

use super::*;

fn cache() -> (TempDir, DiskCache) {
    let parent = TempDir::new().unwrap();
    let cache = DiskCache::open(&CacheFolder::At(parent.path().join("plans").into()));
    (parent, cache)
}

#[test]
fn an_entry_comes_back_under_its_own_key_only() {
    let (_parent, cache) = cache();
    cache.write("conv", b"code");
    assert_eq!(cache.read("conv").unwrap(), b"code");
    for other in ["pool", "con", "convc"] {
        fs::copy(cache.path("conv").unwrap(), cache.path(other).unwrap()).unwrap();
        assert_eq!(cache.read(other), None);
    }
}

#[test]
fn every_truncation_and_every_altered_byte_is_a_miss_and_is_rebuilt() {
    let (_parent, cache) = cache();
    cache.write("conv", b"code");
    let path = cache.path("conv").unwrap();
    let whole = fs::read(&path).unwrap();
    for at in 0..whole.len() {
        fs::write(&path, &whole[..at]).unwrap();
        assert_eq!(cache.read("conv"), None, "cut at {at}");
        let mut altered = whole.clone();
        altered[at] ^= 1;
        fs::write(&path, altered).unwrap();
        assert_eq!(cache.read("conv"), None, "altered at {at}");
    }
    cache.write("conv", b"new");
    assert_eq!(cache.read("conv").unwrap(), b"new");
}

#[test]
fn the_oldest_entries_and_abandoned_drafts_go_first_and_other_files_stay() {
    let (_parent, mut cache) = cache();
    cache.size_limit = 2500;
    let age = |path: &Path, hours: u64| {
        let time = SystemTime::now() - Duration::from_secs(hours * 3600);
        File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
    };
    let draft = cache.path("killed").unwrap().with_extension(format!("1-0.{EXTENSION}"));
    let notes = draft.with_file_name("notes.txt");
    for path in [&draft, &notes] {
        fs::write(path, [0; 1000]).unwrap();
        age(path, 9);
    }
    for (key, hours) in [("old", 3), ("recent", 2), ("new", 1)] {
        cache.write(key, &[0; 1000]);
        age(&cache.path(key).unwrap(), hours);
    }
    assert_eq!(["old", "recent", "new"].map(|key| cache.read(key).is_some()), [false, true, true]);
    assert!(!draft.exists() && notes.exists());
}

#[test]
fn concurrent_writers_never_show_a_mixed_entry() {
    let (_parent, cache) = cache();
    thread::scope(|scope| {
        for byte in 0..4_u8 {
            let cache = &cache;
            scope.spawn(move || {
                for _ in 0..50 {
                    cache.write("conv", &[byte; 9000]);
                    let payload = cache.read("conv").unwrap_or(vec![byte; 9000]);
                    assert_eq!(payload, [payload[0]; 9000]);
                }
            });
        }
    });
    assert!(cache.read("conv").is_some());
}

#[test]
fn a_moved_folder_still_serves() {
    let (parent, cache) = cache();
    cache.write("conv", b"code");
    let moved = parent.path().join("moved");
    fs::rename(cache.folder.unwrap(), &moved).unwrap();
    assert_eq!(DiskCache::open(&CacheFolder::At(moved.into())).read("conv").unwrap(), b"code");
}

#[test]
fn a_place_that_cannot_be_written_costs_only_a_miss() {
    let (parent, cache) = cache();
    fs::create_dir(cache.path("conv").unwrap()).unwrap();
    fs::write(parent.path().join("file"), "").unwrap();
    for cache in [cache, DiskCache::open(&CacheFolder::At(parent.path().join("file").into()))] {
        cache.write("conv", b"code");
        assert_eq!(cache.read("conv"), None);
    }
}

#[cfg(unix)]
#[test]
fn what_others_can_write_to_is_ignored_and_what_is_read_only_serves() {
    use std::os::unix::fs::PermissionsExt;

    let (_parent, cache) = cache();
    cache.write("conv", b"code");
    let (folder, file) = (cache.folder.clone().unwrap(), cache.path("conv").unwrap());
    let modes = [
        (0o777, 0o600, false),
        (0o770, 0o600, false),
        (0o700, 0o666, false),
        (0o500, 0o400, true),
        (0o700, 0o600, true),
    ];
    for (folder_mode, file_mode, serves) in modes {
        fs::set_permissions(&folder, fs::Permissions::from_mode(folder_mode)).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(file_mode)).unwrap();
        let reopened = DiskCache::open(&CacheFolder::At(folder.clone().into()));
        assert_eq!(reopened.read("conv").is_some(), serves, "{folder_mode:o} {file_mode:o}");
    }
}

#[test]
fn the_variable_moves_the_cache_or_turns_it_off() {
    let with =
        |value: &str| usual_folder(|name| (name == "CUDNN_SAFE_CACHE").then(|| value.into()));
    assert_eq!(with("plans"), Some("plans".into()));
    assert_eq!(with("OFF"), None);
    assert!(DiskCache::open(&CacheFolder::Off).folder.is_none());
}
