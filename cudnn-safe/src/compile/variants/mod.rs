//! Compiles ahead the kernels that a model would take at other sizes.
//!
//! A kernel takes its sizes as arguments, but many have variants: tiles that suit the amount of
//! work, vectors that divide a row, or a second launch for a long sum. And the passes may give other
//! sizes other steps. So the model's net is built for a few [sample shapes](samples), and each step
//! of those nets is [resized](resize) and asked for its recipes. Nothing here changes what runs.

mod launches;
mod resize;
mod samples;
mod sweep;
#[cfg(test)]
mod tests;

use std::{
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use self::sweep::Sweep;
pub(super) use self::{launches::of_run, resize::Resizable};
use super::{CompileOptions, interface::ShapeKey};
use crate::{
    backend::{DiskCache, ExitGuard, load_together, on_all_cores},
    handle::Cudnn,
    ir::{DeviceProperties, KernelCall, Net, Policy, Problem, Recipe},
};

/// The passes that leave some sizes alone. A sample is also optimised without them, which gives the
/// steps of those sizes.
const BY_SIZE: [&str; 2] = ["pool_first", "small_products"];

/// A net of more nodes has most likely unrolled a loop over a length, and only repeats its steps.
const MOST_NODES: usize = 10_000;

/// A model that has been compiled for its first shapes.
pub(super) struct Survey<'a> {
    pub(super) first: ShapeKey,
    pub(super) options: &'a CompileOptions,
    /// Gives its net for any shapes that it takes.
    pub(super) net_for: &'a dyn Fn(&ShapeKey) -> Option<Net>,
}

impl Survey<'_> {
    /// Compiles the variants, unless the plan cache has them for a model whose first shapes made
    /// these `launches`. One that fails is tried again by the shape that needs it, which then reports
    /// the error.
    pub(super) fn compile(&self, gpu: &Cudnn, launches: &[Resizable]) {
        let (stream, disk) = (gpu.backend_stream(), DiskCache::open(&gpu.options().cache));
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(launches);
        let (version, machine) = (env!("CARGO_PKG_VERSION"), stream.identity());
        let key = format!("variants {digest:016x} of cudnn-safe {version} for {machine}");
        if disk.read(&key).is_some() {
            return;
        }
        let started = Instant::now();
        let variants = self.variants(gpu.options().policy, stream.properties());
        log::debug!("finding {} variants took {:.1?}", variants.len(), started.elapsed());
        let _guard = ExitGuard::new();
        let loaded = load_together(stream, &Vec::from_iter(&variants), &disk, Duration::MAX);
        if !loaded.contains(&false) {
            disk.write(&key, &[]);
        }
    }

    /// A call of each distinct kernel.
    fn variants(&self, policy: Policy, device: DeviceProperties) -> Vec<KernelCall> {
        let (launches, mut seen) = (self.launches(policy, device), HashSet::new());
        let only_batch =
            samples::resized(&self.first).all(|shapes| (self.net_for)(&shapes).is_none());
        let sweeps = launches.iter().flat_map(|step| Sweep::all_of(step, only_batch));
        let sweeps = Vec::from_iter(sweeps.filter(|sweep| seen.insert(sweep.key())));
        let variants = Mutex::new(Vec::<KernelCall>::new());
        let add = |problem: &Problem| -> Vec<usize> {
            let (recipes, _) = problem.recipes(device).unwrap_or_default();
            let mut variants = variants.lock().unwrap_or_else(PoisonError::into_inner);
            let number = |call: &KernelCall| {
                variants.iter().position(|known| known.is_same_kernel(call)).unwrap_or_else(|| {
                    variants.push(call.clone());
                    variants.len() - 1
                })
            };
            likely(&recipes).iter().flat_map(Recipe::kernels).map(number).collect()
        };
        launches.iter().filter(|step| !step.is_huge()).for_each(|step| drop(add(&step.problem)));
        on_all_cores(sweeps.len(), &|at| sweeps[at].run(add));
        variants.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// The distinct ones of all the samples.
    fn launches(&self, policy: Policy, device: DeviceProperties) -> Vec<Resizable> {
        let plain = BY_SIZE.into_iter().fold(self.options.clone(), CompileOptions::skip);
        let mut nets = Vec::new();
        for shapes in samples::around(&self.first) {
            let is_worth_it = |net: &Net| net.nodes().len() <= MOST_NODES || shapes == self.first;
            if let Some(net) = (self.net_for)(&shapes).filter(is_worth_it) {
                let launches = |options| launches::of_net(&net, options, policy, device);
                nets.extend([self.options, &plain].into_iter().flat_map(launches));
            }
        }
        launches::that_vary(&nets)
    }
}

/// The first recipe runs, unless cuDNN has no engine for it.
fn likely(recipes: &[Recipe]) -> &[Recipe] {
    let may_be_refused = recipes.first().is_some_and(|first| first.cudnn_graph().is_some());
    &recipes[..recipes.len().min(1 + usize::from(may_be_refused))]
}
