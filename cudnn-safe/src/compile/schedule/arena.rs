//! Gives buffers offsets in one block of memory, so that no two that live at once overlap.
//!
//! The largest goes first, to the lowest offset that is free throughout its life. That can leave a small
//! buffer with no gap to fit in, so whichever ends up on top is moved to the front for another try.

use std::{cmp::Reverse, collections::BTreeMap, iter, ops::Range};

#[derive(Clone, Debug)]
pub(super) struct Request {
    pub(super) bytes: usize,
    /// The moments at which it is alive.
    pub(super) life: Range<usize>,
}

/// How many orders of the buffers are tried.
const ORDERS: usize = 6;

/// An offset for each request. They are sums of the requests' sizes, and so as aligned as those.
pub(super) fn assign_offsets(requests: &[Request]) -> Vec<usize> {
    let mut order: Vec<_> = (0..requests.len()).collect();
    order.retain(|&index| requests[index].bytes > 0 && !requests[index].life.is_empty());
    order.sort_by_key(|&index| Reverse(requests[index].bytes));
    let layouts = iter::from_fn(|| {
        let offsets = first_fit(requests, &order);
        let end = |index: usize| offsets[index].saturating_add(requests[index].bytes);
        let (top, bytes) =
            order.iter().map(|&index| end(index)).enumerate().max_by_key(|(_, end)| *end)?;
        order[..=top].rotate_right(1);
        Some((bytes, offsets))
    });
    let least = layouts.take(ORDERS).min_by_key(|(bytes, _)| *bytes);
    least.map_or_else(|| vec![0; requests.len()], |(_, offsets)| offsets)
}

fn first_fit(requests: &[Request], order: &[usize]) -> Vec<usize> {
    let moments = requests.iter().map(|request| request.life.end).max().unwrap_or(0);
    let (mut occupancy, mut offsets) = (Occupancy::new(moments), vec![0; requests.len()]);
    for &index in order {
        offsets[index] = occupancy.claim(&requests[index]);
    }
    offsets
}

/// Two segment trees over time. Of two lives that overlap, one holds the other's start, so the
/// memory that a request must avoid is in a logarithmic number of their nodes.
struct Occupancy {
    moments: usize,
    /// For each node, the memory of buffers whose lives hold all of its moments.
    spanning: Vec<Ranges>,
    /// And of those whose lives start at one of its moments.
    starting: Vec<Ranges>,
}

impl Occupancy {
    fn new(moments: usize) -> Self {
        let nodes = vec![Ranges::default(); 2 * moments];
        Self { moments, spanning: nodes.clone(), starting: nodes }
    }

    fn claim(&mut self, Request { bytes, life }: &Request) -> usize {
        let (cover, path) = (self.cover(life), self.path(life.start));
        let spanning = path.clone().map(|node| &self.spanning[node]);
        let taken = spanning.chain(cover.iter().map(|&node| &self.starting[node]));
        let mut offset = 0_usize;
        let wanted = |offset: usize| offset..offset.saturating_add(*bytes);
        while let Some(end) =
            taken.clone().filter_map(|set| set.end_of_overlap(wanted(offset))).max()
        {
            offset = end;
        }
        cover.into_iter().for_each(|node| self.spanning[node].insert(wanted(offset)));
        path.for_each(|node| self.starting[node].insert(wanted(offset)));
        offset
    }

    /// The nodes that hold `moment`.
    fn path(&self, moment: usize) -> impl Iterator<Item = usize> + Clone + use<> {
        iter::successors(Some(self.moments + moment), |&node| (node > 1).then_some(node / 2))
    }

    /// The fewest nodes that hold just these moments.
    fn cover(&self, life: &Range<usize>) -> Vec<usize> {
        let (mut left, mut right) = (self.moments + life.start, self.moments + life.end);
        let mut nodes = Vec::new();
        while left < right {
            nodes.extend((left % 2 == 1).then_some(left));
            nodes.extend((right % 2 == 1).then_some(right - 1));
            (left, right) = (left.div_ceil(2), right / 2);
        }
        nodes
    }
}

/// Ranges that do not touch, as their ends by their starts.
#[derive(Clone, Default)]
struct Ranges(BTreeMap<usize, usize>);

impl Ranges {
    fn end_of_overlap(&self, range: Range<usize>) -> Option<usize> {
        let (_, &end) = self.0.range(..range.end).next_back()?;
        (end > range.start).then_some(end)
    }

    fn insert(&mut self, mut range: Range<usize>) {
        while let Some((&start, &end)) = self.0.range(..=range.end).next_back()
            && end >= range.start
        {
            self.0.remove(&start);
            range = range.start.min(start)..range.end.max(end);
        }
        self.0.insert(range.start, range.end);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    fn extent(requests: &[Request]) -> usize {
        let ends = assign_offsets(requests).into_iter().zip(requests).map(|(at, r)| at + r.bytes);
        ends.max().unwrap()
    }

    #[test]
    fn a_residual_between_two_expansions_takes_no_memory_beyond_the_peak() {
        let requests = [(8, 0..2), (2, 1..3), (1, 2..6), (4, 3..5), (4, 4..6)]
            .map(|(bytes, life)| Request { bytes, life });
        assert_eq!(extent(&requests), 10);
    }

    proptest! {
        #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_two_buffers_that_live_at_once_overlap(
            drawn in prop::collection::vec((1..100_usize, 0..37_usize, 1..12_usize), 0..40),
        ) {
            let request = |(bytes, start, length)| Request { bytes, life: start..start + length };
            let requests: Vec<_> = drawn.into_iter().map(request).collect();
            let placed: Vec<_> = assign_offsets(&requests).into_iter().zip(&requests).collect();
            let meet = |a: &Range<usize>, b: &Range<usize>| a.start < b.end && b.start < a.end;
            for (index, &(at, a)) in placed.iter().enumerate() {
                for &(other, b) in &placed[..index] {
                    let share = meet(&(at..at + a.bytes), &(other..other + b.bytes));
                    prop_assert!(!(share && meet(&a.life, &b.life)), "{a:?} and {b:?}");
                }
            }
        }
    }

    #[test]
    fn a_chain_takes_the_room_of_two_links() {
        let chain = (0..20_000).map(|step| Request { bytes: 10, life: step..step + 2 });
        assert_eq!(extent(&chain.collect::<Vec<_>>()), 20);
    }

    #[test]
    fn nested_lives_take_no_more_than_their_sum() {
        let nested = (0..20_000).map(|step| Request { bytes: 10, life: step..40_000 - step });
        assert_eq!(extent(&nested.collect::<Vec<_>>()), 200_000);
    }
}
