//! What a model has for all handles: an executable for each set of shapes, and what those share.

use std::{
    panic::{RefUnwindSafe, UnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use super::{
    CompileOptions,
    constants::Constants,
    executable::Executable,
    interface::{Named, ShapeKey, Shapes, input_types, require_shapes, shape_key},
    variants::Survey,
};
use crate::{
    backend::{Cache, Memory},
    error::{Result, ensure},
    handle::Cudnn,
    ir::{AnyArray, Net, NetBuilder, Origin, port::Y},
    ops::fill::Fill,
    shape::Layout,
};

/// The [bytes](Executable::bytes) that a model keeps of executables, and on each handle of graphs.
pub(super) const LIMIT: usize = 1 << 30;

/// Gives the net for a set of shapes.
pub(super) type Source<'a> = Box<dyn FnMut(&Shapes) -> Result<Blueprint> + Send + 'a>;

/// A [`Source`] that threads take turns at. Its lock is within it, so that `'a` stays covariant.
type SharedSource<'a> =
    Box<dyn Fn(&Shapes) -> Result<Blueprint> + RefUnwindSafe + UnwindSafe + Send + Sync + 'a>;

pub(super) struct Blueprint {
    /// Its shapes are known.
    pub(super) net: Net,
    /// What its state holds at first. The rest holds zeros.
    pub(super) state: Named<AnyArray>,
}

/// Only a new set of shapes takes its locks, and none is held for all of that work.
pub(super) struct Specializer<'a> {
    /// The handle that compiled the model. The constants and the state are of its stream.
    pub(super) home: Cudnn,
    options: CompileOptions,
    source: SharedSource<'a>,
    executables: Cache<ShapeKey, Arc<Executable>>,
    constants: Mutex<Constants>,
    state: Mutex<Named<Memory>>,
    /// Whether the next new shapes are to compile the variants of their kernels.
    lacks_variants: AtomicBool,
}

impl<'a> Specializer<'a> {
    pub(super) fn new(home: &Cudnn, options: &CompileOptions, source: Source<'a>) -> Self {
        let source = Mutex::new(source);
        Self {
            home: home.clone(),
            options: options.clone(),
            source: Box::new(move |shapes| lock(&source)(shapes)),
            executables: Cache::new(LIMIT),
            constants: Mutex::default(),
            state: Mutex::default(),
            // Tuning compiles its own candidates for each shape.
            lacks_variants: (!options.is_lazy && home.options().policy.tuning_budget.is_zero())
                .into(),
        }
    }

    /// The executable for `shapes`. If it is new, `gpu` plans and tunes it.
    pub(super) fn executable(
        &self,
        gpu: &Cudnn,
        shapes: &Shapes,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<Arc<Executable>> {
        self.executables.get_or_build(&shape_key(shapes), || {
            let started = Instant::now();
            let blueprint = (self.source)(shapes)?;
            log::debug!("the net for {shapes:?} took {:.1?}", started.elapsed());
            require_shapes(&input_types(&blueprint.net)?, shapes)?;
            let (executable, bytes) = self.compile(gpu, &blueprint, progress)?;
            if self.lacks_variants.swap(false, Relaxed) {
                let (first, net_for) = (shape_key(shapes), &|shapes: &_| self.sample(shapes));
                Survey { first, options: &self.options, net_for }
                    .compile(gpu, &executable.launches(gpu.options().policy));
            }
            Ok((executable, bytes))
        })
    }

    /// Compiles a net for its own shapes.
    pub(super) fn add(&self, blueprint: &Blueprint) -> Result<()> {
        let (executable, bytes) = self.compile(&self.home, blueprint, &mut |_, _| ())?;
        let inputs = executable.inputs.iter();
        let key = inputs.map(|(name, input)| (name.clone(), input.desc.dims().into())).collect();
        self.executables.insert(key, executable, bytes);
        Ok(())
    }

    /// All the state, for `gpu` to use.
    pub(super) fn state(&self, gpu: &Cudnn) -> Result<Named<Memory>> {
        let state = lock(&self.state);
        ensure!(
            state.is_empty() || Arc::ptr_eq(gpu.backend_stream(), self.home.backend_stream()),
            "the model has state, which belongs to another handle\n  fix: use the `Cudnn` that \
             compiled it, or a clone of that"
        );
        Ok(state.iter().map(|(name, memory)| (name.clone(), memory.share())).collect())
    }

    /// Makes each state of the net that the model does not have yet.
    pub(super) fn declare_state(&self, Blueprint { net, state }: &Blueprint) -> Result<()> {
        let mut declared = lock(&self.state);
        for (value, origin) in net.origins() {
            let Origin::State { name, .. } = origin else { continue };
            let wanted = net.tensor_type(value)?;
            if let Some(known) = declared.get(name) {
                let known = known.operand().tensor_type();
                ensure!(known == wanted, "the state {name:?} is {wanted}, but was {known} before");
                continue;
            }
            let memory = match state.get(name) {
                Some(array) => array.upload(&self.home, Layout::ChannelsFirst)?.0.share(),
                None => {
                    self.home.call(Fill::new(wanted.desc, wanted.data_type, 0.0), [])?.take_any(Y)
                }
            };
            declared.insert(name.clone(), memory);
        }
        Ok(())
    }

    /// The net for shapes that no run has asked for, so that no failure of the user's function counts.
    fn sample(&self, shapes: &ShapeKey) -> Option<Net> {
        let shapes = Vec::from_iter(shapes.iter().map(|(name, dims)| (&**name, &**dims)));
        let source = &self.source;
        Some(catch_unwind(|| source(&shapes)).ok()?.ok()?.net)
    }

    /// The executable, and its bytes.
    fn compile(
        &self,
        gpu: &Cudnn,
        blueprint: &Blueprint,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<(Arc<Executable>, usize)> {
        self.home.lock().queue.require_immediate("compiling")?;
        self.declare_state(blueprint)?;
        // What runs only once is not worth tuning.
        let untuned = self.home.with_options(self.home.options().clone().tune(Duration::ZERO));
        let load = |net: &_, wanted: &_| lock(&self.constants).load(&untuned, net, wanted);
        let executable = Executable::new(gpu, &blueprint.net, &self.options, load, progress)?;
        let bytes = executable.bytes();
        Ok((Arc::new(executable), bytes))
    }
}

/// A panic in the user's function comes before anything is changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
