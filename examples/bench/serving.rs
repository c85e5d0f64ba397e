//! ResNet-50 as a service has it: one image a request, from pinned memory to pinned memory.
//! `serving.py` does the same.

use std::path::Path;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use cudnn_safe::reference::Array;
use cudnn_safe::{Cudnn, Layout, Model, PinnedBuffer, dims, f16, weights::Weights};
use examples::resnet::{Architecture, ResNet, SIDE};

use crate::timing::median;
use crate::{report, seeded};

const LAYOUT: Layout = Layout::ChannelsLast;
const THREADS: usize = 8;
/// The requests that a thread makes for one figure.
const REQUESTS: usize = 1000;

/// How far the model's logits may be from those of the same calls, relative to their size.
const TOLERANCE: f64 = 3e-2;

/// A hundred sizes, in an order that is neither rising nor falling. None is 224 by 224.
fn sizes() -> impl Iterator<Item = [usize; 2]> {
    (0..100).map(|index| index * 37 % 100).map(|at| [at / 10, at % 10].map(|step| 160 + 24 * step))
}

pub(crate) struct Service<'a> {
    gpu: &'a Cudnn,
    network: &'a ResNet,
    model: Model<'a>,
}

/// Runs `job` on the ResNet in `files`, which has served one image of the usual size.
pub(crate) fn run(gpu: &Cudnn, files: &Path, job: fn(&Service) -> Result<()>) -> Result<()> {
    let checkpoint = Weights::open(files.join("resnet50.safetensors"))?;
    let network = &ResNet::load(gpu, &Architecture::of(&checkpoint)?, &checkpoint)?;
    let model = gpu.compile(|trace| {
        network.forward(gpu, &trace.input("images", dims![1, 3, "height", "width"], LAYOUT)?)
    })?;
    let service = Service { gpu, network, model };
    let first_us = Client::new(&service, gpu.clone(), [SIDE; 2])?.request_us()?;
    println!("the first request took {:.2} s", first_us / 1e6);
    job(&service)
}

/// The rows `first_shape` and `many_shapes`.
pub(crate) fn shapes(service: &Service) -> Result<()> {
    let clients = sizes().map(|size| Client::new(service, service.gpu.clone(), size));
    let mut clients = clients.collect::<Result<Vec<_>>>()?;
    for row in ["first_shape", "many_shapes"] {
        let times = clients.iter_mut().map(Client::request_us).collect::<Result<Vec<_>>>()?;
        println!("{row}: {}", spread(&times));
        report("ours", row, median(times));
    }
    println!("{} bytes of GPU memory", service.gpu.allocated_bytes());
    clients.iter().step_by(20).try_for_each(Client::check)
}

/// The row `threads`: the time that passes for each request that is answered.
pub(crate) fn threads(service: &Service) -> Result<()> {
    let per_request = |handles: Vec<Cudnn>| -> Result<f64> {
        let clients = handles.into_iter().map(|gpu| Client::warm(service, gpu));
        let mut clients = clients.collect::<Result<Vec<_>>>()?;
        let start = &Barrier::new(clients.len() + 1);
        let elapsed = thread::scope(|scope| {
            let workers = Vec::from_iter(clients.iter_mut().map(|client| {
                scope.spawn(move || {
                    start.wait();
                    client.repeat(|count| count < REQUESTS)
                })
            }));
            start.wait();
            let started = Instant::now();
            workers.into_iter().try_for_each(|worker| joined(worker).map(drop))?;
            anyhow::Ok(started.elapsed())
        })?;
        clients.iter().try_for_each(Client::check)?;
        Ok(elapsed.as_secs_f64() * 1e6 / (clients.len() * REQUESTS) as f64)
    };
    println!("one thread: {:.1} us", per_request(vec![service.gpu.clone()])?);
    println!("on one handle: {:.1} us", per_request(vec![service.gpu.clone(); THREADS])?);
    let handles = (0..THREADS).map(|_| Cudnn::new(0)).collect::<Result<_, _>>()?;
    report("ours", "threads", per_request(handles)?);
    Ok(())
}

