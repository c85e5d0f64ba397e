//! Programs that the planner would not choose, for tests to run all the same.

use std::{collections::HashSet, fmt, sync::Arc};

use super::{
    Planner,
    errata::Erratum,
    planner::Request,
    reject::reject_reason,
    search::{Candidate, Search},
    tune,
};
use crate::{
    backend::{DiskCache, Engine, Heuristic, Queue},
    error::{Result, invalid},
    ir::{Recipe, elementwise::Expr},
};

/// One way to run a problem. It is not built yet, since that may be what crashes.
pub(crate) struct Trial {
    request: Request,
    recipe: Arc<Recipe>,
    engine: Option<Engine>,
    pub(crate) erratum: Option<&'static Erratum>,
}

impl Planner {
    /// Every recipe of the [latest](Self::latest) problem, with every engine that cuDNN proposes
    /// and the options allow, faulty or not.
    pub(crate) fn trials(&self, queue: &mut Queue, disk: &DiskCache) -> Result<Vec<Trial>> {
        let request = self.latest()?;
        let problem = &request.problem;
        let (recipes, fallback) = problem.recipes(queue.stream().properties())?;
        let recipes: Vec<_> = recipes.into_iter().chain(fallback).map(Arc::new).collect();
        let mut search = Search::new(queue, problem, &[], disk);
        let mut trials = Vec::new();
        for recipe in &recipes {
            let mut seen = HashSet::new();
            // Where cuDNN is known to be wrong, its first heuristic is the one that does not crash.
            let heuristics: &[_] = match search.is_ruled_out(recipe) {
                true => &[Heuristic::A],
                false => &[Heuristic::A, Heuristic::B, Heuristic::Fallback],
            };
            let proposals: Vec<_> =
                heuristics.iter().flat_map(|&rank| search.proposals(recipe, rank)).collect();
            for candidate in proposals {
                let engine = recipe.cudnn_graph().zip(candidate.engine.as_ref());
                // Each setting of a compiled engine's knobs would take a second.
                let name = engine.map(|(_, engine)| {
                    (engine.index(), engine.id().ok().filter(|_| !candidate.compiles()))
                });
                let rejected = engine.is_some_and(|(graph, engine)| {
                    reject_reason(&problem.policy, graph, engine.notes()).is_some()
                });
                if rejected || !seen.insert(name) {
                    continue;
                }
                let erratum = engine.and_then(|(graph, engine)| search.erratum(graph, engine));
                let (request, recipe) = (request.clone(), Arc::clone(recipe));
                trials.push(Trial { request, recipe, engine: candidate.engine, erratum });
            }
        }
        Ok(trials)
    }

    /// Makes the problem run as `trial`. Returns whether that builds, and fits the options and
    /// the memory.
    pub(crate) fn adopt(&self, queue: &mut Queue, disk: &DiskCache, trial: Trial) -> bool {
        let Trial { request, recipe, engine, .. } = trial;
        let choice = Search::new(queue, &request.problem, &[], disk)
            .take(Candidate { recipe: &recipe, engine }, None);
        choice.map(|choice| self.keep(request.clone(), choice.program)).is_some()
    }

    /// Tunes the latest problem again, with one more recipe that only writes zeros.
    pub(crate) fn tune_with_decoy(&self, queue: &mut Queue, disk: &DiskCache) -> Result<()> {
        let request = self.latest()?;
        let problem = &request.problem;
        let device = queue.stream().properties();
        let ((mut recipes, _), context) = (problem.recipes(device)?, problem.context(device));
        let operands: Vec<_> = context.operands().map(|(_, region)| region).collect();
        recipes.push(context.recipe(|recipe| {
            let zero = Expr::Constant(0.0);
            problem.written().try_for_each(|index| recipe.assign(operands[index], &zero))
        })?);
        let choice = tune::fastest(&mut Search::new(queue, problem, &recipes, disk));
        let program = choice.ok_or_else(|| invalid!("the problem was not tuned"))?.program;
        self.keep(request, program);
        Ok(())
    }

    /// The latest problem that can be tuned, or that runs on an engine.
    fn latest(&self) -> Result<Request> {
        let latest = self.plans.latest(|request, plan| {
            request.problem.operation.get().is_tunable() || plan.program.engine_id().is_some()
        });
        latest.ok_or_else(|| invalid!("nothing has been planned"))
    }
}

impl fmt::Debug for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.engine.as_ref().zip(self.recipe.cudnn_graph()) {
            Some((engine, graph)) => {
                write!(
                    f,
                    "cuDNN engine {} {:?} on {:?}",
                    engine.index(),
                    engine.notes(),
                    graph.tensors[0].desc
                )
            }
            None => match self.recipe.gemms().next() {
                Some(gemm) => write!(f, "{gemm}"),
                None => self.recipe.kernels().try_for_each(|call| write!(f, "{call}; ")),
            },
        }
    }
}
