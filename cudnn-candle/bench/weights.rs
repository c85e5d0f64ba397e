//! Seeded weights and inputs.

use std::hash::{DefaultHasher, Hash, Hasher};

use candle_core::{DType, Device, Result, Shape, Tensor};
use candle_nn::{Init, VarBuilder, var_builder::SimpleBackend};

/// Values between `-bound` and `bound`, which depend only on `name`.
pub(crate) fn seeded(
    name: &str,
    shape: impl Into<Shape>,
    bound: f32,
    device: &Device,
) -> Result<Tensor> {
    let (shape, mut hasher) = (shape.into(), DefaultHasher::new());
    name.hash(&mut hasher);
    let mut rng = fastrand::Rng::with_seed(hasher.finish());
    let values = (0..shape.elem_count()).map(|_| bound * (2.0 * rng.f32() - 1.0));
    Tensor::from_vec(values.collect(), shape, device)
}

/// Weights that keep the size of the activations, and that autograd does not track.
pub(crate) fn builder(device: &Device) -> VarBuilder<'static> {
    VarBuilder::from_backend(Box::new(Seeded), DType::F32, device.clone())
}

struct Seeded;

impl SimpleBackend for Seeded {
    fn get(
        &self,
        shape: Shape,
        name: &str,
        init: Init,
        _: DType,
        device: &Device,
    ) -> Result<Tensor> {
        let fan_in: usize = shape.dims()[1..].iter().product();
        match init {
            Init::Const(value) => seeded(name, shape, 0.1, device)? + value,
            _ if shape.rank() == 1 => seeded(name, shape, 0.1, device),
            _ => seeded(name, shape, (3.0 / fan_in as f32).sqrt(), device),
        }
    }

    fn get_unchecked(&self, name: &str, _: DType, _: &Device) -> Result<Tensor> {
        candle_core::bail!("the shape of {name} is unknown")
    }

    fn contains_tensor(&self, _: &str) -> bool {
        false
    }
}
