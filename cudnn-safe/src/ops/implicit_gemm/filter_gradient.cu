// The gradient of a 2-D convolution's filter with channels last, on the tensor cores of sm_90.
//
// A block computes 64 filters of a group by 64 x PANELS terms, over `share` tiles of 64 pixels.
// `sums` gets a whole gradient from each such share, with the zeros that fill up each tap's last chunk.
// `dy` is packed, and OUT of its channels can be read at once.
template <class T, int PANELS, int STAGES, bool WINDOWED, int IN, int OUT, class Sum> struct FilterGradient {
    Patches<T, WINDOWED, IN> patches;
    const T* dy;
    Sum* sums;
    i64 outputs, depth, share;
    Divisor column_tiles, row_tiles, groups;

    static constexpr int STAGE_BYTES = (1 + PANELS) * PANEL_BYTES;

    DEVICE void run() const {
        extern __shared__ __align__(1024) u8 shared[];
        i32 split = blockIdx.x;
        const i32 column = column_tiles.peel(split) * PANELS * DEPTH, row = row_tiles.peel(split) * 64;
        const i32 group = groups.peel(split), filters = i32(groups.value) * i32(outputs), first = split * i32(share) * 64;
        Chunk chunks[PANELS];
        UNROLL for (int panel = 0; panel < PANELS; panel++) chunks[panel] = patches.chunk(column / CHUNK + 8 * panel + threadIdx.x % 8);

        auto fetch = [&](u8* stage, int tile) {
            UNROLL for (int i = 0; i < 64 / SPACING; i++) {
                const i32 pixel = first + 64 * tile + own_row(i);
                const Window window = patches.window(pixel, group);
                const i32 channel = row + threadIdx.x % 8 * CHUNK;
                const u32 offset = u32(pixel) * filters + group * i32(outputs) + channel;
                copy_chunk<OUT, false>(own_chunk(stage, i), dy, offset, window.exists ? i32(outputs) - channel : 0);
                UNROLL for (int panel = 0; panel < PANELS; panel++)
                    patches.fetch(own_chunk(stage + (1 + panel) * PANEL_BYTES, i), window, chunks[panel]);
            }
        };
        auto multiply = [](auto& totals, u8* stage) { multiply_panels<T>(totals, stage, stage + PANEL_BYTES); };
        auto totals = sum_tiles<2 * PANELS, STAGES, STAGE_BYTES>(shared, share, fetch, [](u8*, int) {}, multiply);

        UNROLL for (int half = 0; half < 2; half++) UNROLL for (int j = 0; j < 8 * PANELS; j++) {
            const i32 filter = row + threadIdx.x / 32 * 16 + 8 * half + threadIdx.x % 32 / 4, term = column + 8 * j + threadIdx.x % 4 * 2;
            const u32 offset = (u32(split) * filters + group * i32(outputs) + filter) * u32(depth) + term;
            const Lanes<f32, 2> pair = {totals(j / 4, half, j % 4 * 2), totals(j / 4, half, j % 4 * 2 + 1)};
            if ((filter < i32(outputs)) & (term < i32(depth))) store<2>(sums + offset, pair);
        }
    }
};
