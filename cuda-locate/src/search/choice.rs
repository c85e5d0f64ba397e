//! From leads to inspected candidates to one choice, by the same rules for the toolkit, cuDNN and NCCL.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{Search, Setting};
use crate::compatibility::{Needs, Obstacle};
use crate::version::Requirement;
use crate::{Candidate, Code, Part, Problem, Version};

/// The source of a root or a compiler given to the `Locator`.
pub(crate) const GIVEN: &str = "given in code";

/// Says what this machine's driver and GPUs hold against an install. The first call starts the driver.
pub(crate) type Hardware<'a> = &'a dyn Fn(&Needs) -> Option<Obstacle>;

/// What one variable or pattern led to.
#[derive(Default)]
pub(crate) struct Lead {
    pub(crate) source: String,
    /// Someone asked for this, so no preference overrules it.
    pub(crate) binding: bool,
    /// The variable, if it is worth a warning when it leads nowhere.
    pub(crate) setting: Option<Setting>,
    pub(crate) paths: Vec<PathBuf>,
    /// Where the headers are, if the lead says so.
    pub(crate) include_dirs: Vec<PathBuf>,
}

impl Lead {
    pub(crate) fn found(source: &str, paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self { source: source.to_owned(), paths: paths.into_iter().collect(), ..Self::default() }
    }

    pub(crate) fn binding(source: &str, paths: Vec<PathBuf>) -> Self {
        Self { binding: true, ..Self::found(source, paths) }
    }

    pub(crate) fn variable(setting: Setting, paths: Vec<PathBuf>) -> Self {
        let lead = Self::binding(&setting.name, paths);
        Self { setting: Some(setting), ..lead }
    }

    /// What `near` finds for the first of a variable's paths that leads to anything.
    pub(crate) fn aimed(
        search: &Search<'_>,
        setting: Setting,
        near: impl Fn(&Search<'_>, &Path) -> Vec<PathBuf>,
    ) -> Self {
        let mut found = search.paths_in(&setting).into_iter().map(|path| near(search, &path));
        Self::variable(setting, found.find(|paths| !paths.is_empty()).unwrap_or_default())
    }
}

/// What inspection made of one path.
pub(crate) struct Inspected<T> {
    pub(crate) version: Option<Version>,
    /// It may be there beside a defect: a toolkit without headers still has libraries to lend.
    pub(crate) install: Option<T>,
    pub(crate) defect: Option<Defect>,
}

impl<T> Inspected<T> {
    pub(crate) fn sound(version: Version, install: T) -> Self {
        Self { version: Some(version), install: Some(install), defect: None }
    }

    pub(crate) fn defective(version: Option<Version>, code: Code, reason: String) -> Self {
        Self { version, install: None, defect: Some(Defect { code, reason }) }
    }
}

pub(crate) struct Defect {
    pub(crate) code: Code,
    pub(crate) reason: String,
}

pub(crate) struct Contender<T> {
    pub(crate) path: PathBuf,
    pub(crate) source: String,
    pub(crate) binding: bool,
    pub(crate) found: Inspected<T>,
    /// Why it is out of the running, if it is.
    pub(crate) rejected: Option<String>,
}

/// All candidates for one part, in the order of the search.
pub(crate) struct Field<'a, T> {
    pub(crate) contenders: Vec<Contender<T>>,
    /// Each variable, with the contenders that it led to.
    pub(crate) settings: Vec<(Setting, Vec<usize>)>,
    requirement: Option<&'a Requirement>,
    known: HashMap<PathBuf, usize>,
}

impl<'a, T> Field<'a, T> {
    pub(crate) fn new(requirement: Option<&'a Requirement>) -> Self {
        Self { contenders: Vec::new(), settings: Vec::new(), requirement, known: HashMap::new() }
    }

    /// Inspects what is new in `lead`, and enters it newest first.
    pub(crate) fn enter(
        &mut self,
        search: &Search<'_>,
        lead: Lead,
        inspect: &dyn Fn(&Path, &Lead) -> Inspected<T>,
    ) {
        let (mut reached, mut new) = (Vec::new(), Vec::new());
        for path in search.distinct(lead.paths.iter().cloned()) {
            let identity = search.identity(&path);
            match self.known.get(&identity) {
                Some(&index) => reached.push(index),
                None => new.push((inspect(&path, &lead), path, identity)),
            }
        }
        new.sort_by_key(|(found, ..)| Reverse(found.version));
        for (found, path, identity) in new {
            let rejected = match (&found.defect, self.unmet(found.version)) {
                (_, Some(requirement)) => {
                    Some(format!("does not meet the requirement {requirement}"))
                }
                (Some(defect), None) => Some(defect.reason.clone()),
                (None, None) => None,
            };
            reached.push(self.contenders.len());
            self.known.insert(identity, self.contenders.len());
            let (source, binding) = (lead.source.clone(), lead.binding);
            self.contenders.push(Contender { path, source, binding, found, rejected });
        }
        self.settings.extend(lead.setting.map(|setting| (setting, reached)));
    }

    pub(crate) fn index_of(&self, search: &Search<'_>, path: &Path) -> Option<usize> {
        self.known.get(&search.identity(path)).copied()
    }

