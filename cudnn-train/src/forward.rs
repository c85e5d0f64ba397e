//! What a network's function reads its inputs and its parameters from.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry},
    fmt,
};

use cudnn_safe::{
    AnyTensor, BatchNorm, BatchNormWeights, Cudnn, DataType, Dim, Dropout, Element, Generator,
    Layout, Net, Storable, Tensor, TensorRef, Trace, bf16, f16, net::Convert,
};

use crate::{
    error::{Result, ensure},
    flat::{Slot, layout_of},
    parameters::Role,
    state::{Setup, WEIGHTS},
};

/// One forward pass, as it is [traced](Cudnn::compile) for training or for evaluation.
pub struct Forward<'a, 't> {
    pub(crate) gpu: &'a Cudnn,
    pub(crate) setup: &'a Setup,
    pub(crate) trace: RefCell<&'a mut Trace<'t>>,
    pub(crate) is_training: bool,
    /// The optimiser's.
    pub(crate) state: BTreeMap<&'static str, AnyTensor>,
    pub(crate) statistics: RefCell<HashMap<&'a str, Tensor<f32>>>,
    pub(crate) generator: RefCell<Generator>,
    /// Each parameter as the function has asked for it, with its slot if it is trained.
    pub(crate) parameters: HashMap<&'a str, (OnceCell<AnyTensor>, Option<&'a Slot>)>,
    /// For each of those, how many it had asked for before.
    pub(crate) positions: RefCell<HashMap<String, usize>>,
    /// All the weights, in each type that has been asked for.
    pub(crate) converted: RefCell<HashMap<DataType, AnyTensor>>,
    pub(crate) uses_f16: Cell<bool>,
    pub(crate) loss: OnceCell<Tensor<f32>>,
}

impl Forward<'_, '_> {
    /// Whether this is a step of training, and not [an evaluation](crate::Trainer::evaluate).
    pub fn is_training(&self) -> bool {
        self.is_training
    }

    /// Declares an input, as [`Trace::input`] does.
    pub fn input<T: Storable>(
        &self,
        name: &str,
        dims: impl Into<Vec<Dim>>,
        layout: Layout,
    ) -> Result<Tensor<T>> {
        let dims = dims.into();
        Ok(self.trace.borrow_mut().input(name, dims, layout)?)
    }

    /// Makes `y` an output, as [`Trace::output`] does.
    pub fn output<T: Storable>(&self, name: &str, y: impl AsRef<TensorRef<T>>) -> Result<()> {
        Ok(self.trace.borrow_mut().output(name, y)?)
    }

