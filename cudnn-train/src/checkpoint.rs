//! The file that a run is saved to. `docs/training-reference.md` describes its format.

use std::path::Path;

use cudnn_safe::{
    AnyArray,
    weights::{Weights, Writer},
};

use crate::{
    error::{Error, Result},
    state::Arrays,
};

const VERSION: u64 = 1;
const VERSION_KEY: &str = "cudnn-train.version";
const CHECKSUM_KEY: &str = "cudnn-train.crc32";

pub(crate) fn write(path: &Path, tensors: &Arrays) -> Result<()> {
    let mut writer = Writer::new();
    tensors.iter().for_each(|(name, array)| _ = writer.array(name, array));
    writer.metadata("format", "pt").metadata(VERSION_KEY, VERSION.to_string());
    Ok(writer.metadata(CHECKSUM_KEY, checksum(tensors)?).save(path)?)
}

/// Reads tensors with the names, types and dimensions of `like`, and the same values for `frozen`.
pub(crate) fn read(path: &Path, like: &Arrays, frozen: &[&str]) -> Result<Arrays> {
    let tensors = verified(path).and_then(|tensors| match difference(&tensors, like, frozen) {
        Some(difference) => Err(format!(
            "{difference}\n  fix: resume with the parameters and the optimiser that saved it, or \
             take its weights alone with `Parameters::load`"
        )),
        None => Ok(tensors),
    });
    tensors.map_err(|reason| Error::Checkpoint { path: path.into(), reason })
}

fn verified(path: &Path) -> Result<Arrays, String> {
    let damaged = |what: &str| format!("it is damaged: {what}\n  fix: use an earlier checkpoint");
    let file = Weights::open(path).map_err(|error| error.to_string())?;
    let version = file.metadata().get(VERSION_KEY).ok_or(
        "it is no checkpoint, since it has no version\n  fix: read weights with `Parameters::load`",
    )?;
    match version.parse() {
        Ok(VERSION) => {}
        Ok(newer) if newer > VERSION => {
            return Err(format!(
                "its format is version {newer}, and this program reads {VERSION}\n  fix: update \
                 cudnn-train"
            ));
        }
        _ => return Err(damaged(&format!("its version is {version:?}"))),
    }
    let tensors = file.names().map(|name| Ok((name.into(), file.array(name)?)));
    let tensors = tensors.collect::<Result<Arrays>>().map_err(|error| error.to_string())?;
    let actual = checksum(&tensors).map_err(|error| damaged(&error.to_string()))?;
    match file.metadata().get(CHECKSUM_KEY) == Some(&actual) {
        true => Ok(tensors),
        false => Err(damaged("its tensors do not have its checksum")),
    }
}

fn difference(found: &Arrays, like: &Arrays, frozen: &[&str]) -> Option<String> {
    for (name, own) in like {
        let Some(array) = found.get(name) else { return Some(format!("it lacks {name:?}")) };
        if (array.data_type(), array.dims()) != (own.data_type(), own.dims()) {
            return Some(format!("its {name:?} is {array:?}, and not {own:?}"));
        }
    }
    // Bytes are compared, since NaN equals nothing.
    let differs = |name: &&&str| bytes(&found[**name]).ok() != bytes(&like[**name]).ok();
    let changed = frozen.iter().find(differs).map(|name| format!("its frozen {name:?} differs"));
    let extra = found.keys().find(|name| !like.contains_key(*name));
    changed.or(extra.map(|name| format!("it has {name:?}, which this run has not")))
}

fn checksum(tensors: &Arrays) -> Result<String> {
    let mut hasher = crc32fast::Hasher::new();
    for (name, array) in tensors {
        hasher.update(name.as_bytes());
        hasher.update(&bytes(array)?);
    }
    Ok(format!("{:08x}", hasher.finalize()))
}

/// As they are in the file.
fn bytes(array: &AnyArray) -> Result<Vec<u8>> {
    Ok(match array.data_type().is_float() {
        true => array.values::<f32>()?.iter().flat_map(|x| x.to_le_bytes()).collect(),
        false => array.values::<i64>()?.iter().flat_map(|x| x.to_le_bytes()).collect(),
    })
}

#[cfg(test)]
mod tests {
    use std::{
        env, fs,
        io::{BufRead, BufReader},
        process::{Command, Stdio},
        thread,
        time::Duration,
    };

    use super::*;

