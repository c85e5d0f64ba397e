//! A run of training.

use std::{collections::BTreeMap, fmt, path::Path, sync::Arc};

use cudnn_safe::{
    AnyArray, AnyTensor, AnyTensorView, Collective, CompileOptions, Cudnn, Layout, Model,
    StepProfile, Transfer,
};

use crate::{
    checkpoint,
    error::{Error, Result},
    forward::Forward,
    optimizer::{Optimizer, require_amount},
    parameters::{Parameters, Role},
    state::{Arrays, GENERATOR, LEARNING_RATE, Setup, WEIGHTS},
    step::{self, Blanks, MODE, Mode},
};

/// The one tensor of a checkpoint that is kept on the host.
const BATCHES: &str = "trainer.batches";

/// A network, its weights and its optimiser's state on the GPU. [The crate](crate) has an example.
///
/// A step is one CUDA graph, which is compiled for each set of input shapes on first use. `'a` is
/// what the network's function borrows.
///
/// On a handle that is one [rank](Cudnn::rank) of several, each trainer starts from the parameters
/// of rank 0, and each step averages the gradients of all ranks and takes the running statistics of
/// rank 0. So all must be made, and must step, together. Frozen parameters are each rank's own.
pub struct Trainer<'a> {
    gpu: Cudnn,
    setup: Arc<Setup>,
    model: Model<'a>,
    /// The input that picks each of [`Mode::ALL`].
    modes: Vec<AnyTensor>,
    batches: u64,
    /// With other ranks, the loss of the last step.
    pending: Option<Transfer<f32>>,
}

impl<'a> Trainer<'a> {
    /// Starts a run from a copy of `parameters`. `network` is first called at the first step or
    /// evaluation, which reports its errors, and is bound by the rules of [`Cudnn::compile`].
    ///
    /// # Errors
    /// If a setting of `optimizer` is out of range, or if there is no parameter to train.
    pub fn new(
        gpu: &Cudnn,
        parameters: &Parameters,
        optimizer: Optimizer,
        mut network: impl FnMut(&Forward) -> Result<(), Box<dyn std::error::Error + Send + Sync>>
        + Send
        + 'a,
    ) -> Result<Self> {
        let setup = Arc::new(Setup::new(parameters, optimizer, gpu.world_size())?);
        let seed = parameters.seed.wrapping_add(gpu.rank() as u64);
        // Training meets few shapes, and a pause at a new one does no harm.
        let model = gpu.compile_with(&CompileOptions::new().compile_ahead(false), {
            let (blanks, gpu, setup) = (Blanks::new(gpu, seed)?, gpu.clone(), setup.clone());
            move |trace| {
                step::trace(&gpu, (&setup, &blanks), trace, &mut network).map_err(Error::for_trace)
            }
        })?;
        let input = |mode| Ok(gpu.zeros::<f32>([mode as usize], Layout::ChannelsFirst)?.into());
        let modes = Mode::ALL.into_iter().map(input).collect::<Result<_>>()?;
        let initial = setup.initial()?;
        let mut trainer = Self { gpu: gpu.clone(), setup, model, modes, batches: 0, pending: None };
        trainer.upload(&initial)?;
        if gpu.world_size() > 1 {
            initial.keys().try_for_each(|name| trainer.take_from_first_rank(name))?;
        }
        Ok(trainer)
    }

