use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::{
    Needs, Placement, Timeline, WRITE_IN_PLACE, place,
    simulation::{Arrays, simulate},
};
use crate::{
    Activation, AnyArray, Binary, Collective, CompileOptions, Conv, DataType, Layout, Net, dims,
    ir::{DeviceProperties, NetBuilder, Policy, Value},
    net::{Assign, Concat, Convert, Expand, Permute, Reshape, Slice},
};

const DEVICE: DeviceProperties = DeviceProperties { architecture: 90, multiprocessors: 132 };
const FIRST: Layout = Layout::ChannelsFirst;
const LAST: Layout = Layout::ChannelsLast;

fn placed(net: &Net) -> Placement {
    place(net, &CompileOptions::new(), Policy::default(), DEVICE).unwrap()
}

fn steps(placement: &Placement) -> Vec<&'static str> {
    placement.steps.iter().map(|step| step.operation.name()).collect()
}

fn timeline(placement: &Placement) -> Timeline {
    let needs = vec![Needs { workspace: 0, is_serial: false }; placement.steps.len()];
    Timeline::new(placement, &needs, true)
}

fn numbers(dims: &[usize], seed: usize) -> AnyArray {
    let len = dims.iter().product();
    let values: Vec<_> =
        (0..len).map(|at: usize| ((at * 7 + seed) % 23) as f32 / 8.0 - 1.0).collect();
    AnyArray::new(dims, FIRST, &values).unwrap()
}

fn apply(net: &mut Net, operation: impl Into<crate::net::AnyOperation>, x: Value) -> Value {
    net.apply(operation, [("x", x)]).unwrap()
}

fn join(net: &mut Net, dim: usize, parts: &[Value]) -> Value {
    net.apply(Concat::new(dim), parts.iter().map(|&part| ("parts", part))).unwrap()
}

/// Each value that a choice can pick is `[2, 4, 2, 4]` in `f32`.
fn random_net(choices: &[(u8, usize, usize)]) -> (Net, Arrays) {
    const DIMS: [usize; 4] = [2, 4, 2, 4];
    let mut net = Net::new();
    let x = net.input("x", DataType::F32, dims![2, 4, 2, 4], FIRST).unwrap();
    let half = net.input("half", DataType::F16, dims![2, 4, 2, 4], LAST).unwrap();
    let mut state = net.state("state", DataType::F32, DIMS).unwrap();
    let mut values = vec![x, apply(&mut net, Convert::new(DataType::F32, LAST), half)];
    let mut joined = vec![x];
    for (index, &(kind, a, b)) in choices.iter().enumerate() {
        let net = &mut net;
        let (dim, [a, b]) =
            (b % 4, [a, b].map(|back| values[values.len() - 1 - back % values.len()]));
        let value = match kind {
            0 | 1 => apply(net, Activation::Tanh, a),
            2 => net.apply(Binary::Sub, [("a", a), ("b", b)]).unwrap(),
            3 => {
                let both = join(net, dim, &[a, b]);
                apply(net, Slice::new(dim).step(2), both)
            }
            4 => {
                let wider = join(net, 1, &[joined[joined.len() - 1], a]);
                joined.push(wider);
                let wider = apply(net, Activation::Sigmoid, wider);
                apply(net, Slice::new(1).start(-5).end(-1), wider)
            }
            5 => apply(net, Permute::new([2, 1, 0, 3]), a),
            6 => {
                let turned = apply(net, Permute::new([0, 2, 1, 3]), a);
                apply(net, Reshape::new(DIMS), turned)
            }
            7 => apply(net, Convert::new(DataType::F32, [FIRST, LAST][dim % 2]), a),
            8 => {
                let row = net.constant(numbers(&[4], index));
                apply(net, Expand::new(DIMS), row)
            }
            9 => apply(net, Permute::new([0, 3, 2, 1]), state),
            10 => {
                state = net.apply(Assign, [("x", a), ("state", state)]).unwrap();
                continue;
            }
            11 => {
                let read =
                    if dim == 0 { apply(net, Permute::new([0, 3, 2, 1]), state) } else { state };
                let next = net.apply(Binary::Sub, [("a", read), ("b", a)]).unwrap();
                state = net.apply(Assign, [("x", next), ("state", state)]).unwrap();
                if dim != 1 {
                    continue;
                }
                next
            }
            12 => {
                let last = apply(net, Convert::new(DataType::F32, FIRST), a);
                net.output(&format!("y{index}"), last).unwrap();
                continue;
            }
            _ => {
                let narrow = apply(net, Convert::new(DataType::F16, FIRST), a);
                net.output(&format!("y{index}"), narrow).unwrap();
                continue;
            }
        };
        values.push(value);
    }
    let all = join(&mut net, 0, &values[values.len().saturating_sub(4)..]);
    net.output("all", all).unwrap();
    let half = numbers(&DIMS, 1).convert(DataType::F16).unwrap();
    let inputs = [("x", numbers(&DIMS, 0)), ("half", half), ("state", numbers(&DIMS, 2))];
    (net, inputs.map(|(name, array)| (name.into(), array)).into())
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_order_that_a_schedule_allows_gives_what_the_net_does(
        choices in prop::collection::vec((0..14_u8, 0..5_usize, 0..12_usize), 0..70),
        order in prop::collection::vec(0..12_usize, 1..5),
    ) {
        let (net, inputs) = random_net(&choices);
        let pruned = crate::compile::rewriter::prune(&net).unwrap();
        let placement = placed(&pruned);
        let needs = (0..placement.steps.len()).map(|step| Needs { workspace: step % 3 * 300, is_serial: step % 7 == 0 });
        let needs: Vec<_> = needs.collect();
        let timeline = Timeline::new(&placement, &needs, true);

        let mut order = order.into_iter().cycle();
        let choose = |ready| order.next().unwrap() % ready;
        let wanted = net.interpret(inputs.iter().map(|(name, x)| (&**name, x))).unwrap();
        prop_assert_eq!(simulate(&pruned, (&placement, &needs, &timeline), &inputs, choose), wanted);
    }
}

