//! The bounded queue between the requests and the threads that run them in batches.

use std::iter;
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use image::RgbImage;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// A queue for `capacity` requests, in batches of up to `batch`. The first request of a batch waits
/// up to `patience` for others.
pub fn queue(capacity: u16, batch: usize, patience: Duration) -> (Queue, Batches) {
    let (jobs, receiver) = mpsc::channel();
    let places = Arc::new(Semaphore::new(capacity.into()));
    (Queue { places, jobs }, Batches { jobs: Mutex::new(receiver), batch, patience })
}

/// The end of the queue that requests join.
#[derive(Clone, Debug)]
pub struct Queue {
    places: Arc<Semaphore>,
    jobs: mpsc::Sender<Job>,
}

/// The end of the queue that workers share.
#[derive(Debug)]
pub struct Batches {
    jobs: Mutex<mpsc::Receiver<Job>>,
    batch: usize,
    patience: Duration,
}

/// A request's place. It is taken before the body is read and follows the picture, so it bounds the
/// memory in use even when clients hang up.
pub(super) struct Place {
    _permit: OwnedSemaphorePermit,
}

struct Job {
    picture: RgbImage,
    place: Place,
    reply: oneshot::Sender<Result<Vec<f32>>>,
}

impl Queue {
    pub(super) fn admit(&self) -> Option<Place> {
        Arc::clone(&self.places).try_acquire_owned().ok().map(|_permit| Place { _permit })
    }

    /// The probability of each class.
    pub(super) async fn classify(&self, place: Place, picture: RgbImage) -> Result<Vec<f32>> {
        let (reply, answer) = oneshot::channel();
        // If no worker is left the job is dropped, which the wait below reports.
        let _ = self.jobs.send(Job { picture, place, reply });
        answer.await.context("the model has stopped")?
    }
}

impl Batches {
    /// Answers requests until every [`Queue`] is gone. `classify` gives each picture's probabilities.
    pub fn work(&self, mut classify: impl FnMut(&[&RgbImage]) -> Result<Vec<Vec<f32>>>) {
        while let Some(jobs) = self.gather() {
            let pictures: Vec<_> = jobs.iter().map(|job| &job.picture).collect();
            let rows = classify(&pictures).and_then(|rows| {
                ensure!(rows.len() == jobs.len(), "{} results for {}", rows.len(), jobs.len());
                Ok(rows)
            });
            let answers: Vec<_> = match rows {
                Ok(rows) => rows.into_iter().map(Ok).collect(),
                Err(error) => jobs.iter().map(|_| Err(anyhow!("{error:#}"))).collect(),
            };
            for (Job { picture, place, reply }, answer) in jobs.into_iter().zip(answers) {
                // A client that has its answer must find its place free.
                drop((picture, place));
                let _ = reply.send(answer);
            }
        }
    }

    /// One worker gathers at a time, so that a burst becomes one batch and not several small ones.
    fn gather(&self) -> Option<Vec<Job>> {
        let jobs = self.jobs.lock().unwrap_or_else(PoisonError::into_inner);
        let (first, start) = (jobs.recv().ok()?, Instant::now());
        let next = || jobs.recv_timeout(self.patience.saturating_sub(start.elapsed())).ok();
        Some(iter::once(first).chain(iter::from_fn(next)).take(self.batch.max(1)).collect())
    }
}
