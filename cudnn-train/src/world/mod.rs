//! The processes of a data-parallel job.

mod environment;
mod rendezvous;

use std::time::Duration;

use cudnn_safe::{CommunicatorId, Cudnn};

use self::rendezvous::Rendezvous;
use crate::error::Result;

/// This process's place in a job that has one for each GPU.
///
/// A [`Trainer`](crate::Trainer) on the handle that it gives averages its gradients with the other
/// ranks' trainers. Each rank makes the same steps, on batches of its own.
///
/// ```no_run
/// let gpu = cudnn_train::World::from_env()?.join()?;
/// println!("this is rank {} of {}", gpu.rank(), gpu.world_size());
/// # Ok::<(), cudnn_train::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct World {
    /// The GPU's.
    ordinal: usize,
    rendezvous: Rendezvous,
}

impl World {
    /// From the variables that `torchrun` or Slurm's `srun` sets. With neither, the process is alone.
    ///
    /// # Errors
    /// If a variable is missing or makes no sense.
    pub fn from_env() -> Result<Self> {
        let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        let (ordinal, rendezvous) = environment::read(&variable)?;
        Ok(Self { ordinal, rendezvous })
    }

    /// The port on which rank 0 hands out NCCL's id, in place of `CUDNN_TRAIN_PORT` or the one after
    /// `MASTER_PORT`.
    pub fn port(mut self, port: u16) -> Self {
        self.rendezvous.port = port;
        self
    }

    /// How long to wait for the other ranks, both to join and at each step, in place of the seconds
    /// in `CUDNN_TRAIN_TIMEOUT` or ten minutes.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.rendezvous.limit = limit;
        self
    }

    /// Opens this rank's GPU, and joins the others. A process that is alone needs no NCCL.
    ///
    /// # Errors
    /// If some rank does not come within the time limit, if NCCL is not found or fails, and as
    /// [`Cudnn::new`].
    pub fn join(&self) -> Result<Cudnn> {
        let (gpu, rendezvous) = (Cudnn::new(self.ordinal)?, &self.rendezvous);
        let id = match (rendezvous.rank, rendezvous.world_size) {
            (_, 1) => return Ok(gpu),
            (0, _) => {
                let id = CommunicatorId::new()?;
                rendezvous.hand_out(&rendezvous.listen()?, &id.to_bytes()).map(|()| id)?
            }
            _ => CommunicatorId::from_bytes(rendezvous.fetch()?),
        };
        gpu.join(&id, rendezvous.rank as usize, rendezvous.world_size as usize, rendezvous.limit)?;
        Ok(gpu)
    }
}
