use cudnn_safe::{Binary, DataType::F32, net::Slice};

use super::{Case, operations};

/// How many slices' gradients and concatenations are left, in the gradient of a product of `slices`
/// of six columns. Each slice is taken from its own reshaping, as in a trace.
fn left_after(slices: &[Slice]) -> [usize; 2] {
    let c = Case::new(F32);
    let x = c.input(&[12]);
    let parts = slices.iter().map(|&slice| c.unary(slice, c.reshape(x, &[2, 6])));
    let y = parts.reduce(|a, b| c.binary(Binary::Mul, a, b)).unwrap();
    let dy = c.input(&[2, 2]);
    let dx = c.net.borrow_mut().gradients(y, dy, &[x]).unwrap();
    c.output(dx[0]);
    let names = operations(&c.optimized(&["simplify", "join_slices"]));
    ["slice_backward", "concat"].map(|wanted| names.iter().filter(|&name| name == wanted).count())
}

fn pair(start: i64) -> Slice {
    Slice::new(1).start(start).end(start + 2)
}

#[test]
fn slices_that_make_up_a_tensor_need_no_zeros_in_either_order() {
    assert_eq!(left_after(&[pair(0), pair(2), pair(4)]), [0, 2]);
    assert_eq!(left_after(&[pair(4), pair(2), pair(0)]), [0, 2]);
}

#[test]
fn neighbours_that_leave_a_rest_are_padded_once() {
    assert_eq!(left_after(&[pair(1), pair(3)]), [1, 1]);
}

#[test]
fn slices_with_an_overlap_a_gap_or_a_step_stay() {
    for other in
        [pair(1), pair(3), Slice::new(1).start(2).step(2), Slice::new(1).start(3).end(1).step(-1)]
    {
        assert_eq!(left_after(&[pair(0), other]), [2, 0]);
    }
}
