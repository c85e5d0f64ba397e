//! What the handles of one GPU share, and that a thread's slow work stops no other.

use std::{
    sync::{
        Arc, Barrier, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::Duration,
};

use cudnn_safe::{
    Activation, AnyTensor, Binary, CompileOptions, Conv, Cudnn,
    ErrorKind::{InvalidArgument, Recording},
    Layout::{ChannelsFirst, ChannelsLast},
    Linear, Model, Options, Pool, Reduce, Result, SharedTensor, Tensor, TensorRef, Unary, dims,
    f16,
    reference::{self, Array},
    testing::with_own_plans,
};
use tempfile::TempDir;

use crate::fixture::{
    assert_close, assert_refused, exclusive, observe, occupy, open, pair, shared,
};

/// Far longer than any warm call takes. Only a call that is blocked meets it.
const PATIENCE: Duration = Duration::from_secs(30);

struct Classifier {
    filter: SharedTensor<f32>,
    head: SharedTensor<f32>,
}

impl Classifier {
    fn new(gpu: &Cudnn) -> Self {
        let weight = |dims, seed| gpu.share(pair::<f32>(gpu, dims, ChannelsLast, seed).1).unwrap();
        Self { filter: weight(&[8, 3, 3, 3], 1), head: weight(&[5, 8], 2) }
    }

    fn forward(&self, gpu: &Cudnn, x: &TensorRef<f32>) -> Result<Tensor<f32>> {
        let hidden = Conv::new().padding(1).forward(gpu, x, &self.filter)?;
        let pooled =
            Pool::global_average().forward(gpu, &Activation::Relu.forward(gpu, &hidden)?)?;
        Linear::new().forward(gpu, pooled.reshape(gpu, [x.dims()[0], 8])?, &self.head)
    }
}

/// A model of `x` times its length, which tells `traced` of each length that it is traced for.
fn scaler<'a>(gpu: &'a Cudnn, traced: impl Fn(usize) + Send + 'a) -> Model<'a> {
    let model = gpu.compile(move |trace| {
        let x = trace.input::<f32>("x", dims!["length"], ChannelsFirst)?;
        traced(x.dims()[0]);
        gpu.scale(&x, x.dims()[0] as f64)
    });
    model.unwrap()
}

#[track_caller]
fn assert_scales(model: &Model, gpu: &Cudnn, length: usize) {
    let x = gpu.upload([length], ChannelsFirst, &vec![2.0_f32; length]).unwrap();
    let y = gpu.download(&model.run::<f32>(gpu, &x).unwrap()).unwrap();
    assert_eq!(y, vec![2.0 * length as f32; length]);
}

/// The messages that `work` logs.
fn logged(work: impl FnOnce()) -> Vec<String> {
    let (sender, messages) = mpsc::channel();
    observe(move |message| sender.send(message.to_owned()).unwrap(), work);
    messages.try_iter().collect()
}

fn count(messages: &[String], start: &str) -> usize {
    messages.iter().filter(|message| message.starts_with(start)).count()
}

/// Runs `slow`, and while that is within the function that it is given, `warm` in another thread.
fn assert_does_not_block(slow: impl FnOnce(Box<dyn Fn() + Send + Sync>), warm: impl Fn() + Send) {
    let ((paused, pauses), (resume, resumes)) = (mpsc::channel(), mpsc::channel());
    let resumes = Mutex::new(resumes);
    let rounds = thread::scope(|scope| {
        let round = move |()| {
            warm();
            resume.send(())
        };
        let other = scope.spawn(|| pauses.into_iter().flat_map(round).count());
        slow(Box::new(move || {
            paused.send(()).unwrap();
            resumes.lock().unwrap().recv_timeout(PATIENCE).expect("the warm call is blocked");
        }));
        other.join().unwrap()
    });
    assert!(rounds > 0, "the slow work never paused");
}

#[test]
fn one_model_serves_threads_on_their_own_handles_and_traces_each_shape_once() {
    let (gpu, traces) = (shared(), AtomicUsize::new(0));
    let (gpu, network) = (&*gpu, Classifier::new(&gpu));
    let model = gpu.compile_with(&CompileOptions::new().compile_ahead(false), |trace| {
        traces.fetch_add(1, Relaxed);
        network.forward(gpu, &trace.input("x", dims!["batch", 3, "side", "side"], ChannelsLast)?)
    });
    let model = model.unwrap();
    let serve = |seed: u64| {
        let gpu = open();
        for round in seed..seed + 12 {
            let size = 1 + round as usize % 4;
            let (_, x) = pair::<f32>(&gpu, &[size, 3, 2 + size, 2 + size], ChannelsLast, round);
            let expected = Array::download(&gpu, &network.forward(&gpu, &x).unwrap()).unwrap();
            assert_close(&gpu, &model.run::<f32>(&gpu, &x).unwrap(), &expected);
        }
    };
    thread::scope(|scope| (0..6).for_each(|seed| drop(scope.spawn(move || serve(seed)))));
    assert_eq!(traces.load(Relaxed), 1 + 4);
}

#[test]
fn another_handle_adds_no_weights_and_its_memory_goes_with_it_or_with_the_model() {
    let (gpu, bytes) = (shared(), 512 * 512 * 4);
    let (_, w) = pair::<f32>(&gpu, &[512, 512], ChannelsFirst, 1);
    let gpu = &*gpu;
    let model = gpu.compile(move |trace| {
        Binary::Mul
            .forward(gpu, &trace.input::<f32>("x", dims![1, 512], ChannelsFirst)?, &w)
            .and_then(|products| Reduce::sum().over(&[1]).forward(gpu, &products))
    });
    let (model, others) = (model.unwrap(), [open(), open()]);
    for other in &others {
        model.prepare(other, [("x", &[1, 512][..])], |_, _| ()).unwrap();
        assert!(other.allocated_bytes() < bytes / 2, "{}", other.allocated_bytes());
    }
    assert!((bytes..bytes * 3 / 2).contains(&gpu.allocated_bytes()), "{}", gpu.allocated_bytes());
    let [first, second] = others;
    let stream = Arc::downgrade(first.stream());
    drop(first);
    assert_eq!(stream.strong_count(), 0, "the model keeps a dropped handle's stream");
    drop(model);
    assert_eq!([gpu, &second].map(Cudnn::allocated_bytes), [0, 0]);
}

#[test]
fn growing_shapes_share_their_working_memory_and_their_kernels_and_keep_their_graphs() {
    let gpu = exclusive();
    let model = scaler(&gpu, |_| ());
    assert_scales(&model, &gpu, 999);
    let lengths = (1000..4000).step_by(100);
    let twice = lengths.clone().chain(lengths);
    let messages = logged(|| twice.for_each(|length| assert_scales(&model, &gpu, length)));
    assert_eq!(["loading the kernel", "capturing"].map(|start| count(&messages, start)), [0, 30]);
    // A run takes an input and an output, and arenas that double take under four times the last.
    assert!(gpu.allocated_bytes() < 4 * 2 * 4000 * 4, "{}", gpu.allocated_bytes());
}

#[test]
fn the_first_shape_compiles_the_kernels_of_the_others_and_the_plan_cache_remembers_that() {
    let (lease, folder) = (exclusive(), TempDir::new().unwrap());
    let gpu = &lease.with_options(Options::new().plan_cache(folder.path().join("plans")));
    let [stem, depthwise, wide] = [[16, 3, 3, 3], [16, 1, 3, 3], [64, 16, 3, 3]]
        .map(|dims| gpu.scale(&pair::<f16>(gpu, &dims, ChannelsLast, 1).1, 0.25).unwrap());
    let forward = |x: &TensorRef<f16>| {
        let conv = Conv::new().padding(1).activation(Activation::Silu);
        let x = conv.stride(2).forward(gpu, x, &stem)?;
        let x = conv.groups(16).forward(gpu, &x, &depthwise)?;
        Pool::global_average().forward(gpu, &conv.forward(gpu, &x, &wide)?)
    };
    let compile = |options: CompileOptions| {
        let model = gpu.compile_with(&options, |trace| {
            forward(&trace.input("x", dims!["batch", 3, "height", "width"], ChannelsLast)?)
        });
        model.unwrap()
    };
    let inputs = [[1, 3, 32, 32], [1, 3, 75, 131], [5, 3, 48, 20], [2, 3, 400, 360], [1, 3, 9, 9]];
    let [first, others @ ..] = &inputs.map(|dims| pair::<f16>(gpu, &dims, ChannelsLast, 2).1);

    let (lazy, model) =
        (compile(CompileOptions::new().compile_ahead(false)), compile(CompileOptions::new()));
    assert_eq!(count(&logged(|| drop(lazy.run::<f16>(gpu, first).unwrap())), "finding"), 0);
    assert_ne!(count(&logged(|| drop(model.run::<f16>(gpu, first).unwrap())), "compiling"), 0);
    let mut outputs = Vec::new();
    let run_others = || outputs.extend(others.iter().map(|x| model.run::<f16>(gpu, x).unwrap()));
    assert_eq!(count(&logged(run_others), "loading the kernel"), 0);
    for (x, y) in others.iter().zip(&outputs) {
        assert_close(gpu, y, &Array::download(gpu, &forward(x).unwrap()).unwrap());
    }
    let again = compile(CompileOptions::new());
    assert_eq!(count(&logged(|| drop(again.run::<f16>(gpu, first).unwrap())), "finding"), 0);
}

#[test]
fn a_function_may_fail_or_panic_at_the_sizes_that_are_only_sampled() {
    let lease = shared();
    let (gpu, seen) = (&lease.with_options(Options::new().no_plan_cache()), Mutex::new(Vec::new()));
    let model = gpu.compile(|trace| {
        let x = trace.input::<f32>("x", dims!["length"], ChannelsFirst)?;
        seen.lock().unwrap().push(x.dims()[0]);
        assert_ne!(x.dims(), [2], "a deliberate panic");
        gpu.scale(&x.narrow(0, 0..3)?, 2.0)
    });
    let (model, x) =
        (model.unwrap(), gpu.upload([4], ChannelsFirst, &[1.0_f32, 2.0, 3.0, 4.0]).unwrap());
    assert_eq!(gpu.download(&model.run::<f32>(gpu, &x).unwrap()).unwrap(), [2.0, 4.0, 6.0]);
    assert!([1, 2].iter().all(|length| seen.lock().unwrap().contains(length)), "{seen:?}");
    let y = model.run::<f32>(gpu, &x.narrow(0, 1..4).unwrap()).unwrap();
    assert_eq!(gpu.download(&y).unwrap(), [4.0, 6.0, 8.0]);
}

#[test]
fn a_warm_run_goes_on_while_another_shape_is_traced_and_planned() {
    let (lease, while_tracing) = (shared(), Mutex::new(None::<Arc<dyn Fn() + Send + Sync>>));
    let gpu = &*lease;
    let model = scaler(gpu, |_| while_tracing.lock().unwrap().iter().for_each(|pause| pause()));
    assert_scales(&model, gpu, 10);
    let slow = |pause: Box<dyn Fn() + Send + Sync>| {
        let pause = Arc::from(pause);
        *while_tracing.lock().unwrap() = Some(Arc::clone(&pause));
        model.prepare(gpu, [("x", &[20][..])], |_, _| pause()).unwrap();
        *while_tracing.lock().unwrap() = None;
    };
    assert_does_not_block(slow, || assert_scales(&model, gpu, 10));
}

#[test]
fn a_warm_call_goes_on_while_its_handle_plans_and_loads_a_kernel() {
    let lease = exclusive();
    let (gpu, (x, on_gpu)) = (&*lease, pair::<f32>(&lease, &[7], ChannelsFirst, 1));
    let warm = || assert_close(gpu, &gpu.scale(&on_gpu, 2.0).unwrap(), &reference::scale(&x, 2.0));
    warm();
    let slow = |pause: Box<dyn Fn() + Send + Sync>| {
        let hook = move |message: &str| {
            if message.starts_with("loading the kernel") || message.contains("runs as") {
                pause();
            }
        };
        observe(hook, || drop(Unary::Sin.forward(gpu, &on_gpu).unwrap()));
    };
    assert_does_not_block(slow, warm);
}

#[test]
fn handles_that_need_one_plan_at_once_build_it_and_its_kernel_once() {
    let gpu = exclusive();
    let x = gpu.share(gpu.zeros::<f64>([13], ChannelsFirst).unwrap()).unwrap();
    let start = Barrier::new(4);
    let call = |gpu: &Cudnn| {
        assert_eq!(gpu.download(&Unary::Cos.forward(gpu, &x).unwrap()).unwrap(), [1.0; 13]);
    };
    let at_once = || {
        let gpu = open();
        start.wait();
        call(&gpu);
    };
    let messages = logged(|| {
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(at_once))));
        // The kernel is not loaded again for another plan.
        call(&with_own_plans(&gpu));
    });
    let containing = |words| messages.iter().filter(|message| message.contains(words)).count();
    assert_eq!(["loading the kernel", "runs as"].map(containing), [1, 2]);
}

