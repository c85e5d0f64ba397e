//! Reads and writes of strided views, as nodes of a net, which knows only whole tensors.

use std::ops::Range;

use crate::{
    error::Result,
    ir::{AnyArray, Net, NetBuilder, Value},
    ops::{
        concat::Concat,
        expand::Expand,
        fill::Fill,
        gather::{Gather, Scatter},
        permute::Permute,
        reshape::Reshape,
        slice::Slice,
    },
    shape::{Layout, MAX_RANK, Part, TensorDesc},
};

/// What a block of memory holds: `value`, whose elements lie in it as the dense `desc` says.
#[derive(Clone, Copy)]
pub(super) struct Contents {
    pub(super) value: Value,
    pub(super) desc: TensorDesc,
}

impl Contents {
    /// The value with its dimensions in the order in which they lie.
    pub(super) fn in_memory_order(self, net: &mut Net) -> Result<Value> {
        permute(net, self.value, &self.desc.memory_order())
    }

    /// The elements that a view of the memory has.
    pub(super) fn read(self, net: &mut Net, (view, first): Part) -> Result<Value> {
        if view.lies_like(&self.desc) {
            return Ok(self.value);
        }
        if view.is_empty() {
            return net.apply(Fill::new(view, net.data_type(self.value)?, 0.0), []);
        }
        let (order, all) = (view.memory_order(), self.in_memory_order(net)?);
        let picked = match segments(self.desc.len(), (view, first)) {
            Some(segments) => {
                let grid = reshape(net, all, segments.iter().map(|segment| segment.size))?;
                let mut numbered = segments.iter().enumerate();
                numbered.try_fold(grid, |x, (dim, segment)| segment.slice(net, x, dim))?
            }
            // A part of a longer vector may have segments once the rest is cut off.
            None if view.span() < self.desc.len() => {
                let (flat, span) = (reshape(net, all, [self.desc.len()])?, view.span());
                let value = net.apply(Slice::range(0, first..first + span), [("x", flat)])?;
                let desc = TensorDesc::new([span], Layout::ChannelsFirst)?;
                return Self { value, desc }.read(net, (view, 0));
            }
            None => {
                let (flat, indices) =
                    (reshape(net, all, [self.desc.len()])?, indices(net, (view, first))?);
                net.apply(Gather::slices(0), [("x", flat), ("indices", indices)])?
            }
        };
        let picked = reshape(net, picked, order.iter().map(|&dim| distinct(view, dim)))?;
        let mut inverse = Vec::from_iter(0..order.len());
        inverse.sort_by_key(|&dim| order[dim]);
        let picked = permute(net, picked, &inverse)?;
        if view.is_broadcast() {
            net.apply(Expand::new(view.dims()), [("x", picked)])
        } else {
            Ok(picked)
        }
    }

    /// What the memory holds once `value` is written to a view of some of it.
    pub(super) fn write(self, net: &mut Net, (view, first): Part, value: Value) -> Result<Self> {
        if view.is_empty() {
            return Ok(self);
        }
        let (old, new) = (self.in_memory_order(net)?, permute(net, value, &view.memory_order())?);
        let segments = segments(self.desc.len(), (view, first));
        let value = match segments.filter(|all| all.iter().all(|segment| segment.step == 1)) {
            Some(segments) => {
                let old = reshape(net, old, segments.iter().map(|segment| segment.size))?;
                let new = reshape(net, new, segments.iter().map(|segment| segment.range.len()))?;
                splice(net, old, new, &segments, 0)?
            }
            None => {
                let (x, updates) =
                    (reshape(net, old, [self.desc.len()])?, reshape(net, new, [view.len()])?);
                let inputs =
                    [("x", x), ("indices", indices(net, (view, first))?), ("updates", updates)];
                net.apply(Scatter::slices(0), inputs)?
            }
        };
        Ok(Self { value, desc: net.tensor_type(value)?.desc.packed(Layout::ChannelsFirst) })
    }
}

/// One dimension of a shape in which a view is a slice of each.
struct Segment {
    size: usize,
    range: Range<usize>,
    step: usize,
}

impl Segment {
    fn slice(&self, net: &mut Net, x: Value, dim: usize) -> Result<Value> {
        if (self.range.len(), self.step) == (self.size, 1) {
            return Ok(x);
        }
        net.apply(Slice::range(dim, self.range.clone()).step(self.step as i64), [("x", x)])
    }
}

/// Such a shape for `elements` in a row, from the slowest dimension, if there is one. Most views
/// have one, but not all: an odd number of elements can be left out between two reshapings.
fn segments(elements: usize, (view, first): Part) -> Option<Vec<Segment>> {
    let moving = view.memory_order().into_iter().filter(|&dim| distinct(view, dim) > 1);
    let axes = moving.map(|dim| (view.dims()[dim], view.strides()[dim]));
    let (mut segments, mut outer) = (Vec::new(), elements);
    for (count, stride) in axes.chain([(1, 1)]) {
        let inner = greatest_common_divisor(outer, stride);
        let (size, start, step) = (outer / inner, first % outer / inner, stride / inner);
        let range = start..start + (count - 1) * step + 1;
        if range.end > size {
            return None;
        }
        segments.extend((size > 1).then_some(Segment { size, range, step }));
        outer = inner;
    }
    (segments.len() <= MAX_RANK).then_some(segments)
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

/// `old` with `new` in the place of what the segments from `dim` on slice out of it.
fn splice(
    net: &mut Net,
    old: Value,
    new: Value,
    segments: &[Segment],
    dim: usize,
) -> Result<Value> {
    let Some(segment @ Segment { size, range, .. }) = segments.get(dim) else { return Ok(new) };
    let inner = segment.slice(net, old, dim)?;
    let middle = splice(net, inner, new, segments, dim + 1)?;
    let mut side = |range: Range<usize>| {
        (!range.is_empty()).then(|| net.apply(Slice::range(dim, range), [("x", old)])).transpose()
    };
    match (side(0..range.start)?, side(range.end..*size)?) {
        (None, None) => Ok(middle),
        (before, after) => {
            let parts = [before, Some(middle), after].into_iter().flatten();
            net.apply(Concat::new(dim), parts.map(|part| ("parts", part)))
        }
    }
}

/// Where the distinct elements of a view lie, in the order of their addresses.
fn indices(net: &mut Net, (view, first): Part) -> Result<Value> {
    let order = view.memory_order();
    let dims: Vec<_> = order.iter().map(|&dim| distinct(view, dim)).collect();
    let strides: Vec<_> = order.iter().map(|&dim| view.strides()[dim]).collect();
    let offsets = TensorDesc::strided(dims, strides)?.offsets();
    let indices: Vec<_> = offsets.map(|offset| (first + offset) as i64).collect();
    Ok(net.constant(AnyArray::new([indices.len()], Layout::ChannelsFirst, &indices)?))
}

/// How many addresses there are along `dim`.
fn distinct(view: TensorDesc, dim: usize) -> usize {
    if view.strides()[dim] == 0 { 1 } else { view.dims()[dim] }
}

fn permute(net: &mut Net, x: Value, order: &[usize]) -> Result<Value> {
    if order.is_sorted() { Ok(x) } else { net.apply(Permute::new(order), [("x", x)]) }
}

fn reshape(net: &mut Net, x: Value, dims: impl IntoIterator<Item = usize>) -> Result<Value> {
    let dims = Vec::from_iter(dims);
    if net.tensor_type(x)?.desc.dims() == dims {
        Ok(x)
    } else {
        net.apply(Reshape::new(dims), [("x", x)])
    }
}
