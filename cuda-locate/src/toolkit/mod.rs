//! The CUDA toolkit.

mod completeness;
pub(crate) mod layout;
mod nvcc;
mod packaging;
mod sources;

use std::path::{Path, PathBuf};

pub(crate) use self::completeness::how_to_get_for_target;
use crate::compatibility::{self, Needs};
use crate::search::choice::{Choice, Field, GIVEN, Hardware, Lead};
use crate::search::{Purpose, Search};
use crate::version::Requirement;
use crate::wheels::JETPACK;
use crate::{Code, Part, Problem, Version, wheels};

const ARCHIVE: &str = "https://developer.nvidia.com/cuda-toolkit-archive";

/// A CUDA toolkit. All of it comes from one root, or from the wheels of one environment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Toolkit {
    root: PathBuf,
    version: Version,
    source: String,
    nvcc: Option<PathBuf>,
    include_dirs: Vec<PathBuf>,
    lib_dirs: Vec<PathBuf>,
    runtime_dirs: Vec<PathBuf>,
    architectures: Vec<u32>,
}

impl Toolkit {
    /// The folder that `CUDA_PATH` would name.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The version in `cuda.h`, whose patch is always 0.
    pub fn version(&self) -> Version {
        self.version
    }

    /// The variable or place that led to it.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The compiler, which some packages leave out.
    pub fn nvcc(&self) -> Option<&Path> {
        self.nvcc.as_deref()
    }

    /// The target's header folders. The first holds `cuda.h`.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.include_dirs
    }

    /// The target's folders for the linker, never the stubs.
    pub fn lib_dirs(&self) -> &[PathBuf] {
        &self.lib_dirs
    }

    /// The folders of the `.so` or `.dll` files that a program loads.
    pub fn runtime_dirs(&self) -> &[PathBuf] {
        &self.runtime_dirs
    }

    /// The GPU architectures that nvcc compiles for, lowest first: 89 is `sm_89`.
    pub fn architectures(&self) -> &[u32] {
        &self.architectures
    }

    fn new(root: &Path, version: Version, source: &str) -> Self {
        Self {
            root: root.to_owned(),
            version,
            source: source.to_owned(),
            nvcc: None,
            include_dirs: Vec::new(),
            lib_dirs: Vec::new(),
            runtime_dirs: Vec::new(),
            architectures: compatibility::architectures(version),
        }
    }

    /// The first file of this name in the header folders.
    pub(crate) fn header(&self, search: &Search<'_>, name: &str) -> Option<PathBuf> {
        self.include_dirs.iter().flat_map(|folder| search.expand(folder, name)).next()
    }

    /// Adds the toolkit's line to a problem.
    pub(crate) fn cited_in(&self, problem: Problem) -> Problem {
        problem.at("toolkit", &self.root, format_args!("{}, {}", self.version.short(), self.source))
    }
}

/// What the search for the toolkit leaves for the later ones.
#[derive(Clone, Copy)]
pub(crate) struct Toolkits<'a> {
    pub(crate) chosen: Option<&'a Toolkit>,
    /// With headers or without, the chosen one first.
    pub(crate) all: &'a [Toolkit],
    pub(crate) requirement: Option<&'a Requirement>,
}

impl Toolkits<'_> {
    /// A fix that chooses another toolkit of this machine, if one that could be chosen `serves`.
    pub(crate) fn switch(
        self,
        search: &Search<'_>,
        serves: impl Fn(&Toolkit) -> bool,
    ) -> Option<String> {
        let is_eligible = |other: &&Toolkit| {
            Some(*other) != self.chosen
                && other.nvcc.is_some()
                && !other.include_dirs.is_empty()
                && self.requirement.is_none_or(|requirement| requirement.admits(other.version))
        };
        let other = self.all.iter().filter(is_eligible).find(|other| serves(other))?;
        let setting = search.how_to_set("CUDA_PATH", &other.root);
        Some(format!("use this machine's CUDA {} with `{setting}`", other.version.short()))
    }
}

