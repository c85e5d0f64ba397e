//! A network's tensors by name, on the host.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use cudnn_safe::{
    AnyArray, DataType,
    weights::{Weights, Writer},
};
use fastrand::Rng;

use crate::{
    error::{Result, ensure, invalid},
    init::{Init, fans},
};

/// The names of the trainer's own tensors begin with this.
pub(crate) const RESERVED: &str = "trainer.";

/// What PyTorch calls a state dict: tensors by name, in host memory.
///
/// Floats are held as `f32`, and are trained unless they are [frozen](Self::freeze). Names that end
/// in `.running_mean` or `.running_var` are a [batch norm's](crate::Forward::batch_norm) statistics.
/// Integers, such as `num_batches_tracked`, are held as `i64` and never change.
#[derive(Clone, Debug)]
pub struct Parameters {
    pub(crate) seed: u64,
    pub(crate) arrays: BTreeMap<String, AnyArray>,
    frozen: BTreeSet<String>,
    factors: BTreeMap<String, Factors>,
}

/// What the optimiser's settings are multiplied by for one tensor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Factors {
    pub(crate) learning_rate: f64,
    pub(crate) weight_decay: f64,
}

impl Default for Factors {
    fn default() -> Self {
        Self { learning_rate: 1.0, weight_decay: 1.0 }
    }
}

/// What training does to a tensor.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Role {
    Trained,
    Statistic,
    Constant,
}

impl Parameters {
    /// With no tensors. `seed` decides their first values, and the masks of dropout.
    pub fn new(seed: u64) -> Self {
        Self { seed, arrays: BTreeMap::new(), frozen: BTreeSet::new(), factors: BTreeMap::new() }
    }

    /// Adds a tensor, or replaces one. Its values depend on the seed and its name, and not on the
    /// other tensors.
    pub fn add(&mut self, name: &str, dims: impl AsRef<[usize]>, init: Init) -> Result<()> {
        // A step of the generator keeps nearby seeds from sharing streams.
        let seed = Rng::with_seed(self.seed).u64(..) ^ u64::from(crc32fast::hash(name.as_bytes()));
        self.insert(name, &init.draw(dims.as_ref(), &mut Rng::with_seed(seed))?)
    }

    /// Adds `NAME.weight` and `NAME.bias`, as PyTorch starts a linear layer or a convolution. `dims`
    /// are the weight's: outputs, inputs, and any window.
    pub fn add_layer(&mut self, name: &str, dims: impl AsRef<[usize]>) -> Result<()> {
        let dims = dims.as_ref();
        let init = Init::Uniform(fans(dims)?.0.sqrt().recip());
        self.add(&format!("{name}.weight"), dims, init)?;
        self.add(&format!("{name}.bias"), &dims[..1], init)
    }

    /// Adds `NAME.weight`, `NAME.bias`, `NAME.running_mean` and `NAME.running_var`.
    pub fn add_batch_norm(&mut self, name: &str, channels: usize) -> Result<()> {
        let parts = [("weight", 1.0), ("bias", 0.0), ("running_mean", 0.0), ("running_var", 1.0)];
        parts.into_iter().try_for_each(|(part, value)| {
            self.add(&format!("{name}.{part}"), [channels], Init::Constant(value))
        })
    }

    /// Adds a tensor with these values, or replaces one.
    ///
    /// # Errors
    /// If `name` begins with `trainer.`, which checkpoints keep for themselves.
    pub fn insert(&mut self, name: &str, values: &AnyArray) -> Result<()> {
        ensure!(!name.starts_with(RESERVED), "the name {name:?} must not begin with {RESERVED:?}");
        let data_type = if values.data_type().is_float() { DataType::F32 } else { DataType::I64 };
        self.arrays.insert(name.into(), values.convert(data_type)?);
        Ok(())
    }

    /// [Inserts](Self::insert) every tensor of a pretrained network, or the network of a checkpoint.
    ///
    /// # Errors
    /// If one is here already with other dimensions. Nothing is changed then.
    pub fn load(&mut self, weights: &Weights) -> Result<()> {
        let mut loaded = self.clone();
        for name in weights.names().filter(|name| !name.starts_with(RESERVED)) {
            let given = weights.dims(name)?;
            let own = self.arrays.get(name).map_or(given, AnyArray::dims);
            ensure!(
                given == own,
                "{name:?} is {own:?}, but {given:?} in the file\n  fix: to replace a layer, add it \
                 after loading"
            );
            loaded.insert(name, &weights.array(name)?)?;
        }
        *self = loaded;
        Ok(())
    }