    /// Queues the forward pass, the backward pass and the update for one batch, and returns the
    /// outputs. With [accumulation](Optimizer::accumulate), only the last batch of a group updates.
    ///
    /// # Errors
    /// As [`Model::run_named`]; those of the network's function; and if that names no
    /// [loss](Forward::minimize), or leaves out a parameter that is not frozen.
    pub fn step<'t>(
        &mut self,
        inputs: impl IntoIterator<Item = (&'t str, impl Into<AnyTensorView<'t>>)>,
    ) -> Result<BTreeMap<String, AnyTensor>> {
        let next = self.batches.wrapping_add(1);
        let is_last = next.is_multiple_of(self.setup.optimizer.batches.into());
        let mode = if is_last { Mode::Update } else { Mode::Accumulate };
        let outputs = self.model.run_mut(&self.gpu, with_mode(&self.modes, mode, inputs))?;
        self.batches = next;
        if self.setup.world_size > 1 {
            // If a rank ended, NCCL would be left with all the queued steps, and has room for few.
            let loss = self.gpu.download_async(outputs["loss"].downcast_ref()?)?;
            self.pending.replace(loss).map(Transfer::wait).transpose()?;
        }
        Ok(outputs)
    }

    /// Queues the forward pass alone, on the current weights, and changes nothing.
    pub fn evaluate<'t>(
        &self,
        inputs: impl IntoIterator<Item = (&'t str, impl Into<AnyTensorView<'t>>)>,
    ) -> Result<BTreeMap<String, AnyTensor>> {
        Ok(self.model.run_named(&self.gpu, with_mode(&self.modes, Mode::Evaluate, inputs))?)
    }

    /// Times each launch of a step that updates, as [`Model::profile`] does, and changes nothing.
    pub fn profile<'t>(
        &self,
        inputs: impl IntoIterator<Item = (&'t str, impl Into<AnyTensorView<'t>>)>,
    ) -> Result<Vec<StepProfile>> {
        let inputs = with_mode(&self.modes, Mode::Update, inputs);
        Ok(self.model.profile(&self.gpu, inputs.iter().map(|(name, x)| (*name, x.dims())))?)
    }

    /// Sets the learning rate of the steps from now on. Nothing is compiled again.
    pub fn set_learning_rate(&mut self, rate: f64) -> Result<()> {
        require_amount("learning rate", rate)?;
        Ok(self.model.set_state(&self.gpu, LEARNING_RATE, &*self.gpu.scalar::<f32>(rate)?)?)
    }

    /// How many batches the run has taken, with those before it was [resumed](Self::resume).
    pub fn batches(&self) -> u64 {
        self.batches
    }

    /// The parameters as they are now. It waits for the steps so far.
    pub fn parameters(&self) -> Result<Parameters> {
        let mut parameters = self.setup.parameters.clone();
        let statistics = self.setup.parameters.with_role(Role::Statistic).map(|(name, _)| name);
        parameters.arrays = self.download(statistics.chain([WEIGHTS]))?;
        Ok(parameters)
    }

    /// Saves the parameters, the optimiser's state and the generator as safetensors. After a crash
    /// at any moment, `path` is either the whole new file or what it was before.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        checkpoint::write(path.as_ref(), &self.checkpoint()?)
    }

    /// Goes on from where a run with the same parameters and optimiser was [saved](Self::save), at
    /// its learning rate. With [`deterministic`](cudnn_safe::Options::deterministic) and the same
    /// batches, the results are those of the unbroken run bit for bit.
    ///
    /// # Errors
    /// If the file is damaged, newer than this crate, or of another run. Nothing is changed then.
    pub fn resume(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let frozen = self.setup.parameters.with_role(Role::Constant).map(|(name, _)| name);
        let mut tensors =
            checkpoint::read(path.as_ref(), &self.checkpoint()?, &Vec::from_iter(frozen))?;
        shift_generator(&mut tensors, self.gpu.rank() as i64)?;
        self.upload(&self.setup.pack(&tensors)?)?;
        self.batches = tensors[BATCHES].values::<i64>()?[0].cast_unsigned();
        Ok(())
    }

    fn checkpoint(&self) -> Result<Arrays> {
        let mut tensors = self.download(self.setup.names())?;
        shift_generator(&mut tensors, -(self.gpu.rank() as i64))?;
        tensors.insert(BATCHES.into(), AnyArray::from_vec([], vec![self.batches.cast_signed()])?);
        Ok(tensors)
    }

    /// These states, [unpacked](Setup::unpack).
    fn download<'n>(&self, states: impl IntoIterator<Item = &'n str>) -> Result<Arrays> {
        let download = |name: &str| {
            Ok((name.into(), AnyArray::download(&self.gpu, &self.model.state(&self.gpu, name)?)?))
        };
        self.setup.unpack(states.into_iter().map(download).collect::<Result<_>>()?)
    }

    fn take_from_first_rank(&mut self, name: &str) -> Result<()> {
        let Self { gpu, model, .. } = self;
        let own = model.state(gpu, name)?;
        let first = Collective::broadcast().forward(gpu, &[own.downcast_ref::<f32>()?])?;
        Ok(model.set_state(gpu, name, &*first.reshape(gpu, own.dims())?)?)
    }

    fn upload(&mut self, states: &Arrays) -> Result<()> {
        let Self { gpu, model, .. } = self;
        for (name, array) in states {
            let tensor = array.upload(gpu, Layout::ChannelsFirst)?;
            match array.data_type().is_float() {
                true => model.set_state(gpu, name, tensor.downcast_ref::<f32>()?)?,
                false => model.set_state(gpu, name, tensor.downcast_ref::<i64>()?)?,
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Trainer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (optimizer, mut fields) = (&self.setup.optimizer, f.debug_struct("Trainer"));
        fields.field("optimizer", optimizer).field("batches", &self.batches).finish_non_exhaustive()
    }
}

/// Each rank draws masks of its own, from the seed plus its rank. A checkpoint has rank 0's state.
fn shift_generator(tensors: &mut Arrays, by: i64) -> Result<()> {
    let state = tensors[GENERATOR].values::<i64>()?[0].wrapping_add(by);
    tensors.insert(GENERATOR.into(), AnyArray::from_vec([1], vec![state])?);
    Ok(())
}

fn with_mode<'m, 't: 'm>(
    modes: &'m [AnyTensor],
    mode: Mode,
    inputs: impl IntoIterator<Item = (&'t str, impl Into<AnyTensorView<'t>>)>,
) -> Vec<(&'m str, AnyTensorView<'m>)> {
    let mut inputs: Vec<(&str, AnyTensorView)> =
        inputs.into_iter().map(|(name, x)| (name, x.into())).collect();
    inputs.push((MODE, modes[mode as usize - 1].as_any()));
    inputs
}
