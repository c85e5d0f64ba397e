//! Blocks that move elements about.

use cudnn_safe::{
    Layout, Pad,
    net::{Concat, Convert, Expand, Permute, Slice, Value},
};

use super::builder::Builder;

/// `x` as `[batch, channels, height, width]`.
pub(super) fn as_image(b: &Builder, x: Value) -> (Value, [usize; 4]) {
    let (x, dims) = match b.dims(x)[..] {
        [n, c, h, w] => (x, [n, c, h, w]),
        [n, tokens, c] => {
            let h = if tokens.is_multiple_of(2) { 2 } else { 1 };
            (b.unary(Permute::transpose(1, 2), x), [n, c, h, tokens / h])
        }
        [n, c] => (x, [n, c, 1, 1]),
        ref dims => (x, [1, 1, 1, dims.iter().product()]),
    };
    (b.reshape(x, &dims), dims)
}

/// `x` as `[batch, tokens, features]`.
pub(super) fn as_tokens(b: &Builder, x: Value) -> (Value, [usize; 3]) {
    if let [n, tokens, features] = b.dims(x)[..] {
        return (x, [n, tokens, features]);
    }
    let (x, [n, c, h, w]) = as_image(b, x);
    (b.unary(Permute::transpose(1, 2), b.reshape(x, &[n, c, h * w])), [n, h * w, c])
}

pub(super) fn reshape(b: &Builder, x: Value) -> Value {
    let mut dims = b.dims(x);
    let dim = b.below(dims.len());
    if dim > 0 && b.chance(0.6) {
        dims[dim - 1] *= dims.remove(dim);
    } else if dims.len() < 4 {
        let inner = if dims[dim].is_multiple_of(2) { 2 } else { 1 };
        dims.splice(dim..=dim, [dims[dim] / inner, inner]);
    }
    b.reshape(x, &dims)
}

pub(super) fn permute(b: &Builder, x: Value) -> Value {
    let mut left = Vec::from_iter(0..b.dims(x).len());
    let order = Vec::from_iter((1..=left.len()).rev().map(|count| left.remove(b.below(count))));
    b.unary(Permute::new(order), x)
}

pub(super) fn slice(b: &Builder, x: Value) -> Value {
    let dim = b.below(b.dims(x).len());
    let start = b.below(b.dims(x)[dim].div_ceil(2)) as i64;
    let slices = [Slice::new(dim).start(start), Slice::new(dim).step(2), Slice::new(dim).step(-1)];
    b.unary(b.one_of(&slices), x)
}

/// Swaps two parts of a dimension.
pub(super) fn halves(b: &Builder, x: Value) -> Value {
    let dim = b.below(b.dims(x).len());
    let middle = b.dims(x)[dim] as i64 / 2;
    let parts = [Slice::new(dim).start(middle), Slice::new(dim).end(middle)];
    b.apply(Concat::new(dim), parts.map(|slice| ("parts", b.unary(slice, x))))
}

pub(super) fn expand(b: &Builder, x: Value) -> Value {
    let dim = b.below(b.dims(x).len());
    b.unary(Expand::new(b.dims(x)), b.unary(Slice::new(dim).end(1), x))
}

pub(super) fn pad(b: &Builder, x: Value) -> Value {
    let pad = b.one_of(&[Pad::constant(0.0), Pad::constant(0.0), Pad::constant(1.0), Pad::edge()]);
    b.unary(pad.along(b.dims(x).len() - 1, b.one_of(&[0, 1]), 1), x)
}

pub(super) fn concat(b: &Builder, x: Value) -> Value {
    let dim = b.one_of(&[1, 1, 0, 2]).min(b.dims(x).len() - 1);
    let mut parts = [x, b.like(x)];
    parts.rotate_left(b.below(2));
    b.apply(Concat::new(dim), parts.map(|part| ("parts", part)))
}

pub(super) fn change_layout(b: &Builder, x: Value) -> Value {
    let layout = b.one_of(&[Layout::ChannelsFirst, Layout::ChannelsLast]);
    b.unary(Convert::new(b.data_type(), layout), x)
}
