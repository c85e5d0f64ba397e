//! Models: that they give what the same calls give at once, and what they keep between runs.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use cudnn_safe::{
    Activation, AnyArray, AnyTensor, BatchNorm, BatchNormWeights, Binary, CompileOptions, Conv,
    Cudnn, DataType, Dropout, Element,
    ErrorKind::InvalidArgument,
    Generator,
    Layout::{self, ChannelsFirst, ChannelsLast},
    Linear, Model, Net, Pool, Result, Scatter, Softmax, Storable, Tensor, TensorDesc, TensorRef,
    dims, f16,
    net::Scale,
    reference::Array,
};

use crate::fixture::{LAYOUTS, assert_close, assert_refused, noise, open, pair, shared};

/// A residual block with a side branch, a concatenation and a head, in plain calls.
struct Network<T: Element> {
    filters: [Tensor<T>; 3],
    norm: BatchNormWeights<T::Wide>,
    head: Tensor<T>,
}

impl<T: Element> Network<T> {
    fn new(gpu: &Cudnn, layout: Layout) -> Self {
        let weight =
            |dims: &[usize], seed| gpu.scale(&pair::<T>(gpu, dims, layout, seed).1, 0.25).unwrap();
        let mut norm = BatchNormWeights::new(gpu, 8).unwrap();
        norm.shift = pair(gpu, &[8], layout, 5).1;
        norm.running_mean = pair(gpu, &[8], layout, 6).1;
        let filters =
            [weight(&[8, 3, 3, 3], 1), weight(&[8, 8, 3, 3], 2), weight(&[8, 8, 1, 1], 3)];
        Self { filters, norm, head: weight(&[5, 16], 4) }
    }

    fn forward(&self, gpu: &Cudnn, x: &TensorRef<T>) -> Result<Tensor<T>> {
        let (padded, [stem, main, side]) = (Conv::new().padding(1), &self.filters);
        let x = padded.forward(gpu, x, stem)?;
        let mut hidden =
            BatchNorm::new().forward(gpu, &padded.forward(gpu, &x, main)?, &self.norm)?;
        gpu.add_in_place(&mut hidden, 1.0, &x)?;
        Activation::Relu.forward_in_place(gpu, &mut hidden)?;
        let side = Activation::Silu.forward(gpu, &Conv::new().forward(gpu, &x, side)?)?;
        let pooled = Pool::global_average().forward(gpu, &gpu.concat(1, &[&hidden, &side])?)?;
        Linear::new().forward(gpu, pooled.reshape(gpu, [x.dims()[0], 16])?, &self.head)
    }
}

#[track_caller]
fn assert_agrees<T: Element>(gpu: &Cudnn, actual: &TensorRef<T>, expected: &TensorRef<T>) {
    assert_eq!(actual.desc(), expected.desc());
    assert_close(gpu, actual, &Array::download(gpu, expected).unwrap());
}

fn values<T: Storable>(gpu: &Cudnn, tensor: &AnyTensor) -> Vec<T> {
    gpu.download(tensor.downcast_ref().unwrap()).unwrap()
}

fn agrees_at_each_size<T: Element>(gpu: &Cudnn, layout: Layout, options: &CompileOptions) {
    let network = Network::<T>::new(gpu, layout);
    let model = gpu.compile_with(options, |trace| {
        network.forward(gpu, &trace.input("x", dims!["batch", 3, "side", "side"], layout)?)
    });
    let model = model.unwrap();
    // The working memory grows, and the first size is then captured again.
    for (seed, dims) in (0..).zip([[1, 3, 4, 4], [3, 3, 7, 7], [1, 3, 4, 4], [0, 3, 4, 4]]) {
        let (_, x) = pair::<T>(gpu, &dims, LAYOUTS[seed as usize % 2], seed);
        assert_agrees(gpu, &model.run(gpu, &x).unwrap(), &network.forward(gpu, &x).unwrap());
    }
}

