//! Measures memory, and takes it away.

use std::{fmt, fs, iter};

use anyhow::{Result, ensure};
use cudnn_safe::{Cudnn, Layout, Tensor};

const MIB: usize = 1 << 20;

/// The growth that counts as level. On the host it is about 50 bytes for each request after the warm-up.
const HOST_SLACK: usize = 32 * MIB;
const DEVICE_SLACK: usize = 64 * MIB;

/// In bytes.
pub(super) struct Usage {
    /// Only Linux tells it.
    host: Option<usize>,
    /// By the driver's count, which takes in other processes.
    device: usize,
}

impl Usage {
    pub(super) fn of(gpu: &Cudnn) -> Result<Self> {
        gpu.release_memory()?;
        let (free, total) = gpu.stream().context().mem_get_info()?;
        Ok(Self { host: resident(), device: total - free })
    }

    /// Compares it with the peaks of the `earlier` ones.
    pub(super) fn require_level_with(&self, earlier: &[Self]) -> Result<()> {
        let peak = Self {
            host: earlier.iter().filter_map(|usage| usage.host).max(),
            device: earlier.iter().map(|usage| usage.device).max().unwrap_or(0),
        };
        ensure!(
            self.host <= peak.host.map(|host| host + HOST_SLACK)
                && self.device <= peak.device + DEVICE_SLACK,
            "the memory in use has grown from {peak} to {self}"
        );
        Ok(())
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} MiB on the GPU", self.device / MIB)?;
        self.host.map_or(Ok(()), |host| write!(f, " and {} MiB on the host", host / MIB))
    }
}

fn resident() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let field = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(field.trim().strip_suffix(" kB")?.parse::<usize>().ok()? << 10)
}

/// Takes all of the GPU's memory, in ever smaller pieces.
pub(super) fn exhaust(gpu: &Cudnn) -> Vec<Tensor<u8>> {
    let pieces = |kibibytes: usize| {
        iter::from_fn(move || gpu.zeros([kibibytes, 1024], Layout::ChannelsFirst).ok())
    };
    [1 << 22, 1 << 18, 1 << 14, 1 << 10, 1 << 6, 1].into_iter().flat_map(pieces).collect()
}
