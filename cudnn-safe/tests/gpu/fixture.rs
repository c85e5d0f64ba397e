//! A handle, seeded data, and the checks that all the tests make.

use std::{
    any::type_name,
    collections::BTreeMap,
    ffi::c_void,
    fmt::Debug,
    ops::Deref,
    panic::{self, AssertUnwindSafe},
    sync::{LazyLock, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard, mpsc},
    time::Duration,
};

use cudnn_safe::{
    Activation, AnyArray, Cudnn, Element, ErrorKind, Layout, Result, Tensor, TensorRef,
    cudarc::{
        driver::{CudaFunction, result},
        nvrtc::Ptx,
    },
    net::AnyOperation,
    reference::Array,
    testing::TestNet,
};

pub(crate) const LAYOUTS: [Layout; 2] = [Layout::ChannelsFirst, Layout::ChannelsLast];

/// Most tests share the GPU. Those that measure or exhaust it, or that capture, have it alone.
static GPU: RwLock<()> = RwLock::new(());

pub(crate) struct Lease<G> {
    gpu: Cudnn,
    _guard: G,
}

impl<G> Deref for Lease<G> {
    type Target = Cudnn;

    fn deref(&self) -> &Cudnn {
        &self.gpu
    }
}

pub(crate) fn shared() -> Lease<RwLockReadGuard<'static, ()>> {
    let guard = GPU.read().unwrap_or_else(|poisoned| poisoned.into_inner());
    Lease { gpu: open(), _guard: guard }
}

pub(crate) fn exclusive() -> Lease<RwLockWriteGuard<'static, ()>> {
    let guard = GPU.write().unwrap_or_else(|poisoned| poisoned.into_inner());
    Lease { gpu: open(), _guard: guard }
}

pub(crate) fn open() -> Cudnn {
    static LOGGER: LazyLock<Logger> =
        LazyLock::new(|| Logger(env_logger::builder().is_test(true).build()));
    if log::set_logger(&*LOGGER).is_ok() {
        log::set_max_level(LOGGER.0.filter().max(log::LevelFilter::Warn));
    }
    Cudnn::new(0).unwrap()
}

static WARNINGS: Mutex<Vec<String>> = Mutex::new(Vec::new());

type Hook = Box<dyn Fn(&str) + Send + Sync>;

static HOOK: RwLock<Option<Hook>> = RwLock::new(None);

/// Keeps the warnings, and prints what `RUST_LOG` asks for.
struct Logger(env_logger::Logger);

impl log::Log for Logger {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        if record.level() == log::Level::Warn {
            WARNINGS.lock().unwrap().push(record.args().to_string());
        }
        HOOK.read().unwrap().iter().for_each(|hook| hook(&record.args().to_string()));
        self.0.log(record);
    }

    fn flush(&self) {}
}

/// The warnings that `work` logs. The caller has the GPU [to itself](exclusive).
pub(crate) fn warnings(work: impl FnOnce()) -> Vec<String> {
    WARNINGS.lock().unwrap().clear();
    work();
    std::mem::take(&mut WARNINGS.lock().unwrap())
}

/// Gives `hook` each message that `work` logs down to the level `debug`, in the thread that logs it.
/// The caller has the GPU [to itself](exclusive).
pub(crate) fn observe(hook: impl Fn(&str) + Send + Sync + 'static, work: impl FnOnce()) {
    let level = log::max_level();
    log::set_max_level(level.max(log::LevelFilter::Debug));
    *HOOK.write().unwrap() = Some(Box::new(hook));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    *HOOK.write().unwrap() = None;
    log::set_max_level(level);
    outcome.unwrap_or_else(|failure| panic::resume_unwind(failure));
}

/// Values in (−1, 1) that `T` holds exactly.
pub(crate) fn noise<T: Element>(dims: &[usize], seed: u64) -> Array {
    let mut state = seed;
    let mut next = || {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        T::from_f64((state >> 40) as f64 / f64::from(1 << 23) - 1.0)
    };
    let values: Vec<T> = (0..dims.iter().product()).map(|_| next()).collect();
    Array::new(dims, Layout::ChannelsFirst, &values).unwrap()
}

/// Noise on both the host and the GPU.
pub(crate) fn pair<T: Element>(
    gpu: &Cudnn,
    dims: &[usize],
    layout: Layout,
    seed: u64,
) -> (Array, Tensor<T>) {
    let host = noise::<T>(dims, seed);
    let device = host.upload(gpu, layout).unwrap();
    (host, device)
}

/// An input of [`reference`]: an [`Array`], which stays in `f64`, or an [`AnyArray`] of integers.
pub(crate) trait Host {
    fn any(&self) -> AnyArray;
}

impl Host for Array {
    fn any(&self) -> AnyArray {
        self.clone().into()
    }
}

impl Host for AnyArray {
    fn any(&self) -> AnyArray {
        self.clone()
    }
}

/// The outputs of one node on the CPU reference, by port: `reference(op, &[("x", &x)])["y"]`.
#[track_caller]
pub(crate) fn reference(
    operation: impl Into<AnyOperation>,
    inputs: &[(&str, &dyn Host)],
) -> BTreeMap<String, Array> {
    interpret(operation.into(), inputs, None).unwrap()
}

