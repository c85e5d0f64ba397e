//! Compiles ahead the kernels that a model's steps would take at other sizes.
//!
//! A kernel takes its sizes as arguments, but many have variants: tiles that suit the amount of
//! work, vectors that divide a row, or a second launch for a long sum. To find them, each step is
//! [resized](resize) and asked for its recipes. The user's function never sees those sizes, and
//! nothing here changes what runs.

mod resize;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use self::resize::Resizable;
use super::schedule::{Buffer, Place, Placement};
use crate::{
    backend::{DiskCache, ExitGuard, load_together, on_all_cores},
    handle::Cudnn,
    ir::{
        AnyOperation, DeviceProperties, KernelCall, Operand, Policy, Problem, Recipe,
        port::{X, Y},
    },
    ops::{convert::Convert, user_kernel::KernelNode},
    shape::TensorType,
};

/// All that a run launches: the steps, and the copies of its inputs and outputs.
#[derive(Hash)]
pub(super) struct Launches(Vec<Resizable>);

impl Launches {
    pub(super) fn new(
        placement: &Placement,
        [inputs, outputs]: [&BTreeMap<String, TensorType>; 2],
        policy: Policy,
    ) -> Self {
        let varies = |place: &Place| matches!(placement.buffers[place.buffer], Buffer::Working(_));
        let ours = placement.steps.iter().filter(|step| !step.operation.is::<KernelNode>());
        let steps = ours.map(|step| Resizable {
            problem: step.problem(policy).0,
            varies: step.map(varies).values().copied().collect(),
        });
        let copy = |from: Operand, to: Operand| {
            let operation = AnyOperation::new(Convert::new(to.data_type, to.desc.layout()));
            let problem = Problem { operation, operands: [(X, from), (Y, to)].into(), policy };
            Resizable { problem, varies: vec![true; 2] }
        };
        let copies_in =
            placement.inputs.iter().map(|(name, x)| copy(inputs[name].into(), x.operand()));
        let copies_out =
            placement.outputs.iter().map(|(name, y)| copy(y.operand(), outputs[name].into()));
        let (all, mut seen) = (steps.chain(copies_in).chain(copies_out), HashSet::new());
        Self(all.filter(|launch| seen.insert(launch.clone())).collect())
    }

    /// Compiles the variants, unless the plan cache has them. One that fails is tried again by the
    /// shape that needs it, which then reports the error.
    pub(super) fn compile_variants(&self, gpu: &Cudnn) {
        let (stream, disk) = (gpu.backend_stream(), DiskCache::open(&gpu.options().cache));
        let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(self);
        let (version, machine) = (env!("CARGO_PKG_VERSION"), stream.identity());
        let key = format!("variants {digest:016x} of cudnn-safe {version} for {machine}");
        if disk.read(&key).is_some() {
            return;
        }
        let (_guard, started) = (ExitGuard::new(), Instant::now());
        let variants = self.variants(stream.properties());
        log::debug!("finding {} variants took {:.1?}", variants.len(), started.elapsed());
        let loaded = load_together(stream, &Vec::from_iter(&variants), &disk, Duration::MAX);
        if !loaded.contains(&false) {
            disk.write(&key, &[]);
        }
    }

    /// A call of each distinct kernel.
    fn variants(&self, device: DeviceProperties) -> Vec<KernelCall> {
        let variants = Mutex::new(Vec::<KernelCall>::new());
        on_all_cores(self.0.len(), &|launch| {
            for problem in self.0[launch].at_other_sizes() {
                let (recipes, _) = problem.recipes(device).unwrap_or_default();
                let mut variants = variants.lock().unwrap_or_else(PoisonError::into_inner);
                for call in likely(&recipes).iter().flat_map(Recipe::kernels) {
                    if !variants.iter().any(|known| known.is_same_kernel(call)) {
                        variants.push(call.clone());
                    }
                }
            }
        });
        variants.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The first recipe runs, unless cuDNN has no engine for it.
fn likely(recipes: &[Recipe]) -> &[Recipe] {
    let may_be_refused = recipes.first().is_some_and(|first| first.cudnn_graph().is_some());
    &recipes[..recipes.len().min(1 + usize::from(may_be_refused))]
}
