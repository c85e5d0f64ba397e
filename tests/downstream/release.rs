//! This working tree in the two forms that users get it: archives, and a git repository.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tests::package::{Outcome, Package, cargo_in, checkout, shared_target};

/// The published crates of the checkout's own workspace.
pub(crate) const MEMBERS: [&str; 5] =
    ["cuda-locate", "cudnn-sys", "cudnn-safe", "cudnn-onnx", "cudnn-train"];
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Every published crate.
pub(crate) fn crates() -> impl Iterator<Item = &'static str> {
    MEMBERS.into_iter().chain(["cudnn-candle"])
}

/// A folder with each crate's archive unpacked under the crate's name.
static ARCHIVES: LazyLock<PathBuf> = LazyLock::new(|| {
    let package = "package --no-verify --allow-dirty";
    cargo_in(checkout(), package).args(MEMBERS.map(|name| format!("--package={name}"))).succeeds();
    // A lock file would need a registry that has this cudnn-safe.
    cargo_in(&checkout().join("cudnn-candle"), package).arg("--exclude-lockfile").succeeds();
    let root = emptied("archives");
    for name in crates() {
        let folder = root.join(name);
        fs::create_dir(&folder).unwrap();
        let archive = shared_target().join(format!("package/{name}-{VERSION}.crate"));
        // An archive's files have a fixed date, which would hide every change from Cargo: `-m`.
        let mut tar = Command::new("tar");
        tar.args(["-xzm", "--strip-components=1", "-f"])
            .arg(archive)
            .current_dir(&folder)
            .succeeds();
        // Its own workspace, or Cargo would take it for a stray in the checkout's.
        let manifest = folder.join("Cargo.toml");
        fs::write(&manifest, fs::read_to_string(&manifest).unwrap() + "\n[workspace]\n").unwrap();
    }
    root
});

/// The URL of a repository whose one commit is the working tree.
static REPOSITORY: LazyLock<String> = LazyLock::new(|| {
    let folder = emptied("repository");
    let git = |arguments: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=tests", "-c", "user.email=", "-c", "commit.gpgsign=false"]);
        git.args(arguments.split(' ')).current_dir(checkout()).env("GIT_DIR", folder.join(".git"));
        // With fixed dates the same tree is the same commit, which Cargo has already built.
        git.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|date| (date, "@86400 +0000")));
        git.env("GIT_WORK_TREE", checkout()).env_remove("GIT_INDEX_FILE").succeeds()
    };
    for arguments in ["init", "add --all", "commit --no-verify --message snapshot"] {
        git(arguments);
    }
    let path = folder.display().to_string().replace('\\', "/");
    format!("file:///{}", path.trim_start_matches('/'))
});

fn emptied(name: &str) -> PathBuf {
    let folder = shared_target().join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    fs::create_dir_all(&folder).unwrap();
    folder
}

pub(crate) const SOURCES: [Source; 2] = [Source::Archives, Source::Git];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Source {
    Archives,
    Git,
}

impl Source {
    /// A package whose manifest is `tables`, with `SOURCE` standing for where a crate comes from.
    pub(crate) fn package(self, name: &str, tables: &str) -> Package {
        let tables = match self {
            Self::Git => tables.replace("SOURCE", &format!("git = {:?}", *REPOSITORY)),
            Self::Archives => {
                let tables = tables.replace("SOURCE", &format!("version = {VERSION:?}"));
                let patches = Vec::from_iter(crates().map(patch));
                format!("{tables}\n[patch.crates-io]\n{}", patches.join("\n"))
            }
        };
        Package::new(&format!("{name}-{self:?}").to_lowercase(), &tables)
    }

    /// `cargo install` of the command of the crate `name`, into `root`.
    pub(crate) fn install(self, name: &str, root: &Path) -> Command {
        let mut cargo = cargo_in(root, "install --features cli --debug --locked --root .");
        match self {
            Self::Git => cargo.args(["--git", &REPOSITORY, name]),
            Self::Archives => cargo.arg("--path").arg(with_siblings(name)),
        };
        cargo
    }
}

/// The archive of `name`, set up to take the crates that it depends on from theirs.
fn with_siblings(name: &str) -> PathBuf {
    let folder = unpacked(name);
    let lock = fs::read_to_string(folder.join("Cargo.lock")).unwrap();
    let siblings = crates().filter(|&other| other != name && lock.contains(&format!("{other:?}")));
    let patches = Vec::from_iter(siblings.map(patch)).join("\n");
    fs::create_dir(folder.join(".cargo")).unwrap();
    fs::write(folder.join(".cargo/config.toml"), format!("[patch.crates-io]\n{patches}")).unwrap();
    // This points the lock file at them, and keeps its other versions.
    cargo_in(&folder, "fetch").succeeds();
    folder
}

fn patch(name: &str) -> String {
    format!("{name}.path = {:?}", unpacked(name))
}

pub(crate) fn unpacked(name: &str) -> PathBuf {
    ARCHIVES.join(name)
}
