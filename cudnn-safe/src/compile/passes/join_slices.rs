//! Joins the gradients of neighbouring slices of one tensor, such as the queries, keys and values of
//! one projection. Each is otherwise padded with zeros to the whole tensor, and those are added up.

use std::{iter::successors, ops::Range};

use crate::{
    compile::{
        pattern::port::{A, B},
        rewriter::{Rewriter, rewrite},
    },
    error::Result,
    ir::{AnyOperation, Net, Value, port::DY},
    ops::{
        concat::{Concat, PARTS},
        elementwise::Binary,
        reshape::Reshape,
        slice::{Slice, SliceBackward},
    },
    shape::TensorDesc,
};

/// Zeros like `x`, with `dy` in a range of one dimension.
struct Part {
    x: TensorDesc,
    dim: usize,
    range: Range<usize>,
    dy: Value,
}

pub(super) fn run(net: &Net) -> Result<Net> {
    rewrite(net, |new, node| {
        let y = node.outputs.first();
        if node.operation.downcast_ref() == Some(&Binary::Add)
            && let Some(joined) = join(new, [A, B].map(|port| node.inputs[port]))
        {
            new.replace(y, joined);
        }
        Ok(())
    })
}

fn join(new: &mut Rewriter, [a, b]: [Value; 2]) -> Option<Value> {
    let mut parts = [part(new, a)?, part(new, b)?];
    parts.sort_by_key(|part| part.range.start);
    let ([first, second], dims) = (parts, new.dims(a));
    let (x, dim) = (first.x, first.dim);
    if (second.x.dims(), second.dim, second.range.start) != (x.dims(), dim, first.range.end)
        || new.dims(b) != dims
    {
        return None;
    }
    let mut joined = new.apply(Concat::new(dim), [(PARTS, first.dy), (PARTS, second.dy)]).ok()?;
    let range = first.range.start..second.range.end;
    if range.len() < x.dims()[dim] {
        let backward = SliceBackward { slice: Slice::range(dim, range), x };
        joined = new.emit(AnyOperation::new(backward), [(DY, joined)].into())?;
    }
    new.reshape(joined, &dims)
}

/// It may have been reshaped since.
fn part(new: &Rewriter, value: Value) -> Option<Part> {
    let padded = successors(Some(value), |&y| new.input_of::<Reshape>(y)).last()?;
    let (&SliceBackward { slice, x }, inputs) = new.made_by(padded)?;
    let ([dim, start, step], dy) = (slice.forwards(x)?, inputs[DY]);
    (step == 1).then(|| Part { x, dim, range: start..start + new.desc(dy).dims()[dim], dy })
}
