//! The tiles that the kernel can cut a product into, and which of them should be the fastest.

use super::patches::Workload;
use crate::ir::DeviceProperties;

/// The terms in a tile, as in the kernel.
const DEPTH: usize = 64;

/// The shared memory of one of Hopper's multiprocessors, of which each block takes 1 KiB for itself.
const SHARED_BYTES: usize = 228 << 10;

/// The work of one block.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Tile {
    pub(super) rows: usize,
    pub(super) columns: usize,
    stages: usize,
    /// The blocks that share out a tile's terms.
    pub(super) splits: usize,
}

/// Rows, columns and stages.
const WHOLE: [[usize; 3]; 10] = [
    [64, 32, 4],
    [64, 32, 8],
    [64, 64, 3],
    [64, 64, 6],
    [64, 96, 3],
    [64, 128, 3],
    [128, 32, 3],
    [128, 64, 3],
    [128, 96, 3],
    [128, 128, 3],
];
const SPLIT: [[usize; 3]; 2] = [[64, 32, 6], [64, 64, 5]];

impl Tile {
    /// The tiles that are worth trying, with the likely fastest first.
    pub(super) fn all_for(workload: Workload, device: DeviceProperties) -> Vec<Tile> {
        let tile =
            |[rows, columns, stages]: [usize; 3], splits| Tile { rows, columns, stages, splits };
        let mut tiles = Vec::from(WHOLE.map(|sizes| tile(sizes, 1)));
        let is_hopper = device.architecture == 90;
        if is_hopper {
            let split =
                SPLIT.into_iter().flat_map(|sizes| [2, 4, 8].map(|splits| tile(sizes, splits)));
            tiles.extend(split.filter(|tile| {
                tile.blocks(workload) <= 3 * device.multiprocessors
                    && tile.splits <= depth_tiles(workload)
            }));
        }
        let least_columns = workload.outputs.next_multiple_of(32);
        tiles.retain(|tile| {
            let is_deep = tile.splits == 1 && tile.stages > 4;
            3 * workload.outputs.next_multiple_of(tile.columns) <= 4 * least_columns
                && (!is_deep || (is_hopper && depth_tiles(workload) > 3))
        });
        tiles.sort_by(|a, b| a.estimate(workload, device).total_cmp(&b.estimate(workload, device)));
        tiles
    }

    /// The microseconds beyond a launch's own. The factors are fitted to 204 layers on an H100, where
    /// the tile that it ranks first took 3% longer than the best on average.
    fn estimate(self, workload: Workload, device: DeviceProperties) -> f64 {
        let blocks = self.blocks(workload).div_ceil(device.multiprocessors);
        let resident =
            self.resident_blocks().min(SHARED_BYTES / (self.shared_bytes(workload) + 1024));
        let (share, ahead) = (self.share(workload), self.stages - 1 - usize::from(self.stages > 4));
        let waiting = (blocks.div_ceil(resident) * share) as f64 / ahead as f64;
        let fetched = (blocks * share * (self.rows + self.columns)) as f64 / 128.0;
        let written = (blocks * self.rows * self.columns) as f64 / 4096.0;
        let merging = if self.splits > 1 { 1.7 } else { 0.0 };
        0.29 * waiting + 0.14 * fetched + 0.43 * written + merging
    }

    pub(super) fn blocks(self, workload: Workload) -> usize {
        let Workload { pixels, groups, outputs, .. } = workload;
        pixels.div_ceil(self.rows) * groups * outputs.div_ceil(self.columns) * self.splits
    }

    /// The tiles of terms that each block adds.
    pub(super) fn share(self, workload: Workload) -> usize {
        depth_tiles(workload).div_ceil(self.splits)
    }

    pub(super) fn stages_used(self, workload: Workload) -> usize {
        self.stages.min(self.share(workload))
    }

    pub(super) fn shared_bytes(self, workload: Workload) -> usize {
        let inbox = if self.splits > 1 { self.rows * self.columns * size_of::<f32>() } else { 0 };
        self.stages_used(workload) * (self.rows + self.columns) * DEPTH * 2 + inbox
    }

    /// As many as leave a thread the registers for its sums, and for about 60 other values.
    pub(super) fn resident_blocks(self) -> usize {
        (1 << 16) / (2 * self.rows * (self.columns / 2 + 56))
    }

    /// Its `GemmTile` in the kernel.
    pub(super) fn type_name(self, workload: Workload) -> String {
        let steps = if workload.depth <= DEPTH / 2 { 2 } else { 4 };
        format!("GemmTile<{}, {}, {steps}, {}>", self.columns / 32, self.stages, self.splits > 1)
    }
}

fn depth_tiles(workload: Workload) -> usize {
    workload.depth.div_ceil(DEPTH)
}
