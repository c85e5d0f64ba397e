//! A library that NVIDIA ships apart from the toolkit. cuDNN and NCCL are sought in the same places,
//! in the same order, and differ only in a [`Product`].

mod layout;
mod sources;

use std::path::Path;

pub(crate) use self::layout::{INCLUDE, beside, cuda_by_folder};
use crate::Version;
use crate::compatibility::family;
use crate::search::choice::{Field, GIVEN, Inspected, Lead};
use crate::search::{LAST_RESORTS, PROJECT_ENVIRONMENT, Purpose, Search};
use crate::toolkit::Toolkits;
use crate::version::Requirement;

/// The names and folders that are particular to one. The patterns are those of [`Search::expand`].
pub(crate) struct Product {
    /// The name of its library, its header, its wheel's folder and its pkg-config package.
    pub(crate) stem: &'static str,
    pub(crate) include_variable: &'static str,
    pub(crate) lib_variable: &'static str,
    pub(crate) root_variables: &'static [&'static str],
    /// Below `site-packages`.
    pub(crate) wheels: &'static [&'static str],
    /// Below a folder that is no root: an archive unpacked there, perhaps into a folder of its own name.
    pub(crate) unpacked: &'static [&'static str],
    /// Below `/`.
    pub(crate) linux_roots: &'static [&'static str],
    /// Below `Program Files`.
    pub(crate) windows_roots: &'static [&'static str],
    /// Whether a folder holds its header.
    pub(crate) has_header: fn(&Search<'_>, &Path) -> bool,
}

impl Product {
    /// The copies at `given`, or else all that can matter, in the order of the search.
    pub(crate) fn field<'a, T>(
        &self,
        search: &Search<'_>,
        given: Option<&Path>,
        requirement: Option<&'a Requirement>,
        toolkits: Toolkits<'_>,
        inspect: impl Fn(&Path, &Lead) -> Inspected<T>,
    ) -> Field<'a, T> {
        let mut field = Field::new(requirement);
        if let Some(given) = given {
            field.enter(search, Lead::binding(GIVEN, self.libraries_near(search, given)), &inspect);
            return field;
        }
        for step in sources::STEPS {
            if search.purpose == Purpose::Report || !field.is_settled() {
                for lead in step(self, search, toolkits) {
                    field.enter(search, lead, &inspect);
                }
            }
        }
        if !field.has_usable() {
            for lead in sources::last_resorts(self, search) {
                field.enter(search, lead, &inspect);
            }
        }
        field
    }
}

/// Why a copy that is built for `cuda` comes after one that is built for the toolkit's.
pub(crate) fn drawback(cuda: Option<Version>, toolkits: Toolkits<'_>) -> Option<String> {
    // A toolkit that came with some Python package is no reason to pass over a copy.
    let toolkit = toolkits.chosen.filter(|toolkit| !LAST_RESORTS.contains(&toolkit.source()))?;
    let cuda = family(cuda?);
    (!cuda.agrees_with(family(toolkit.version())))
        .then(|| format!("is built for CUDA {}, unlike the toolkit", cuda.short()))
}

/// What it takes for a running program to find `library`, if it would not by itself.
pub(crate) fn run_time_note(
    search: &Search<'_>,
    name: &str,
    source: &str,
    library: &Path,
) -> Option<String> {
    (source == PROJECT_ENVIRONMENT).then_some(())?;
    let mut environments = search.project_environments().into_iter();
    Some(format!(
        "{name} is in {}, which is not active. Builds use it, but a program finds it only once \
         that environment is activated, or under `cuda-locate run`.",
        environments.find(|folder| library.starts_with(folder))?.display()
    ))
}