    /// Keeps the tensors so far whose names `is_frozen` picks from changing. They are compiled as
    /// constants, with no gradient and no optimiser's state.
    pub fn freeze(&mut self, mut is_frozen: impl FnMut(&str) -> bool) {
        self.frozen.extend(self.arrays.keys().filter(|name| is_frozen(name)).cloned());
    }

    /// Multiplies the learning rate of each tensor so far by a `factor` of its name and dimensions.
    /// This takes the place of PyTorch's parameter groups.
    pub fn scale_learning_rate(&mut self, mut factor: impl FnMut(&str, &[usize]) -> f64) {
        for (name, array) in &self.arrays {
            self.factors.entry(name.clone()).or_default().learning_rate *=
                factor(name, array.dims());
        }
    }

    /// As [`scale_learning_rate`](Self::scale_learning_rate), for the weight decay.
    ///
    /// ```
    /// # let mut parameters = cudnn_train::Parameters::new(0);
    /// // Biases and norms do not decay.
    /// parameters.scale_weight_decay(|_, dims| if dims.len() > 1 { 1.0 } else { 0.0 });
    /// ```
    pub fn scale_weight_decay(&mut self, mut factor: impl FnMut(&str, &[usize]) -> f64) {
        for (name, array) in &self.arrays {
            self.factors.entry(name.clone()).or_default().weight_decay *=
                factor(name, array.dims());
        }
    }

    /// The tensor `name`.
    pub fn get(&self, name: &str) -> Result<&AnyArray> {
        self.arrays.get(name).ok_or_else(|| {
            invalid!(
                "there is no parameter {name:?}\n  fix: add it to the `Parameters`, or load it"
            )
        })
    }

    /// Each tensor, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &AnyArray)> {
        self.arrays.iter().map(|(name, array)| (name.as_str(), array))
    }

    /// Saves the tensors alone as safetensors, [atomically](Writer::save).
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut writer = Writer::new();
        self.iter().for_each(|(name, array)| _ = writer.array(name, array));
        Ok(writer.metadata("format", "pt").save(path)?)
    }

    pub(crate) fn factors(&self, name: &str) -> Factors {
        self.factors.get(name).copied().unwrap_or_default()
    }

    pub(crate) fn role(&self, name: &str) -> Role {
        let is_float = self.arrays.get(name).is_some_and(|array| array.data_type().is_float());
        if !is_float || self.frozen.contains(name) {
            Role::Constant
        } else if name.ends_with(".running_mean") || name.ends_with(".running_var") {
            Role::Statistic
        } else {
            Role::Trained
        }
    }

    pub(crate) fn with_role(&self, role: Role) -> impl Iterator<Item = (&str, &AnyArray)> {
        self.iter().filter(move |(name, _)| self.role(name) == role)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn first_values_follow_from_the_seed_and_the_name_alone() {
        let drawn = |seed, names: &[&str]| {
            let mut parameters = Parameters::new(seed);
            names.iter().for_each(|name| parameters.add(name, [8], Init::Normal(1.0)).unwrap());
            parameters.arrays
        };
        let both = drawn(1, &["a", "b"]);
        assert_eq!(both["b"], drawn(1, &["b"])["b"]);
        assert_ne!(both["b"], both["a"]);
        assert_ne!(both["b"], drawn(2, &["b"])["b"]);
    }

    #[test]
    fn a_pretrained_head_is_replaced_after_loading_and_named_before() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut pretrained) = (folder.path().join("net"), Parameters::new(0));
        pretrained.add_batch_norm("bn", 4).unwrap();
        pretrained.add_layer("fc", [10, 4]).unwrap();
        pretrained.save(&path).unwrap();

        let (weights, mut parameters) = (Weights::open(&path).unwrap(), Parameters::new(1));
        parameters.load(&weights).unwrap();
        assert_eq!(parameters.arrays, pretrained.arrays);
        parameters.add_layer("fc", [3, 4]).unwrap();
        let error = parameters.load(&weights).unwrap_err().to_string();
        assert!(error.contains(r#""fc.bias" is [3], but [10] in the file"#), "{error}");

        parameters.freeze(|name| name == "bn.weight");
        let roles = ["bn.weight", "bn.bias", "bn.running_var"].map(|name| parameters.role(name));
        assert_eq!(roles, [Role::Constant, Role::Trained, Role::Statistic]);
    }
}
