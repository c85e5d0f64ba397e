//! The sizes at which a step is tried.

use std::{iter, ops::Range};

use super::resize::Resizable;
use crate::ir::Problem;

const LARGEST: usize = 4096;

/// Every size up to this is tried, since the strides after it would skip some widths of vector.
const SMALL: usize = 5;

/// With no other sweep to meet a tile, every batch up to this is tried.
const BATCHES: usize = 256;

/// A step, and some dimensions of it to try at all sizes.
#[derive(Eq, Hash, PartialEq)]
pub(super) struct Sweep {
    step: Resizable,
    dims: Range<usize>,
    /// No size up to this is skipped.
    dense: usize,
}

impl Sweep {
    /// Through the batches, and through the sides or lengths. Those come both for one sample and for
    /// two, since a kernel leaves out a dimension of size one.
    ///
    /// If only the model's batch is free, images keep their sides. Another step may have the batch in
    /// any dimension.
    pub(super) fn all_of(step: &Resizable, only_batch: bool) -> Vec<Self> {
        let new = |step: &Resizable, dims, dense| Self { step: step.clone(), dims, dense };
        if only_batch && step.is_of_images() {
            return vec![new(step, 0..1, BATCHES)];
        }
        let mut sweeps = vec![new(step, 0..1, SMALL)];
        for step in [1, 2].into_iter().flat_map(|batch| step.scaled(0..1, [batch; 2])) {
            sweeps.extend(step.sides().into_iter().map(|dims| new(&step, dims, SMALL)));
        }
        sweeps
    }

    /// It is the same for all sweeps that differ only in the sizes that they start from.
    pub(super) fn key(&self) -> Self {
        let step = self.step.scaled(self.dims.clone(), [64; 2]);
        Self { step: step.unwrap_or_else(|| self.step.clone()), dims: self.dims.clone(), ..*self }
    }

    /// Gives `choose` the step at each size, in strides of about an eighth.
    ///
    /// Tiles nearly tie, so one may win only over a few sizes. Where a tunable step's choice has
    /// changed, the sizes between are therefore tried too.
    pub(super) fn run<T: PartialEq>(&self, choose: impl Fn(&Problem) -> T) {
        let at =
            |sizes| self.step.scaled(self.dims.clone(), sizes).map(|step| choose(&step.problem));
        for last in 1..=self.dense {
            // A side of one beside a longer one is too rare for the kernels that it would take.
            let least = if self.dims.len() == 1 { last } else { last.min(2) };
            (least..=last).for_each(|others| drop(at([others, last])));
        }

        let is_tunable = self.step.problem.operation.get().is_tunable();
        let (mut previous, mut chosen) = (self.dense, None);
        for size in sizes(self.dense + 1, 8).take_while(|&size| size <= LARGEST) {
            let choice = at([previous, size]);
            if is_tunable && choice != chosen {
                let between = sizes(previous, 40).take_while(|&between| between < size);
                between.for_each(|between| drop(at([between; 2])));
            }
            (previous, chosen) = (size, choice);
        }
    }
}

/// Each is about one part in `parts` above the last.
fn sizes(first: usize, parts: usize) -> impl Iterator<Item = usize> {
    iter::successors(Some(first), move |size| Some(size + 1 + size / parts))
}
