//! Input shapes for which the passes may give a net other steps.
//!
//! Nothing says which dimensions may change, so these are guesses, and a model refuses most of them.

use std::{collections::BTreeSet, ops::Range};

use crate::compile::interface::ShapeKey;

/// A side that stays even however often a network halves it.
const EVEN: usize = 128;

/// The passes work out a mask or a table of positions only while it is small. These are primes, so
/// that no weight is likely to have the same shape.
const LENGTHS: [usize; 4] = [1, 61, 509, 2039];

/// In a large batch the passes no longer work out a repeated constant. The user's function may make
/// one on the host, as large as an input or as the square of a length, so its elements are limited.
const LARGE_BATCH: usize = 256;
const MOST_ELEMENTS: usize = 1 << 25;

/// `first`, and the same with other sides or lengths, each also in other batches.
pub(super) fn around(first: &ShapeKey) -> BTreeSet<ShapeKey> {
    let images = sides(first).map(|sides| with_size(first, sides, EVEN, 1));
    let sequences = LENGTHS.map(|length| with_size(first, 1..2, length, 1));
    let mut samples = BTreeSet::new();
    for shapes in images.iter().chain(&sequences).chain([first]) {
        let batches = [1, 2, large_batch(largest(shapes))];
        // A vector may have a value for each sample, or only happen to be as long as the batch.
        for least_rank in [1, 2] {
            samples.extend(batches.map(|batch| with_size(shapes, 0..1, batch, least_rank)));
        }
        samples.insert(shapes.clone());
    }
    samples
}

/// A model that takes none of these most likely has only its batch free.
pub(super) fn resized(first: &ShapeKey) -> impl Iterator<Item = ShapeKey> {
    let dims = largest(first);
    let groups = (1..dims.len()).map(|dim| dim..dim + 1).chain(sides(first));
    let groups = groups.filter(|group| !group.is_empty());
    let pairs =
        groups.flat_map(|group| [EVEN, 2 * dims[group.start]].map(|size| (group.clone(), size)));
    pairs
        .map(|(group, size)| with_size(first, group, size, 1))
        .filter(move |shapes| shapes != first)
}

/// Those of an image with channels first, and with channels last.
fn sides(shapes: &ShapeKey) -> [Range<usize>; 2] {
    let rank = largest(shapes).len();
    [2..rank, 1..rank.saturating_sub(1)]
}

fn large_batch(dims: &[usize]) -> usize {
    let sample = dims.get(1..).unwrap_or_default();
    let squares = sample.iter().map(|size| size.saturating_mul(*size));
    (MOST_ELEMENTS / squares.fold(elements(sample), usize::max).max(1)).clamp(2, LARGE_BATCH)
}

/// With `size` for `dims` of the largest input, and of each other that has the same sizes there.
fn with_size(shapes: &ShapeKey, dims: Range<usize>, size: usize, least_rank: usize) -> ShapeKey {
    let (old, mut resized) = (largest(shapes).get(dims.clone()), shapes.clone());
    for (_, shape) in resized.iter_mut().filter(|(_, shape)| shape.len() >= least_rank) {
        if let Some(sizes) = shape.get_mut(dims.clone()).filter(|sizes| Some(&**sizes) == old) {
            sizes.fill(size);
        }
    }
    resized
}

fn largest(shapes: &ShapeKey) -> &[usize] {
    let dims = shapes.iter().map(|(_, dims)| &dims[..]);
    dims.max_by_key(|dims| (dims.len(), elements(dims))).unwrap_or_default()
}

fn elements(dims: &[usize]) -> usize {
    dims.iter().copied().fold(1, usize::saturating_mul)
}
