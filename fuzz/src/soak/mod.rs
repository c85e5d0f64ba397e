//! A long run of requests to one model, from changing threads and with shortages of memory.

mod memory;
mod service;

use std::{
    iter,
    sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use cudnn_safe::{Cudnn, ErrorKind, Model};
use fastrand::Rng;

use self::{
    memory::{Usage, exhaust},
    service::Service,
};

/// Each ends in a shortage, and then reports the memory in use.
const STAGES: u64 = 10;
/// The stages that fill the caches of this crate, of the libraries and of the allocator.
const WARM_UP: usize = 4;
/// The rounds of a stage. Each has new threads and new handles.
const ROUNDS: u64 = 8;
const MOST_THREADS: usize = 8;
/// The most requests that are made while no memory is left.
const STARVED: u64 = 200;

/// Serves requests of changing shapes from changing threads, and runs out of memory now and then.
///
/// Every answer must be right, or say that memory ran out, and the memory in use must end level.
#[derive(Debug, clap::Args)]
pub struct Soak {
    /// How many requests to make, at least.
    #[arg(long, default_value_t = 1_000_000)]
    requests: u64,
    /// The seed that names the requests.
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Default)]
struct Tally {
    right: AtomicU64,
    refused: AtomicU64,
}

impl Soak {
    /// Prints a line for each stage.
    ///
    /// # Errors
    /// At the first wrong answer or unexpected error, or if the memory in use has grown.
    pub fn run(&self) -> Result<()> {
        let (gpu, mut rng) = (Cudnn::new(0)?, Rng::with_seed(self.seed));
        let (service, tally) = (Service::new(&gpu, &mut rng)?, Tally::default());
        let (model, started) = (service.compile(&gpu)?, Instant::now());
        let quota = self.requests.div_ceil(STAGES * ROUNDS);
        let mut usages = Vec::new();
        for stage in 1..=STAGES {
            let round = Round { gpu: &gpu, service: &service, model: &model, tally: &tally };
            for index in 0..ROUNDS {
                let threads = if index == 0 { MOST_THREADS } else { rng.usize(1..=MOST_THREADS) };
                round.run(&mut rng, threads, quota, false)?;
            }
            // A new model has shapes left to compile during the shortage.
            let new = (stage % 2 == 0).then(|| service.compile(&gpu)).transpose()?;
            let round = Round { model: new.as_ref().unwrap_or(&model), ..round };
            round.run(&mut rng, MOST_THREADS, quota.min(STARVED), true).context("in a shortage")?;
            round.run(&mut rng, 1, quota.min(STARVED), false).context("after a shortage")?;
            drop(new);

            let (usage, seconds) = (Usage::of(&gpu)?, started.elapsed().as_secs_f64());
            let [right, refused] = [&tally.right, &tally.refused].map(|count| count.load(Relaxed));
            println!("{seconds:5.1} s: {right} right, {refused} out of memory; {usage}");
            usages.push(usage);
        }
        ensure!(tally.refused.load(Relaxed) > 0, "no request met a shortage");
        usages[usages.len() - 1].require_level_with(&usages[..WARM_UP])
    }
}

#[derive(Clone, Copy)]
struct Round<'a> {
    gpu: &'a Cudnn,
    service: &'a Service,
    model: &'a Model<'a>,
    tally: &'a Tally,
}

impl Round<'_> {
    /// In a shortage, this thread takes all the memory while the others work, and the `quota` of
    /// requests counts from then.
    fn run(self, rng: &mut Rng, threads: usize, quota: u64, is_shortage: bool) -> Result<()> {
        // Some threads share the handle before theirs.
        let mut handles: Vec<Cudnn> = Vec::new();
        for _ in 0..threads {
            let shared = handles.last().filter(|_| rng.u8(..4) == 0).cloned();
            handles.push(shared.map_or_else(|| Cudnn::new(0), Ok)?);
        }
        let quota = i64::try_from(quota)?;
        let left = &AtomicI64::new(if is_shortage { i64::MAX } else { quota });
        thread::scope(|scope| {
            let workers = handles.iter().zip(iter::repeat_with(|| rng.fork()));
            let workers = Vec::from_iter(workers.map(|(gpu, rng)| {
                scope.spawn(move || {
                    self.work(gpu, rng, left, is_shortage).inspect_err(|_| left.store(0, Relaxed))
                })
            }));
            let _hoard = is_shortage.then(|| exhaust(self.gpu));
            left.fetch_min(quota, Relaxed);
            workers.into_iter().try_for_each(|worker| worker.join().ok().context("it panicked")?)
        })
    }

    fn work(self, gpu: &Cudnn, mut rng: Rng, left: &AtomicI64, is_shortage: bool) -> Result<()> {
        while left.fetch_sub(1, Relaxed) > 0 {
            let request = self.service.draw(&mut rng);
            // One in eight takes the eager path, on the weights that the handles share.
            let model = Some(self.model).filter(|_| rng.u8(..8) > 0);
            let count = match self.service.answer(gpu, model, request) {
                Ok(answer) => request.check(&answer).map(|()| &self.tally.right),
                Err(error) if is_shortage && error.kind() == ErrorKind::OutOfMemory => {
                    Ok(&self.tally.refused)
                }
                Err(error) => Err(error.into()),
            };
            let path = if model.is_some() { "the model" } else { "eager calls" };
            count.with_context(|| format!("{request} to {path}"))?.fetch_add(1, Relaxed);
        }
        Ok(())
    }
}