/// As [`reference`], and the gradient `d<port>` of each input in `ports`, where the first output
/// has the gradient `dy`.
#[track_caller]
pub(crate) fn reference_gradients(
    operation: impl Into<AnyOperation>,
    inputs: &[(&str, &dyn Host)],
    dy: &Array,
    ports: &[&str],
) -> BTreeMap<String, Array> {
    interpret(operation.into(), inputs, Some((dy, ports))).unwrap()
}

fn interpret(
    operation: AnyOperation,
    inputs: &[(&str, &dyn Host)],
    backward: Option<(&Array, &[&str])>,
) -> Result<BTreeMap<String, Array>> {
    let mut net = TestNet::default();
    let mut arrays: Vec<_> = inputs.iter().map(|(_, array)| array.any()).collect();
    for ((port, _), array) in inputs.iter().zip(&arrays) {
        net.input(port, array.data_type(), array.dims(), Layout::ChannelsFirst)?;
    }
    net.node(operation)?;
    let mut names: Vec<String> = net.outputs().map(String::from).collect();
    if let Some((dy, ports)) = backward {
        net.seed(&names[0], Layout::ChannelsFirst)?;
        arrays.push(dy.any());
        names.extend(ports.iter().map(|port| format!("d{port}")));
    }
    net.finish(&names)?;
    Ok(names.into_iter().zip(net.interpret(&arrays)?.iter().map(Array::from)).collect())
}

/// Keeps the stream busy for some milliseconds, so that what is queued next is still in flight.
pub(crate) fn occupy(gpu: &Cudnn) {
    let mut ballast = gpu.zeros::<f32>([1 << 25], Layout::ChannelsFirst).unwrap();
    for _ in 0..40 {
        Activation::Tanh.forward_in_place(gpu, &mut ballast).unwrap();
    }
}

/// Holds up a stream until the test lets go, or has plainly been waiting for it.
pub(crate) struct Hold(mpsc::Sender<()>);

impl Hold {
    pub(crate) fn new(gpu: &Cudnn) -> Self {
        unsafe extern "C" fn hold(releases: *mut c_void) {
            // SAFETY: this is the box from below, and the driver calls this function once.
            let releases = unsafe { Box::from_raw(releases.cast::<mpsc::Receiver<()>>()) };
            let _ = releases.recv_timeout(Duration::from_secs(5));
        }
        let (sender, releases) = mpsc::channel::<()>();
        let (stream, releases) = (gpu.stream().cu_stream(), Box::into_raw(Box::new(releases)));
        // SAFETY: the function takes this argument, and calls nothing of CUDA's.
        unsafe { result::stream::launch_host_function(stream, hold, releases.cast()) }.unwrap();
        Self(sender)
    }

    /// Returns whether the stream was still held.
    pub(crate) fn release(self) -> bool {
        self.0.send(()).is_ok()
    }
}

/// Collects mismatches, so that one run shows them all. It fails the test when it is dropped.
#[derive(Default)]
pub(crate) struct Checks(Vec<String>);

impl Checks {
    pub(crate) fn close<T: Element>(
        &mut self,
        gpu: &Cudnn,
        case: impl Debug,
        actual: Result<Tensor<T>>,
        expected: &Array,
    ) {
        let error = actual
            .and_then(|actual| Array::download(gpu, &actual))
            .map(|actual| actual.error(expected));
        if !error.as_ref().is_ok_and(|&error| error <= tolerance::<T>()) {
            self.0.push(format!("{} {case:?}: {error:?}", type_name::<T>()));
        }
    }
}

impl Drop for Checks {
    fn drop(&mut self) {
        assert!(self.0.is_empty() || std::thread::panicking(), "{}", self.0.join("\n"));
    }
}

#[track_caller]
pub(crate) fn assert_close<T: Element>(gpu: &Cudnn, actual: &TensorRef<T>, expected: &Array) {
    let error = Array::download(gpu, actual).unwrap().error(expected);
    assert!(error <= tolerance::<T>(), "the error is {error}");
}

/// Eight units in the last place of a half type, and a few hundred for the others' longer sums.
fn tolerance<T: Element>() -> f64 {
    let holds = |step: f64| T::from_f64(1.0 + step).to_f64() > 1.0;
    let unit = (1..53).map(|bits| 0.5_f64.powi(bits)).take_while(|&step| holds(step * 0.99)).last();
    unit.unwrap() * if size_of::<T>() == 2 { 8.0 } else { 400.0 }
}

#[track_caller]
pub(crate) fn assert_refused<T: Debug>(outcome: Result<T>, kind: ErrorKind, says: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(says), "{error}");
}

/// `add(float* to, float term)`, in which each thread adds to `*to` atomically.
pub(crate) fn adding_kernel(gpu: &Cudnn) -> CudaFunction {
    const ADD: &str = ".version 7.0\n.target sm_50\n.address_size 64\n\
        .visible .entry add(.param .u64 to, .param .f32 term) {\n\
            .reg .u64 at; .reg .f32 value;\n\
            ld.param.u64 at, [to]; ld.param.f32 value, [term];\n\
            red.global.add.f32 [at], value; ret;\n}";
    let module = gpu.stream().context().load_module(Ptx::from_src(ADD)).unwrap();
    module.load_function("add").unwrap()
}