    fn sample(last: f32) -> Arrays {
        let w = AnyArray::from_vec([3], vec![1.0, -2.5, last]).unwrap();
        [("w".into(), w), ("trainer.step".into(), AnyArray::from_vec([], vec![7_i64]).unwrap())]
            .into()
    }

    #[track_caller]
    fn assert_refused(result: Result<Arrays>, says: &str) {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
    }

    #[test]
    fn a_file_that_is_cut_short_or_changed_anywhere_is_refused_or_reads_the_same() {
        let (folder, tensors) = (tempfile::tempdir().unwrap(), sample(3.0));
        let path = folder.path().join("run");
        write(&path, &tensors).unwrap();
        assert_eq!(read(&path, &tensors, &["w"]).unwrap(), tensors);
        let whole = fs::read(&path).unwrap();
        for at in 0..whole.len() {
            fs::write(&path, &whole[..at]).unwrap();
            assert_refused(read(&path, &tensors, &[]), "cannot resume from");
            let mut changed = whole.clone();
            changed[at] ^= 1;
            fs::write(&path, changed).unwrap();
            assert!(
                read(&path, &tensors, &[]).ok().is_none_or(|read| read == tensors),
                "byte {at}"
            );
        }
        assert_refused(read(&path, &tensors, &[]), "it is damaged");
    }

    /// The test runs itself as the process that is killed.
    #[test]
    fn a_kill_at_any_moment_of_saving_leaves_a_whole_checkpoint() {
        const VARIABLE: &str = "CUDNN_TRAIN_TEST_CHECKPOINT";
        let version = |number: u8| -> Arrays {
            let array = AnyArray::from_vec([64], vec![f32::from(number); 64]).unwrap();
            (0..256).map(|name| (name.to_string(), array.clone())).collect()
        };
        let versions = [version(0), version(1)];
        if let Some(path) = env::var_os(VARIABLE) {
            for tensors in versions.iter().cycle() {
                write(path.as_ref(), tensors).unwrap();
                eprintln!("saved");
            }
        }

        let (folder, test) = (tempfile::tempdir().unwrap(), thread::current());
        let path = folder.path().join("run");
        // A kill in the midst of writing leaves the new file beside the checkpoint.
        let interrupted = || fs::read_dir(folder.path()).unwrap().count().saturating_sub(1);
        for round in 0..2000 {
            let mut saver = Command::new(env::current_exe().unwrap());
            saver.args(["--exact", "--nocapture", test.name().unwrap()]).env(VARIABLE, &path);
            let mut saver = saver.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
            let mut lines = BufReader::new(saver.stderr.take().unwrap()).lines();
            assert_eq!(lines.next().unwrap().unwrap(), "saved");
            thread::sleep(Duration::from_micros(fastrand::u64(..20_000)));
            saver.kill().and_then(|()| saver.wait()).unwrap();
            assert!(versions.contains(&read(&path, &versions[0], &[]).unwrap()), "round {round}");
            if interrupted() >= 10 {
                return;
            }
        }
        panic!("only {} kills came in the midst of writing", interrupted());
    }

    #[test]
    fn a_file_of_another_version_or_run_is_named() {
        let (folder, tensors) = (tempfile::tempdir().unwrap(), sample(3.0));
        let path = folder.path().join("run");
        Writer::new().save(&path).unwrap();
        assert_refused(read(&path, &tensors, &[]), "no checkpoint");
        Writer::new().metadata(VERSION_KEY, "2").save(&path).unwrap();
        assert_refused(read(&path, &tensors, &[]), "version 2, and this program reads 1");

        write(&path, &tensors).unwrap();
        assert_refused(read(&path, &sample(4.0), &["w"]), r#"its frozen "w" differs"#);
        let mut other = tensors.clone();
        let step = other.remove("trainer.step").unwrap();
        assert_refused(read(&path, &other, &[]), r#"it has "trainer.step""#);
        other.insert("w".into(), step.clone());
        assert_refused(read(&path, &other, &[]), "f32 [3]");
        other.insert("v".into(), step);
        assert_refused(read(&path, &other, &[]), r#"it lacks "v""#);
    }

    /// Python's `zlib.crc32` gives this for the names and the bytes.
    #[test]
    fn the_checksum_is_that_of_the_first_version() {
        assert_eq!(checksum(&sample(3.0)).unwrap(), "e560243b");
    }
}
