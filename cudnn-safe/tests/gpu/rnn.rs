//! Recurrent networks, and the CTC loss.

use std::collections::BTreeMap;

use cudnn_safe::{
    AnyArray, BoundRnn, CtcLoss, Cudnn, Error,
    ErrorKind::{InvalidArgument, Unsupported},
    Layout::{ChannelsFirst, ChannelsLast},
    LossReduction, Options, Rnn, RnnDirection, Tensor,
    reference::Array,
};

use crate::fixture::{
    Host, assert_close, assert_refused, noise, pair, reference, reference_gradients, shared,
};

/// The dimensions of [`Lstm`]'s output, and of its states.
const OUTPUT: [usize; 3] = [3, 5, 8];
const STATE: [usize; 3] = [4, 3, 4];

/// Two layers of an LSTM in both directions, on 3 sequences of 5 steps.
struct Lstm {
    rnn: Rnn,
    /// `x`, `h_0`, `c_0`, and then the weights.
    host: Vec<(String, Array)>,
    device: Vec<Tensor<f32>>,
}

impl Lstm {
    fn new(gpu: &Cudnn) -> Self {
        let first = [("x", [3, 5, 6]), ("h_0", STATE), ("c_0", STATE)];
        let mut inputs = Vec::from(first.map(|(port, dims)| (port.to_owned(), dims.to_vec())));
        for (pass, features) in [6, 6, 8, 8].into_iter().enumerate() {
            let ports = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"];
            let dims = [vec![16, features], vec![16, 4], vec![16], vec![16]];
            inputs.extend(ports.map(|port| format!("{port}.{pass}")).into_iter().zip(dims));
        }
        let pairs = inputs.into_iter().zip(0..).map(|((port, dims), seed)| {
            let (host, device) = pair(gpu, &dims, ChannelsFirst, seed);
            ((port, host), device)
        });
        let (host, device) = pairs.unzip();
        let rnn = Rnn::lstm().layers(2).direction(RnnDirection::Bidirectional).batch_first(true);
        Self { rnn, host, device }
    }

    fn bound(&self) -> BoundRnn<'_, f32> {
        self.rnn
            .weights(&self.device[3..])
            .hidden_state(&self.device[1])
            .cell_state(&self.device[2])
    }

    /// The outputs, and the gradients of all the inputs.
    fn expected(&self, lengths: [usize; 3], dy: &Array) -> BTreeMap<String, Array> {
        let inputs =
            Vec::from_iter(self.host.iter().map(|(port, x)| (port.as_str(), x as &dyn Host)));
        let ports = Vec::from_iter(inputs.iter().map(|(port, _)| *port));
        reference_gradients(self.rnn.clone().lengths(lengths), &inputs, dy, &ports)
    }
}

fn on_cudnn(gpu: &Cudnn) -> Cudnn {
    gpu.clone().with_options(Options::new().require_cudnn(true))
}

#[test]
fn an_lstm_runs_forward_and_backward_on_cudnn_and_on_our_kernels() {
    let gpu = shared();
    let (lstm, cudnn) = (Lstm::new(&gpu), on_cudnn(&gpu));
    let (x, (dy, device_dy)) = (&lstm.device[0], pair::<f32>(&gpu, &OUTPUT, ChannelsLast, 90));
    for (gpu, lengths) in
        [(&cudnn, [5; 3]), (&cudnn, [2, 5, 1]), (&cudnn, [3; 3]), (&gpu, [4, 0, 5])]
    {
        let (bound, expected) = (lstm.bound().lengths(lengths), lstm.expected(lengths, &dy));
        let outputs = bound.forward(gpu, x).unwrap();
        assert_close(gpu, &outputs.y, &expected["y"]);
        assert_close(gpu, &outputs.h_n, &expected["h_n"]);
        assert_close(gpu, &outputs.c_n.unwrap(), &expected["c_n"]);

        let mut gradients = bound.backward(gpu, x, &outputs.y, None, None).unwrap();
        bound.backward_into(gpu, x, &device_dy, None, None, &mut gradients).unwrap();
        let mut all = vec![gradients.data, gradients.h_0, gradients.c_0.unwrap()];
        all.extend(gradients.weights);
        assert_eq!(all.len(), lstm.host.len());
        for (gradient, (port, _)) in all.iter().zip(&lstm.host) {
            assert_close(gpu, gradient, &expected[&format!("d{port}")]);
        }
    }
}

