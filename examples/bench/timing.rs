//! How every contestant is timed. `peers.py` does the same.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cudnn_safe::cudarc::driver::sys::{
    CUevent_flags, CUgraphInstantiate_flags, CUstreamCaptureMode,
};
use cudnn_safe::cudarc::driver::{CudaContext, CudaGraph, CudaStream};
use cudnn_safe::{Cudnn, Graph};

/// A graph repeats a short operation this often, so that its own launch hardly counts.
const CALLS: usize = 10;
const SAMPLES: usize = 31;
const WARM_UP: Duration = Duration::from_millis(20);

/// The median time that the GPU spends on what `queue` queues, in microseconds.
pub(crate) fn device_us(stream: &CudaStream, queue: impl FnMut() -> Result<()>) -> Result<f64> {
    sample(stream, WARM_UP, SAMPLES, queue)
}

/// The median time that the host spends in `call`, in microseconds.
///
/// The bursts are too short to fill the driver's queue, so the host never waits for the GPU.
pub(crate) fn host_us(stream: &CudaStream, mut call: impl FnMut() -> Result<()>) -> Result<f64> {
    const BURST: usize = 40;
    let mut times = Vec::new();
    for _ in 0..SAMPLES {
        stream.synchronize()?;
        let start = Instant::now();
        (0..BURST).try_for_each(|_| call())?;
        times.push(start.elapsed().as_secs_f64() * 1e6 / BURST as f64);
    }
    stream.synchronize()?;
    Ok(median(times))
}

/// One of cudnn-safe's operations as a graph.
pub(crate) struct Recorded<'a> {
    gpu: &'a Cudnn,
    graph: Graph,
}

impl<'a> Recorded<'a> {
    /// Records `call`, and replays it once so that its result can be checked.
    pub(crate) fn new(
        gpu: &'a Cudnn,
        mut call: impl FnMut() -> cudnn_safe::Result<()>,
    ) -> Result<Self> {
        let (graph, ()) = gpu.record(|| (0..CALLS).try_for_each(|_| call()))?;
        graph.replay()?;
        Ok(Self { gpu, graph })
    }

    pub(crate) fn device_us(&self) -> Result<f64> {
        Ok(device_us(self.gpu.stream(), || Ok(self.graph.replay()?))? / CALLS as f64)
    }
}

/// A stream for the peers, with cudarc's event tracking off: it would slow them, and break capture.
pub(crate) fn peer_stream() -> Result<Arc<CudaStream>> {
    let context = CudaContext::new(0)?;
    // SAFETY: this context's buffers are used on its one stream alone.
    unsafe { context.disable_event_tracking() };
    Ok(context.new_stream()?)
}

/// A peer's operation as a graph.
pub(crate) struct Captured {
    stream: Arc<CudaStream>,
    graph: CudaGraph,
}

impl Captured {
    /// Runs `call` once, and then captures it. What it uses must outlive the graph's timing.
    pub(crate) fn new(
        stream: &Arc<CudaStream>,
        mut call: impl FnMut() -> Result<()>,
    ) -> Result<Self> {
        call()?;
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED)?;
        let outcome = (0..CALLS).try_for_each(|_| call());
        let graph = stream.end_capture(CUgraphInstantiate_flags(0));
        outcome?;
        Ok(Self { stream: stream.clone(), graph: graph?.context("nothing was captured")? })
    }

    pub(crate) fn device_us(&self) -> Result<f64> {
        Ok(device_us(&self.stream, || Ok(self.graph.launch()?))? / CALLS as f64)
    }

    /// A quicker estimate, for choosing among algorithms of which some are very slow.
    pub(crate) fn rough_us(&self) -> Result<f64> {
        Ok(sample(&self.stream, Duration::ZERO, 3, || Ok(self.graph.launch()?))? / CALLS as f64)
    }
}

fn sample(
    stream: &CudaStream,
    warm_up: Duration,
    samples: usize,
    mut queue: impl FnMut() -> Result<()>,
) -> Result<f64> {
    let events =
        (0..=samples).map(|_| stream.context().new_event(Some(CUevent_flags::CU_EVENT_DEFAULT)));
    let events = events.collect::<Result<Vec<_>, _>>()?;
    let start = Instant::now();
    while start.elapsed() < warm_up {
        queue()?;
        stream.synchronize()?;
    }
    // Nothing waits in this loop, so the host stays ahead and the GPU is never idle.
    for event in &events {
        queue()?;
        event.record(stream)?;
    }
    let times = events.windows(2).map(|pair| Ok(1e3 * f64::from(pair[0].elapsed_ms(&pair[1])?)));
    Ok(median(times.collect::<Result<_>>()?))
}

pub(crate) fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
