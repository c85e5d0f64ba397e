//! A tensor in host memory, and how far one is from another.

use super::CompensatedSum;
use crate::{
    error::{Error, ErrorKind, Result},
    shape::{Element, Layout, TensorDesc},
};

/// A tensor of `f64` in host memory, always in row-major N, C, ... order.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub(crate) desc: TensorDesc,
    pub(crate) values: Vec<f64>,
}

impl Array {
    /// Widens `values`, which are listed in the order of `layout`.
    ///
    /// # Errors
    /// If `dims` is not a valid shape for that many values.
    pub fn new<T: Element>(
        dims: impl AsRef<[usize]>,
        layout: Layout,
        values: &[T],
    ) -> Result<Self> {
        let given = TensorDesc::new(dims, layout)?;
        given.require_len(values.len())?;
        let values = given.offsets().map(|offset| values[offset].to_f64()).collect();
        Ok(Self { desc: given.packed(Layout::ChannelsFirst), values })
    }

    /// The values rounded to `T`, in the order of `layout`.
    pub fn to_vec<T: Element>(&self, layout: Layout) -> Vec<T> {
        let wanted = self.desc.packed(layout);
        let mut values = vec![T::default(); self.values.len()];
        for (offset, &value) in wanted.offsets().zip(&self.values) {
            values[offset] = T::from_f64(value);
        }
        values
    }

    /// The dimensions: batch, channels, then the spatial ones.
    pub fn dims(&self) -> &[usize] {
        self.desc.dims()
    }

    /// The values, channels first.
    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The largest relative error of any element.
    ///
    /// A sum that cancels is only as exact as its terms, so no element counts as smaller than the
    /// root mean square of `expected`. The error is infinite if the dimensions differ, or if a NaN
    /// or an infinity is in one array alone. It is never NaN.
    pub fn error(&self, expected: &Self) -> f64 {
        let finite = || expected.values.iter().filter(|value| value.is_finite());
        let norm = finite().fold(0.0_f64, |norm, &value| norm.hypot(value));
        self.error_at_scale(expected, norm / (finite().count().max(1) as f64).sqrt())
    }

    /// As [`error`](Self::error), where no element counts as smaller than `scale`.
    pub fn error_at_scale(&self, expected: &Self, scale: f64) -> f64 {
        if self.dims() != expected.dims() {
            return f64::INFINITY;
        }
        let errors = self.values.iter().zip(&expected.values).map(|(&actual, &expected)| {
            if actual == expected || (actual.is_nan() && expected.is_nan()) {
                0.0
            } else if actual.is_finite() && expected.is_finite() {
                (actual - expected).abs() / expected.abs().max(scale)
            } else {
                f64::INFINITY
            }
        });
        errors.fold(0.0, f64::max)
    }

    /// An array with the dimensions of `like`, from the value at each row-major index.
    pub(crate) fn from_fn(like: TensorDesc, mut value: impl FnMut(usize) -> f64) -> Self {
        // As a trait object, so that the loop is compiled once for all callers.
        let value: &mut dyn FnMut(usize) -> f64 = &mut value;
        let desc = like.packed(Layout::ChannelsFirst);
        Self { desc, values: (0..desc.len()).map(value).collect() }
    }

    pub(crate) fn zeros(like: TensorDesc) -> Self {
        Self::from_fn(like, |_| 0.0)
    }

    /// Where the element at a row-major index lies along `dim`.
    pub(crate) fn coordinate(&self, index: usize, dim: usize) -> usize {
        index / self.desc.strides()[dim] % self.dims()[dim]
    }

    /// An array like `desc` of the sums that `add_terms` makes, by row-major index.
    pub(crate) fn of_sums(
        desc: TensorDesc,
        add_terms: impl FnOnce(&mut [CompensatedSum]),
    ) -> Result<Self> {
        let mut sums = try_filled(desc, CompensatedSum::default())?;
        add_terms(&mut sums);
        Ok(Self::from_fn(desc, |at| sums[at].value()))
    }

    /// For each channel, the sum of `term` at the indices of its elements.
    pub(crate) fn channel_sums(&self, term: impl Fn(usize) -> f64) -> Result<Self> {
        let channels = self.desc.channels("tensor to sum")?;
        Self::of_sums(TensorDesc::per_channel(channels)?, |sums| {
            for index in 0..self.values.len() {
                sums[self.coordinate(index, 1)] += term(index);
            }
        })
    }
}

/// `value` for each element of `desc`. A few small settings can ask for more than any host has.
pub(crate) fn try_filled<T: Clone>(desc: TensorDesc, value: T) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(desc.len()).map_err(|error| {
        Error::new(
            ErrorKind::OutOfMemory,
            format_args!("a result of {desc:?} on the host: {error}"),
        )
    })?;
    values.resize(desc.len(), value);
    Ok(values)
}
