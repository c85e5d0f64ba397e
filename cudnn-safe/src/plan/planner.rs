//! The programs of one GPU, which all its handles share.

use std::sync::Arc;

use super::{search::Search, stored, tune};
use crate::{
    backend::{
        Cache, CacheFolder, DiskCache, ExitGuard, PerContext, Program, Queue, Stream,
        close_before_destructors,
    },
    error::Result,
    ir::{Problem, Recipe},
};

/// The [bytes](Program::bytes) of programs that are kept: those of some hundred networks or shapes.
const LIMIT: usize = 512 << 20;

/// What a program is kept under.
#[derive(Clone, Eq, Hash, PartialEq)]
pub(crate) struct Request {
    pub(crate) problem: Problem,
    /// With it in the key, each folder gets the plans of the handles that name it.
    pub(crate) folder: CacheFolder,
}

/// Gives a queue to plan on, which no one else needs meanwhile.
pub(crate) type NewQueue<'a> = &'a dyn Fn() -> Result<Queue>;

pub(crate) struct Planner {
    pub(super) plans: Cache<Request, Plan>,
}

#[derive(Clone)]
pub(super) struct Plan {
    pub(super) program: Arc<Program>,
    /// Whether a shortage of memory forced the choice, which then must not outlast the shortage.
    pub(super) degraded: bool,
}

impl Planner {
    pub(crate) fn new() -> Self {
        Self { plans: Cache::new(LIMIT) }
    }

    /// The one that the streams of this context share.
    pub(crate) fn of(stream: &Stream) -> Result<Arc<Self>> {
        static PLANNERS: PerContext<Planner> = PerContext::new();
        PLANNERS.get_or_make(stream.cuda().context(), || Ok(Self::new()))
    }

    /// The problem is checked when it is first seen.
    pub(crate) fn program(&self, request: &Request, queue: NewQueue) -> Result<Arc<Program>> {
        let build = || {
            let plan = with_search(request, queue, choose)?;
            log::debug!("{} runs as {}", request.problem, plan.program);
            let bytes = plan.program.bytes();
            Ok((plan, bytes))
        };
        Ok(self.plans.get_or_build(request, build)?.program)
    }

    pub(crate) fn has(&self, request: &Request) -> bool {
        self.plans.get(request).is_some()
    }

    /// Does all of the work of [`program`](Self::program) that times nothing, and so may run beside
    /// other such work.
    pub(crate) fn prepare(&self, request: &Request, queue: NewQueue) -> Result<()> {
        if !request.problem.is_tuned() {
            return self.program(request, queue).map(drop);
        }
        with_search(request, queue, |search, _| {
            if let Some(program) = stored::restore(search) {
                self.keep(request.clone(), program);
                return Ok(());
            }
            let noise = tune::noise(search.problem, search.queue.stream().properties())?;
            let mut recipes = search.recipes.iter().chain([&noise]);
            recipes.try_for_each(|recipe| search.queue.load_kernels(recipe, search.disk))
        })
    }

    /// Returns whether there was a program to forget.
    pub(crate) fn forget(&self, request: &Request) -> bool {
        self.plans.remove_if(|other, _| other == request)
    }

    pub(crate) fn forget_degraded(&self) {
        self.plans.remove_if(|_, plan| plan.degraded);
    }

    pub(super) fn keep(&self, request: Request, program: Arc<Program>) {
        log::debug!("{} runs as {program}", request.problem);
        let bytes = program.bytes();
        self.plans.insert(request, Plan { program, degraded: false }, bytes);
    }
}

/// Gives `work` a search among the problem's recipes, and its fallback.
fn with_search<R>(
    Request { problem, folder }: &Request,
    queue: NewQueue,
    work: impl for<'a> FnOnce(&mut Search<'a>, Option<&'a Recipe>) -> Result<R>,
) -> Result<R> {
    problem.check()?;
    let _guard = ExitGuard::new();
    let outcome = queue().and_then(|mut queue| {
        let (recipes, fallback) = problem.recipes(queue.stream().properties())?;
        let disk = DiskCache::open(folder);
        work(&mut Search::new(&mut queue, problem, &recipes, &disk), fallback.as_ref())
    });
    close_before_destructors();
    outcome.map_err(|error| error.during(problem))
}

fn choose<'a>(search: &mut Search<'a>, fallback: Option<&'a Recipe>) -> Result<Plan> {
    if let Some(program) = stored::restore(search) {
        return Ok(Plan { program, degraded: false });
    }
    let tuned = tune::fastest(search);
    let costly = tuned.is_some();
    let choice = tuned.map_or_else(|| search.first_or(fallback), Ok)?;
    let degraded = search.ran_out_of_memory();
    if !degraded {
        stored::save(search, &choice, costly);
    }
    Ok(Plan { program: choice.program, degraded })
}
