use proptest::{prelude::*, sample::select};

use super::{Attention, ports::Q};
use crate::{
    error::{ErrorKind, Result},
    ir::{
        Base, DeviceProperties, Operand, Policy, Problem, Recipe, Step,
        cudnn::{Diagonal, FusedAttention},
    },
    ops::tests::{
        HOPPER, problems,
        properties::{circumstances, config, size},
        recipes, tensor,
    },
    shape::{
        DataType::{self, Bf16, Bool, F16, F32, I64},
        Layout, TensorDesc,
    },
};

/// Batch, heads, key heads, queries, keys, depth and value depth.
type Dims = [usize; 7];

const VIT: Dims = [32, 12, 12, 197, 197, 64, 64];
const OPTIONAL: [&str; 4] = ["mask", "bias", "query_lengths", "key_lengths"];

/// The attention in training with these optional inputs, and then its gradients.
fn passes(
    attention: Attention,
    dims: Dims,
    data_type: DataType,
    with: &[&str],
) -> Result<Vec<Problem>> {
    let [batch, heads, key_heads, queries, keys, depth, value_depth] = dims;
    let by_head = |heads, length, depth| match attention.sequence_major {
        true => vec![batch, length, heads, depth],
        false => vec![batch, heads, length, depth],
    };
    let all = [
        ("q", by_head(heads, queries, depth), data_type),
        ("k", by_head(key_heads, keys, depth), data_type),
        ("v", by_head(key_heads, keys, value_depth), data_type),
        ("mask", vec![batch, 1, 1, keys], Bool),
        ("bias", vec![heads, queries, keys], data_type),
        ("query_lengths", vec![batch], DataType::I32),
        ("key_lengths", vec![batch], I64),
        ("generator", vec![1], I64),
    ];
    let given = all.into_iter().filter(|(port, ..)| match *port {
        "generator" => attention.dropout.is_some(),
        port => !OPTIONAL.contains(&port) || with.contains(&port),
    });
    let typed = |(port, dims, data_type): (_, Vec<_>, _)| {
        Ok((port, tensor(&dims, Layout::ChannelsFirst, data_type)?))
    };
    let inputs = given.map(typed).collect::<Result<Vec<_>>>()?;
    let mut all = problems(attention.training(), &inputs, &["q", "bias"])?;
    all.retain(|problem| problem.operation.name().starts_with("attention"));
    Ok(all)
}

pub(in crate::ops) fn samples() -> Vec<Problem> {
    let with = |attention| passes(attention, [2, 4, 2, 70, 90, 64, 64], Bf16, &OPTIONAL).unwrap();
    let mut samples = with(Attention::new().dropout(0.1));
    samples.push(with(Attention::new()).remove(0));
    samples
}

fn fused(recipe: &Recipe) -> Option<FusedAttention> {
    recipe.cudnn_graph()?.attention.as_deref().copied()
}

fn on_cudnn(problem: &Problem) -> Option<Recipe> {
    let policy = Policy { require_cudnn: true, ..problem.policy };
    Some(Problem { policy, ..problem.clone() }.recipes(HOPPER).ok()?.0.remove(0))
}

/// cuDNN's first recipe for the forward pass, and that for the gradient.
fn first_choices(attention: Attention, dims: Dims, with: &[&str]) -> [Option<FusedAttention>; 2] {
    let passes = passes(attention, dims, F16, with).unwrap();
    [0, 1].map(|pass| fused(&on_cudnn(&passes[pass])?))
}

#[cfg(feature = "installed")]
#[test]
fn the_kernels_compile() {
    use crate::ops::tests::compilation::assert_kernels_compile;

    assert_kernels_compile(&samples(), 90);
    let odd = passes(Attention::new(), [1, 1, 1, 5, 5, 33, 7], DataType::F64, &[]);
    assert_kernels_compile(&odd.unwrap(), 75);
}

