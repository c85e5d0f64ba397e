//! What the ranks of a data-parallel job exchange in a step.

use std::{cmp::Reverse, ops::Range};

use cudnn_safe::{
    Collective, DataType, Net, Result,
    net::{Assign, Reshape, Slice, Value},
};

use super::graph::Graph;
use crate::{flat::Flat, parameters::Role, state::Setup};

/// A bucket is full with so many elements, which is PyTorch's 25 MiB.
const BUCKET: usize = 25 << 18;

/// How a trained parameter's gradient arrives.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gradient {
    pub(crate) data_type: DataType,
    /// How many parameters the forward pass took before this one. The backward pass goes the other way.
    pub(crate) position: usize,
}

/// The sums over all ranks of `parts`, which are the slots' gradients, in runs of `f32`.
pub(super) fn all_reduce(
    g: &Graph,
    flat: &Flat,
    gradients: &[Gradient],
    parts: &[Value],
) -> Result<Vec<Value>> {
    let lens = Vec::from_iter(flat.slots.iter().map(|slot| slot.range.len()));
    let mut sums = Vec::new();
    for bucket in buckets(&lens, gradients) {
        sums.push((bucket.start, g.join(Collective::all_reduce(), parts[bucket].iter().copied())?));
    }
    sums.sort_by_key(|(start, _)| *start);
    Ok(sums.into_iter().map(|(_, sum)| sum).collect())
}

/// Runs of slots of one type, in the order in which the backward pass completes them.
fn buckets(lens: &[usize], gradients: &[Gradient]) -> Vec<Range<usize>> {
    let (mut buckets, mut start, mut len) = (Vec::new(), 0, 0);
    for (index, gradient) in gradients.iter().enumerate() {
        len += lens[index];
        let ends = gradients.get(index + 1).is_none_or(|next| {
            // The slots are in the order of their names, where layer 10 follows layer 1.
            let is_far = next.position.abs_diff(gradient.position) > gradients.len() / 4;
            next.data_type != gradient.data_type || len >= if is_far { BUCKET / 25 } else { BUCKET }
        });
        if ends {
            buckets.push(start..index + 1);
            (start, len) = (index + 1, 0);
        }
    }
    let first = |bucket: &Range<usize>| gradients[bucket.clone()].iter().map(|x| x.position).min();
    buckets.sort_by_cached_key(|bucket| Reverse(first(bucket)));
    buckets
}

/// Gives each rank the running statistics of rank 0. They are the net's state, and there are some.
pub(crate) fn share_statistics(setup: &Setup) -> Result<Net> {
    let (mut net, mut states) = (Net::new(), Vec::new());
    for (name, array) in setup.parameters.with_role(Role::Statistic) {
        states.push((net.state(name, DataType::F32, array.dims())?, array.dims()));
    }
    let all = net.apply(Collective::broadcast(), states.iter().map(|&(x, _)| ("parts", x)))?;
    let mut start = 0;
    for (state, dims) in states {
        let end = start + dims.iter().product::<usize>() as i64;
        let part = net.apply(Slice::new(0).start(start).end(end), [("x", all)])?;
        let part = net.apply(Reshape::new(dims), [("x", part)])?;
        net.apply(Assign::new(), [("x", part), ("state", state)])?;
        start = end;
    }
    Ok(net)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn buckets_of(len: usize, positions: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
        let gradient = |position| Gradient { data_type: DataType::Bf16, position };
        let gradients = Vec::from_iter(positions.into_iter().map(gradient));
        buckets(&vec![len; gradients.len()], &gradients)
    }

    #[test]
    fn full_buckets_go_in_the_order_of_the_backward_pass() {
        assert_eq!(buckets_of(BUCKET / 4, 0..10), [8..10, 4..8, 0..4]);
    }

    #[test]
    fn distant_layers_share_a_bucket_only_if_they_are_small() {
        let by_name = [0, 1, 10, 11, 2, 3, 4, 5, 6, 7, 8, 9];
        assert_eq!(buckets_of(BUCKET / 10, by_name), [2..4, 4..12, 0..2]);
        assert_eq!(buckets_of(64, by_name).len(), 1);
    }
}
