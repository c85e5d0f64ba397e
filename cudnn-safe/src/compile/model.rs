//! A compiled network.

use std::{collections::BTreeMap, error::Error as StdError, fmt, sync::Arc};

use super::{
    CompileOptions,
    interface::{Named, Shapes, input_types, require_shapes, shape_of},
    profile::{self, StepProfile},
    runner::Runner,
    specializer::{Blueprint, Source, Specializer},
};
use crate::{
    backend::Memory,
    error::{Error, Result, ensure, invalid},
    handle::{Cudnn, PerHandle},
    ir::{Net, by_name},
    shape::{NamedSizes, Storable},
    tensor::{AnyTensor, AnyTensorView, Tensor, TensorRef},
};

/// A network that runs as one CUDA graph. [`Cudnn::compile`] makes one from ordinary calls, and
/// [`Net::compile`] from a net.
///
/// It is compiled for each set of input shapes on first use, and keeps those used last. Threads may
/// share it, and run it on any handle of its GPU, with one copy of the weights for all of them. On
/// each handle its shapes share their working memory, so runs overlap if each thread has a handle
/// of its own. No run waits while another thread compiles for other shapes.
///
/// ```no_run
/// use cudnn_safe::{Cudnn, Layout, Model, Result, f16};
///
/// fn serve(model: &Model, requests: &[([usize; 4], Vec<f16>)]) -> Result<()> {
///     let gpu = Cudnn::new(0)?;
///     requests.iter().try_for_each(|(dims, pixels)| {
///         let images = gpu.upload(dims, Layout::ChannelsLast, pixels)?;
///         Ok(println!("{:?}", gpu.download(&model.run::<f16>(&gpu, &images)?)?))
///     })
/// }
/// # fn serve_all(model: Model, queues: Vec<Vec<([usize; 4], Vec<f16>)>>) {
/// std::thread::scope(|scope| {
///     for requests in &queues {
///         scope.spawn(|| serve(&model, requests));
///     }
/// });
/// # }
/// ```
///
/// Every run has the [`Options`](crate::Options) of the handle that compiled the model, and a model
/// with state runs only on that handle.
///
/// `'a` is what the traced function borrows, since that is called again for new shapes.
pub struct Model<'a> {
    /// Their names, as far as they are known before a run.
    inputs: Vec<String>,
    runners: PerHandle<Runner>,
    specializer: Specializer<'a>,
}

impl Net {
    /// As [`compile_with`](Self::compile_with), with every pass.
    pub fn compile(&self, gpu: &Cudnn) -> Result<Model<'static>> {
        self.compile_with(gpu, &CompileOptions::new())
    }

    /// A model of this net, whose state starts as zeros. If no dimension is named it is compiled
    /// now, and otherwise for each set of sizes on first use.
    ///
    /// ```no_run
    /// use cudnn_safe::{Activation, Cudnn, DataType, Layout, Net, dims};
    ///
    /// let mut net = Net::new();
    /// let x = net.input("x", DataType::F32, dims!["length"], Layout::ChannelsFirst)?;
    /// let y = net.apply(Activation::Relu, [("x", x)])?;
    /// net.output("y", y)?;
    ///
    /// let gpu = Cudnn::new(0)?;
    /// let model = net.compile(&gpu)?;
    /// let y = model.run::<f32>(&gpu, &gpu.upload([2], Layout::ChannelsFirst, &[-1.0_f32, 1.0])?)?;
    /// assert_eq!(gpu.download(&y)?, [0.0, 1.0]);
    /// # Ok::<(), cudnn_safe::Error>(())
    /// ```
    pub fn compile_with(&self, gpu: &Cudnn, options: &CompileOptions) -> Result<Model<'static>> {
        let blueprint = Blueprint { net: self.clone(), state: Named::new() };
        if self.named_dims().is_empty() {
            return Model::fixed(gpu, options, &blueprint);
        }
        let net = self.clone();
        let source = move |shapes: &Shapes| {
            let mut sizes = NamedSizes::default();
            for (name, dims) in net.inputs() {
                sizes.match_input(name, shape_of(shapes, name)?, dims)?;
            }
            Ok(Blueprint { net: net.bind(sizes.iter())?, state: Named::new() })
        };
        Model::variable(gpu, options, &blueprint, Box::new(source))
    }
}