/// cuDNN proposes nothing for a graph that strays from its patterns.
#[cfg(feature = "installed")]
#[test]
fn cudnn_proposes_engines_for_every_form_on_ampere_and_hopper() {
    let (plain, grouped) = (Attention::new(), [2, 4, 2, 70, 90, 64, 32]);
    let cases: [(_, _, &[_]); 7] = [
        (plain, VIT, &[]),
        (plain.causal(), [4, 32, 32, 4096, 4096, 128, 128], &[]),
        (plain.sequence_major(true), grouped, &["mask"]),
        (plain.causal_bottom_right(), grouped, &[]),
        (plain.causal_bottom_right(), grouped, &["key_lengths"]),
        (plain.dropout(0.1), grouped, &[]),
        (plain.causal().dropout(0.1), grouped, &OPTIONAL),
    ];
    let forward = |dims: &[usize]| {
        ["q", "k", "v"].map(|port| (port, tensor(dims, Layout::ChannelsFirst, Bf16).unwrap()))
    };
    let mut all = problems(plain, &forward(&[2, 2, 9, 8]), &[]).unwrap();
    all.extend(
        cases
            .into_iter()
            .flat_map(|(attention, dims, with)| passes(attention, dims, F16, with).unwrap()),
    );
    let last =
        all.iter().rfind(|problem| problem.operation.name() == "attention_backward").unwrap();
    all.push(Problem { policy: Policy { deterministic: true, ..last.policy }, ..last.clone() });
    for problem in all.iter().filter(|problem| !problem.operation.name().contains("bias")) {
        for architecture in [80, 90] {
            let policy = Policy { require_cudnn: true, ..problem.policy };
            let problem = Problem { policy, ..problem.clone() };
            for recipe in problem.recipes(DeviceProperties { architecture, ..HOPPER }).unwrap().0 {
                let count = recipe.cudnn_graph().unwrap().count_proposals(architecture);
                assert!(matches!(count, Ok(1..)), "{problem} on sm_{architecture}: {count:?}");
            }
        }
    }
}

#[test]
fn the_parts_of_one_projection_reach_cudnn_uncopied_unless_they_are_misaligned() {
    let steps = |row, aligned| {
        let mut problem =
            passes(Attention::new().sequence_major(true), VIT, F16, &[]).unwrap().remove(0);
        let desc = TensorDesc::strided([32, 197, 12, 64], [197 * row, row, 64, 1]).unwrap();
        let view = |&(port, x): &(_, Operand)| {
            (port, if port == Q { Operand { desc, aligned, ..x } } else { x })
        };
        problem.operands = problem.operands.iter().map(view).collect();
        let recipe = on_cudnn(&problem).unwrap();
        (recipe.steps.len(), fused(&recipe).unwrap().q.location.base)
    };
    assert_eq!(steps(3 * 768, true), (1, Base::Operand(0)));
    assert_eq!(steps(3 * 768, false), (2, Base::Scratch));
    assert_eq!(steps(3 * 768 + 4, true), (2, Base::Scratch));
}

#[test]
fn a_short_forward_pass_is_one_launch_of_ours_and_the_rest_is_cudnns() {
    let on_cudnn = |attention, dims, with| {
        let passes = passes(attention, dims, F16, with).unwrap();
        [0, 1]
            .map(|pass| recipes(&passes[pass]).remove(0))
            .map(|recipe| recipe.steps.len() > 1 || fused(&recipe).is_some())
    };
    let plain = Attention::new();
    assert_eq!(on_cudnn(plain, [64, 3, 3, 49, 49, 36, 36], &OPTIONAL[..]), [false, true]);
    assert_eq!(on_cudnn(plain, [1, 12, 12, 197, 197, 64, 64], &[]), [false, true]);
    assert_eq!(on_cudnn(plain, VIT, &[]), [true; 2]);
    assert_eq!(on_cudnn(plain, [1, 1, 1, 1500, 1500, 64, 64], &[]), [true; 2]);
    assert_eq!(on_cudnn(plain, [8, 8, 8, 49, 49, 256, 256], &[]), [true; 2]);
    assert_eq!(on_cudnn(plain.dropout(0.1), [8, 8, 8, 49, 49, 32, 32], &[]), [true; 2]);
}

