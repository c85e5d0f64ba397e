//! What lasts from one step to the next, and its names in a checkpoint.

use std::collections::BTreeMap;

use cudnn_safe::{AnyArray, DataType};

use crate::{
    error::Result,
    flat::Flat,
    optimizer::{Optimizer, Rule},
    parameters::{Parameters, Role},
};

/// Arrays by name.
pub(crate) type Arrays = BTreeMap<String, AnyArray>;

// These are laid out as `Flat` says.
pub(crate) const WEIGHTS: &str = "trainer.weights";
pub(crate) const MOMENTUM: &str = "trainer.momentum_buffer";
pub(crate) const EXP_AVG: &str = "trainer.exp_avg";
pub(crate) const EXP_AVG_SQ: &str = "trainer.exp_avg_sq";
pub(crate) const ACCUMULATED: &str = "trainer.grad";

// These are one number each.
pub(crate) const STEP: &str = "trainer.step";
pub(crate) const LEARNING_RATE: &str = "trainer.lr";
pub(crate) const LOSS_SCALE: &str = "trainer.loss_scale";
pub(crate) const GROWTH_TRACKER: &str = "trainer.growth_tracker";
pub(crate) const GENERATOR: &str = "trainer.generator";

/// That of PyTorch's `GradScaler`.
const FIRST_LOSS_SCALE: f32 = 65536.0;

/// All that is fixed for a run.
#[derive(Debug)]
pub(crate) struct Setup {
    /// As they were at the start.
    pub(crate) parameters: Parameters,
    pub(crate) optimizer: Optimizer,
    pub(crate) flat: Flat,
    pub(crate) world_size: usize,
}

impl Setup {
    pub(crate) fn new(
        parameters: &Parameters,
        optimizer: Optimizer,
        world_size: usize,
    ) -> Result<Self> {
        optimizer.check()?;
        Ok(Self {
            parameters: parameters.clone(),
            optimizer,
            flat: Flat::new(parameters)?,
            world_size,
        })
    }

    /// The states that have an element for each trained one.
    pub(crate) fn vectors(&self) -> Vec<&'static str> {
        let mut vectors = vec![WEIGHTS];
        match self.optimizer.rule {
            Rule::Adam | Rule::AdamW => vectors.extend([EXP_AVG, EXP_AVG_SQ]),
            Rule::Sgd | Rule::Nesterov if self.optimizer.betas[0] > 0.0 => vectors.push(MOMENTUM),
            Rule::Sgd | Rule::Nesterov => {}
        }
        vectors.extend((self.optimizer.batches > 1).then_some(ACCUMULATED));
        vectors
    }

    /// The states of the update, with their types and dimensions.
    pub(crate) fn optimizer_state(&self) -> Vec<(&'static str, DataType, Vec<usize>)> {
        let vectors = self.vectors().into_iter();
        let floats = [LEARNING_RATE, LOSS_SCALE].map(|name| (name, DataType::F32, vec![]));
        let counts = [STEP, GROWTH_TRACKER].map(|name| (name, DataType::I64, vec![]));
        let vectors = vectors.map(|name| (name, DataType::F32, vec![self.flat.len]));
        vectors.chain(floats).chain(counts).collect()
    }

    /// The name of every state.
    pub(crate) fn names(&self) -> Vec<&str> {
        let statistics = self.parameters.with_role(Role::Statistic).map(|(name, _)| name);
        let optimizer = self.optimizer_state().into_iter().map(|(name, ..)| -> &str { name });
        optimizer.chain(statistics).chain([GENERATOR]).collect()
    }

    /// What the states start as. Those that start as zeros, and the generator, are left out.
    pub(crate) fn initial(&self) -> Result<Arrays> {
        let number = |value: f32| AnyArray::from_vec([], vec![value]);
        let own = [
            (WEIGHTS, self.flat.join(&self.parameters.arrays, "")?),
            (LEARNING_RATE, number(self.optimizer.learning_rate as f32)?),
            (LOSS_SCALE, number(FIRST_LOSS_SCALE)?),
        ];
        let statistics = self.parameters.with_role(Role::Statistic);
        let statistics = statistics.map(|(name, array)| (name, array.clone()));
        Ok(statistics.chain(own).map(|(name, array)| (name.into(), array)).collect())
    }

    /// The tensors of a checkpoint for these states: a part of each vector for each parameter, and
    /// the constants too.
    pub(crate) fn unpack(&self, states: Arrays) -> Result<Arrays> {
        let constants = self.parameters.with_role(Role::Constant);
        let mut tensors: Arrays = constants.map(|(name, x)| (name.into(), x.clone())).collect();
        for (name, array) in states {
            match self.prefix(&name) {
                Some(prefix) => tensors.extend(self.flat.split(&array, &prefix)?),
                None => _ = tensors.insert(name, array),
            }
        }
        Ok(tensors)
    }

    /// Undoes [`unpack`](Self::unpack) of all states.
    pub(crate) fn pack(&self, tensors: &Arrays) -> Result<Arrays> {
        let state = |name: &str| match self.prefix(name) {
            Some(prefix) => Ok((name.into(), self.flat.join(tensors, &prefix)?)),
            None => Ok((name.into(), tensors[name].clone())),
        };
        self.names().into_iter().map(state).collect()
    }

    /// What comes before a parameter's name for its part of `state`, if that is a vector.
    fn prefix(&self, state: &str) -> Option<String> {
        let prefix = || if state == WEIGHTS { String::new() } else { format!("{state}.") };
        self.vectors().contains(&state).then(prefix)
    }
}
