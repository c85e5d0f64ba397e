//! Seeded random cases, and their comparison with candle's CPU back end.

mod checks;
mod layers;
mod primitives;

use candle_core::{DType, Device, Result, Tensor, Var};
use fastrand::Rng;

pub(crate) use self::checks::*;
use self::layers::FAMILIES;

type Function = Box<dyn Fn(&[Tensor]) -> Result<Tensor>>;

pub(crate) struct Case {
    name: String,
    /// The dimensions of each operand.
    operands: Vec<Vec<usize>>,
    ours: Function,
    /// The same, from candle's simplest operations, whose gradients are beyond doubt.
    expected: Function,
    /// Whether a rounding cannot make its gradient jump.
    is_smooth: bool,
}

pub(crate) type Family = fn(&mut Rng) -> Case;

/// Runs `count` cases of each family, and returns how each that failed did so.
pub(crate) fn failures(device: &Device, dtype: DType, count: u64) -> Vec<String> {
    let cases = (0..count).flat_map(|_| FAMILIES).zip(1000 * dtype as u64..);
    let failure = |(family, seed): (Family, u64)| {
        let rng = &mut Rng::with_seed(seed);
        let case = family(rng);
        let error = case.check(rng, device, dtype).err()?;
        Some(format!("{} on {dtype:?} {:?}, seed {seed}: {error}", case.name, case.operands))
    };
    cases.filter_map(failure).collect()
}

impl Case {
    fn check(&self, rng: &mut Rng, device: &Device, dtype: DType) -> Result<()> {
        let (mut given, mut exact, mut variables) = (Vec::new(), Vec::new(), Vec::new());
        let frozen = rng.usize(..2 * self.operands.len());
        for (index, dims) in self.operands.iter().enumerate() {
            let view = View::draw(rng, dims);
            let stored = noise(rng, &view.stored(dims)).to_dtype(dtype)?;
            let pair = [stored.to_device(device)?, stored.to_dtype(DType::F64)?];
            let pair = match index == frozen {
                true => pair,
                false => pair.map(|stored| Var::from_tensor(&stored).unwrap().into_inner()),
            };
            given.push(view.of(&pair[0], dims)?);
            exact.push(view.of(&pair[1], dims)?);
            variables.extend((index != frozen).then_some((index, view, pair)));
        }

        let expected = (self.expected)(&exact)?;
        let untracked = Vec::from_iter(given.iter().map(Tensor::detach));
        compare("the result", &(self.ours)(&untracked)?, &expected)?;
        let y = (self.ours)(&given)?;
        compare("the tracked result", &y, &expected)?;
        if !self.is_smooth && dtype.size_in_bytes() == 2 {
            return Ok(());
        }

        let dy = noise(rng, y.dims()).to_dtype(dtype)?;
        let actual = (y * dy.to_device(device)?)?.backward()?;
        let expected = (expected * dy.to_dtype(DType::F64)?)?.backward()?;
        for (index, view, [ours, exact]) in variables {
            let what = format!("the gradient of operand {index}, {view:?},");
            let (Some(actual), Some(expected)) = (actual.get(&ours), expected.get(&exact)) else {
                candle_core::bail!("{what} is missing")
            };
            compare(&what, actual, expected)?;
        }
        Ok(())
    }
}

/// How an operand lies in its storage.
#[derive(Clone, Copy, Debug)]
enum View {
    Whole,
    Swapped(usize, usize),
    /// All but the first and the last along a dimension.
    Inner(usize),
    Repeated(usize),
}

impl View {
    fn draw(rng: &mut Rng, dims: &[usize]) -> Self {
        let (dim, other) = (rng.usize(..dims.len()), rng.usize(..dims.len()));
        match rng.u8(..6) {
            0 => Self::Swapped(dim, other),
            1 => Self::Inner(dim),
            // Only a batch, since repeats within a window or a norm's group would be ties.
            2 if dims.len() > 2 => Self::Repeated(0),
            _ => Self::Whole,
        }
    }

    fn stored(self, dims: &[usize]) -> Vec<usize> {
        let mut dims = dims.to_vec();
        match self {
            Self::Whole => {}
            Self::Swapped(a, b) => dims.swap(a, b),
            Self::Inner(dim) => dims[dim] += 2,
            Self::Repeated(dim) => dims[dim] = 1,
        }
        dims
    }

    fn of(self, stored: &Tensor, dims: &[usize]) -> Result<Tensor> {
        match self {
            Self::Whole => Ok(stored.clone()),
            Self::Swapped(a, b) => stored.transpose(a, b),
            Self::Inner(dim) => stored.narrow(dim, 1, dims[dim]),
            Self::Repeated(_) => stored.broadcast_as(dims),
        }
    }
}

/// Values from −1 to 1, as `f32` on the CPU.
pub(crate) fn noise(rng: &mut Rng, dims: &[usize]) -> Tensor {
    let values = (0..dims.iter().product()).map(|_| 2.0 * rng.f32() - 1.0);
    Tensor::from_vec(values.collect(), dims, &Device::Cpu).unwrap()
}

/// Checks each element, against the largest expected one or 1.
pub(crate) fn compare(what: &str, actual: &Tensor, expected: &Tensor) -> Result<()> {
    let tolerance = match actual.dtype() {
        DType::BF16 => 8e-2,
        DType::F16 => 1e-2,
        DType::F32 => 5e-5,
        _ => 1e-10,
    };
    if actual.dims() != expected.dims() {
        candle_core::bail!("{what} is {:?}, and not {:?}", actual.dims(), expected.dims())
    }
    let values = |x: &Tensor| -> Result<Vec<f64>> {
        x.detach().to_device(&Device::Cpu)?.to_dtype(DType::F64)?.flatten_all()?.to_vec1()
    };
    let (actual, expected) = (values(actual)?, values(expected)?);
    let limit = tolerance * expected.iter().fold(1.0, |most, value| value.abs().max(most));
    let is_close = |&at: &usize| (actual[at] - expected[at]).abs() <= limit;
    match (0..actual.len()).find(|at| !is_close(at)) {
        None => Ok(()),
        Some(at) => {
            candle_core::bail!("{what} has {} at {at}, and not {}", actual[at], expected[at])
        }
    }
}
