//! Pairs recipes with the engines that the options allow, and explains it if there are none.

use std::{sync::Arc, time::Duration};

use super::{
    errata::{self, Erratum},
    reject::{RejectReason, reject_reason},
};
use crate::{
    backend::{DiskCache, Engine, EngineNote, Heuristic, Program, Queue, load_together},
    error::{Error, ErrorKind, Result},
    ir::{Policy, Problem, Recipe, cudnn::CudnnGraph},
};

/// Time enough to find many kernels in the caches, and far less than it takes to compile one.
const LOOKUP_TIME: Duration = Duration::from_millis(30);

pub(super) struct Search<'a> {
    pub(super) queue: &'a mut Queue,
    pub(super) problem: &'a Problem,
    pub(super) recipes: &'a [Recipe],
    pub(super) disk: &'a DiskCache,
    rejections: Rejections,
}

/// A recipe, with an engine if it needs one.
pub(super) struct Candidate<'a> {
    pub(super) recipe: &'a Recipe,
    pub(super) engine: Option<Engine>,
}

impl Candidate<'_> {
    /// Such an engine takes about a second to plan, and any other a millisecond.
    pub(super) fn compiles(&self) -> bool {
        self.engine.as_ref().is_some_and(|engine| engine.has(EngineNote::RuntimeCompilation))
    }
}

#[derive(Clone)]
pub(super) struct Choice<'a> {
    pub(super) recipe: &'a Recipe,
    pub(super) program: Arc<Program>,
}

