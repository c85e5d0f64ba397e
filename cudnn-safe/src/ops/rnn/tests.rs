use proptest::{prelude::*, sample::select};

use super::{Rnn, RnnDirection};
use crate::{
    error::Result,
    ir::{
        Problem, Step,
        cudnn::{LegacyCall, legacy::RnnAlgorithm},
    },
    ops::tests::{
        problems,
        properties::{circumstances, config, size},
        recipes, tensor,
    },
    shape::{DataType, Layout},
};

/// The forward pass, and then the gradients. `optional` names the other inputs to give.
fn rnn_problems(
    rnn: &Rnn,
    data_type: DataType,
    [steps, batch, input, hidden]: [usize; 4],
    optional: &[&str],
) -> Result<Vec<Problem>> {
    let floats = |dims: &[usize]| tensor(dims, Layout::ChannelsFirst, data_type);
    let directions = if rnn.direction == RnnDirection::Bidirectional { 2 } else { 1 };
    let (passes, rows) = (rnn.layers * directions, rnn.cell.gates() * hidden);
    let x = if rnn.batch_first { [batch, steps, input] } else { [steps, batch, input] };
    let mut inputs = vec![("x", floats(&x)?)];
    for pass in 0..passes {
        let input = if pass < directions { input } else { directions * hidden };
        let dims: [&[usize]; 4] = [&[rows, input], &[rows, hidden], &[rows], &[rows]];
        for (port, dims) in rnn.weight_ports().iter().zip(dims) {
            inputs.push((port.0, floats(dims)?));
        }
    }
    for &port in optional {
        inputs.push(match port {
            "lengths" => (port, tensor(&[batch], Layout::ChannelsFirst, DataType::I32)?),
            _ => (port, floats(&[passes, batch, hidden])?),
        });
    }
    problems(rnn.clone(), &inputs, &["x", "weight_hh"])
}

pub(in crate::ops) fn samples() -> Vec<Problem> {
    let all =
        [Rnn::lstm().lengths([2]), Rnn::gru(), Rnn::gru().linear_before_reset(false), Rnn::tanh()];
    let of_one = |rnn| rnn_problems(&rnn, DataType::Bf16, [2, 1, 8, 8], &[]).unwrap();
    all.into_iter().flat_map(of_one).collect()
}

/// For each recipe of the forward pass, cuDNN's algorithm, or `None` for our own kernels.
fn algorithms(rnn: Rnn, sizes: [usize; 4], optional: &[&str]) -> Vec<Option<RnnAlgorithm>> {
    let forward = rnn_problems(&rnn, DataType::F16, sizes, optional).unwrap().remove(0);
    let algorithm = |step: &Step| match step {
        Step::Legacy(call) => match &**call {
            LegacyCall::Rnn(call) => Some(call.algorithm),
            _ => None,
        },
        _ => None,
    };
    recipes(&forward).iter().map(|recipe| recipe.steps.iter().find_map(algorithm)).collect()
}

#[test]
fn a_persistent_algorithm_is_tried_first_unless_the_lengths_differ() {
    use RnnAlgorithm::{Persistent, PersistentSmall, Standard};

    let (small, large, usual) = ([3, 2, 8, 192], [100, 64, 512, 512], [Some(Standard), None]);
    assert_eq!(algorithms(Rnn::gru(), small, &[]), [Some(PersistentSmall), Some(Standard), None]);
    assert_eq!(algorithms(Rnn::gru().lengths([3, 3]), small, &[])[0], Some(PersistentSmall));
    assert_eq!(algorithms(Rnn::gru().lengths([2, 2]), small, &[]), usual);
    assert_eq!(algorithms(Rnn::lstm(), large, &[])[0], Some(Persistent));
    assert_eq!(algorithms(Rnn::lstm().layers(2), large, &[]), usual);
}

#[test]
fn exact_f32_takes_no_persistent_algorithm() {
    let mut forward =
        rnn_problems(&Rnn::lstm(), DataType::F32, [3, 2, 8, 8], &[]).unwrap().remove(0);
    assert_eq!(recipes(&forward).len(), 2);
    forward.policy.tf32 = true;
    assert_eq!(recipes(&forward).len(), 3);
}

#[test]
fn cudnn_is_not_offered_what_it_cannot_take() {
    let small = [3, 2, 4, 4];
    for (rnn, sizes, optional) in [
        (Rnn::lstm(), small, &["lengths"][..]),
        (Rnn::lstm().lengths([3, 0]), small, &[]),
        (Rnn::lstm().direction(RnnDirection::Reverse), small, &[]),
        (Rnn::gru().linear_before_reset(false), small, &[]),
        (Rnn::tanh(), [0, 2, 4, 4], &[]),
        (Rnn::tanh(), [1 << 16, 1, 4, 4], &[]),
        (Rnn::lstm(), [1 << 10, 1 << 10, 4, 1 << 9], &[]),
    ] {
        assert_eq!(algorithms(rnn.clone(), sizes, optional), [None], "{rnn:?} on {sizes:?}");
    }
}

#[cfg(feature = "installed")]
#[test]
fn the_kernels_compile() {
    use crate::ops::tests::compilation::assert_kernels_compile;

    assert_kernels_compile(&samples(), 90);
    let doubles = rnn_problems(&Rnn::relu(), DataType::F64, [2, 1, 8, 8], &["lengths"]);
    assert_kernels_compile(&doubles.unwrap(), 75);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, ..config() })]

    #[test]
    fn a_recurrent_network_is_refused_by_name_or_stays_inside_its_buffers(
        given in circumstances(),
        rnn in select(vec![Rnn::lstm(), Rnn::gru(), Rnn::gru().linear_before_reset(false), Rnn::relu()]),
        direction in select(&[RnnDirection::Forward, RnnDirection::Reverse, RnnDirection::Bidirectional][..]),
        layers in 1..4_usize,
        [bias, batch_first, on_host] in any::<[bool; 3]>(),
        sizes in prop::array::uniform4(size()),
        optional in prop::sample::subsequence(&["h_0", "lengths"][..], 0..=2),
    ) {
        let mut rnn = rnn.layers(layers).direction(direction).bias(bias).batch_first(batch_first);
        let [steps, batch, ..] = sizes;
        if on_host && batch < 300 && !optional.contains(&"lengths") {
            rnn = rnn.lengths(Vec::from_iter((0..batch).map(|index| steps - index.min(steps) / 2)));
        }
        let data_type = given.tensor(&[]).unwrap().data_type;
        given.check(rnn_problems(&rnn, data_type, sizes, &optional));
    }
}
