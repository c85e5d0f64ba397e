//! The sizes at which a step is tried.

use std::{iter, ops::Range};

use super::resize::Resizable;
use crate::ir::Problem;

const LARGEST: usize = 4096;

/// Below these, a size and the next are too far apart to have every width of vector between them.
const SMALL_LENGTHS: &[[usize; 2]] = &[[1; 2], [2; 2], [3; 2], [4; 2], [5; 2]];
const SMALL_SIDES: &[[usize; 2]] =
    &[[2, 2], [2, 3], [3, 3], [3, 4], [3, 5], [4, 4], [4, 5], [5, 5]];

/// A step, and some dimensions of it to try at all sizes.
#[derive(Eq, Hash, PartialEq)]
pub(super) struct Sweep {
    step: Resizable,
    dims: Range<usize>,
}

impl Sweep {
    /// Through the batches, and through the sides or lengths. Those come both for one sample and for
    /// two, since a kernel leaves out a dimension of size one.
    pub(super) fn all_of(step: &Resizable) -> Vec<Self> {
        let mut sweeps = vec![Self { step: step.clone(), dims: 0..1 }];
        for step in [1, 2].into_iter().flat_map(|batch| step.scaled(0..1, [batch; 2])) {
            sweeps.extend(step.sides().into_iter().map(|dims| Self { step: step.clone(), dims }));
        }
        sweeps
    }

    /// It is the same for all sweeps that differ only in the sizes that they start from.
    pub(super) fn key(&self) -> Self {
        let step = self.step.scaled(self.dims.clone(), [64; 2]);
        Self { step: step.unwrap_or_else(|| self.step.clone()), dims: self.dims.clone() }
    }

    /// Gives `choose` the step at each size, in strides of about an eighth.
    ///
    /// Tiles nearly tie, so one may win only over a few sizes. Where a tunable step's choice has
    /// changed, the sizes between are therefore tried too.
    pub(super) fn run<T: PartialEq>(&self, choose: impl Fn(&Problem) -> T) {
        let at =
            |sizes| self.step.scaled(self.dims.clone(), sizes).map(|step| choose(&step.problem));
        let small = if self.dims.len() == 1 { SMALL_LENGTHS } else { SMALL_SIDES };
        small.iter().for_each(|&sizes| drop(at(sizes)));

        let is_tunable = self.step.problem.operation.get().is_tunable();
        let (mut previous, mut chosen) = (5, None);
        for size in sizes(6, 8).take_while(|&size| size <= LARGEST) {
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
