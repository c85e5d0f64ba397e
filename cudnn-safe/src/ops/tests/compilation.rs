//! Compiles the kernels, which also checks each call's arguments against its kernel.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
    thread,
};

use super::{HOPPER, problems, samples, tensor};
use crate::{
    backend::Nvrtc,
    ir::{Arguments, DeviceProperties, KernelCall, Problem, Region, Step},
    ops::{activation::Activation, conv::Conv, convert::Convert, pool::Pool, softmax::Softmax},
    plan::noise,
    shape::{DataType, Layout},
};

/// The methods by which a struct is a kernel, the function of a map, or the lines of a reduction.
const ENTRY_POINTS: [&str; 3] = ["void run(", "APPLY {", " line("];

/// The other structs that a call can name.
const POLICIES: [&str; 4] = ["ArgMax", "Max", "Mean", "View"];

/// The files with these definitions are for some architectures only.
const LIMITED: [(&str, RangeInclusive<u32>); 10] = [
    ("struct AttendOnTensorCores", FROM_AMPERE_ON),
    ("struct Col2im", FROM_AMPERE_ON),
    ("struct DrawMask", FROM_AMPERE_ON),
    ("struct FilterGradient", 90..=90),
    ("struct ImplicitGemm", FROM_AMPERE_ON),
    ("struct Patches", FROM_AMPERE_ON),
    ("struct ThinConv", FROM_AMPERE_ON),
    ("struct WarpSums", FROM_AMPERE_ON),
    ("uint4 load_matrices", FROM_AMPERE_ON),
    ("void copy_chunk", FROM_AMPERE_ON),
];
const FROM_AMPERE_ON: RangeInclusive<u32> = 80..=u32::MAX;

/// Problems that reach every kernel of a convolutional network.
fn all_problems(data_type: DataType, layout: Layout) -> Vec<Problem> {
    let tensor = |dims: &[usize]| tensor(dims, layout, data_type).unwrap();
    let x = tensor(&[4, 8, 64, 64]);
    let stem = Conv::new().stride(2).padding(3).activation(Activation::Relu);
    let stem_inputs = [("x", &[1, 3, 16, 16][..]), ("w", &[8, 3, 7, 7]), ("bias", &[8])];
    let volume = [("x", tensor(&[1, 8, 40, 40, 40])), ("w", tensor(&[8, 8, 1, 1, 1]))];
    let mut all = vec![
        samples::problems_on(x),
        problems(stem, &stem_inputs.map(|(port, dims)| (port, tensor(dims))), &["x"]),
        problems(
            Conv::new(),
            &[("x", tensor(&[1, 64, 7, 7])), ("w", tensor(&[8, 64, 3, 3]))],
            &["w"],
        ),
        problems(Conv::new(), &volume, &["w"]),
        problems(Softmax::new(0), &[("x", tensor(&[1 << 20]))], &[]),
        problems(Softmax::log(0), &[("x", tensor(&[999]))], &[]),
    ];
    let small = [Pool::max(3).stride(2), Pool::global_max(), Pool::adaptive_average(7)];
    let large = [Pool::max(999).padding(499).stride(1), Pool::average(999).padding(499).stride(1)];
    let pools = small.into_iter().chain(large).chain([Pool::adaptive_max(999)]);
    all.extend(pools.map(|pool| problems(pool, &[("x", x)], &["x"])));
    all.into_iter().flat_map(Result::unwrap).collect()
}

/// The calls that the problems make, each once, by their source.
fn calls(problems: &[Problem], architecture: u32) -> BTreeMap<String, KernelCall> {
    let device = DeviceProperties { architecture, ..HOPPER };
    let recipes = problems.iter().flat_map(|problem| {
        let (recipes, fallback) = problem.recipes(device).unwrap();
        recipes.into_iter().chain(fallback)
    });
    let steps = recipes.chain(noise(&problems[0], device)).flat_map(|recipe| recipe.steps);
    let calls =
        steps.filter_map(|step| if let Step::Kernel(call) = step { Some(call) } else { None });
    calls.map(|call| (call.translation_unit(architecture), call)).collect()
}