#[test]
fn a_model_gives_what_its_calls_give_at_each_size_and_in_any_layout() {
    let (gpu, all) = (shared(), CompileOptions::new());
    let none = CompileOptions::passes().into_iter().fold(all.clone(), CompileOptions::skip);
    agrees_at_each_size::<f32>(&gpu, ChannelsFirst, &all);
    agrees_at_each_size::<f32>(&gpu, ChannelsLast, &none);
    LAYOUTS.into_iter().for_each(|layout| agrees_at_each_size::<f16>(&gpu, layout, &all));
}

#[test]
fn inputs_and_outputs_have_names_and_mixed_types_and_outlast_later_runs() {
    let gpu = shared();
    let model = gpu.compile(|trace| {
        let counts = trace.input::<i64>("counts", dims![1, 2, 2], ChannelsFirst)?;
        let weights = trace.input::<f16>("weights", dims![2], ChannelsFirst)?;
        trace.input::<u8>("unused", dims![], ChannelsFirst)?;
        trace.output(
            "product",
            Binary::Mul.forward(&gpu, gpu.convert::<f16>(&counts, ChannelsFirst)?, &weights)?,
        )?;
        trace.output("same", gpu.convert::<i64>(&counts, ChannelsLast)?)?;
        trace.output("constant", gpu.upload([1], ChannelsFirst, &[true])?)
    });
    let model = model.unwrap();
    let run = |counts: [i64; 4]| {
        let inputs: [(_, AnyTensor); 3] = [
            ("weights", gpu.upload([2], ChannelsFirst, &[f16::ONE, f16::NEG_ONE])?.into()),
            ("counts", gpu.upload([1, 2, 2], ChannelsFirst, &counts)?.into()),
            ("unused", gpu.scalar::<u8>(0.0)?.into()),
        ];
        model.run_named(&gpu, inputs.iter().map(|(name, x)| (*name, x)))
    };
    let (first, second) = (run([1, 2, 3, 4]).unwrap(), run([5, 6, 7, 8]).unwrap());
    drop(model);
    assert_eq!(values::<f16>(&gpu, &first["product"]), [1.0, -2.0, 3.0, -4.0].map(f16::from_f32));
    assert_eq!(values::<i64>(&gpu, &first["same"]), [1, 3, 2, 4]);
    assert_eq!(values::<i64>(&gpu, &second["same"]), [5, 7, 6, 8]);
    assert_eq!(values::<bool>(&gpu, &second["constant"]), [true]);
}

#[test]
fn views_and_writes_in_place_mean_what_they_do_at_once() {
    let gpu = shared();
    let (_, table) = pair::<f32>(&gpu, &[2, 6, 3], ChannelsLast, 1);
    let planned = TensorDesc::new([2, 3, 3], ChannelsLast).unwrap();
    let (_, w) = pair::<f32>(&gpu, &[3, 3, 1], ChannelsLast, 2);
    let plan = Conv::new().plan(&gpu, planned, w.desc()).unwrap();
    let calls = |x: &TensorRef<f32>| -> Result<Tensor<f32>> {
        let mut y = gpu.zeros::<f32>([2, 7, 3], ChannelsLast)?;
        plan.run(&x.narrow(1, 1..4)?, &w, &mut *y.narrow_mut(1, 2..5)?)?;
        gpu.copy(&table.slice(1, 1.., 3)?, &mut *y.slice_mut(1, .., 6)?)?;
        gpu.scale_in_place(&mut *y.select_mut(0, 1)?, 3.0)?;
        let rows = gpu.upload([1], ChannelsFirst, &[5_i32])?;
        Scatter::slices(1).forward_in_place(&gpu, &mut y, &rows, x.narrow(1, 0..1)?)?;
        Ok(y)
    };
    let model =
        gpu.compile(|trace| calls(&trace.input("x", dims![2, 4, 3], ChannelsFirst)?)).unwrap();
    let (_, x) = pair::<f32>(&gpu, &[2, 4, 3], ChannelsFirst, 3);
    assert_agrees(&gpu, &model.run(&gpu, &x).unwrap(), &calls(&x).unwrap());
}