    /// The requirement, if `version` fails it.
    pub(crate) fn unmet(&self, version: Option<Version>) -> Option<&'a Requirement> {
        self.requirement.filter(|requirement| version.is_some_and(|v| !requirement.admits(v)))
    }

    pub(crate) fn has_usable(&self) -> bool {
        self.contenders.iter().any(|contender| contender.rejected.is_none())
    }

    /// Whether nothing that is entered later can win.
    pub(crate) fn is_settled(&self) -> bool {
        self.contenders.iter().any(|contender| contender.binding && contender.rejected.is_none())
    }

    /// The first in the running, unless a later one meets a lesser `obstacle` or has no `drawback`,
    /// and no variable is overruled.
    pub(crate) fn choose(
        &mut self,
        obstacle: Hardware<'_>,
        needs: impl Fn(&T) -> Needs,
        drawback: impl Fn(&T) -> Option<String>,
    ) -> Option<usize> {
        let running = self.contenders.iter().enumerate().filter(|(_, c)| c.rejected.is_none());
        let mut pool: Vec<_> =
            running.filter_map(|(i, c)| Some((i, c, c.found.install.as_ref()?))).collect();
        let &(_, first, install) = pool.first()?;
        pool.retain(|(_, other, _)| !first.binding || other.source == first.source);

        // Starting the driver is slow, and pointless where all ask the same of it.
        let differ = pool.iter().any(|(_, _, other)| needs(other) != needs(install));
        let judge =
            |install| (differ.then(|| obstacle(&needs(install))).flatten(), drawback(install));
        let judged: Vec<_> =
            pool.iter().map(|&(index, _, install)| (index, judge(install))).collect();
        let rank = |(obstacle, drawback): &(Option<Obstacle>, Option<String>)| {
            (obstacle.as_ref().map(|obstacle| obstacle.is_fatal), drawback.is_some())
        };
        let chosen = judged.iter().min_by_key(|(_, verdict)| rank(verdict))?.0;

        for (index, (obstacle, drawback)) in
            judged.into_iter().filter(|&(index, _)| index != chosen)
        {
            self.contenders[index].rejected = obstacle.map(|obstacle| obstacle.reason).or(drawback);
        }
        let winner = format!("comes after {}", self.contenders[chosen].path.display());
        for (_, loser) in
            self.contenders.iter_mut().enumerate().filter(|&(index, _)| index != chosen)
        {
            loser.rejected.get_or_insert_with(|| winner.clone());
        }
        Some(chosen)
    }

    /// A warning for each variable all of whose contenders `is_dead_end` holds for.
    pub(crate) fn stale_variables(
        &self,
        search: &Search<'_>,
        sought: &str,
        chosen: Option<&Path>,
        is_dead_end: impl Fn(&Defect) -> bool,
    ) -> Vec<Problem> {
        let warn = |(setting, reached): &(Setting, Vec<usize>)| {
            let mut defects =
                reached.iter().map(|&index| self.contenders[index].found.defect.as_ref());
            let first = defects.clone().next().flatten();
            defects.all(|defect| defect.is_some_and(&is_dead_end)).then(|| {
                let why =
                    first.map_or_else(|| search.dead_end(setting, sought), |d| d.reason.clone());
                stale_variable(search, setting, &why, chosen)
            })
        };
        self.settings.iter().filter_map(warn).collect()
    }

    /// Adds to a problem each candidate, and why it does not serve.
    pub(crate) fn explain(&self, problem: Problem) -> Problem {
        self.contenders.iter().fold(problem, |problem, contender| {
            let version = contender.found.version.map(|v| format!("{v}, ")).unwrap_or_default();
            let why = contender.rejected.as_deref().unwrap_or_default();
            problem.at(
                "found",
                &contender.path,
                format_args!("{version}{}: {why}", contender.source),
            )
        })
    }

    pub(crate) fn candidates(&self, part: Part) -> impl Iterator<Item = Candidate> {
        self.contenders.iter().map(move |contender| Candidate {
            part,
            path: contender.path.clone(),
            source: contender.source.clone(),
            version: contender.found.version,
            rejected: contender.rejected.clone(),
            usable: contender.found.defect.is_none(),
        })
    }
}

pub(crate) fn stale_variable(
    search: &Search<'_>,
    Setting { name, value }: &Setting,
    why: &str,
    chosen: Option<&Path>,
) -> Problem {
    // The installer's variable for one version must not be pointed at another.
    let fix = match chosen.filter(|_| !name.to_ascii_uppercase().starts_with("CUDA_PATH_V")) {
        Some(path) => format!("unset {name}, or: {}", search.how_to_set(name, path)),
        None => format!("unset {name}, or correct it"),
    };
    Problem::new(Code::StaleVariable, format!("{name} is set, but leads to nothing usable"), fix)
        .at("value", Path::new(value), why)
}

/// The outcome of the search for one part.
pub(crate) struct Choice<T> {
    pub(crate) chosen: Option<T>,
    pub(crate) candidates: Vec<Candidate>,
    pub(crate) problems: Vec<Problem>,
}
