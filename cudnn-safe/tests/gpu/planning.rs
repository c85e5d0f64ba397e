//! Options, tuning and the plan cache.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use cudnn_safe::{
    Activation, Conv, Cudnn, Element, ErrorKind,
    Layout::{self, ChannelsFirst, ChannelsLast},
    Options, Pool, Softmax, TensorDesc, bf16, f16,
    reference::{self, Array},
    testing,
};
use tempfile::TempDir;

use crate::{
    fixture::{Checks, LAYOUTS, assert_close, assert_refused, exclusive, pair, shared, warnings},
    operations::check_pool,
};

const BUDGET: Duration = Duration::from_millis(200);

fn tuned() -> Options {
    Options::new().tune(BUDGET).no_plan_cache()
}

/// Runs a network's first layer, checks it, and returns its plan.
fn stem<T: Element>(gpu: &Cudnn, layout: Layout) -> String {
    let conv = Conv::new().stride(2).padding(3).activation(Activation::Relu);
    let ((x, dx), (w, dw)) =
        (pair::<T>(gpu, &[2, 3, 40, 38], layout, 1), pair::<T>(gpu, &[16, 3, 7, 7], layout, 2));
    let (b, db) = pair::<T>(gpu, &[16], layout, 3);
    let plan = conv.bias(&db).plan(gpu, dx.desc(), dw.desc()).unwrap();
    let mut y = gpu.zeros(plan.output().dims(), layout).unwrap();
    plan.run_fused(&dx, &dw, Some(&db), None, &mut y).unwrap();
    assert_close(gpu, &y, &reference::conv(conv, &x, &w, Some(&b), None).unwrap());
    format!("{plan:?}")
}

#[test]
fn tuned_plans_are_right_and_keep_f32_exact() {
    let (gpu, mut checks) = (shared(), Checks::default());
    let gpu = gpu.with_options(tuned());
    for layout in LAYOUTS {
        stem::<f16>(&gpu, layout);
        assert!(!stem::<f32>(&gpu, layout).contains("TensorCore"));
        check_pool::<f16>(&gpu, Pool::average(3).stride(2), &[2, 8, 9, 10], layout, &mut checks);
    }
}

/// The budget reaches the engines that cuDNN compiles.
#[test]
fn a_thoroughly_tuned_dense_layer_with_channels_first_is_right() {
    let (gpu, conv) = (shared(), Conv::new().activation(Activation::Relu));
    let gpu = gpu.with_options(tuned().tune(Duration::from_secs(30)));
    let [(x, dx), (w, dw), (b, db)] = [&[100, 64, 1, 1][..], &[64, 64, 1, 1], &[64]]
        .map(|dims| pair::<bf16>(&gpu, dims, ChannelsFirst, dims.len() as u64));
    let y = conv.bias(&db).forward(&gpu, &dx, &dw).unwrap();
    assert_close(&gpu, &y, &reference::conv(conv, &x, &w, Some(&b), None).unwrap());
}

#[test]
fn the_tuner_drops_a_candidate_that_is_fastest_because_it_is_wrong() {
    let (lease, conv) = (exclusive(), Conv::new());
    let gpu = lease.with_options(tuned().tune(Duration::from_secs(2)));
    let ((x, dx), (w, dw)) = (
        pair::<f32>(&gpu, &[2, 64, 16, 16], ChannelsFirst, 1),
        pair::<f32>(&gpu, &[16, 64, 5, 5], ChannelsFirst, 2),
    );
    conv.forward(&gpu, &dx, &dw).unwrap();
    let logged = warnings(|| testing::tune_with_decoy(&gpu).unwrap());
    assert!(
        matches!(&logged[..], [only] if only.contains("Assign<") && only.contains("disagrees")),
        "{logged:?}"
    );
    assert_close(
        &gpu,
        &conv.forward(&gpu, &dx, &dw).unwrap(),
        &reference::conv(conv, &x, &w, None, None).unwrap(),
    );
}

#[test]
fn a_tuned_maximum_keeps_minus_infinity() {
    let gpu = shared();
    let gpu = gpu.with_options(tuned());
    let x = gpu.upload([1, 1, 2, 2], ChannelsFirst, &[f16::NEG_INFINITY; 4]).unwrap();
    let y = Pool::max(2).forward(&gpu, &x).unwrap();
    assert_eq!(gpu.download(&y).unwrap(), [f16::NEG_INFINITY]);
}

#[test]
fn cudnn_pools_bf16_rightly_on_request() {
    let gpu = shared();
    let gpu = gpu.with_options(Options::new().require_cudnn(true));
    let (x, dx) = pair::<bf16>(&gpu, &[2, 8, 10, 5], ChannelsLast, 1);
    for pool in [Pool::max(2), Pool::average(2).ceil_mode(true).count_padding(false)] {
        assert_close(&gpu, &pool.forward(&gpu, &dx).unwrap(), &reference::pool(pool, &x).unwrap());
    }
}

#[test]
fn tuning_leaves_the_callers_output_alone() {
    let gpu = shared();
    let gpu = gpu.with_options(tuned());
    let ((_, x), (_, w)) = (
        pair::<f16>(&gpu, &[1, 8, 6, 6], ChannelsLast, 1),
        pair::<f16>(&gpu, &[8, 8, 1, 1], ChannelsLast, 2),
    );
    let (before, mut y) = pair::<f16>(&gpu, x.dims(), ChannelsLast, 3);
    // A recording tunes, but does not run.
    gpu.record(|| Conv::new().forward_into(&gpu, &x, &w, &mut y)).unwrap();
    assert_eq!(Array::download(&gpu, &y).unwrap().values(), before.values());
}