    /// Runs a net, such as one from an ONNX file, as [`Trace::call`] does. An input of the net that
    /// is not among `inputs` is the [parameter](Self::parameter) of its name, if there is one.
    pub fn call<'n>(
        &self,
        net: &Net,
        inputs: impl IntoIterator<Item = (&'n str, &'n AnyTensor)>,
    ) -> Result<BTreeMap<String, AnyTensor>> {
        let mut inputs: Vec<(&str, &AnyTensor)> = Vec::from_iter(inputs);
        let given = BTreeSet::from_iter(inputs.iter().map(|(name, _)| *name));
        for (name, value) in net.named_inputs() {
            if !given.contains(name) && self.parameters.contains_key(name) {
                let parameter = match net.data_type(value)? {
                    DataType::F16 => self.any_parameter::<f16>(name),
                    DataType::Bf16 => self.any_parameter::<bf16>(name),
                    DataType::F64 => self.any_parameter::<f64>(name),
                    _ => self.any_parameter::<f32>(name),
                };
                inputs.push((name, parameter?));
            }
        }
        Ok(self.trace.borrow_mut().call(net, inputs)?)
    }

    /// The parameter `name`, converted to `T` from its master copy in `f32`. A filter has channels
    /// last. If any parameter is taken as `f16`, the loss is scaled.
    ///
    /// # Errors
    /// If there is none, or if it has been taken as another type before.
    pub fn parameter<T: Element>(&self, name: &str) -> Result<&TensorRef<T>> {
        Ok(self.any_parameter::<T>(name)?.downcast_ref()?)
    }

    /// As [`parameter`](Self::parameter), in the form that [`call`](Self::call) takes.
    fn any_parameter<T: Element>(&self, name: &str) -> Result<&AnyTensor> {
        self.setup.parameters.get(name)?;
        let ((cell, slot), wanted) = (&self.parameters[name], DataType::of::<T>());
        if let Some(known) = cell.get() {
            let before = known.data_type();
            ensure!(before == wanted, "{name:?} is taken as {wanted}, but was {before} before");
            return Ok(known);
        }
        let position = self.positions.borrow().len();
        self.positions.borrow_mut().insert(name.into(), position);
        self.uses_f16.set(self.uses_f16.get() || wanted == DataType::F16);
        let tensor = match (slot, self.statistics.borrow().get(name)) {
            (Some(slot), _) => self.trained::<T>(slot)?,
            (_, Some(statistic)) => self.gpu.convert::<T>(statistic, Layout::ChannelsFirst)?.into(),
            _ => self.constant(name, wanted)?,
        };
        Ok(cell.get_or_init(|| tensor))
    }

    /// The batch norm whose tensors [are named](crate::Parameters::add_batch_norm) after `name`.
    ///
    /// In training it normalises by the batch and updates the running statistics, unless those are
    /// frozen. Otherwise it normalises by them.
    pub fn batch_norm<T: Element<Wide = f32>>(
        &self,
        norm: BatchNorm,
        name: &str,
        x: impl AsRef<TensorRef<T>>,
    ) -> Result<Tensor<T>> {
        let (gpu, x) = (self.gpu, x.as_ref());
        let copy = |name: &str| -> Result<Tensor<f32>> {
            Ok(gpu.convert(self.parameter::<f32>(name)?, Layout::ChannelsFirst)?)
        };
        let mut weights = BatchNormWeights::new(gpu, 1)?;
        weights.scale = copy(&format!("{name}.weight"))?;
        weights.shift = copy(&format!("{name}.bias"))?;
        let names = ["running_mean", "running_var"].map(|part| format!("{name}.{part}"));
        let [mean, variance] = names.each_ref().map(String::as_str);
        let is_running = |name| self.setup.parameters.role(name) == Role::Statistic;
        if !(self.is_training && is_running(mean) && is_running(variance)) {
            (weights.running_mean, weights.running_variance) = (copy(mean)?, copy(variance)?);
            return Ok(norm.forward(gpu, x, &weights)?);
        }
        // The call needs the state itself, which is lent to it.
        let exchange = |weights: &mut BatchNormWeights<f32>| {
            let mut statistics = self.statistics.borrow_mut();
            let own = [&mut weights.running_mean, &mut weights.running_variance];
            let states = statistics.get_disjoint_mut([mean, variance]).into_iter().flatten();
            own.into_iter().zip(states).for_each(|(own, state)| std::mem::swap(own, state));
        };
        exchange(&mut weights);
        let trained = norm.train(gpu, x, &mut weights);
        exchange(&mut weights);
        Ok(trained?.0)
    }

    /// Dropout in training, from the generator that a checkpoint saves. Otherwise it gives `x`.
    pub fn dropout<T: Element>(&self, probability: f64, x: Tensor<T>) -> Result<Tensor<T>> {
        if !self.is_training {
            return Ok(x);
        }
        Ok(Dropout::new(probability).forward(self.gpu, &x, &mut self.generator.borrow_mut())?.0)
    }

    /// Names the number that training makes smaller, which becomes the output `"loss"` in `f32`. An
    /// evaluation need not have one.
    pub fn minimize<T: Element>(&self, loss: impl AsRef<TensorRef<T>>) -> Result<()> {
        ensure!(self.loss.get().is_none(), "there is a loss already\n  fix: add the two");
        let loss = self.gpu.convert::<f32>(loss.as_ref(), Layout::ChannelsFirst)?;
        self.output("loss", self.loss.get_or_init(|| loss))
    }

    /// One launch converts all the weights, and each parameter is a view of that.
    fn trained<T: Element>(&self, slot: &Slot) -> Result<AnyTensor> {
        let mut converted = self.converted.borrow_mut();
        let all = match converted.entry(DataType::of::<T>()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(room) => {
                let master = self.state[WEIGHTS].downcast_ref::<f32>()?;
                room.insert(self.gpu.convert::<T>(master, Layout::ChannelsFirst)?.into())
            }
        };
        let view = all.downcast_ref::<T>()?.narrow(0, slot.range.clone())?.view_as(slot.desc)?;
        // This copies nothing, and gives the parameter a gradient apart from the whole vector's.
        Ok(self.gpu.convert::<T>(&view, slot.desc.layout())?.into())
    }

    /// As a net's constant, it is on the GPU once for all the graphs.
    fn constant(&self, name: &str, data_type: DataType) -> Result<AnyTensor> {
        let (array, mut net) = (self.setup.parameters.get(name)?, Net::new());
        let x = net.constant(array.clone());
        let y = net.apply(Convert::new(data_type, layout_of(array.dims())), [("x", x)])?;
        net.output(name, y)?;
        Ok(self.call(&net, [])?[name].clone())
    }
}

impl fmt::Debug for Forward<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Forward").field("is_training", &self.is_training).finish_non_exhaustive()
    }
}