#[test]
fn empty_sequences_hand_the_last_states_gradients_to_the_first() {
    let gpu = shared();
    let (lstm, dy) = (Lstm::new(&gpu), pair::<f32>(&gpu, &OUTPUT, ChannelsFirst, 90).1);
    let [dh_n, dc_n] = [91, 92].map(|seed| pair::<f32>(&gpu, &STATE, ChannelsLast, seed));
    let bound = lstm.bound().lengths([0; 3]);
    let gradients =
        bound.backward(&gpu, &lstm.device[0], dy, Some(&dh_n.1), Some(&dc_n.1)).unwrap();
    assert_close(&gpu, &gradients.h_0, &dh_n.0);
    assert_close(&gpu, &gradients.c_0.unwrap(), &dc_n.0);
}

#[test]
fn a_graph_keeps_lengths_from_the_host_and_follows_those_in_a_tensor() {
    let gpu = shared();
    let (lstm, (dy, device_dy)) = (Lstm::new(&gpu), pair::<f32>(&gpu, &OUTPUT, ChannelsFirst, 90));
    let (x, mut lengths) = (&lstm.device[0], gpu.zeros::<i32>([3], ChannelsFirst).unwrap());
    let [mut y, mut h_n, mut c_n] =
        [OUTPUT, STATE, STATE].map(|dims| gpu.zeros(dims, ChannelsLast).unwrap());
    let record = || {
        let on_device = lstm.bound().lengths_on_device(&lengths);
        on_device.forward_into(&gpu, x, &mut y, &mut h_n, Some(&mut c_n))?;
        let on_host = lstm.bound().lengths([1, 5, 3]);
        let (full, dx) = (
            lstm.bound().forward(&gpu, x)?.y,
            on_host.backward(&gpu, x, &device_dy, None, None)?.data,
        );
        Ok::<_, Error>([full, on_host.forward(&gpu, x)?.y, dx])
    };
    let (graph, [full, padded, dx]) = gpu.record(record).unwrap();
    for (given, clamped) in [([2, 4, 5], [2, 4, 5]), ([i32::MAX, i32::MIN, 6], [5, 0, 5])] {
        gpu.write(&mut lengths, &given).unwrap();
        graph.replay().unwrap();
        for (actual, lengths, name) in [
            (&y, clamped, "y"),
            (&h_n, clamped, "h_n"),
            (&c_n, clamped, "c_n"),
            (&full, [5; 3], "y"),
            (&padded, [1, 5, 3], "y"),
            (&dx, [1, 5, 3], "dx"),
        ] {
            assert_close(&gpu, actual, &lstm.expected(lengths, &dy)[name]);
        }
    }
}

#[test]
fn a_recurrent_network_refuses_what_does_not_fit() {
    let gpu = shared();
    let lstm = Lstm::new(&gpu);
    let (x, weights) = (&lstm.device[0], &lstm.device[3..]);
    let some = |count| lstm.rnn.weights(&weights[..count]).forward(&gpu, x);
    assert_refused(some(0), InvalidArgument, "needs the input `weight_ih`");
    assert_refused(some(15), InvalidArgument, "15 weights are given");
    assert_refused(some(12), InvalidArgument, "3 of `weight_ih` are given");
    let [y, h_n] = [OUTPUT, STATE].map(|dims| gpu.zeros(dims, ChannelsFirst).unwrap());
    assert_refused(lstm.bound().forward_into(&gpu, x, y, h_n, None), InvalidArgument, "`c_n`");
    let empty = lstm.bound().lengths([5, 0, 5]).forward(&on_cudnn(&gpu), x);
    assert_refused(empty, Unsupported, "a length is zero");
}

