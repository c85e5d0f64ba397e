use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::strided::Contents;
use crate::{
    ir::{AnyArray, Net, Value},
    shape::{Layout, Part, TensorDesc},
};

/// Applies one of the views that tensors have, if it suits.
fn view((desc, first): Part, (kind, a, b, c): (u8, usize, usize, usize)) -> Option<Part> {
    let dim = a.checked_rem(desc.rank())?;
    let size = desc.dims()[dim];
    let (desc, offset) = match kind {
        0 => desc.slice(dim, b.checked_rem(size)?.., c % 3 + 1).ok()?,
        1 => desc.narrow(dim, 0..b % (size + 1)).ok()?,
        2 => desc.select(dim, b.checked_rem(size)?).ok()?,
        3 => (desc.transpose(dim, b % desc.rank()).ok()?, 0),
        4 => (desc.reshape([desc.len()]).ok()??, 0),
        5 => (desc.reshape([b % 4 + 1, desc.len() / (b % 4 + 1)]).ok()??, 0),
        _ => (desc.broadcast_to(&[&[2], desc.dims()].concat()).ok()?, 0),
    };
    Some((desc, first + offset))
}

/// A tensor, and what a chain of views leaves of it.
fn viewed() -> impl Strategy<Value = (TensorDesc, Part)> {
    let views = prop::collection::vec((0..7_u8, 0..8_usize, 0..8_usize, 0..8_usize), 0..6);
    (prop::collection::vec(1..6_usize, 0..5), any::<bool>(), views).prop_map(
        |(dims, last, views)| {
            let layout = if last { Layout::ChannelsLast } else { Layout::ChannelsFirst };
            let whole = TensorDesc::new(dims, layout).unwrap();
            (whole, views.into_iter().fold((whole, 0), |part, how| view(part, how).unwrap_or(part)))
        },
    )
}

/// Memory in which each element holds its own address.
fn addresses(net: &mut Net, desc: TensorDesc) -> Contents {
    let values = Vec::from_iter(0..desc.len() as i32);
    Contents {
        value: net.constant(AnyArray::new(desc.dims(), desc.layout(), &values).unwrap()),
        desc,
    }
}

fn evaluate(mut net: Net, value: Value) -> AnyArray {
    net.output("y", value).unwrap();
    net.interpret([]).unwrap().remove("y").unwrap()
}

proptest! {
    #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_read_gives_the_elements_of_any_view((whole, (view, first)) in viewed()) {
        let mut net = Net::new();
        let value = addresses(&mut net, whole).read(&mut net, (view, first)).unwrap();
        let read = evaluate(net, value);
        let wanted: Vec<_> = view.offsets().map(|offset| (first + offset) as i32).collect();
        prop_assert_eq!((read.dims(), read.values::<i32>().unwrap()), (view.dims(), &wanted[..]));
    }

    #[test]
    fn a_write_changes_just_the_elements_of_any_view(
        (whole, (view, first)) in viewed().prop_filter("it is written", |(_, (view, _))| !view.is_broadcast()),
    ) {
        let mut net = Net::new();
        let new: Vec<_> = (0..view.len() as i32).map(|index| -1 - index).collect();
        let value = net.constant(AnyArray::new(view.dims(), Layout::ChannelsFirst, &new).unwrap());
        let contents = addresses(&mut net, whole).write(&mut net, (view, first), value).unwrap();
        let memory = contents.in_memory_order(&mut net).unwrap();

        let mut wanted = Vec::from_iter(0..whole.len() as i32);
        view.offsets().zip(new).for_each(|(offset, element)| wanted[first + offset] = element);
        prop_assert_eq!(evaluate(net, memory).to_vec::<i32>(Layout::ChannelsFirst), wanted);
    }
}

#[test]
fn the_heads_of_a_packed_tensor_are_read_through_views_alone() {
    let qkv = TensorDesc::new([2, 5, 3 * 4 * 8], Layout::ChannelsFirst).unwrap();
    let (keys, first) = qkv.reshape([2, 5, 3, 4, 8]).unwrap().unwrap().select(2, 1).unwrap();
    let mut net = Net::new();
    addresses(&mut net, qkv).read(&mut net, (keys.transpose(1, 2).unwrap(), first)).unwrap();
    let names: Vec<_> = net.nodes().iter().map(|node| node.operation().name()).collect();
    assert_eq!(names, ["reshape", "slice", "permute"]);
}

#[test]
fn a_matrix_anywhere_in_a_vector_is_read_through_views_alone() {
    let [vector, matrix] =
        [&[100][..], &[3, 7]].map(|dims| TensorDesc::new(dims, Layout::ChannelsFirst).unwrap());
    let mut net = Net::new();
    addresses(&mut net, vector).read(&mut net, (matrix, 5)).unwrap();
    let names: Vec<_> = net.nodes().iter().map(|node| node.operation().name()).collect();
    assert_eq!(names, ["slice", "reshape"]);
}