#[test]
fn state_lasts_between_runs_and_needs_the_model_to_itself() {
    let gpu = shared();
    let start = gpu.upload([2], ChannelsFirst, &[1.0_f32, 2.0]).unwrap();
    let model = gpu.compile(|trace| {
        let x = trace.input::<f32>("x", dims![2], ChannelsFirst)?;
        let mut total = trace.state("total", &start)?;
        trace.output("before", &total)?;
        gpu.add_in_place(&mut total, 1.0, &x)?;
        gpu.scale(&total, 10.0)
    });
    let (mut model, x) = (model.unwrap(), gpu.upload([2], ChannelsFirst, &[1.0_f32, 1.0]).unwrap());
    assert_refused(model.run::<f32>(&gpu, &x), InvalidArgument, "fix: `run_mut`");

    let x = AnyTensor::from(x);
    let step = |model: &mut Model| {
        let outputs = model.run_mut(&gpu, [("x", &x)]).unwrap();
        ["before", "output"].map(|name| values::<f32>(&gpu, &outputs[name]))
    };
    assert_eq!(step(&mut model), [[1.0, 2.0], [20.0, 30.0]]);
    let copy = model.state(&gpu, "total").unwrap();
    assert_eq!(step(&mut model), [[2.0, 3.0], [30.0, 40.0]]);
    assert_eq!(values::<f32>(&gpu, &copy), [2.0, 3.0]);
    model.set_state(&gpu, "total", &start).unwrap();
    assert_eq!(step(&mut model), [[1.0, 2.0], [20.0, 30.0]]);
    assert_refused(model.state(&gpu, "sum"), InvalidArgument, r#"only ["total"]"#);
}

#[test]
fn running_statistics_and_a_generator_go_on_as_they_do_at_once() {
    let gpu = shared();
    let (_, x) = pair::<f32>(&gpu, &[4, 2, 8], ChannelsFirst, 0);
    let start =
        || (BatchNormWeights::<f32>::new(&gpu, 2).unwrap(), Generator::new(&gpu, 7).unwrap());
    let step = |x: &TensorRef<f32>, norm: &mut _, generator: &mut _| {
        let (y, _) = BatchNorm::new().train(&gpu, x, norm)?;
        Dropout::new(0.5).forward(&gpu, &y, generator).map(|(y, _)| y)
    };
    let (initial, seeded) = start();
    let model = gpu.compile(|trace| {
        let mut norm = BatchNormWeights::new(&gpu, 2)?;
        norm.running_mean = trace.state("mean", &initial.running_mean)?;
        norm.running_variance = trace.state("variance", &initial.running_variance)?;
        let x = trace.input("x", dims![4, 2, 8], ChannelsFirst)?;
        step(&x, &mut norm, &mut trace.generator("generator", &seeded)?)
    });
    let (mut model, (mut norm, mut generator), x) = (model.unwrap(), start(), AnyTensor::from(x));
    for _ in 0..2 {
        let expected = step(x.downcast_ref().unwrap(), &mut norm, &mut generator).unwrap();
        let outputs = model.run_mut(&gpu, [("x", &x)]).unwrap();
        assert_agrees(&gpu, outputs["output"].downcast_ref().unwrap(), &expected);
    }
    let mean = model.state(&gpu, "mean").unwrap();
    assert_agrees(&gpu, mean.downcast_ref().unwrap(), &norm.running_mean);
}

#[test]
fn all_shapes_share_one_copy_of_the_folded_weights() {
    let (_lease, gpu) = (shared(), open());
    let w = AnyArray::from(noise::<f32>(&[256, 512], 0)).convert(DataType::F32).unwrap();
    let mut net = Net::new();
    let x = net.input("x", DataType::F32, dims!["rows", 512], ChannelsFirst).unwrap();
    let w = net.constant(w);
    let w = net.apply(Scale::new(0.5), [("x", w)]).unwrap();
    let y = net.apply(Linear::new(), [("x", x), ("w", w)]).unwrap();
    net.output("y", y).unwrap();

    let (model, mut reports) = (net.compile(&gpu).unwrap(), Vec::new());
    let bytes = [3, 2, 1].map(|rows| {
        model
            .prepare(&gpu, [("x", &[rows, 512][..])], |done, all| reports.push((done, all)))
            .unwrap();
        gpu.release_memory().unwrap();
        gpu.allocated_bytes()
    });
    assert_eq!(reports, [(0, 1), (1, 1)].repeat(3));
    assert!(bytes[2] - bytes[0] < 256 * 512 * 4, "{bytes:?}");
    drop(model);
    assert_eq!(gpu.allocated_bytes(), 0);
}

#[test]
fn threads_share_a_model_and_each_shape_is_traced_once() {
    let (gpu, traces) = (shared(), AtomicUsize::new(0));
    let gpu = &*gpu;
    let model = gpu.compile_with(&CompileOptions::new().compile_ahead(false), |trace| {
        traces.fetch_add(1, Ordering::Relaxed);
        let x = trace.input::<f32>("x", dims!["length"], ChannelsFirst)?;
        gpu.scale(&x, x.dims()[0] as f64)
    });
    let model = model.unwrap();
    let check = |thread: usize, length: usize| {
        let x = gpu.upload([length], ChannelsFirst, &vec![thread as f32; length]).unwrap();
        let y = gpu.download(&model.run::<f32>(gpu, &x).unwrap()).unwrap();
        assert_eq!(y, vec![(thread * length) as f32; length]);
    };
    thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || (0..30).for_each(|round| check(thread, 100 * (1 + round % 3))));
        }
    });
    assert_eq!(traces.load(Ordering::Relaxed), 1 + 3);
}