/// The text of each `.cu` and `.cuh` file under `folder`.
fn sources(folder: &Path) -> Vec<String> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match path.extension().and_then(OsStr::to_str) {
        None => sources(&path),
        Some("cu" | "cuh") => vec![fs::read_to_string(path).unwrap()],
        Some(_) => Vec::new(),
    };
    paths.flat_map(read).collect()
}

/// The names of the structs in `source` that a call must name for their code to be compiled.
fn kernels(source: &str) -> impl Iterator<Item = &str> {
    source.split("\n};").filter_map(|definition| {
        let is_top_level =
            |line: &&str| line.starts_with("struct ") || line.starts_with("template ");
        let head = definition.lines().rfind(is_top_level)?;
        let name = head.split_once("struct ")?.1.split(' ').next()?;
        let body = &definition[definition.rfind(head)?..];
        let is_kernel = ENTRY_POINTS.iter().any(|method| body.contains(method));
        (is_kernel || POLICIES.contains(&name)).then_some(name)
    })
}

/// A call of each kernel in the crate's sources, and one that includes each file. They are in
/// `bf16` where they can be: that type's code depends most on the architecture.
fn one_of_each(architecture: u32) -> Vec<KernelCall> {
    // Before Ampere, a convolution in `bf16` has few forms.
    let [bf16, f16] =
        [DataType::Bf16, DataType::F16].map(|element| all_problems(element, Layout::ChannelsLast));
    let calls =
        [bf16, samples::of_each_folder(), f16].map(|problems| calls(&problems, architecture));
    let (mut chosen, mut missed) = (BTreeMap::<&String, &KernelCall>::new(), Vec::new());
    for source in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")) {
        let excludes = |(definition, range): &(&str, RangeInclusive<u32>)| {
            source.contains(definition) && !range.contains(&architecture)
        };
        if LIMITED.iter().any(excludes) {
            continue;
        }
        for name in kernels(&source).map(Some).chain([None]) {
            let suits = |&(unit, call): &(&String, &KernelCall)| {
                let is_named =
                    |name| call.to_string().split(['<', '>', ' ', ',']).any(|x| x == name);
                name.is_none_or(is_named) && unit.contains(&source)
            };
            let earlier = chosen.iter().map(|(&unit, &call)| (unit, call));
            match earlier.chain(calls.iter().flatten()).find(suits) {
                Some((unit, call)) => _ = chosen.insert(unit, call),
                None => missed.extend(name.or(source.lines().next()).map(String::from)),
            }
        }
    }
    assert!(missed.is_empty(), "for sm_{architecture}, nothing in `samples.rs` reaches {missed:?}");
    chosen.into_values().cloned().collect()
}

/// Each kernel once for a generation of GPUs, whose architectures take turns.
fn for_generation(architectures: &[u32]) -> Vec<(KernelCall, u32)> {
    one_of_each(architectures[0]).into_iter().zip(architectures.iter().copied().cycle()).collect()
}