/// The row `stalled`. Each of the two threads has its own handle.
pub(crate) fn stalled(service: &Service) -> Result<()> {
    let (mut warm, other) = (Client::warm(service, Cudnn::new(0)?)?, Cudnn::new(0)?);
    let cold = sizes().map(|size| Client::new(service, other.clone(), size));
    let (mut cold, is_done) = (cold.collect::<Result<Vec<_>>>()?, AtomicBool::new(false));
    let alone = warm.repeat(|count| count < 4 * REQUESTS)?;
    let beside = thread::scope(|scope| {
        let worker = scope.spawn(|| warm.repeat(|_| !is_done.load(Ordering::Relaxed)));
        let outcome = cold.iter_mut().try_for_each(|client| client.request_us().map(drop));
        is_done.store(true, Ordering::Relaxed);
        outcome.and(joined(worker))
    })?;
    for (side, times) in [("alone", alone), ("ours", beside)] {
        println!("{side}: {}", spread(&times));
        report(side, "stalled", percentile(&times, 99));
    }
    warm.check()
}

/// Sends one image, as often as it is told.
struct Client<'a> {
    service: &'a Service<'a>,
    gpu: Cudnn,
    dims: [usize; 4],
    /// The GPU has it during a request.
    pixels: Option<PinnedBuffer<f16>>,
    logits: Option<PinnedBuffer<f16>>,
}

impl<'a> Client<'a> {
    fn new(service: &'a Service<'a>, gpu: Cudnn, [height, width]: [usize; 2]) -> Result<Self> {
        let pixels = Some(gpu.pin(&seeded::values(1, 3 * height * width, 2.0))?);
        Ok(Self { service, gpu, dims: [1, 3, height, width], pixels, logits: None })
    }

    fn warm(service: &'a Service<'a>, gpu: Cudnn) -> Result<Self> {
        let mut client = Self::new(service, gpu, [SIDE; 2])?;
        client.repeat(|count| count < 20).map(|_| client)
    }

    fn request_us(&mut self) -> Result<f64> {
        let (gpu, started) = (&self.gpu, Instant::now());
        let pixels = self.pixels.take().context("an earlier request failed")?;
        let (images, upload) = gpu.upload_async(self.dims, LAYOUT, pixels)?;
        let logits = self.service.model.run::<f16>(gpu, &images)?;
        self.logits = Some(gpu.download_async(&logits)?.wait()?);
        self.pixels = Some(upload.wait()?);
        Ok(started.elapsed().as_secs_f64() * 1e6)
    }

    /// The time of each request. `goes_on` is told how many there have been.
    fn repeat(&mut self, goes_on: impl Fn(usize) -> bool) -> Result<Vec<f64>> {
        (0..).take_while(|&count| goes_on(count)).map(|_| self.request_us()).collect()
    }

    /// Compares the last answer with that of the network's calls, with nothing folded or fused.
    fn check(&self) -> Result<()> {
        let Service { gpu, network, .. } = *self.service;
        let (pixels, logits) =
            self.pixels.as_ref().zip(self.logits.as_ref()).context("no answer")?;
        let expected = network.forward(gpu, &gpu.upload(self.dims, LAYOUT, pixels)?)?;
        let actual = Array::new(expected.dims(), LAYOUT, logits)?;
        let error = actual.error(&Array::download(gpu, &expected)?);
        ensure!(error <= TOLERANCE, "the logits of {:?} are off by {error:.2e}", self.dims);
        Ok(())
    }
}

fn joined<T>(worker: thread::ScopedJoinHandle<Result<T>>) -> Result<T> {
    worker.join().ok().context("a thread panicked")?
}

fn percentile(times: &[f64], percent: usize) -> f64 {
    let mut times = times.to_vec();
    times.sort_by(f64::total_cmp);
    times.get(times.len().saturating_sub(1) * percent / 100).copied().unwrap_or(f64::NAN)
}

fn spread(times: &[f64]) -> String {
    let mean = times.iter().sum::<f64>() / times.len() as f64;
    let marks = [0, 50, 90, 95, 99, 100].map(|at| format!("{at}% {:.0}", percentile(times, at)));
    format!("{} requests, mean {mean:.0} us, {}", times.len(), marks.join(", "))
}
