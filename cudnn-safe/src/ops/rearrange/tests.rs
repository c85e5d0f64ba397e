use proptest::{prelude::*, test_runner::Config};

use crate::{
    ir::{AnyOperation, Problem, Step},
    ops::{
        convert::Convert,
        expand::Expand,
        permute::Permute,
        pixel_shuffle::PixelShuffle,
        reshape::Reshape,
        slice::Slice,
        tests::{
            problems,
            properties::{circumstances, config, size},
            recipes, tensor,
        },
        triangle::Triangle,
    },
    shape::{
        DataType,
        Layout::{ChannelsFirst, ChannelsLast},
    },
};

fn bound() -> impl Strategy<Value = i64> {
    prop_oneof![4 => -9..9_i64, 1 => any::<i64>(), 1 => Just(i64::MIN), 1 => Just(i64::MAX)]
}

proptest! {
    #![proptest_config(Config { cases: 300, ..config() })]

    #[test]
    fn each_rearrangement_and_its_gradient_stay_inside_their_buffers(
        given in circumstances(),
        dims in prop::collection::vec(size(), 0..=8),
        [a, b] in prop::array::uniform2(0..5_usize),
        [start, end, step] in prop::array::uniform3(bound()),
        factor in size(),
    ) {
        let operations: [AnyOperation; 8] = [
            Permute::transpose(a, b).into(),
            Permute::reverse().into(),
            Reshape::matrix(a).into(),
            Reshape::inferring([-1, 0, step]).into(),
            Expand::new([factor, 1, 1]).into(),
            Slice::new(a).start(start).end(end).step(step).into(),
            Triangle::upper(start).into(),
            PixelShuffle::unshuffle(factor).into(),
        ];
        for operation in operations {
            given.check(given.tensor(&dims).and_then(|x| problems(operation, &[("x", x)], &["x"])));
        }
    }
}

fn change_of_layout(dims: &[usize], from: DataType, to: DataType) -> Vec<Problem> {
    let x = tensor(dims, ChannelsFirst, from).unwrap();
    problems(Convert::new(to, ChannelsLast), &[("x", x)], &[]).unwrap()
}

#[test]
fn a_transposition_takes_the_widest_accesses_that_its_sizes_allow() {
    let kernel = |problems: Vec<Problem>| match &recipes(&problems[0])[0].steps[..] {
        [Step::Kernel(call)] => call.to_string(),
        steps => panic!("{steps:?}"),
    };
    let to_last = |dims| kernel(change_of_layout(dims, DataType::F16, DataType::F16));
    assert_eq!(to_last(&[2, 96, 28, 28]), "Transpose<i32, f16, f16, 64, 64, 8, 8, LoopNest<1, 2>>");
    assert_eq!(to_last(&[2, 3, 40, 40]), "Transpose<i32, f16, f16, 4, 1024, 8, 1, LoopNest<1, 2>>");
    assert_eq!(to_last(&[2, 96, 3, 3]), "Transpose<i32, f16, f16, 256, 16, 1, 8, LoopNest<1, 2>>");
    assert!(to_last(&[2, 3, 28, 28]).contains("Assign"));

    let x = [("x", tensor(&[2, 3, 4, 20, 64], ChannelsFirst, DataType::F32).unwrap())];
    let last_pair = problems(Permute::transpose(3, 4), &x, &[]).unwrap();
    assert_eq!(kernel(last_pair), "Transpose<i32, f32, f32, 64, 64, 4, 4, LoopNest<1, 2>>");
}

pub(in crate::ops) fn samples() -> Vec<Problem> {
    let x = [("x", tensor(&[2, 8, 16], ChannelsFirst, DataType::Bf16).unwrap())];
    let [triangle, flip] = [AnyOperation::from(Triangle::lower(0)), Slice::new(1).step(-1).into()]
        .map(|operation| problems(operation, &x, &[]).unwrap());
    [triangle, flip, change_of_layout(&[2, 32, 64], DataType::Bf16, DataType::F32)].concat()
}

#[cfg(feature = "installed")]
#[test]
fn the_kernels_compile_for_each_size_of_element() {
    use DataType::*;

    use crate::ops::tests::compilation::assert_kernels_compile;

    assert_kernels_compile(&samples(), 75);
    let changes = [(Bool, Bool, 16), (F16, F16, 64), (U8, F64, 33), (I64, I8, 1 << 26)]
        .map(|(from, to, channels)| change_of_layout(&[2, channels, 48], from, to));
    assert_kernels_compile(&changes.concat(), 90);
}
