//! Plans the steps of a net, on several of the host's cores.

use std::{
    collections::HashSet,
    num::NonZero,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use super::schedule::Step;
use crate::{
    backend::Work, error::Result, handle::Cudnn, ops::user_kernel::KernelNode, plan::Request,
};

/// The most threads that plan for one net. Each takes one of cuDNN's handles, which is then kept.
const THREADS: usize = 8;

/// What each step launches, and the result of `meanwhile`, which this thread runs while others plan.
///
/// `progress` is told how many steps are planned, and of how many.
pub(super) fn plan<R>(
    gpu: &Cudnn,
    steps: &[Step],
    progress: &mut dyn FnMut(usize, usize),
    meanwhile: impl FnOnce() -> Result<R>,
) -> Result<(Vec<Work>, R)> {
    let (requests, next) = (unplanned(gpu, steps), AtomicUsize::new(0));
    let prepare = || {
        while let Some(request) = requests.get(next.fetch_add(1, Relaxed)) {
            // The loop over the steps meets any failure again, and reports the first.
            let _ = gpu.planner.prepare(request, &|| gpu.side_queue());
        }
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        // Where no thread can be started, this one does it all.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, prepare).ok();
        let threads: Vec<_> = (0..cores.min(THREADS).min(requests.len())).flat_map(spawn).collect();
        let planned = meanwhile().and_then(|result| {
            // A tuner's budget is in the host's time, so it must not share the cores.
            if requests.iter().any(|request| request.problem.is_tuned()) {
                threads.into_iter().for_each(|thread| drop(thread.join()));
            }
            let mut works = Vec::new();
            for step in steps {
                progress(works.len(), steps.len());
                works.push(work(gpu, step)?);
            }
            progress(works.len(), works.len());
            Ok((works, result))
        });
        next.store(requests.len(), Relaxed);
        planned
    })
}

/// The distinct problems of `steps` that have no program yet.
fn unplanned(gpu: &Cudnn, steps: &[Step]) -> Vec<Request> {
    let ours = steps.iter().filter(|step| step.operation.downcast_ref::<KernelNode>().is_none());
    let requests = ours.map(|step| gpu.request(step.problem(gpu.options().policy).0));
    // In no order, so that the threads seldom wait for each other over neighbours' common kernels.
    let distinct: HashSet<_> = requests.filter(|request| !gpu.planner.has(request)).collect();
    distinct.into_iter().collect()
}

fn work(gpu: &Cudnn, step: &Step) -> Result<Work> {
    if let Some(KernelNode { kernel, .. }) = step.operation.downcast_ref() {
        return Ok(Work::Kernel(Arc::clone(kernel)));
    }
    let (problem, scalars) = step.problem(gpu.options().policy);
    let program = gpu.planner.program(&gpu.request(problem), &|| gpu.side_queue())?;
    Ok(Work::Program(program, scalars))
}