/// Chooses a toolkit. Also gives all that were found, with headers or without, the chosen one first.
pub(crate) fn find(
    search: &Search<'_>,
    given: Option<&Path>,
    requirement: Option<&Requirement>,
    hardware: Hardware<'_>,
) -> (Choice<Toolkit>, Vec<Toolkit>) {
    let mut field = Field::new(requirement);
    let inspect = |root: &Path, lead: &Lead| layout::inspect(search, root, &lead.source);
    let mut first_on_path = None;
    if let Some(given) = given {
        field.enter(search, Lead::binding(GIVEN, layout::roots_near(search, given)), &inspect);
    } else {
        for step in sources::STEPS {
            let can_matter = search.purpose == Purpose::Report || !field.is_settled();
            for lead in step(search, can_matter) {
                if lead.source == sources::NVCC_ON_PATH && first_on_path.is_none() {
                    first_on_path = lead.paths.first().cloned();
                }
                field.enter(search, lead, &inspect);
            }
        }
        if !field.has_usable() {
            sources::last_resorts(search)
                .into_iter()
                .for_each(|lead| field.enter(search, lead, &inspect));
        }
    }
    let mut problems = Vec::from_iter(conflict(search, &field, first_on_path.as_deref()));
    let lacks_libraries = |toolkit: &Toolkit| {
        let lacks = !search.is_native() && toolkit.lib_dirs.is_empty();
        lacks.then(|| format!("has no libraries for {}", search.target.triple()))
    };
    let index =
        field.choose(hardware, |toolkit| Needs::of_toolkit(toolkit.version), lacks_libraries);
    let mut chosen = index.and_then(|index| field.contenders[index].found.install.clone());

    let root = chosen.as_ref().map(Toolkit::root);
    problems.extend(field.stale_variables(search, "cuda.h or nvcc of a toolkit", root, |_| true));
    let others = field.contenders.iter().enumerate().filter(|&(other, _)| Some(other) != index);
    let others: Vec<Toolkit> =
        others.filter_map(|(_, other)| other.found.install.clone()).collect();
    match &mut chosen {
        Some(toolkit) if search.purpose != Purpose::Run => {
            let others = Toolkits { chosen: None, all: &others, requirement };
            problems.extend(nvcc::question(search, toolkit, others));
            problems.extend(completeness::problems(search, toolkit));
        }
        Some(_) => {}
        None => problems.insert(0, field.explain(not_found(search, given, requirement))),
    }
    let candidates = field.candidates(Part::Toolkit).collect();
    let all = chosen.iter().cloned().chain(others).collect();
    (Choice { chosen, candidates, problems }, all)
}

/// The winning variable, against the other variables and the nvcc that a shell would run.
fn conflict(
    search: &Search<'_>,
    field: &Field<'_, Toolkit>,
    first_on_path: Option<&Path>,
) -> Option<Problem> {
    let running = |index: &usize| field.contenders[*index].rejected.is_none();
    let toolkit = |index: usize| field.contenders[index].found.install.as_ref();
    let first =
        (0..field.contenders.len()).find(running).filter(|&i| field.contenders[i].binding)?;
    let winner = toolkit(first).filter(|winner| winner.source != GIVEN && search.is_native())?;

    let named =
        field.settings.iter().filter_map(|(_, reached)| reached.iter().copied().find(running));
    let on_path = first_on_path.and_then(|root| field.index_of(search, root));
    let rival =
        (named.filter(|&index| field.contenders[index].binding).chain(on_path).filter(running))
            .filter_map(toolkit)
            .find(|rival| rival.version != winner.version)?;

    let fix = match rival.source.as_str() {
        sources::NVCC_ON_PATH => format!("put {} first on PATH", winner.root.join("bin").display()),
        variable => search.how_to_set(variable, &winner.root),
    };
    let (ours, theirs) = (winner.version.short(), rival.version.short());
    let message = format!(
        "{} gives CUDA {ours}, which is used, but {} gives CUDA {theirs}",
        winner.source, rival.source
    );
    let fix =
        format!("{fix}; or, for CUDA {theirs}: {}", search.how_to_set(&winner.source, &rival.root));
    Some(rival.cited_in(winner.cited_in(Problem::new(Code::ToolkitConflict, message, fix))))
}

fn not_found(
    search: &Search<'_>,
    given: Option<&Path>,
    requirement: Option<&Requirement>,
) -> Problem {
    let wanted = requirement.map(|r| format!(" that meets {r}")).unwrap_or_default();
    if let Some(root) = given {
        let message = format!("{} holds no CUDA toolkit{wanted}", root.display());
        let fix =
            "pass `Locator::cuda_root` the folder that holds include/cuda.h, or leave the call out";
        return Problem::new(Code::ToolkitNotFound, message, fix).fatal();
    }
    let get = match search.is_native() || search.target.is_windows() {
        true if search.needs_jetpack() => JETPACK.to_owned(),
        true => how_to_get(requirement),
        false => how_to_get_for_target(search, None),
    };
    let usual =
        if search.host.is_windows() { "the installer's folder" } else { "/usr/local, /opt, /usr" };
    Problem::new(
        Code::ToolkitNotFound,
        format!("no CUDA toolkit{wanted} was found"),
        format!("{get}, or set CUDA_PATH to the folder that holds include/cuda.h"),
    )
    .detail(
        "sought",
        format_args!(
            "cuda.h, by CUDA_PATH and its kin, nvcc on PATH, the active environment, {usual}"
        ),
    )
}

fn how_to_get(requirement: Option<&Requirement>) -> String {
    let admits = |cuda: &Version| requirement.is_none_or(|r| r.admits(*cuda));
    // The command takes one of the two newest majors, as the driver allows.
    if wheels::cuda_releases().take(2).all(|cuda| admits(&cuda)) {
        return "run `cuda-locate install`".to_owned();
    }
    let example = requirement.and_then(Requirement::example);
    let named = example.filter(|&cuda| wheels::has_cuda(cuda));
    match (named.into_iter().chain(wheels::cuda_releases()).find(admits), example) {
        (Some(cuda), _) => format!("run `cuda-locate install --cuda {}`", cuda.short()),
        (None, Some(cuda)) => format!("install CUDA {} from {ARCHIVE}", cuda.short()),
        (None, None) => format!("install one from {ARCHIVE}"),
    }
}