impl<'a> Model<'a> {
    /// A model whose net is built anew for each set of shapes, as one from a file must be if it
    /// computes with its shapes.
    ///
    /// `build` is given the dimensions of each of `inputs`, and returns a net for just those. Large
    /// constants are on the GPU once if all the nets have clones of the same
    /// [`AnyArray`](crate::AnyArray)s. To [compile ahead](CompileOptions::compile_ahead), it is
    /// also given a few made-up shapes, and should return an error for any that it cannot take.
    pub fn from_fn<E: Into<Box<dyn StdError + Send + Sync>>>(
        gpu: &Cudnn,
        options: &CompileOptions,
        inputs: impl IntoIterator<Item = impl Into<String>>,
        mut build: impl FnMut(&[(&str, &[usize])]) -> Result<Net, E> + Send + 'a,
    ) -> Result<Self> {
        let source = move |shapes: &Shapes| {
            Ok(Blueprint { net: build(shapes).map_err(Error::from_user)?, state: Named::new() })
        };
        Self::new(gpu, options, inputs.into_iter().map(Into::into).collect(), Box::new(source))
    }

    /// Runs a model that has one input and one output.
    ///
    /// # Errors
    /// If the output is not of type `T`, and as [`run_named`](Self::run_named).
    pub fn run<T: Storable>(&self, gpu: &Cudnn, x: &TensorRef<impl Storable>) -> Result<Tensor<T>> {
        let several = |what, names: Vec<&String>| {
            invalid!("the model has the {what} {names:?}, and not just one\n  fix: `run_named`")
        };
        let [name] = &self.inputs[..] else {
            return Err(several("inputs", self.inputs.iter().collect()));
        };
        let mut outputs = self.execute(gpu, [(&**name, x.memory())], false)?;
        let only = if outputs.len() == 1 { outputs.pop_first() } else { None };
        let (name, y) = only.ok_or_else(|| several("outputs", outputs.keys().collect()))?;
        y.downcast()
            .map_err(|y| invalid!("the output {name:?} is {}, not {}", y.data_type(), T::TYPE))
    }