#[test]
fn an_odd_depth_is_padded_for_cudnn_and_keeps_its_own_scale() {
    let forward = first_choices(Attention::new(), [1, 2, 2, 9, 9, 25, 3], &[])[0].unwrap();
    assert_eq!([forward.q, forward.y].map(|x| x.desc.dims()[3]), [32, 8]);
    assert_eq!(forward.scale, 0.2);
}

#[test]
fn cudnn_sees_only_clamped_copies_of_the_lengths() {
    for pass in first_choices(Attention::new(), VIT, &["query_lengths"]) {
        let lengths = pass.unwrap().lengths.unwrap();
        assert!(lengths.iter().all(|lengths| lengths.location.base == Base::Scratch));
    }
}

#[test]
fn a_mask_is_not_spread_over_what_it_is_broadcast_along() {
    let dims = |with| first_choices(Attention::new(), VIT, with)[0].unwrap().bias.unwrap().desc;
    assert_eq!(dims(&["mask"]).dims(), [32, 1, 1, 197]);
    assert_eq!(dims(&["bias"]).dims(), [1, 12, 197, 197]);
}

#[test]
fn a_diagonal_from_the_bottom_right_is_simplified_where_it_can_be() {
    let causal = |queries| {
        let attention = Attention::new().causal_bottom_right();
        first_choices(attention, [1, 2, 2, queries, 9, 8, 8], &[])[0].unwrap().causal
    };
    assert_eq!([1, 5, 9].map(causal), [None, Some(Diagonal::BottomRight), Some(Diagonal::TopLeft)]);
}

#[test]
fn what_cudnn_lacks_runs_in_tiles_with_no_workspace_or_is_named_if_cudnn_is_required() {
    let plain = Attention::new();
    for (attention, dims, data_type, architecture, reason) in [
        (plain, VIT, F32, 90, "not in f16 or bf16"),
        (plain, VIT, F16, 75, "older than Ampere"),
        (plain, [1, 1, 1, 9, 9, 512, 512], F16, 90, "too deep"),
        (plain.scale(-1.0), VIT, F16, 90, "scale"),
        (plain.dropout(0.1), [4, 32, 32, 4096, 4096, 128, 128], F16, 90, "2³¹ elements"),
    ] {
        let device = DeviceProperties { architecture, ..HOPPER };
        for problem in passes(attention, dims, data_type, &[]).unwrap() {
            let recipe = problem.recipes(device).unwrap().0.remove(0);
            assert!(recipe.steps.iter().all(|step| matches!(step, Step::Kernel(_))), "{reason}");
            assert_eq!(recipe.scratch_bytes, 0);
            let policy = Policy { require_cudnn: true, ..problem.policy };
            let error = Problem { policy, ..problem }.recipes(device).unwrap_err();
            assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains(reason));
        }
    }
}

#[test]
fn a_deterministic_gradient_has_no_sums_for_atomics() {
    let problem = passes(Attention::new(), VIT, F16, &[]).unwrap().remove(1);
    let has_sums = [false, true].map(|deterministic| {
        let policy = Policy { deterministic, ..problem.policy };
        let recipe = recipes(&Problem { policy, ..problem.clone() }).remove(0);
        fused(&recipe).unwrap().gradient.unwrap().dq_sums.is_some()
    });
    assert_eq!(has_sums, [true, false]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, ..config() })]

    #[test]
    fn an_attention_is_refused_by_name_or_stays_inside_its_buffers(
        given in circumstances(),
        mut dims in prop::array::uniform7(size()),
        group in 1..4_usize,
        causal in select(&[None, Some(Diagonal::TopLeft), Some(Diagonal::BottomRight)][..]),
        [sequence_major, drops] in any::<[bool; 2]>(),
        with in prop::sample::subsequence(&OPTIONAL[..], 0..=4),
    ) {
        dims[1] = dims[2] * group;
        let attention = Attention { causal, sequence_major, ..Attention::new() };
        let attention = if drops { attention.dropout(0.5) } else { attention };
        given.check(given.tensor(&[]).and_then(|x| passes(attention, dims, x.data_type, &with)));
    }
}
