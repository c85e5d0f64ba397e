//! How the threads of a block share out lines.

use super::WARP_SHUFFLES;
use crate::ir::{Arguments, BLOCK, LaunchShape, Source};

pub(crate) static TEAMS: Source =
    Source { text: include_str!("team.cuh"), includes: &[&WARP_SHUFFLES] };

/// The struct of this name in `team.cuh`.
#[derive(Clone, Copy)]
pub(crate) struct Teams {
    /// The lines, each of which has a team for each of its segments.
    pub(crate) count: usize,
    /// A power of two, up to the size of a block.
    pub(crate) size: usize,
    /// Whether neighbouring threads take neighbouring lines, rather than neighbouring terms.
    pub(crate) across: bool,
}

impl Teams {
    /// The blocks that it takes to give each line one team.
    pub(crate) fn tiles(self) -> usize {
        self.count.div_ceil(BLOCK / self.size)
    }

    pub(crate) fn shape(self, segments: usize) -> LaunchShape {
        LaunchShape::blocks(self.tiles() * segments)
    }

    pub(crate) fn arguments(self) -> Arguments {
        self.arguments_for(self.tiles())
    }

    /// For a kernel with blocks of another size, of which it takes `tiles`.
    pub(crate) fn arguments_for(self, tiles: usize) -> Arguments {
        Arguments::new()
            .size("bits", self.size.ilog2() as usize)
            .size("across", self.across.into())
            .divisor("tiles", tiles)
    }
}