fn assert_compile(nvrtc: &Nvrtc, calls: &[(KernelCall, u32)]) {
    let failure = |(call, architecture): &(KernelCall, u32)| {
        let error = nvrtc.compile(&call.translation_unit(*architecture), *architecture).err()?;
        Some(format!("{call} for sm_{architecture}: {error}"))
    };
    let failures: Vec<_> = thread::scope(|scope| {
        let parts = calls.chunks(calls.len().div_ceil(4).max(1));
        let threads: Vec<_> = parts
            .map(|part| scope.spawn(|| Vec::from_iter(part.iter().filter_map(failure))))
            .collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Compiles every kernel that the recipes of `problems` call on a GPU of `architecture`.
pub(in crate::ops) fn assert_kernels_compile(problems: &[Problem], architecture: u32) {
    let calls = calls(problems, architecture).into_values().map(|call| (call, architecture));
    assert_compile(installed(), &calls.collect::<Vec<_>>());
}

fn installed() -> &'static Nvrtc {
    Nvrtc::get(cudnn_sys::Library::load().unwrap()).unwrap()
}

#[test]
fn every_kernel_compiles_in_each_type_and_layout() {
    let (last, first) = (Layout::ChannelsLast, Layout::ChannelsFirst);
    let kinds = [(DataType::F32, first, 75), (DataType::F16, last, 90), (DataType::F64, last, 75)];
    let all = kinds.into_iter().flat_map(|(data_type, layout, architecture)| {
        calls(&all_problems(data_type, layout), architecture)
            .into_values()
            .map(move |call| (call, architecture))
    });
    assert_compile(installed(), &all.collect::<Vec<_>>());
}

#[test]
fn every_activation_compiles_and_so_does_a_conversion_to_and_from_every_type() {
    use Activation::*;
    use DataType::*;

    let x = |data_type| [("x", tensor(&[64], Layout::ChannelsFirst, data_type).unwrap())];
    let functions =
        [Relu, LeakyRelu(0.1), ClippedRelu(6.0), Elu(1.0), Gelu, Silu, Sigmoid, Tanh, Softplus];
    let mut all = Vec::from(functions.map(|function| problems(function, &x(F16), &["x"])));
    for (from, to) in
        [U8, I8, I32, I64, Bool].into_iter().flat_map(|t| [(t, Bf16), (F64, t), (I64, t)])
    {
        all.push(problems(Convert::new(to, Layout::ChannelsFirst), &x(from), &[]));
    }
    let all: Vec<_> = all.into_iter().flat_map(Result::unwrap).collect();
    assert_compile(
        installed(),
        &Vec::from_iter(calls(&all, 90).into_values().map(|call| (call, 90))),
    );
}

#[test]
fn a_kernel_does_not_compile_with_arguments_of_other_names_types_or_number() {
    let x = tensor(&[64], Layout::ChannelsFirst, DataType::F32).unwrap();
    let problem = problems(Activation::Relu, &[("x", x)], &[]).unwrap().remove(0);
    let Step::Kernel(call) = noise(&problem, HOPPER).unwrap().steps.remove(0) else { panic!() };
    let x = problem.context(HOPPER).operands().next().unwrap().1;
    let compile = |arguments| {
        installed().compile(&KernelCall { arguments, ..call.clone() }.translation_unit(90), 90)
    };
    let count = || Arguments::new().size("count", 64);
    compile(count().output("function.x", x)).unwrap();
    for (arguments, reason) in [
        (count().output("function.y", x), "has no member"),
        (count().input("function.x", x), "function.x is not of type const f32*"),
        (
            count().output("function.x", Region { data_type: DataType::F16, ..x }),
            "is not of type f16*",
        ),
        (Arguments::new().real("count", 64.0).output("function.x", x), "count is not of type f64"),
        (Arguments::new().output("function.x", x).size("count", 64), "is not at offset"),
        (count(), "a field has no argument"),
    ] {
        let error = compile(arguments).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn every_kernel_compiles_for_turing_to_blackwell() {
    let generations = [&[75][..], &[80, 86, 89], &[90], &[100, 120]];
    assert_compile(installed(), &generations.map(for_generation).concat());
}

/// CUDA 13 dropped these.
#[cfg(feature = "old-nvrtc")]
#[test]
#[allow(unsafe_code)]
fn every_kernel_compiles_for_maxwell_to_volta() {
    let path = std::env::var_os("OLD_NVRTC").expect("OLD_NVRTC names the NVRTC of CUDA 12");
    // SAFETY: whoever runs the test has named an NVRTC.
    let nvrtc = unsafe { Nvrtc::load(path.as_ref()) }.unwrap();
    assert_compile(&nvrtc, &[&[50, 52][..], &[60, 61], &[70]].map(for_generation).concat());
}
