//! Traces a whole step: the network's function, the backward pass and the update.

use std::collections::{BTreeMap, HashMap};

use cudnn_safe::{
    AnyTensor, Binary, Cudnn, DataType, Generator, Layout, Storable, Tensor, Trace, dims,
};

use crate::{
    error::{AnyError, Result, invalid},
    forward::Forward,
    parameters::Role,
    state::{GENERATOR, LOSS_SCALE, Setup},
    update::{self, Gradient},
};

/// The input whose length is the [`Mode`]. A model has a graph for each set of shapes, and they
/// share its state, its constants and its working memory, which is just what the modes need.
pub(crate) const MODE: &str = "trainer.mode";

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Mode {
    Evaluate = 1,
    Accumulate,
    Update,
}

impl Mode {
    pub(crate) const ALL: [Self; 3] = [Self::Evaluate, Self::Accumulate, Self::Update];
}

/// What state is declared from. It starts as zeros, so that no second copy of it is kept.
pub(crate) struct Blanks {
    float: Tensor<f32>,
    integer: Tensor<i64>,
    generator: Generator,
}

impl Blanks {
    pub(crate) fn new(gpu: &Cudnn, seed: u64) -> Result<Self> {
        let generator = Generator::new(gpu, seed)?;
        Ok(Self { float: gpu.scalar(0.0)?, integer: gpu.scalar(0.0)?, generator })
    }
}

pub(crate) fn trace(
    gpu: &Cudnn,
    (setup, blanks): (&Setup, &Blanks),
    trace: &mut Trace,
    network: &mut impl FnMut(&Forward) -> Result<(), AnyError>,
) -> Result<(), AnyError> {
    let (mut state, mut statistics) = (BTreeMap::new(), HashMap::new());
    for (name, data_type, dims) in setup.optimizer_state() {
        let tensor: AnyTensor = match data_type {
            DataType::F32 => declare(trace, name, &blanks.float, &dims)?.into(),
            _ => declare(trace, name, &blanks.integer, &dims)?.into(),
        };
        state.insert(name, tensor);
    }
    for (name, array) in setup.parameters.with_role(Role::Statistic) {
        statistics.insert(name, declare(trace, name, &blanks.float, array.dims())?);
    }
    let generator = trace.generator(GENERATOR, &blanks.generator)?;
    let length = trace.input::<f32>(MODE, dims![MODE], Layout::ChannelsFirst)?.dims()[0];
    // The first trace is at a sample size, and only finds the state.
    let Some(mode) = Mode::ALL.into_iter().find(|&mode| mode as usize == length) else {
        return Ok(());
    };

    let untrained = setup.parameters.iter().map(|(name, _)| (name, None));
    let slots = untrained.chain(setup.flat.slots.iter().map(|slot| (&*slot.name, Some(slot))));
    let forward = Forward {
        gpu,
        setup,
        trace: trace.into(),
        is_training: mode != Mode::Evaluate,
        state,
        statistics: statistics.into(),
        generator: generator.into(),
        parameters: slots.map(|(name, slot)| (name, (Default::default(), slot))).collect(),
        positions: Default::default(),
        converted: Default::default(),
        uses_f16: false.into(),
        loss: Default::default(),
    };
    network(&forward)?;
    if forward.is_training {
        learn(&forward, mode)?;
    }
    Ok(())
}

fn declare<T: Storable>(
    trace: &mut Trace,
    name: &str,
    zero: &Tensor<T>,
    dims: &[usize],
) -> Result<Tensor<T>> {
    Ok(trace.state(name, &*zero.broadcast_to(dims)?)?)
}

/// The backward pass, and what `mode` does with the gradients.
fn learn(forward: &Forward, mode: Mode) -> Result<()> {
    let Forward { gpu, setup, state, .. } = forward;
    let no_loss = || invalid!("the network has no loss\n  fix: `Forward::minimize`");
    let (loss, is_scaled) = (forward.loss.get().ok_or_else(no_loss)?, forward.uses_f16.get());
    let scale = state[LOSS_SCALE].downcast_ref::<f32>()?;
    let scaled = is_scaled.then(|| Binary::Mul.forward(gpu, loss, scale)).transpose()?;

    let names = || setup.flat.slots.iter().map(|slot| slot.name.as_str());
    let used = names().map(|name| {
        let unused = || invalid!("the network does not use {name:?}\n  fix: `Parameters::freeze`");
        forward.parameters[name].0.get().ok_or_else(unused)
    });
    let used = used.collect::<Result<Vec<_>>>()?;
    let loss = scaled.as_ref().unwrap_or(loss);
    let gradients = forward.trace.borrow_mut().gradients_any(loss, &used)?;

    let statistics = forward.statistics.take().into_iter().map(|(name, x)| (name, x.into()));
    let statistics: Vec<(&str, AnyTensor)> = statistics.collect();
    if setup.world_size > 1 && !statistics.is_empty() {
        let statistics = statistics.iter().map(|(name, x)| (*name, x));
        forward.call(&update::share_statistics(setup)?, statistics)?;
    }

    let arrival = |(name, gradient): (&str, &AnyTensor)| Gradient {
        data_type: gradient.data_type(),
        position: forward.positions.borrow()[name],
    };
    let arrivals = Vec::from_iter(names().zip(&gradients).map(arrival));
    let net = match mode {
        Mode::Accumulate => update::accumulation(setup, &arrivals)?,
        _ => update::update(setup, &arrivals, is_scaled)?,
    };
    let state = state.iter().map(|(&name, tensor)| (name, tensor));
    forward.call(&net, names().zip(&gradients).chain(state)).map(drop)
}
