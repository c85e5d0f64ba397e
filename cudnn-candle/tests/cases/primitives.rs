//! The layers as their definitions, in candle's indexing and arithmetic.

use candle_core::{D, Device, Result, Tensor};

/// One spatial dimension of a window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub(super) window: usize,
    pub(super) stride: usize,
    pub(super) dilation: usize,
    pub(super) padding: usize,
    pub(super) output_padding: usize,
}

impl Axis {
    pub(super) fn reach(self) -> usize {
        self.dilation * (self.window - 1) + 1
    }

    /// Where `tap` lies in each of `count` windows.
    fn places(self, tap: usize, count: usize) -> Result<Tensor> {
        let places = (0..count).map(|index| (index * self.stride + tap * self.dilation) as u32);
        Tensor::from_iter(places, &Device::Cpu)
    }
}

/// The coordinates of each tap, in the order of a filter's elements.
fn taps(axes: &[Axis]) -> Vec<Vec<usize>> {
    axes.iter().fold(vec![vec![]], |taps, axis| {
        let longer =
            |tap: &Vec<_>| Vec::from_iter((0..axis.window).map(|at| [&tap[..], &[at]].concat()));
        taps.iter().flat_map(longer).collect()
    })
}

/// What each tap reads, along a new last dimension. Padding holds zeros.
pub(super) fn windows(x: &Tensor, axes: &[Axis]) -> Result<Tensor> {
    let read = |tap: Vec<usize>| {
        (2..).zip(axes).zip(tap).try_fold(x.clone(), |x, ((dim, axis), tap)| {
            let x = x.pad_with_zeros(dim, axis.padding, axis.padding)?.contiguous()?;
            x.index_select(&axis.places(tap, (x.dim(dim)? - axis.reach()) / axis.stride + 1)?, dim)
        })
    };
    Tensor::stack(&taps(axes).into_iter().map(read).collect::<Result<Vec<_>>>()?, x.rank())
}

pub(super) fn conv(x: &Tensor, w: &Tensor, axes: &[Axis], groups: usize) -> Result<Tensor> {
    let (read, batch, (outputs, inputs)) = (windows(x, axes)?, x.dim(0)?, (w.dim(0)?, w.dim(1)?));
    let taps = read.dim(D::Minus1)?;
    let dims = [&[batch, outputs], &read.dims()[2..x.rank()]].concat();
    let read = read.reshape((batch, groups, inputs, (), taps))?.unsqueeze(2)?;
    let w = w.reshape((1, groups, outputs / groups, inputs, 1, taps))?;
    read.broadcast_mul(&w)?.sum(5)?.sum(3)?.reshape(dims)
}

pub(super) fn conv_transposed(
    x: &Tensor,
    w: &Tensor,
    axes: &[Axis],
    groups: usize,
) -> Result<Tensor> {
    let (batch, inputs, outputs) = (x.dim(0)?, x.dim(1)? / groups, w.dim(1)?);
    let dims = [&[batch, groups * outputs], &x.dims()[2..]].concat();
    let w = w.reshape((groups, inputs, outputs, 1, ()))?;
    let terms =
        x.reshape((batch, groups, inputs, 1, ()))?.unsqueeze(5)?.broadcast_mul(&w)?.sum(2)?;
    let spread = |(index, tap): (usize, Vec<usize>)| {
        let term = terms.narrow(4, index, 1)?.reshape(&dims[..])?;
        (2..).zip(axes).zip(tap).try_fold(term, |term, ((dim, axis), tap)| {
            let (mut dims, count) = (term.dims().to_vec(), term.dim(dim)?);
            dims[dim] = (count - 1) * axis.stride + axis.reach() + axis.output_padding;
            let zeros = Tensor::zeros(&dims[..], term.dtype(), term.device())?;
            let y = zeros.index_add(&axis.places(tap, count)?, &term.contiguous()?, dim)?;
            y.narrow(dim, axis.padding, dims[dim] - 2 * axis.padding)
        })
    };
    let parts = taps(axes).into_iter().enumerate().map(spread).collect::<Result<Vec<_>>>()?;
    Tensor::stack(&parts, 0)?.sum(0)
}

/// A vector with one value for each channel of `x`, in a shape that broadcasts to it.
pub(super) fn per_channel(vector: &Tensor, x: &Tensor) -> Result<Tensor> {
    vector.reshape([&[vector.elem_count()], &vec![1; x.rank() - 2][..]].concat())
}

pub(super) fn standardise(x: &Tensor, dims: &[usize], centred: bool, eps: f64) -> Result<Tensor> {
    let x = if centred { x.broadcast_sub(&x.mean_keepdim(dims)?)? } else { x.clone() };
    x.broadcast_div(&(x.sqr()?.mean_keepdim(dims)? + eps)?.sqrt()?)
}

/// `sees` says whether a query sees a key.
pub(super) fn attention(
    [q, k, v]: [&Tensor; 3],
    bias: Option<&Tensor>,
    scale: f64,
    sees: impl Fn(usize, usize) -> bool,
) -> Result<Tensor> {
    let ((_, heads, queries, _), (_, key_heads, keys, _)) = (q.dims4()?, k.dims4()?);
    let owners =
        Tensor::from_iter((0..heads).map(|head| (head * key_heads / heads) as u32), &Device::Cpu)?;
    let shared = |x: &Tensor| x.contiguous()?.index_select(&owners, 1)?.unsqueeze(2);
    let scores = (q.unsqueeze(3)?.broadcast_mul(&shared(k)?)?.sum(4)? * scale)?;
    let scores = bias.map_or(Ok(scores.clone()), |bias| scores.broadcast_add(bias))?;
    let seen = (0..queries * keys).map(|at| f64::from(sees(at / keys, at % keys)));
    let weights = scores.exp()?.broadcast_mul(&Tensor::from_vec(
        seen.collect(),
        (queries, keys),
        &Device::Cpu,
    )?)?;
    let weights = weights.broadcast_div(&(weights.sum_keepdim(3)? + 1e-100)?)?;
    weights.unsqueeze(4)?.broadcast_mul(&shared(v)?)?.sum(3)
}
