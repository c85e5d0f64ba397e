//! A machine in memory.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};

use super::installs::MULTIARCH;
use super::text;
use crate::Platform;
#[cfg(feature = "build")]
use crate::machine::Package;
use crate::machine::{Call, DriverAnswer, DriverFailure, Failure, Kind, Machine, Output};
use crate::parse::binary::File;

pub(super) const PROBER: &str = "/prober";
const LINK_LIMIT: u32 = 40;

/// What a program does with its arguments.
type Tool = Box<dyn Fn(&[String]) -> Result<Output, Failure>>;

enum Node {
    File(Vec<u8>),
    Link(String),
    Folder { readable: bool },
}

pub(super) struct Fake {
    /// What is being installed for, which is the host outside [`Self::as_if`].
    pub(super) platform: Platform,
    host: Platform,
    /// By [`Self::key`]; each with its path as it was spelt.
    nodes: BTreeMap<String, (String, Node)>,
    tools: HashMap<String, Tool>,
    variables: BTreeMap<String, String>,
    /// What each cuDNN says when it is loaded, by [`Self::key`].
    pub(super) probes: HashMap<String, String>,
    /// What each driver library says, by [`Self::key`].
    pub(super) drivers: HashMap<String, DriverAnswer>,
    /// The folders that `ldconfig` has seen, besides the default one.
    pub(super) loader_cache: Vec<&'static str>,
    pub(super) links_driver: bool,
    pub(super) denied: Vec<&'static str>,
    #[cfg(feature = "build")]
    pub(super) packages: HashMap<&'static str, Package>,
    pub(super) loaded: Vec<PathBuf>,
    pub(super) programs_run: RefCell<Vec<String>>,
    pub(super) driver_started: Cell<bool>,
    /// Why the driver gives no answer, if it gives none.
    pub(super) driver_silence: Option<String>,
    /// How often the file system was asked anything.
    pub(super) lookups: Cell<usize>,
}

impl Fake {
    pub(super) fn new(triple: &str) -> Self {
        Self {
            platform: Platform::parse(triple),
            host: Platform::parse(triple),
            nodes: BTreeMap::new(),
            tools: HashMap::new(),
            variables: BTreeMap::new(),
            probes: HashMap::new(),
            drivers: HashMap::new(),
            loader_cache: Vec::new(),
            links_driver: false,
            denied: Vec::new(),
            #[cfg(feature = "build")]
            packages: HashMap::new(),
            loaded: Vec::new(),
            programs_run: RefCell::default(),
            driver_started: Cell::default(),
            driver_silence: None,
            lookups: Cell::default(),
        }
    }

    pub(super) fn key(&self, name: &str) -> String {
        if self.host.is_windows() { name.to_lowercase() } else { name.to_owned() }
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(self.key(name), value.to_owned());
    }

    /// Puts `folder` first in a list such as `PATH`.
    pub(super) fn prepend(&mut self, name: &str, folder: &str) {
        let separator = if self.host.is_windows() { ';' } else { ':' };
        let rest = self.variables.get(&self.key(name)).cloned().unwrap_or_default();
        self.set(name, &format!("{folder}{separator}{rest}"));
    }

    pub(super) fn file(&mut self, path: &str, content: impl Into<Vec<u8>>) {
        self.add(path, Node::File(content.into()));
    }

    pub(super) fn link(&mut self, path: &str, to: &str) {
        self.add(path, Node::Link(to.to_owned()));
    }

    pub(super) fn folder(&mut self, path: &str, readable: bool) {
        self.add(path, Node::Folder { readable });
    }

    pub(super) fn tool(
        &mut self,
        path: &str,
        tool: impl Fn(&[String]) -> Result<Output, Failure> + 'static,
    ) {
        self.file(path, "program");
        self.tools.insert(self.key(&self.real(path).unwrap()), Box::new(tool));
    }

