//! Decodes pictures on all cores, a few batches ahead of the GPU.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;

use anyhow::{Error, Result};
use rayon::prelude::*;

use super::Sample;
use crate::picture;

/// How many pictures are decoded at once, and how many more may wait.
const AHEAD: usize = 256;

/// Square pictures with their samples. There is at least one.
#[derive(Debug, Default)]
pub struct Batch<'a> {
    /// The red, green and blue of each pixel.
    pub pixels: Vec<u8>,
    /// One for each picture.
    pub samples: Vec<&'a Sample>,
}

/// Turns samples into batches.
#[derive(Debug)]
pub struct Loader<F> {
    side: u32,
    batch: usize,
    damaged: HashSet<PathBuf>,
    warn: F,
}

impl<F: FnMut(Error)> Loader<F> {
    /// For `batch` pictures of `side` × `side` pixels. One that cannot be read is skipped, and
    /// `warn` is told of it once.
    pub fn new(side: u32, batch: usize, warn: F) -> Self {
        Self { side, batch, damaged: HashSet::new(), warn }
    }

    /// Gives `consume` the samples in their order. Only the last batch may be short.
    pub fn run<'a>(
        &mut self,
        samples: &'a [Sample],
        mut consume: impl FnMut(&Batch<'a>) -> Result<()>,
    ) -> Result<()> {
        let side = self.side;
        let decode = |sample: &Sample| Ok(picture::square(&picture::read(&sample.path)?, side));
        thread::scope(|scope| {
            // Returning drops the receiver, which ends the thread.
            let (sender, pictures) = mpsc::sync_channel(AHEAD);
            scope.spawn(move || {
                let chunks = samples.chunks(AHEAD);
                let mut decoded = chunks
                    .flat_map(|chunk| chunk.par_iter().map(decode).collect::<Vec<Result<_>>>());
                decoded.try_for_each(|picture| sender.send(picture).ok())
            });
            let mut batch = Batch::default();
            for (sample, picture) in samples.iter().zip(pictures) {
                match picture {
                    Ok(picture) => {
                        batch.pixels.extend_from_slice(&picture);
                        batch.samples.push(sample);
                    }
                    Err(error) if self.damaged.insert(sample.path.clone()) => (self.warn)(error),
                    Err(_) => {}
                }
                if batch.samples.len() == self.batch {
                    consume(&batch)?;
                    batch.pixels.clear();
                    batch.samples.clear();
                }
            }
            if batch.samples.is_empty() { Ok(()) } else { consume(&batch) }
        })
    }
}