#[test]
fn a_shared_tensor_is_read_after_its_last_write_and_freed_after_its_last_read() {
    let (writer, reader) = (shared(), open());
    // The first round loads the kernels, which would wait for the GPU.
    for value in [1.0, 2.0] {
        let mut x = writer.zeros::<f32>([1000], ChannelsFirst).unwrap();
        occupy(&writer);
        writer.fill(&mut x, value).unwrap();
        let x = writer.share(x).unwrap();
        let early = reader.scale(&x, 2.0).unwrap();
        occupy(&reader);
        let late = reader.scale(&x, 2.0).unwrap();
        drop(x);
        let _overwrites = [(); 4].map(|()| writer.zeros::<f32>([1000], ChannelsFirst).unwrap());
        for y in [early, late] {
            assert_eq!(reader.download(&y).unwrap(), [2.0 * value as f32; 1000]);
        }
    }
}

#[test]
fn a_shared_tensor_outlives_its_handle_in_a_graph_and_never_becomes_writable() {
    let (gpu, other) = (shared(), open());
    let mut original = other.upload([2], ChannelsFirst, &[1.0_f32, 2.0]).unwrap();
    assert_refused(gpu.scale(&original, 2.0), InvalidArgument, "`Cudnn::share`");
    assert_refused(other.record(|| other.share(&original)), Recording, "sharing");
    let x = other.share(&original).unwrap();
    other.fill(&mut original, 0.0).unwrap();
    let (graph, y) = gpu.record(|| gpu.scale(&*x.narrow(0, 1..2)?, 2.0)).unwrap();
    assert!(AnyTensor::from(x).downcast::<f32>().is_err());
    drop((original, other));
    graph.replay().unwrap();
    assert_eq!(gpu.download(&y).unwrap(), [4.0]);
}

