//! Copies between tensors that lie along different dimensions.

use crate::{
    ir::{
        Arguments, Code, KernelCall, LaunchShape, Region, Source, cuda_type, index_type,
        kernels::loops::{LOOPS, Loop, LoopNest, lanes},
    },
    shape::TensorDesc,
};

static TRANSPOSE: Source = Source { text: include_str!("transpose.cu"), includes: &[&LOOPS] };

/// The operands of its loops.
const TO: usize = 0;
const FROM: usize = 1;

/// The rows and columns of a tile: for the planes of an image, for few rows, for few columns, and
/// for any other matrix.
const PLANES_TILE: [usize; 2] = [4, 1024];
const FLAT_TILE: [usize; 2] = [16, 256];
const TALL_TILE: [usize; 2] = [256, 16];
const SQUARE_TILE: [usize; 2] = [64, 64];

/// A thinner or smaller matrix would leave most of a tile empty, and the cache serves it well.
const MIN_SIDE: usize = 8;
const MIN_AREA: usize = 512;

/// A copy as a batch of matrices, whose rows lie together in the source and whose columns lie
/// together in the destination.
pub(crate) struct Transposition {
    rows: Loop<2>,
    columns: Loop<2>,
    batch: LoopNest<2>,
}

impl Transposition {
    /// For tensors of the same dimensions, if a copy in tiles is the faster way between them.
    pub(crate) fn between(from: TensorDesc, to: TensorDesc) -> Option<Self> {
        let loops = Loop::each(to.dims(), [to.strides(), from.strides()]);
        let mut others = LoopNest::in_memory_order(loops).to_vec();
        let rows = others.remove(0);
        let closer = |&at: &usize| (1..rows.strides[FROM]).contains(&others[at].strides[FROM]);
        let closest = (0..others.len()).filter(closer).min_by_key(|&at| others[at].strides[FROM]);
        let columns = others.remove(closest?);
        let is_large =
            rows.size.min(columns.size) >= MIN_SIDE && rows.size * columns.size >= MIN_AREA;
        let copy = Self { rows, columns, batch: LoopNest::new(others) };
        (is_large || copy.is_of_planes()).then_some(copy)
    }

    /// Whether it interleaves a few long rows, such as an image's colours. A kernel that reads
    /// those where they lie wastes no memory traffic, so it needs no copy first.
    pub(crate) fn is_of_planes(&self) -> bool {
        self.rows.size <= PLANES_TILE[0] && self.columns.size >= PLANES_TILE[1]
    }

    pub(super) fn call(&self, from: Region, to: Region) -> KernelCall {
        let Self { rows, columns, ref batch } = *self;
        let [height, width] = match (rows.size <= FLAT_TILE[0], columns.size <= TALL_TILE[1]) {
            _ if self.is_of_planes() => PLANES_TILE,
            (true, _) => FLAT_TILE,
            (_, true) => TALL_TILE,
            _ => SQUARE_TILE,
        };
        let (row_tiles, column_tiles) = (rows.size.div_ceil(height), columns.size.div_ceil(width));
        let read = lanes(&[&[columns, rows], &batch[..]].concat(), FROM, from);
        let write = lanes(&[&[rows, columns], &batch[..]].concat(), TO, to);
        let name = format!(
            "Transpose<{}, {}, {}, {height}, {width}, {read}, {write}, {}>",
            index_type([from, to]),
            cuda_type(from.data_type),
            cuda_type(to.data_type),
            batch.cuda_type()
        );
        KernelCall {
            code: Code::new(&TRANSPOSE, name),
            shape: LaunchShape::blocks(batch.iterations() * row_tiles * column_tiles),
            arguments: Arguments::new()
                .input("from", from)
                .output("to", to)
                .nested("rows", rows.arguments())
                .nested("columns", columns.arguments())
                .divisor("column_tiles", column_tiles)
                .divisor("row_tiles", row_tiles)
                .nested("batch", batch.arguments()),
        }
    }
}