#[test]
fn a_deterministic_filter_gradient_repeats_bit_for_bit() {
    let gpu = shared();
    let gpu = gpu.with_options(tuned().deterministic(true));
    let ((_, x), (_, dy)) = (
        pair::<f32>(&gpu, &[16, 8, 34, 34], ChannelsFirst, 1),
        pair::<f32>(&gpu, &[16, 8, 32, 32], ChannelsFirst, 2),
    );
    let w = TensorDesc::new([8, 8, 3, 3], ChannelsFirst).unwrap();
    let run = || gpu.download(&Conv::new().backward_filter(&gpu, &x, w, &dy).unwrap()).unwrap();
    let first = run();
    assert!((0..10).all(|_| run() == first));
}

/// cuDNN ranks an engine first for each of these that keeps partial sums in the half type.
#[test]
fn a_long_sum_in_a_half_type_is_rounded_only_once() {
    fn filter_error<T: Element>(gpu: &Cudnn, x: &[usize], w: &[usize], layout: Layout) -> f64 {
        let conv = Conv::new().padding_same().groups(x[1] / w[1]);
        let ((x, dx), dw) = (pair::<T>(gpu, x, layout, 1), TensorDesc::new(w, layout).unwrap());
        let (g, dg) = pair::<T>(gpu, conv.output(dx.desc(), dw).unwrap().dims(), layout, 2);
        let actual = Array::download(gpu, &conv.backward_filter(gpu, &dx, dw, &dg).unwrap());
        actual.unwrap().error(&reference::conv_backward_filter(conv, &x, w, &g).unwrap())
    }
    let gpu = shared();
    // One rounding is up to 2⁻¹¹ in `f16`, and 2⁻⁸ in `bf16`.
    let roundings = [
        filter_error::<f16>(&gpu, &[8, 128, 28, 28], &[128, 1, 3, 3], ChannelsFirst) * 2048.0,
        filter_error::<f16>(&gpu, &[8, 5, 8, 8, 8], &[64, 5, 1, 1, 1], ChannelsLast) * 2048.0,
        filter_error::<bf16>(&gpu, &[128, 5, 4, 4, 4], &[64, 5, 1, 1, 1], ChannelsFirst) * 256.0,
    ];
    assert!(roundings.iter().all(|&error| error < 1.2), "{roundings:?}");

    let [(x, dx), (w, dw)] = [[1, 4099, 7, 7], [10, 4099, 1, 1]]
        .map(|dims| pair::<bf16>(&gpu, &dims, ChannelsFirst, dims[0] as u64));
    let y = Array::download(&gpu, &Conv::new().forward(&gpu, &dx, &dw).unwrap()).unwrap();
    let roundings = y.error(&reference::conv(Conv::new(), &x, &w, None, None).unwrap()) * 256.0;
    assert!(roundings < 1.2, "{roundings}");
}

#[test]
fn the_workspace_limit_holds_or_is_named() {
    let gpu = shared();
    let limited = gpu.with_options(tuned().workspace_limit(0));
    assert!(stem::<f32>(&limited, ChannelsFirst).ends_with("; 0 bytes of workspace)"));
    let x = gpu.zeros::<f32>([4, 4], ChannelsFirst).unwrap();
    let staged = Softmax::new(1).forward(&limited, &x.narrow(1, 0..2).unwrap());
    assert_refused(staged, ErrorKind::Unsupported, "workspace_limit` to 256");
}

#[test]
fn what_cudnn_lacks_names_the_option() {
    let gpu = shared();
    let gpu = gpu.with_options(Options::new().require_cudnn(true));
    let x = gpu.zeros::<f32>([1, 1, 10, 10], ChannelsFirst).unwrap();
    assert_refused(
        Pool::adaptive_max(3).forward(&gpu, &x),
        ErrorKind::Unsupported,
        "require_cudnn(false)",
    );
}

/// Each file with its contents and creation time, which shows whether it was written again.
fn entries(folder: &Path) -> BTreeMap<PathBuf, (Vec<u8>, Option<std::time::SystemTime>)> {
    let entry = |entry: std::io::Result<fs::DirEntry>| {
        let path = entry.unwrap().path();
        let state = (fs::read(&path).unwrap(), fs::metadata(&path).unwrap().created().ok());
        (path, state)
    };
    fs::read_dir(folder).unwrap().map(entry).collect()
}

#[test]
fn a_stored_plan_is_neither_tuned_nor_compiled_again_and_damage_costs_only_a_rebuild() {
    let parent = TempDir::new().unwrap();
    let folder = parent.path().join("plans");
    let run = || {
        let options = Options::new().plan_cache(&folder);
        // With no other handle open, no kernel or plan is in memory.
        let lease = exclusive();
        let gpu = lease.with_options(options.clone().tune(BUDGET));
        let (x, dx) = pair::<f16>(&gpu, &[2, 8, 4, 4], ChannelsLast, 1);
        // One of our kernels, and one that cuDNN compiles.
        for required in [false, true] {
            let y = Activation::Gelu
                .forward(&gpu.with_options(options.clone().require_cudnn(required)), &dx);
            assert_close(&gpu, &y.unwrap(), &reference::activation(Activation::Gelu, &x).unwrap());
        }
        stem::<f16>(&gpu, ChannelsLast)
    };
    let (plan, stored) = (run(), entries(&folder));
    let plans =
        stored.values().filter(|(bytes, _)| String::from_utf8_lossy(bytes).contains("plan of"));
    assert_eq!(plans.count(), 2);
    assert_eq!(run(), plan);
    assert!(entries(&folder) == stored, "an entry was written again");

    for (path, (bytes, _)) in &stored {
        fs::write(path, &bytes[..bytes.len() - 1]).unwrap();
    }
    run();
}
