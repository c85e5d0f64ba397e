//! What a model has on one handle: working memory, and a CUDA graph for each set of shapes.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use super::{
    executable::Instance,
    interface::{Named, ShapeKey, Shapes, shape_key},
    specializer::{LIMIT, Specializer},
};
use crate::{
    backend::{Arena, Cache, Memory},
    error::{Error, Result, ensure},
    handle::Cudnn,
    tensor::AnyTensor,
};

/// When a larger arena is needed, one of up to this size stays, so that its graphs do. Such arenas
/// at least double, so together they take under twice this.
const SMALL_ARENA: usize = 64 << 20;

pub(super) struct Runner {
    instances: Cache<ShapeKey, Arc<Instance>>,
    /// The largest so far, which new graphs use.
    arena: Mutex<Option<Arc<Arena>>>,
    /// Runs share the arena, so their copies and their graphs must not interleave.
    turn: Mutex<()>,
}

impl Default for Runner {
    fn default() -> Self {
        Self { instances: Cache::new(LIMIT), arena: Mutex::default(), turn: Mutex::default() }
    }
}

impl Runner {
    /// The graph for `shapes`, which is compiled and captured if it must be.
    pub(super) fn instance(
        &self,
        gpu: &Cudnn,
        specializer: &Specializer,
        shapes: &Shapes,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<Arc<Instance>> {
        self.instances.get_or_build(&shape_key(shapes), || {
            let executable = specializer.executable(gpu, shapes, progress)?;
            let state = specializer.state(gpu)?;
            let arena = self.arena(gpu, executable.arena_bytes())?;
            let instance = executable.instantiate(gpu, &arena, &state)?;
            let bytes = instance.bytes();
            Ok((Arc::new(instance), bytes))
        })
    }

    /// `inputs` have the names and the dimensions that `instance` is for.
    pub(super) fn run(
        &self,
        gpu: &Cudnn,
        instance: &Instance,
        inputs: &BTreeMap<&str, &Memory>,
    ) -> Result<Named<AnyTensor>> {
        for (name, wanted) in &instance.executable.inputs {
            let (given, wanted) = (inputs[&**name].operand().data_type, wanted.data_type);
            ensure!(given == wanted, "the input {name:?} is {given}, but must be {wanted}");
        }
        // All that can fail comes before the graph, which may update state, and all that may have
        // to be planned comes before this run's turn.
        let allocate = |(name, &tensor): (&String, _)| {
            Ok((name.clone(), AnyTensor(Arc::new(gpu.allocate(tensor)?))))
        };
        let outputs = instance.executable.outputs.iter().map(allocate);
        let outputs = outputs.collect::<Result<Named<_>>>()?;
        let copies_in = instance.inputs.iter().map(|(name, staged)| {
            let during = move |error: Error| error.during(format_args!("the input {name:?}"));
            let copy = gpu.prepare_copy(inputs[&**name], staged).map_err(during)?;
            Ok(move || copy().map_err(during))
        });
        let copies_in = copies_in.collect::<Result<Vec<_>>>()?;
        let copies_out =
            instance.outputs.iter().map(|(name, y)| gpu.prepare_copy(y, &outputs[name].0));
        let copies_out = copies_out.collect::<Result<Vec<_>>>()?;

        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        copies_in.into_iter().try_for_each(|copy| copy())?;
        gpu.lock().queue.replay(&instance.replay)?;
        copies_out.into_iter().try_for_each(|copy| copy())?;
        Ok(outputs)
    }

    fn arena(&self, gpu: &Cudnn, bytes: usize) -> Result<Arc<Arena>> {
        let mut current = self.arena.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(arena) = current.as_ref().filter(|arena| arena.bytes() >= bytes) {
            return Ok(Arc::clone(arena));
        }
        let old = current.take().map_or(0, |arena| arena.bytes());
        // The graphs hold their arenas, which go first to make room.
        let replace = |kept: usize, bytes: usize| {
            self.instances.remove_if(|_, instance| instance.arena_bytes > kept);
            Arena::new(gpu.backend_stream(), bytes)
        };
        let roomy = bytes.max(old + old.min(SMALL_ARENA));
        let arena = replace(SMALL_ARENA, roomy).or_else(|_| replace(0, bytes))?;
        Ok(Arc::clone(current.insert(Arc::new(arena))))
    }
}