#[test]
fn wrong_inputs_are_named_and_leave_the_model_working() {
    let gpu = shared();
    let zeros = |dims: &[usize]| gpu.zeros::<f32>(dims, ChannelsFirst).unwrap();
    for dims in [dims![2, 2], dims!["side", "side"]] {
        let model = gpu.compile(|trace| {
            gpu.scale(&trace.input::<f32>("x", dims.clone(), ChannelsFirst)?, 2.0)
        });
        let (model, x) = (model.unwrap(), AnyTensor::from(zeros(&[2, 2])));
        let named = |inputs: &[&str]| -> Result<BTreeMap<_, _>> {
            model.run_named(&gpu, inputs.iter().map(|&name| (name, &x)))
        };
        assert_refused(named(&[]), InvalidArgument, r#""x" is missing"#);
        assert_refused(named(&["x", "x"]), InvalidArgument, "twice");
        assert_refused(named(&["x", "y"]), InvalidArgument, r#"no input "y""#);
        assert_refused(
            model.run::<f32>(&gpu, &zeros(&[2, 3])),
            InvalidArgument,
            r#""x" is [2, 3]"#,
        );
        let half = gpu.zeros::<f16>([2, 2], ChannelsFirst).unwrap();
        assert_refused(model.run::<f32>(&gpu, &half), InvalidArgument, "is f16, but must be f32");
        assert_refused(model.run::<f16>(&gpu, &zeros(&[2, 2])), InvalidArgument, "is f32, not f16");
        let other = open();
        let foreign = other.zeros::<f32>([2, 2], ChannelsFirst).unwrap();
        assert_refused(model.run::<f32>(&gpu, &foreign), InvalidArgument, "another stream");
        assert_eq!(values::<f32>(&gpu, &named(&["x"]).unwrap()["output"]), [0.0; 4]);
    }
    let skipped = Net::new().compile_with(&gpu, &CompileOptions::new().skip("fusion"));
    assert_refused(skipped, InvalidArgument, r#"no pass "fusion""#);
}

#[test]
fn a_profile_has_each_step_with_its_kernel_and_floor() {
    let gpu = shared();
    let (_, w) = pair::<f16>(&gpu, &[64, 64], ChannelsFirst, 0);
    let model = gpu.compile(|trace| {
        let x = Linear::new().forward(
            &gpu,
            trace.input::<f16>("x", dims![8, 64], ChannelsFirst)?,
            &w,
        )?;
        Softmax::new(1).forward(&gpu, &x)
    });
    let steps = model.unwrap().profile(&gpu, [("x", &[8, 64][..])]).unwrap();
    let names: Vec<_> =
        steps.iter().map(|step| step.operation.split(" (").next().unwrap()).collect();
    assert_eq!(names, ["linear layer", "softmax"]);
    assert!(steps.iter().all(|step| step.time.is_some() && !step.kernel.is_empty()), "{steps:?}");
}
