//! Chooses a program by timing the candidates.

use std::{
    collections::HashSet,
    mem, ptr,
    sync::Arc,
    time::{Duration, Instant},
};

use super::search::{Candidate, Choice, Search};
use crate::{
    backend::{EngineId, Heuristic, Program, Timer},
    error::Result,
    ir::{
        Arguments, Array, Code, DeviceProperties, Problem, Recipe, Source, cuda_type,
        elementwise::{MAP, map, max_lanes},
        index_type,
        kernels::RANDOM,
    },
    shape::Layout,
};

static NOISE: Source = Source { text: include_str!("noise.cu"), includes: &[&MAP, &RANDOM] };

/// How many of the fastest are timed again beside the untuned choice, since one short measurement
/// is noisy.
const FINALISTS: usize = 4;

/// About how long one measurement runs, in microseconds. A longer launch is not timed again.
const MEASUREMENT: f32 = 150.0;

/// The part of the budget that is kept for the finalists, in microseconds.
const FINAL_TIME: f32 = 16.0 * MEASUREMENT * (FINALISTS + 1) as f32;

/// More than the host needs to queue any one program, and to load one, in microseconds.
const HOST_TIME: f32 = 100.0;
const LOAD_TIME: f32 = 50_000.0;

/// A candidate must take less than this share of the untuned choice's time, or noise would decide.
const MARGIN: f32 = 0.99;

/// Far more than any rounding, and far less than the error of an output that was left unwritten.
const DISAGREEMENT: f64 = 0.1;

/// `None` if the problem is not to be tuned, if there is no choice, or if nothing could be timed,
/// for instance for want of memory for the timer's buffers.
pub(super) fn fastest<'a>(search: &mut Search<'a>) -> Option<Choice<'a>> {
    let problem = Some(search.problem).filter(|problem| problem.is_tuned())?;
    if matches!(search.recipes, [only] if only.cudnn_graph().is_none()) {
        return None;
    }
    let noise = search.ok_or_keep(noise(problem, search.queue.stream().properties()))?;
    // This is the one compilation that may come on top of the budget.
    let ready = search.compile_together([&noise].into_iter().chain(search.recipes));
    let started = Instant::now();
    let untuned = search.first().ok()?;
    let timer = search.ok_or_keep(Timer::new(search.queue, &problem.operands))?;
    let noise = search.queue.build(&problem.operands, &noise, None, search.disk);
    let (noise, finalists) = (search.ok_or_keep(noise)?, Vec::new());
    let mut race = Race { search, timer, noise, started, finalists };
    let winners = race.run(&untuned, &ready[1..]);
    drop(race);
    // Some candidates took far more workspace than the winner will.
    let _ = search.queue.release_memory();
    winners?.into_iter().chain([untuned]).find_map(|choice| search.fits_in_memory(choice))
}