/// Why candidates were passed over.
#[derive(Default)]
struct Rejections {
    /// An option that would have allowed one.
    option: Option<&'static str>,
    least_workspace: Option<usize>,
    memory: Option<Error>,
    failure: Option<Error>,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        queue: &'a mut Queue,
        problem: &'a Problem,
        recipes: &'a [Recipe],
        disk: &'a DiskCache,
    ) -> Self {
        Self { queue, problem, recipes, disk, rejections: Rejections::default() }
    }

    /// The first candidate that builds and fits in memory: recipes in their order, engines in
    /// cuDNN's, and engines that must be compiled only if no recipe has another.
    pub(super) fn first(&mut self) -> Result<Choice<'a>> {
        for heuristic in [Heuristic::A, Heuristic::Fallback] {
            let mut slow = Vec::new();
            for recipe in self.recipes {
                for candidate in self.candidates(recipe, heuristic) {
                    if candidate.compiles() {
                        slow.push(candidate);
                    } else if let Some(choice) = self.take(candidate, None) {
                        return Ok(choice);
                    }
                }
            }
            if let Some(choice) = slow.into_iter().find_map(|candidate| self.take(candidate, None))
            {
                return Ok(choice);
            }
        }
        Err(self.rejections.explain(&self.problem.policy))
    }

    /// As [`first`](Self::first), with a recipe for when no other can run.
    pub(super) fn first_or(&mut self, fallback: Option<&'a Recipe>) -> Result<Choice<'a>> {
        self.first().or_else(|error| {
            let Some(recipe) = fallback.filter(|_| !is_blocking(&error)) else {
                return Err(error);
            };
            log::info!("{}: no library can run it, so a slower kernel does", self.problem);
            let program = self.queue.build(&self.problem.operands, recipe, None, self.disk)?;
            Ok(Choice { recipe, program })
        })
    }

    /// Compiles as many of the recipes' kernels as the host can at once, in their order. Returns
    /// for each recipe whether it now needs no compiling.
    pub(super) fn compile_together<'r>(
        &self,
        recipes: impl Iterator<Item = &'r Recipe> + Clone,
    ) -> Vec<bool> {
        let calls = Vec::from_iter(recipes.clone().flat_map(Recipe::kernels));
        let mut compiled =
            load_together(self.queue.stream(), &calls, self.disk, LOOKUP_TIME).into_iter();
        recipes
            .map(|recipe| {
                recipe.kernels().fold(true, |all, _| all & (compiled.next() == Some(true)))
            })
            .collect()
    }

    /// The proposals that are [allowed](Self::allows).
    pub(super) fn candidates(
        &mut self,
        recipe: &'a Recipe,
        heuristic: Heuristic,
    ) -> Vec<Candidate<'a>> {
        if self.is_ruled_out(recipe) {
            return Vec::new();
        }
        let mut candidates = self.proposals(recipe, heuristic);
        candidates.retain(|Candidate { engine, .. }| {
            let engine = recipe.cudnn_graph().zip(engine.as_ref());
            engine.is_none_or(|(graph, engine)| self.allows(graph, engine))
        });
        candidates
    }

    /// The recipe with each engine that `heuristic` proposes, or alone if it needs none.
    pub(super) fn proposals(
        &mut self,
        recipe: &'a Recipe,
        heuristic: Heuristic,
    ) -> Vec<Candidate<'a>> {
        let Some(graph) = recipe.cudnn_graph() else {
            return vec![Candidate { recipe, engine: None }];
        };
        let engines = self.queue.describe(graph).and_then(|described| described.engines(heuristic));
        let engines = self.ok_or_keep(engines).unwrap_or_default();
        engines.into_iter().map(|engine| Candidate { recipe, engine: Some(engine) }).collect()
    }

    /// Whether the engine is free of known faults, and within the options.
    pub(super) fn allows(&mut self, graph: &CudnnGraph, engine: &Engine) -> bool {
        if let Some(Erratum { fault, source, .. }) = self.erratum(graph, engine) {
            let (problem, index) = (self.problem, engine.index());
            log::trace!("{problem}: passing over engine {index}: {fault} ({source})");
            return false;
        }
        let reason = reject_reason(&self.problem.policy, graph, engine.notes());
        self.rejections.option = self.rejections.option.or(reason.and_then(RejectReason::option));
        reason.is_none()
    }

    pub(super) fn is_ruled_out(&self, recipe: &Recipe) -> bool {
        let (platform, policy) = (self.queue.stream().platform(), &self.problem.policy);
        recipe.cudnn_graph().is_some_and(|graph| errata::rules_out(platform, policy, graph))
    }

    pub(super) fn erratum(&self, graph: &CudnnGraph, engine: &Engine) -> Option<&'static Erratum> {
        let (platform, policy) = (self.queue.stream().platform(), &self.problem.policy);
        errata::find(platform, policy, graph, (engine.index(), engine.notes()))
    }

    /// Builds a candidate, if it keeps to the workspace limit.
    pub(super) fn build(
        &mut self,
        candidate: Candidate<'a>,
        compiled: Option<&[u8]>,
    ) -> Option<Choice<'a>> {
        // Such a candidate is built only for the error to name a limit that would do.
        let too_large = candidate.recipe.scratch_bytes > self.problem.policy.workspace_limit;
        if too_large && candidate.compiles() && self.rejections.least_workspace.is_some() {
            return None;
        }
        let Candidate { recipe, engine } = candidate;
        let engine = engine.map(|engine| (engine, compiled));
        let program = self.queue.build(&self.problem.operands, recipe, engine, self.disk);
        let program = self.ok_or_keep(program)?;
        let (needed, least) = (program.workspace(), &mut self.rejections.least_workspace);
        if needed > self.problem.policy.workspace_limit {
            *least = Some(least.map_or(needed, |least| least.min(needed)));
            return None;
        }
        Some(Choice { recipe, program })
    }

    /// Builds a candidate, if there is also memory for it now.
    pub(super) fn take(
        &mut self,
        candidate: Candidate<'a>,
        compiled: Option<&[u8]>,
    ) -> Option<Choice<'a>> {
        let choice = self.build(candidate, compiled)?;
        self.fits_in_memory(choice)
    }

    pub(super) fn fits_in_memory(&mut self, choice: Choice<'a>) -> Option<Choice<'a>> {
        let room = self.queue.reserve_workspace(&choice.program);
        self.ok_or_keep(room).map(|()| choice)
    }

    /// Keeps a failure, in case nothing else works.
    pub(super) fn ok_or_keep<T>(&mut self, outcome: Result<T>) -> Option<T> {
        let keep = |error: Error| {
            log::trace!("{}: passing over a candidate: {error}", self.problem);
            let Rejections { memory, failure, .. } = &mut self.rejections;
            if error.kind() == ErrorKind::OutOfMemory { memory } else { failure }
                .get_or_insert(error);
        };
        outcome.map_err(keep).ok()
    }

    pub(super) fn ran_out_of_memory(&self) -> bool {
        self.rejections.memory.is_some()
    }
}

impl Rejections {
    fn explain(&self, policy: &Policy) -> Error {
        let blocking = self.failure.as_ref().filter(|error| is_blocking(error));
        if let Some(error) = self.memory.as_ref().or(blocking) {
            return error.clone();
        }
        let fix = match (self.least_workspace, self.option, &self.failure) {
            (Some(bytes), ..) => format!("raise `Options::workspace_limit` to {bytes}"),
            (None, Some(option), _) => format!("use `Options::{option}`"),
            _ if policy.require_cudnn => "use `Options::require_cudnn(false)`".into(),
            (.., Some(fault)) if fault.kind() == ErrorKind::Device => return fault.clone(),
            _ => "try f32, smaller tensors or a newer cuDNN".into(),
        };
        let reason = self.failure.as_ref().map(|error| format!("\n  {error}")).unwrap_or_default();
        Error::new(
            ErrorKind::Unsupported,
            format_args!("no engine can run it{reason}\n  fix: {fix}"),
        )
    }
}

/// Whether the user must act on it, so that it may not be hidden by running something else.
fn is_blocking(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Install | ErrorKind::Recording)
}