#[test]
fn the_ctc_loss_is_right_whatever_its_labels_and_lengths_hold() {
    let gpu = shared();
    // The second sequence's first label is so unlikely that its probability underflows.
    let mut logits = noise::<f32>(&[6, 7, 4], 0).to_vec::<f32>(ChannelsFirst);
    logits.iter_mut().skip(4 + 2).step_by(7 * 4).for_each(|logit| *logit = -110.0);
    let labels = [[1, 2, 2], [2, 1, 1], [3, 3, 3], [1, i32::MAX, 1], [-1; 3], [0, 1, 2], [3, 1, 3]];
    let (frames, counts) = ([5, 6, 4, 6, 3, 6, i64::MAX], [3, 1, 3, 2, i64::MIN, 3, 1 << 32]);
    let host = [
        ("log_probs", Array::new([6, 7, 4], ChannelsFirst, &logits).map(AnyArray::from)),
        ("targets", AnyArray::new([7, 3], ChannelsFirst, labels.as_flattened())),
        ("input_lengths", AnyArray::new([7], ChannelsFirst, &frames)),
        ("target_lengths", AnyArray::new([7], ChannelsFirst, &counts)),
    ]
    .map(|(port, array)| (port, array.unwrap()));
    let host = host.each_ref().map(|(port, array)| (*port, array as &dyn Host));
    let x = gpu.upload([6, 7, 4], ChannelsFirst, &logits).unwrap();
    let targets = gpu.upload([7, 3], ChannelsFirst, labels.as_flattened()).unwrap();
    let [frames, counts] = [frames, counts].map(|x| gpu.upload([7], ChannelsFirst, &x).unwrap());

    let (each, cudnn) = (CtcLoss::new().reduction(LossReduction::None), on_cudnn(&gpu));
    let mean = CtcLoss::new().zero_infinity(true);
    for (gpu, loss, dims) in
        [(&cudnn, each, &[7][..]), (&cudnn, mean, &[]), (&gpu, each.blank(3), &[7])]
    {
        let (dy, device_dy) = pair::<f32>(gpu, dims, ChannelsFirst, 1);
        let expected = reference_gradients(loss, &host, &dy, &["log_probs"]);
        let y = loss.forward(gpu, &x, &targets, &frames, &counts).unwrap();
        let dx = loss.backward(gpu, &x, &targets, &frames, &counts, &device_dy).unwrap();
        let mut recorded = gpu.zeros(dims, ChannelsFirst).unwrap();
        let record = || loss.forward_into(gpu, &x, &targets, &frames, &counts, &mut recorded);
        gpu.record(record).unwrap().0.replay().unwrap();
        let mut given = gpu.zeros(x.dims(), ChannelsFirst).unwrap();
        loss.backward_into(gpu, &x, &targets, &frames, &counts, &device_dy, &mut given).unwrap();
        let gradients = [dx, given].map(|dx| (dx, "dlog_probs"));
        for (actual, name) in [(y, "y"), (recorded, "y")].into_iter().chain(gradients) {
            assert_close(gpu, &actual, &expected[name]);
        }
    }
    let last_blank = each.blank(3).forward(&cudnn, &x, &targets, &frames, &counts);
    assert_refused(last_blank, Unsupported, "the blank is not class 0");
}

/// Under compute-sanitizer this also holds cuDNN's kernel to its shared memory, whose size goes by
/// the width.
#[test]
fn the_ctc_loss_runs_on_cudnn_with_targets_of_any_width() {
    let lease = shared();
    let (gpu, loss) = (on_cudnn(&lease), CtcLoss::new());
    for width in [1, 4, 5, 15, 16, 17, 40, 128, 255] {
        let (steps, labels) =
            (width + 2, Vec::from_iter((0..2 * width as i32).map(|at| at % 3 + 1)));
        let (frames, counts) = ([steps as i64; 2], [width as i64, 1]);
        let (logits, x) = pair::<f32>(&gpu, &[steps, 2, 4], ChannelsFirst, 0);
        let targets = AnyArray::new([2, width], ChannelsFirst, &labels).unwrap();
        let lengths = [frames, counts].map(|x| AnyArray::new([2], ChannelsFirst, &x).unwrap());
        let host: [(_, &dyn Host); 4] = [
            ("log_probs", &logits),
            ("targets", &targets),
            ("input_lengths", &lengths[0]),
            ("target_lengths", &lengths[1]),
        ];
        let expected = reference(loss, &host);

        let targets = gpu.upload([2, width], ChannelsFirst, &labels).unwrap();
        let [frames, counts] =
            [frames, counts].map(|x| gpu.upload([2], ChannelsFirst, &x).unwrap());
        let y = loss.forward(&gpu, &x, &targets, &frames, &counts).unwrap();
        assert_close(&gpu, &y, &expected["y"]);
    }
}