#[test]
fn a_model_with_state_names_the_handle_that_it_needs() {
    let (lease, other) = (shared(), open());
    let start = lease.zeros::<f32>([2], ChannelsFirst).unwrap();
    let model = lease.compile(|trace| trace.state("total", &start)).unwrap();
    let none: [(_, &AnyTensor); 0] = [];
    assert_refused(model.run_named(&other, none), InvalidArgument, "that compiled it");
    assert_refused(model.state(&other, "total"), InvalidArgument, "that compiled it");
    assert!(model.run_named(&lease, none).is_ok());
}

#[test]
fn unsanitized_a_hundred_handles_run_one_model() {
    let gpu = exclusive();
    let (model, handles) = (scaler(&gpu, |_| ()), Vec::from_iter((0..100).map(|_| open())));
    for (index, handle) in handles.iter().enumerate() {
        assert_scales(&model, handle, 1 + index % 3);
    }
}

#[test]
fn unsanitized_what_one_handle_frees_serves_another_and_goes_back_with_the_last() {
    let gpu = exclusive();
    let free = || gpu.stream().context().mem_get_info().unwrap().0;
    let (before, handles) = (free(), [open(), open(), open()]);
    for handle in &handles {
        handle.zeros::<u8>([before / 8 / 1024, 1024], ChannelsFirst).unwrap();
        handle.synchronize().unwrap();
    }
    assert!(free() > before / 16 * 13, "{} of {before} bytes are free", free());
    drop(handles);
    assert!(free() > before / 16 * 15, "{} of {before} bytes are free", free());
}