#[test]
fn views_and_conversions_at_the_edges_need_no_step() {
    let mut net = Net::new();
    let x = net.input("x", DataType::F32, dims![2, 8, 4, 4], FIRST).unwrap();
    let x = apply(&mut net, Convert::new(DataType::F16, LAST), x);
    let x = apply(&mut net, Permute::new([0, 2, 3, 1]), x);
    let x = apply(&mut net, Reshape::new([32, 8]), x);
    let x = apply(&mut net, Slice::new(1).end(4), x);
    let x = apply(&mut net, Activation::Relu, x);
    let y = apply(&mut net, Convert::new(DataType::F32, FIRST), x);
    net.output("y", y).unwrap();
    assert_eq!(steps(&placed(&net)), ["activation"]);
}

#[test]
fn the_parts_of_nested_concatenations_are_written_in_place() {
    let mut net = Net::new();
    let x = net.input("x", DataType::F16, dims![2, 8, 4, 4], LAST).unwrap();
    let mut joined = apply(&mut net, Activation::Tanh, x);
    for _ in 0..3 {
        let all = apply(&mut net, Activation::Relu, joined);
        let few = apply(&mut net, Slice::new(1).end(8), all);
        let part = apply(&mut net, Activation::Tanh, few);
        joined = join(&mut net, 1, &[joined, part]);
    }
    net.output("y", joined).unwrap();
    assert_eq!(steps(&placed(&net)), ["activation"; 7]);

    let copying = CompileOptions::new().skip(WRITE_IN_PLACE);
    assert_eq!(place(&net, &copying, Policy::default(), DEVICE).unwrap().steps.len(), 7 + 6);
}

#[test]
fn a_small_concatenation_is_copied_and_does_not_keep_a_large_one_alive() {
    let steps_with = |large: usize| {
        let mut net = Net::new();
        let [x, z] = [("x", 8), ("z", large)]
            .map(|(name, size)| net.input(name, DataType::F32, dims![size], LAST).unwrap());
        let parts = [Activation::Relu, Activation::Tanh].map(|f| apply(&mut net, f, x));
        let (small, rest) = (join(&mut net, 0, &parts), apply(&mut net, Activation::Relu, z));
        let y = join(&mut net, 0, &[small, rest]);
        net.output("y", y).unwrap();
        steps(&placed(&net)).len()
    };
    assert_eq!([64, 4096].map(steps_with), [3, 4]);
}

#[test]
fn a_part_is_copied_if_its_other_reader_would_have_to_pack_it() {
    let mut net = Net::new();
    let x = net.input("x", DataType::F32, dims![2, 8, 4, 4], LAST).unwrap();
    let [read, unread] = [Activation::Relu, Activation::Tanh].map(|f| apply(&mut net, f, x));
    let w = net.constant(numbers(&[8, 8, 1, 1], 0).convert(DataType::F32).unwrap());
    let other = net.apply(Conv::new(), [("x", read), ("w", w)]).unwrap();
    let joined = join(&mut net, 1, &[read, unread]);
    net.output("other", other).unwrap();
    net.output("joined", joined).unwrap();
    assert_eq!(steps(&placed(&net)), ["activation", "activation", "conv", "convert"]);
}