    /// Queues a run on tensors or views of any layout, and returns new tensors under the outputs'
    /// names. [`AnyTensorView`] has an example with inputs of two types.
    ///
    /// # Errors
    /// If a tensor is missing, unknown, or of the wrong type or shape; if compiling for new shapes
    /// fails; or if the model updates state, which needs [`run_mut`](Self::run_mut).
    pub fn run_named<'t>(
        &self,
        gpu: &Cudnn,
        inputs: impl IntoIterator<Item = (&'t str, impl Into<AnyTensorView<'t>>)>,
    ) -> Result<BTreeMap<String, AnyTensor>> {
        self.execute(gpu, inputs.into_iter().map(|(name, x)| (name, x.into().0)), false)
    }

    /// As [`run_named`](Self::run_named), for a model that updates its state.
    pub fn run_mut<'t>(
        &mut self,
        gpu: &Cudnn,
        inputs: impl IntoIterator<Item = (&'t str, impl Into<AnyTensorView<'t>>)>,
    ) -> Result<BTreeMap<String, AnyTensor>> {
        self.execute(gpu, inputs.into_iter().map(|(name, x)| (name, x.into().0)), true)
    }

    /// Compiles and tunes now for inputs of these dimensions, so that their first run on `gpu` is
    /// quick. Another handle then only has to capture its graph.
    ///
    /// `progress` is told how many steps have been planned, and of how many. It must not use the model.
    pub fn prepare<'t>(
        &self,
        gpu: &Cudnn,
        shapes: impl IntoIterator<Item = (&'t str, impl AsRef<[usize]>)>,
        mut progress: impl FnMut(usize, usize),
    ) -> Result<()> {
        let ((gpu, runner), shapes) = (self.on(gpu)?, by_name(shapes)?);
        runner.instance(&gpu, &self.specializer, &listed(&shapes), &mut progress).map(drop)
    }

    /// Times each step by itself, for inputs of these dimensions. It leaves the state as it is.
    pub fn profile<'t>(
        &self,
        gpu: &Cudnn,
        shapes: impl IntoIterator<Item = (&'t str, impl AsRef<[usize]>)>,
    ) -> Result<Vec<StepProfile>> {
        let ((gpu, _), shapes) = (self.on(gpu)?, by_name(shapes)?);
        let executable = self.specializer.executable(&gpu, &listed(&shapes), &mut |_, _| ())?;
        profile::measure(&gpu, &executable)
    }

    /// A copy of the state `name`, as the runs so far leave it.
    pub fn state(&self, gpu: &Cudnn, name: &str) -> Result<AnyTensor> {
        let state = self.state_named(gpu, name)?;
        let copy = gpu.allocate(state.operand().tensor_type())?;
        gpu.copy_any(&state, &copy).map(|()| AnyTensor(Arc::new(copy)))
    }

    /// Overwrites the state `name` with a tensor of the same dimensions, converted to its type.
    pub fn set_state(
        &mut self,
        gpu: &Cudnn,
        name: &str,
        value: &TensorRef<impl Storable>,
    ) -> Result<()> {
        gpu.copy_any(value.memory(), &self.state_named(gpu, name)?)
    }

    /// A model of just these shapes, which keeps no weights on the host.
    pub(super) fn fixed(
        gpu: &Cudnn,
        options: &CompileOptions,
        blueprint: &Blueprint,
    ) -> Result<Self> {
        let inputs = input_types(&blueprint.net)?;
        let names = inputs.keys().cloned().collect();
        let refuse = move |shapes: &Shapes| {
            require_shapes(&inputs, shapes).and(Err(invalid!("the model has other shapes")))
        };
        let model = Self::new(gpu, options, names, Box::new(refuse))?;
        model.specializer.add(blueprint)?;
        Ok(model)
    }

    /// A model with the inputs and the state of `sample`, at whatever sizes `source` allows.
    pub(super) fn variable(
        gpu: &Cudnn,
        options: &CompileOptions,
        sample: &Blueprint,
        source: Source<'a>,
    ) -> Result<Self> {
        let names = sample.net.inputs().map(|(name, _)| name.into()).collect();
        let model = Self::new(gpu, options, names, source)?;
        model.specializer.declare_state(sample)?;
        Ok(model)
    }

    fn new(
        gpu: &Cudnn,
        options: &CompileOptions,
        inputs: Vec<String>,
        source: Source<'a>,
    ) -> Result<Self> {
        options.check()?;
        gpu.lock().queue.require_immediate("compiling")?;
        let specializer = Specializer::new(gpu, options, source);
        Ok(Self { inputs, runners: PerHandle::new(), specializer })
    }

    fn execute<'t>(
        &self,
        gpu: &Cudnn,
        inputs: impl IntoIterator<Item = (&'t str, &'t Memory)>,
        is_exclusive: bool,
    ) -> Result<Named<AnyTensor>> {
        let inputs = by_name(inputs)?;
        let shapes: Vec<_> = inputs.iter().map(|(name, x)| (*name, x.desc().dims())).collect();
        let (gpu, runner) = self.on(gpu)?;
        let instance = runner.instance(&gpu, &self.specializer, &shapes, &mut |_, _| ())?;
        ensure!(
            is_exclusive || !instance.executable.updates_state,
            "the model updates its state, so a run needs it to itself\n  fix: `run_mut`"
        );
        runner.run(&gpu, &instance, &inputs)
    }

    fn state_named(&self, gpu: &Cudnn, name: &str) -> Result<Memory> {
        let state = self.specializer.state(&self.on(gpu)?.0)?;
        let unknown = || invalid!("there is no state {name:?}, only {:?}", state.keys());
        state.get(name).map(Memory::share).ok_or_else(unknown)
    }

    /// `gpu` with the model's options, and what the model has on it.
    fn on(&self, gpu: &Cudnn) -> Result<(Cudnn, Arc<Runner>)> {
        let home = &self.specializer.home;
        ensure!(
            gpu.stream().context() == home.stream().context(),
            "the model is of another GPU or CUDA context\n  fix: compile it for this one too"
        );
        gpu.lock().queue.require_immediate("using a model")?;
        Ok((gpu.with_options(home.options().clone()), self.runners.get(gpu.attachments())))
    }
}

fn listed<'s>(shapes: &'s BTreeMap<&str, impl AsRef<[usize]>>) -> Vec<(&'s str, &'s [usize])> {
    shapes.iter().map(|(&name, dims)| (name, dims.as_ref())).collect()
}

impl fmt::Debug for Model<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("inputs", &self.inputs).finish_non_exhaustive()
    }
}
