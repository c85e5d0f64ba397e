//! Attention, on cuDNN's engines and on this crate's kernels.

use cudnn_safe::{
    AnyArray, Attention, Cudnn, Dropout, Element, ErrorKind, Generator, Layout, MaskedAttention,
    Storable, Tensor, bf16, f16, reference::Array,
};

use crate::fixture::{
    Checks, Host, assert_close, assert_refused, exclusive, pair, reference, reference_gradients,
    shared,
};

const FIRST: Layout = Layout::ChannelsFirst;

/// Queries, keys, values, and a gradient of the output, with two heads of queries to one of keys.
fn operands<T: Element>(
    gpu: &Cudnn,
    [queries, keys, depth]: [usize; 3],
) -> [(Array, Tensor<T>); 4] {
    let (by_query, by_key) = ([2, 4, queries, depth], [2, 2, keys, depth]);
    [(by_query, 0), (by_key, 1), (by_key, 2), (by_query, 3)]
        .map(|(dims, seed)| pair(gpu, &dims, FIRST, seed))
}

fn given<T: Storable>(gpu: &Cudnn, dims: &[usize], values: &[T]) -> (AnyArray, Tensor<T>) {
    (AnyArray::new(dims, FIRST, values).unwrap(), gpu.upload(dims, FIRST, values).unwrap())
}

/// Both passes of `masked`, which is `attention` with the inputs `masks`, against the reference.
fn check_masked<T: Element>(
    gpu: &Cudnn,
    (attention, masks): (Attention, &[(&str, &dyn Host)]),
    masked: MaskedAttention<T>,
    sizes: [usize; 3],
) {
    let [q, k, v, dy] = operands::<T>(gpu, sizes);
    let inputs = [&[("q", &q.0 as &dyn Host), ("k", &k.0), ("v", &v.0)], masks].concat();
    let expected = reference_gradients(attention.training(), &inputs, &dy.0, &["q", "k", "v"]);
    let output = masked.train(gpu, &q.1, &k.1, &v.1, None).unwrap();
    let dx = masked.backward(gpu, [&q.1, &k.1, &v.1], &output, &dy.1).unwrap();
    let (mut checks, y) = (Checks::default(), masked.forward(gpu, &q.1, &k.1, &v.1).unwrap());
    checks.close(gpu, (masked, "log_sum_exp"), Ok(output.log_sum_exp), &expected["log_sum_exp"]);
    for (name, actual) in [("y", y), ("y", output.y), ("dq", dx.q), ("dk", dx.k), ("dv", dx.v)] {
        checks.close(gpu, (masked, name), Ok(actual), &expected[name]);
    }
}

/// Each kind of mask, in a form that leaves some queries with no key.
fn check_masks<T: Element>(gpu: &Cudnn, sizes @ [queries, keys, _]: [usize; 3]) {
    let seen = Vec::from_iter((0..queries * keys).map(|at| at / keys % 7 != 3 && at % 3 != 0));
    let (mask, bias) =
        (given(gpu, &[queries, keys], &seen), pair::<T>(gpu, &[4, 1, keys], FIRST, 9));
    let causal = Attention::new().causal().scale(0.4);
    check_masked::<T>(gpu, (causal, &[("mask", &mask.0)]), causal.mask(&mask.1), sizes);
    let plain = Attention::new();
    check_masked(gpu, (plain, &[("bias", &bias.0)]), plain.bias(&bias.1), sizes);

    let (query_lengths, key_lengths) = (
        given(gpu, &[2], &[queries as i32 - 4, i32::MAX]),
        given(gpu, &[2], &[keys as i64 / 2, -1]),
    );
    let cached = Attention::new().causal_bottom_right();
    let padded = cached.query_lengths::<T>(&query_lengths.1).key_lengths(&key_lengths.1);
    let lengths: [(_, &dyn Host); 2] =
        [("query_lengths", &query_lengths.0), ("key_lengths", &key_lengths.0)];
    check_masked(gpu, (cached, &lengths), padded, sizes);
}

#[test]
fn masks_and_lengths_agree_with_the_reference_in_both_passes() {
    let gpu = shared();
    check_masks::<f32>(&gpu, [70, 83, 20]);
    // The forward pass of the second is long enough for cuDNN.
    check_masks::<f16>(&gpu, [70, 83, 20]);
    check_masks::<f16>(&gpu, [250, 263, 20]);
}

#[test]
fn a_short_attention_is_right_on_either_side_of_a_tiles_edge_and_at_any_depth() {
    let (gpu, mut checks) = (shared(), Checks::default());
    for sizes in
        [[1, 1, 8], [49, 49, 32], [64, 128, 64], [65, 129, 7], [130, 17, 10], [17, 200, 128]]
    {
        let [q, k, v, _] = operands::<f16>(&gpu, sizes);
        let plain = Attention::new();
        for attention in [plain, plain.causal(), plain.causal_bottom_right().scale(-0.3)] {
            let expected = reference(attention, &[("q", &q.0), ("k", &k.0), ("v", &v.0)]);
            let y = attention.forward(&gpu, &q.1, &k.1, &v.1);
            checks.close(&gpu, (attention, sizes), y, &expected["y"]);
        }
    }
}