/// The timing of one problem's candidates. Times are in microseconds.
struct Race<'s, 'a> {
    search: &'s mut Search<'a>,
    timer: Timer,
    /// Fills the timer's buffers.
    noise: Arc<Program>,
    started: Instant,
    /// Fastest first.
    finalists: Vec<(f32, Choice<'a>)>,
}

impl<'a> Race<'_, 'a> {
    /// The fastest candidate that beats `untuned` and agrees with it, if any. `ready` says of each
    /// recipe whether its kernels are compiled.
    fn run(&mut self, untuned: &Choice<'a>, ready: &[bool]) -> Option<Option<Choice<'a>>> {
        let (first_launch, expected) = self.result_of(untuned)?;
        let time = self.measure(untuned, first_launch)?;
        self.rank(time, untuned.clone());
        self.enter_all(untuned, ready);

        self.finalists.retain(|(_, choice)| !Arc::ptr_eq(&choice.program, &untuned.program));
        let bar = MARGIN * self.confirm(untuned, time);
        let mut finalists = mem::take(&mut self.finalists);
        finalists.iter_mut().for_each(|(time, choice)| *time = self.confirm(choice, *time));
        finalists.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut faster =
            finalists.into_iter().filter(|(time, _)| *time < bar).map(|(_, choice)| choice);
        // An engine that skips part of its work would otherwise win.
        Some(faster.find(|choice| {
            let Some((_, actual)) = self.result_of(choice) else { return false };
            let agrees = actual.error(&expected) <= DISAGREEMENT;
            if !agrees {
                let problem = self.search.problem;
                log::warn!("{problem}: {} disagrees with {}", choice.program, untuned.program);
            }
            agrees
        }))
    }

    /// Every recipe's first engine, then every recipe's second, so that any budget sees each recipe.
    /// What must be compiled comes last.
    fn enter_all(&mut self, untuned: &Choice<'a>, ready: &[bool]) {
        let name = |recipe: &Recipe, engine: Option<EngineId>| (ptr::from_ref(recipe), engine);
        let mut seen = HashSet::from([name(untuned.recipe, untuned.program.engine_id().cloned())]);
        let mut later = Vec::new();
        for heuristic in [Heuristic::A, Heuristic::B] {
            for (recipe, is_ready) in self.search.recipes.iter().zip(ready) {
                if !self.has_time_for(0.0) {
                    return;
                }
                let found = self.search.candidates(recipe, heuristic).into_iter().filter(|found| {
                    seen.insert(name(
                        recipe,
                        found.engine.as_ref().and_then(|engine| engine.id().ok()),
                    ))
                });
                for (rank, candidate) in found.enumerate() {
                    match (candidate.compiles() || !is_ready, rank) {
                        (false, 0) => self.enter(candidate),
                        order => later.push((order, candidate)),
                    }
                }
            }
        }
        later.sort_by_key(|(order, _)| *order);
        later.into_iter().for_each(|(_, candidate)| self.enter(candidate));
    }

    fn enter(&mut self, candidate: Candidate<'a>) {
        if self.has_time_for(self.best())
            && let Some(choice) = self.search.build(candidate, None)
            && let first_launch = self.timer.once(self.search.queue, &choice.program)
            && let Some(first_launch) = self.search.ok_or_keep(first_launch)
            && let Some(time) = self.measure(&choice, first_launch)
        {
            self.rank(time, choice);
        }
    }

    fn rank(&mut self, time: f32, choice: Choice<'a>) {
        log::trace!("{}: {time:.1} µs as {}", self.search.problem, choice.program);
        let place = self.finalists.partition_point(|(other, _)| *other <= time);
        self.finalists.insert(place, (time, choice));
        self.finalists.truncate(FINALISTS);
    }

    /// Improves on the time of a first launch, which also loads code, while the choice may win and
    /// the budget allows.
    fn measure(&mut self, choice: &Choice, first_launch: f32) -> Option<f32> {
        let slowest = self.finalists.first().map_or(f32::INFINITY, |(best, _)| 1.5 * best);
        let is_behind = |time, overhead| time > slowest + overhead;
        let estimate = (first_launch - LOAD_TIME).max(self.best());
        if is_behind(first_launch, LOAD_TIME)
            || (estimate > MEASUREMENT && !self.has_time_for(estimate))
        {
            return Some(first_launch);
        }
        let time = self.timer.once(self.search.queue, &choice.program).and_then(|rough| {
            if is_behind(rough, HOST_TIME)
                || (rough > MEASUREMENT && !self.has_time_for(2.0 * rough))
            {
                return Ok(rough);
            }
            let count = launches(self.finalists.first().map_or(rough, |(best, _)| *best));
            self.timer.steady(self.search.queue, &choice.program, count, 1)
        });
        self.search.ok_or_keep(time)
    }

    /// Times a short program again, for longer.
    fn confirm(&mut self, choice: &Choice, time: f32) -> f32 {
        let again = || self.timer.steady(self.search.queue, &choice.program, 2 * launches(time), 3);
        (time < MEASUREMENT).then(again).and_then(Result::ok).unwrap_or(time)
    }

    /// The time of one launch on fresh noise, and a sample of what it gives.
    fn result_of(&mut self, choice: &Choice) -> Option<(f32, Array)> {
        let problem = self.search.problem;
        let signature = problem.operation.get().signature();
        let is_result =
            |&index: &usize| !signature.rule(problem.operands.as_slice()[index].0).spare;
        let result = self.timer.once(self.search.queue, &self.noise).and_then(|_| {
            let time = self.timer.once(self.search.queue, &choice.program)?;
            let samples = problem.written().filter(is_result).map(|index| self.timer.sample(index));
            let values = samples.collect::<Result<Vec<_>>>()?.concat();
            Ok((time, Array::new([values.len()], Layout::ChannelsFirst, &values)?))
        });
        self.search.ok_or_keep(result)
    }

    fn best(&self) -> f32 {
        self.finalists.first().map_or(0.0, |(time, _)| *time)
    }

    /// Whether the budget has room for `time`, and then for the finalists and the winner's check.
    fn has_time_for(&self, time: f32) -> bool {
        let budget = self.search.problem.policy.tuning_budget;
        let micros = |time: f32| Duration::from_micros(time as u64);
        let reserve = micros(FINAL_TIME).min(budget / 4) + micros(self.best());
        self.started.elapsed() + micros(time) + reserve < budget
    }
}

/// Fills the operands that may hold noise, gaps included. The others stay zeros, which are valid as
/// an index or a length.
pub(crate) fn noise(problem: &Problem, device: DeviceProperties) -> Result<Recipe> {
    let (context, signature) = (problem.context(device), problem.operation.get().signature());
    context.recipe(|recipe| {
        for (port, x) in context.operands() {
            if signature.rule(port).may_hold_noise(x.data_type) {
                let code = Code::new(&NOISE, format!("Noise<{}>", cuda_type(x.data_type)));
                let (indices, lanes) = ((index_type([x]), x.desc.span()), max_lanes(x.data_type));
                recipe.kernel(map(indices, lanes, &code, Arguments::new().output("x", x)));
            }
        }
        Ok(())
    })
}

fn launches(time: f32) -> usize {
    ((MEASUREMENT / time) as usize).clamp(1, 10)
}
