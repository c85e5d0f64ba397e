//! Copies between the host and the GPU, by the host's clock. `transfers.py` has PyTorch's side.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use cudnn_safe::{Activation, Cudnn, Layout, Preprocess, Transfer, f16};
use examples::resnet::{DEVIATIONS, MEANS};

use crate::timing::median;
use crate::{report, seeded};

/// The first copies after a pause can be slower.
const WARM_UP: Duration = Duration::from_millis(100);
const SAMPLES: usize = 31;
const DOWNLOAD_BYTES: usize = 256 << 20;

/// From a frame of pinned bytes to a normalised tensor of `f16`.
pub(crate) fn frame_1080p(gpu: &Cudnn) -> Result<()> {
    let (dims, bytes) = ([1, 3, 1080, 1920], noise(3 * 1080 * 1920));
    let [means, deviations] = [MEANS, DEVIATIONS].map(|each| each.map(f64::from));
    let mut pinned = Some(gpu.pin(&bytes)?);
    let mut time = |preprocess: Preprocess| {
        let preprocess = preprocess.normalize(means, deviations);
        wall_us(gpu, SAMPLES, || {
            let frame = pinned.take().context("an earlier upload failed")?;
            let (frame, upload) = gpu.upload_async(dims, Layout::ChannelsLast, frame)?;
            let y = preprocess.forward::<f16>(gpu, &frame)?;
            pinned = Some(upload.wait()?);
            Ok(y)
        })
    };
    let (us, y) = time(Preprocess::new())?;
    let is_right = gpu.download(&y)?.iter().zip(&bytes).enumerate().all(|(at, (&y, &byte))| {
        let expected = (f64::from(byte) / 255.0 - means[at % 3]) / deviations[at % 3];
        (f64::from(y) - expected).abs() < 2e-3
    });
    ensure!(is_right, "the tensor is wrong");
    report("ours", "frame_1080p", us);
    println!("letterboxed to 640: {:.1} us", time(Preprocess::letterbox(640, 114))?.0);
    let crop = Preprocess::center_crop(224, 256).antialias(true);
    println!("antialiased and cropped to 224: {:.1} us", time(crop)?.0);
    Ok(())
}

/// The row is the copy into a pinned buffer. The log has each other way to move as much.
pub(crate) fn download(gpu: &Cudnn) -> Result<()> {
    let bytes = noise(DOWNLOAD_BYTES);
    let log = |way: &str, us: f64, arrived: &[u8]| {
        println!("{way}: {us:.0} us, {:.1} GB/s", DOWNLOAD_BYTES as f64 / us / 1e3);
        ensure!(arrived == bytes, "{way} gave other bytes");
        Ok(())
    };
    let upload = || Ok(gpu.upload([DOWNLOAD_BYTES], Layout::ChannelsFirst, &bytes)?);
    let (upload_us, x) = wall_us(gpu, 5, upload)?;

    let mut pinned = gpu.pinned_zeros(DOWNLOAD_BYTES)?;
    let (us, ()) = wall_us(gpu, SAMPLES, || Ok(gpu.download_into(&x, &mut pinned)?))?;
    log("upload, pageable", upload_us, &pinned)?;
    log("download_into, pinned", us, &pinned)?;
    report("ours", "download", us);

    let (us, arrived) = wall_us(gpu, 5, || Ok(gpu.download_async(&x)?.wait()?))?;
    log("download_async", us, &arrived)?;
    let (us, mut arrived) = wall_us(gpu, 5, || Ok(gpu.download(&x)?))?;
    log("download, to a new Vec", us, &arrived)?;
    arrived.fill(0);
    let (us, ()) = wall_us(gpu, 5, || Ok(gpu.download_into(&x, &mut arrived)?))?;
    log("download_into, pageable", us, &arrived)?;
    overlap(gpu)
}

/// Logs the time of a round whose upload, kernels and download each take about a millisecond.
fn overlap(gpu: &Cudnn) -> Result<()> {
    const ROUNDS: usize = 12;
    const LEN: usize = 12 << 20;
    let mut input = Some(gpu.pinned_zeros::<f32>(LEN)?);
    for in_flight in [1, 3] {
        let (us, ()) = wall_us(gpu, 3, || {
            let mut downloads = VecDeque::new();
            for _ in 0..ROUNDS {
                let values = input.take().context("an earlier upload failed")?;
                let (mut x, upload) = gpu.upload_async([LEN], Layout::ChannelsFirst, values)?;
                (0..40).try_for_each(|_| Activation::Tanh.forward_in_place(gpu, &mut x))?;
                downloads.push_back(gpu.download_async(&x)?);
                input = Some(upload.wait()?);
                if downloads.len() == in_flight {
                    downloads.pop_front().map(Transfer::wait).transpose()?;
                }
            }
            Ok(downloads.into_iter().try_for_each(|download| download.wait().map(drop))?)
        })?;
        println!("with {in_flight} in flight, a round takes {:.0} us", us / ROUNDS as f64);
    }
    Ok(())
}

fn noise(count: usize) -> Vec<u8> {
    (0..count).map(|index| (seeded::hash(1, index) >> 24) as u8).collect()
}

/// The median time from a call on an idle GPU until its result is there, and the last result.
fn wall_us<R>(
    gpu: &Cudnn,
    samples: usize,
    mut work: impl FnMut() -> Result<R>,
) -> Result<(f64, R)> {
    let (mut times, mut result, first) = (Vec::new(), None, Instant::now());
    while times.len() < samples {
        drop(result.take());
        gpu.synchronize()?;
        let start = Instant::now();
        result = Some(work()?);
        gpu.synchronize()?;
        times.extend((start > first + WARM_UP).then(|| start.elapsed().as_secs_f64() * 1e6));
    }
    Ok((median(times), result.context("nothing ran")?))
}