    /// A program that prints the answer to the first of these arguments that it is given; the empty
    /// one stands for any.
    pub(super) fn answering(&mut self, path: &str, answers: &[(&'static str, &str)]) {
        let answers: Vec<(&str, String)> =
            answers.iter().map(|&(key, text)| (key, text.to_owned())).collect();
        self.tool(path, move |arguments| {
            let answer = answers
                .iter()
                .find(|(key, _)| key.is_empty() || arguments.iter().any(|a| a == key));
            Ok(Output {
                success: answer.is_some(),
                text: answer.map(|a| a.1.clone()).unwrap_or_default(),
            })
        });
    }

    /// Removes everything whose path begins so.
    pub(super) fn remove(&mut self, start: &str) {
        let (folder, name) = start.rsplit_once('/').unwrap();
        let start = self.key(&format!("{}/{name}", self.real(folder).unwrap()));
        let before = self.nodes.len();
        self.nodes.retain(|key, _| !key.starts_with(&start));
        assert!(self.nodes.len() < before, "nothing begins with {start}");
    }

    fn add(&mut self, path: &str, node: Node) {
        let path = match path.rsplit_once('/') {
            Some(("", _)) | None => path.to_owned(),
            Some((folder, name)) => {
                if self.real(folder).is_err() {
                    self.folder(folder, true);
                }
                format!("{}/{name}", self.real(folder).unwrap())
            }
        };
        self.nodes.insert(self.key(&path), (path, node));
    }

    /// The path with its links resolved. The root of a Linux machine is the empty string.
    pub(super) fn real(&self, path: &str) -> io::Result<String> {
        self.lookups.set(self.lookups.get() + 1);
        let split = |path: &str| path.rsplit('/').map(str::to_owned).collect::<Vec<_>>();
        let (mut pending, mut real, mut links) = (split(path), String::new(), 0);
        while let Some(name) = pending.pop() {
            if let Some((_, Node::Folder { readable: false })) = self.nodes.get(&self.key(&real)) {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            let next = match name.as_str() {
                "" | "." => continue,
                ".." => real.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned(),
                drive if real.is_empty() && self.host.is_windows() => drive.to_owned(),
                name => format!("{real}/{name}"),
            };
            match self.nodes.get(&self.key(&next)) {
                None if next.is_empty() => real = next,
                None => return Err(io::ErrorKind::NotFound.into()),
                Some((_, Node::Link(_))) if links == LINK_LIMIT => {
                    return Err(io::Error::other("a loop of links"));
                }
                Some((_, Node::Link(to))) => {
                    links += 1;
                    real.truncate(if to.starts_with('/') { 0 } else { real.len() });
                    pending.extend(split(to));
                }
                Some((spelt, _)) => real.clone_from(spelt),
            }
        }
        Ok(real)
    }

    fn node(&self, path: &Path) -> io::Result<&Node> {
        let node = self.nodes.get(&self.key(&self.real(&text(path))?));
        Ok(node.map_or(&Node::Folder { readable: true }, |(_, node)| node))
    }

    fn below_top(&self, path: &str) -> PathBuf {
        format!("{}/{path}", if self.host.is_windows() { "C:" } else { "" }).into()
    }
}

impl Machine for Fake {
    fn platform(&self) -> Platform {
        self.host.clone()
    }

    fn variable(&self, name: &str) -> Option<OsString> {
        self.variables.get(&self.key(name)).map(OsString::from)
    }

    fn variable_names(&self) -> Vec<String> {
        self.variables.keys().cloned().collect()
    }

    fn current_folder(&self) -> Option<PathBuf> {
        Some(self.below_top("here"))
    }

    fn executable(&self) -> Option<PathBuf> {
        Some(self.below_top("app/program"))
    }

    fn loaded_libraries(&self) -> Vec<PathBuf> {
        self.loaded.clone()
    }

    fn links_driver(&self) -> bool {
        self.links_driver
    }

    fn is_denied(&self, device: &Path) -> bool {
        self.denied.contains(&&*text(device))
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        Some(match self.node(path).ok()? {
            Node::File(content) => Kind::File { length: content.len() as u64 },
            _ => Kind::Folder,
        })
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        match self.node(folder)? {
            Node::Folder { readable: true } => {}
            Node::Folder { readable: false } => return Err(io::ErrorKind::PermissionDenied.into()),
            _ => return Err(io::ErrorKind::NotADirectory.into()),
        }
        let start = self.key(&self.real(&text(folder))?) + "/";
        let below =
            self.nodes.range(start.clone()..).take_while(|(key, _)| key.starts_with(&start));
        let children = below.filter(|(key, _)| !key[start.len()..].contains('/'));
        Ok(children.map(|(_, (path, _))| path.rsplit('/').next().unwrap().to_owned()).collect())
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        self.real(&text(path))
            .ok()
            .map(|real| if real.is_empty() { "/".into() } else { real.into() })
    }

    fn is_plain(&self, path: &Path) -> bool {
        self.resolve(path).is_some_and(|real| real == path)
    }

    fn open(&self, file: &Path) -> io::Result<Box<dyn File>> {
        match self.node(file)? {
            Node::File(content) => Ok(Box::new(Cursor::new(content.clone()))),
            _ => Err(io::ErrorKind::IsADirectory.into()),
        }
    }

    fn run(&self, call: &Call<'_>) -> Result<Output, Failure> {
        let program = text(call.program);
        self.programs_run.borrow_mut().push(program.clone());
        let arguments: Vec<String> =
            call.arguments.iter().map(|word| text(word.as_ref())).collect();
        let key = |path: &str| self.key(&self.real(path).unwrap_or_default());
        if program == PROBER {
            let answer = self.probes.get(&key(arguments.last().unwrap())).cloned();
            return Ok(Output { success: answer.is_some(), text: answer.unwrap_or_default() });
        }
        let tool = self.tools.get(&key(&program));
        tool.ok_or_else(|| Failure::NotStarted("not a program".to_owned()))?(&arguments)
    }

    #[cfg(feature = "build")]
    fn package(&self, name: &str, _: std::time::Duration) -> Result<Package, Failure> {
        self.packages.get(name).cloned().ok_or_else(|| Failure::NotStarted("no package".to_owned()))
    }

    /// Like the system's loader, it stops at the first file of a name, even a damaged one.
    fn driver(&self, library: &Path, _: Option<&Path>) -> Result<DriverAnswer, DriverFailure> {
        let name = text(library);
        let told =
            self.variables.get("LD_LIBRARY_PATH").into_iter().flat_map(|list| list.split(':'));
        let folders =
            told.chain(self.loader_cache.clone()).chain([MULTIARCH, "C:/Windows/System32"]);
        let mut files = folders.map(|folder| format!("{folder}/{name}"));
        let file = if name.contains('/') {
            Some(name.clone())
        } else {
            files.find(|f| self.real(f).is_ok())
        };
        let file = file.ok_or_else(|| DriverFailure::NotLoaded("no such file".to_owned()))?;
        self.driver_started.set(true);
        if let Some(why) = &self.driver_silence {
            return Err(DriverFailure::NoAnswer(why.clone()));
        }
        let answer = self.drivers.get(&self.key(&self.real(&file).unwrap())).cloned();
        let answer = answer.ok_or_else(|| DriverFailure::NotLoaded("file too short".to_owned()))?;
        Ok(DriverAnswer { file: file.into(), ..answer })
    }
}