#[test]
fn state_is_read_through_views_and_updated_with_no_copy() {
    let mut net = Net::new();
    let state = net.state("state", DataType::F32, [4, 8]).unwrap();
    let row = apply(&mut net, Slice::new(0).end(1), state);
    let change = apply(&mut net, Activation::Tanh, row);
    let next = net.apply(Binary::Sub, [("a", state), ("b", change)]).unwrap();
    net.apply(Assign, [("x", next), ("state", state)]).unwrap();
    assert_eq!(steps(&placed(&net)).len(), 2);

    net.output("old", row).unwrap();
    assert_eq!(steps(&placed(&net))[0], "slice");
}

#[test]
fn a_gradient_is_written_with_channels_last_straight_to_its_part_of_a_flat_buffer() {
    let mut net = Net::new();
    let x = net.input("x", DataType::F16, dims![2, 8, 4, 4], FIRST).unwrap();
    let w = net.input("w", DataType::F16, dims![8, 8, 3, 3], FIRST).unwrap();
    let y = net.apply(Conv::new().padding(1), [("x", x), ("w", w)]).unwrap();
    let dy = net.input("dy", DataType::F16, dims![2, 8, 4, 4], FIRST).unwrap();
    let parts = net.gradients(y, dy, &[x, w]).unwrap().into_iter().map(|gradient| {
        let rows = apply(&mut net, Permute::new([0, 2, 3, 1]), gradient);
        apply(&mut net, Reshape::flatten(0, 3), rows)
    });
    let parts = Vec::from_iter(parts);
    let flat = join(&mut net, 0, &parts);
    net.output("flat", flat).unwrap();
    let placement = placed(&net.optimize(&CompileOptions::new()).unwrap());
    assert_eq!(steps(&placement), ["conv_backward_data", "conv_backward_filter"]);
}

#[test]
fn heads_are_written_where_their_merging_would_put_them() {
    let mut net = Net::new();
    let x = net.input("x", DataType::F16, dims![2, 4, 6, 8], FIRST).unwrap();
    let heads = apply(&mut net, Activation::Tanh, x);
    let tokens = apply(&mut net, Permute::new([0, 2, 1, 3]), heads);
    let merged = apply(&mut net, Reshape::new([2, 6, 32]), tokens);
    net.output("y", merged).unwrap();
    assert_eq!(steps(&placed(&net)), ["activation"]);
}

#[test]
fn small_branches_run_side_by_side_and_wait_for_nothing_but_their_input() {
    let mut net = Net::new();
    let x = net.input("x", DataType::F32, dims![64], FIRST).unwrap();
    let stem = apply(&mut net, Activation::Relu, x);
    let ends = [(); 3].map(|()| (0..3).fold(stem, |x, _| apply(&mut net, Activation::Tanh, x)));
    let y = join(&mut net, 0, &ends);
    net.output("y", y).unwrap();

    let slots = timeline(&placed(&net)).slots;
    let lanes: Vec<_> = slots.iter().map(|slot| slot.lane).collect();
    assert_eq!(lanes, [0, 0, 0, 0, 1, 1, 1, 2, 2, 2]);
    assert_eq!(Vec::from_iter(slots.into_iter().flat_map(|slot| slot.after)), [0, 0]);
}

#[test]
fn a_long_residual_network_takes_the_room_of_three_tensors() {
    let mut net = Net::new();
    let mut x = net.input("x", DataType::F32, dims![1024, 1024], FIRST).unwrap();
    for _ in 0..7000 {
        let hidden = apply(&mut net, Activation::Relu, x);
        let hidden = apply(&mut net, Activation::Tanh, hidden);
        x = net.apply(Binary::Add, [("a", x), ("b", hidden)]).unwrap();
    }
    net.output("y", x).unwrap();
    assert_eq!(timeline(&placed(&net)).arena_bytes, 3 * net.tensor_type(x).unwrap().bytes());
}

#[test]
fn a_collective_waits_only_for_its_inputs_however_late_it_comes() {
    for len in [16, 1 << 20] {
        let mut net = Net::new();
        let mut chain = vec![net.input("x", DataType::F32, dims![len], FIRST).unwrap()];
        for link in 0..60 {
            chain.push(apply(&mut net, Activation::Tanh, chain[link]));
        }
        let sums =
            [2, 40].map(|link| net.apply(Collective::all_reduce(), [("parts", chain[link])]));
        let y = join(&mut net, 0, &sums.map(Result::unwrap));
        net.output("y", y).unwrap();
        net.output("last", chain[60]).unwrap();

        let placement = placed(&net);
        assert_eq!(steps(&placement)[60..], ["all_reduce"; 2]);
        let timeline = timeline(&placement);
        let (others, [first, second]) = timeline.slots.split_last_chunk().unwrap();
        assert_eq!((&first.after[..], &second.after[..]), (&[1][..], &[39][..]));
        assert!(first.lane == second.lane && others.iter().all(|slot| slot.lane != first.lane));
    }
}