#[test]
fn the_parts_of_one_projection_give_an_output_in_the_order_of_the_tokens() {
    let (gpu, attention) = (shared(), Attention::new().sequence_major(true));
    let (_, wide) = pair::<bf16>(&gpu, &[2, 50, 6, 40], FIRST, 0);
    // The second offset misaligns every row.
    for first in [8, 3] {
        let qkv = wide.narrow(3, first..first + 32).unwrap();
        let [q, k, v] = [0..2, 2..4, 4..6].map(|heads| qkv.narrow(2, heads).unwrap());
        let host = [&q, &k, &v].map(|x| Array::download(&gpu, x).unwrap());
        let expected = reference(attention, &[("q", &host[0]), ("k", &host[1]), ("v", &host[2])]);
        assert_close(&gpu, &attention.forward(&gpu, &q, &k, &v).unwrap(), &expected["y"]);

        let mut joined = gpu.zeros([2, 50, 4, 32], FIRST).unwrap();
        attention.forward_into(&gpu, q, k, v, joined.narrow_mut(2, 1..3).unwrap()).unwrap();
        assert_close(&gpu, &joined.narrow(2, 1..3).unwrap(), &expected["y"]);
    }
}

#[test]
fn a_deterministic_gradient_is_the_same_each_time() {
    let (gpu, attention) = (shared(), Attention::new().causal());
    let gpu = gpu.with_options(gpu.options().clone().deterministic(true));
    let [q, k, v, dy] = operands::<f16>(&gpu, [200, 192, 16]);
    let inputs: [(_, &dyn Host); 3] = [("q", &q.0), ("k", &k.0), ("v", &v.0)];
    let expected = reference_gradients(attention, &inputs, &dy.0, &["q", "k", "v"]);
    let (qkv, output) =
        ([&q.1, &k.1, &v.1], attention.train(&gpu, &q.1, &k.1, &v.1, None).unwrap());
    let first = attention.backward(&gpu, qkv, &output, &dy.1).unwrap();
    let mut second = qkv.map(|x| gpu.zeros(x.dims(), FIRST).unwrap());
    attention.backward_into(&gpu, qkv, &output, &dy.1, second.each_mut()).unwrap();
    for ((name, first), second) in
        [("dq", first.q), ("dk", first.k), ("dv", first.v)].iter().zip(&second)
    {
        let error = Array::download(&gpu, first).unwrap().error_at_scale(&expected[*name], 0.1);
        assert!(error < 1e-2, "{name} is off by {error}");
        assert_eq!(gpu.download(first).unwrap(), gpu.download(second).unwrap());
    }
}

/// With the identity for `v` and for `dy`, the output is the dropped weights, and the gradient of
/// `v` is their transpose.
#[test]
fn each_replay_drops_new_weights_and_its_gradient_drops_the_same() {
    let (gpu, attention, side) = (exclusive(), Attention::new().dropout(0.1), 40);
    let ([(_, q), (_, k)], dims) =
        ([0, 1].map(|seed| pair::<f16>(&gpu, &[1, 1, side, 16], FIRST, seed)), [1, 1, side, side]);
    let identity =
        Vec::from_iter((0..side * side).map(|at| f16::from(u8::from(at % (side + 1) == 0))));
    let identity = gpu.upload(dims, FIRST, &identity).unwrap();
    let weights = attention.forward(&gpu, &q, &k, &identity).unwrap();

    let [mut generator, mut twin] = [7; 2].map(|seed| Generator::new(&gpu, seed).unwrap());
    let mut output = attention.train(&gpu, &q, &k, &identity, Some(&mut generator)).unwrap();
    let mut last = Dropout::new(0.1).forward(&gpu, &weights, &mut twin).unwrap().0;
    let step = || {
        attention.train_into(&gpu, &q, &k, &identity, Some(&mut generator), &mut output)?;
        attention.backward(&gpu, [&q, &k, &identity], &output, &identity)
    };
    let (graph, gradients) = gpu.record(step).unwrap();
    for _ in 0..2 {
        graph.replay().unwrap();
        let dropped = Dropout::new(0.1).forward(&gpu, &weights, &mut twin).unwrap().0;
        assert_ne!(gpu.download(&dropped).unwrap(), gpu.download(&last).unwrap());
        let expected = Array::download(&gpu, &dropped).unwrap();
        assert_close(&gpu, &output.y, &expected);
        let dv = gpu.download(&gradients.v).unwrap();
        let transposed =
            Vec::from_iter((0..side * side).map(|at| dv[at % side * side + at / side]));
        assert!(Array::new(dims, FIRST, &transposed).unwrap().error(&expected) < 1e-2);
        last = dropped;
    }
}

#[test]
fn a_missing_generator_a_foreign_output_and_a_wrong_shape_are_refused() {
    let (gpu, plain) = (shared(), Attention::new());
    let [(_, q), (_, k), (_, v), (_, dy)] = operands::<f32>(&gpu, [3, 5, 4]);
    let (dropping, invalid) = (plain.dropout(0.5), ErrorKind::InvalidArgument);
    assert_refused(dropping.train(&gpu, &q, &k, &v, None), invalid, "needs the input `generator`");
    let output = plain.train(&gpu, &q, &k, &v, None).unwrap();
    assert_refused(
        dropping.backward(&gpu, [&q, &k, &v], &output, &dy),
        invalid,
        "only one of them",
    );
    assert_refused(plain.backward(&gpu, [&k, &k, &v], &output, &v), invalid, "`y` is [2, 4, 3, 4]");
    let y = gpu.zeros([2, 4, 5, 4], FIRST).unwrap();
    assert_refused(plain.forward_into(&gpu, &q, &k, &v, y), invalid, "but must be [2, 4, 3, 4]");
    let strict = gpu.with_options(gpu.options().clone().require_cudnn(true));
    assert_refused(
        plain.forward(&strict, &q, &k, &v),
        ErrorKind::Unsupported,
        "not in f16 or bf16",
    );
}
