// Products of tiles in shared memory on the tensor cores of sm_80 and later, and the copies that fill them.
//
// A row of a tile is DEPTH half-precision terms, in eight chunks of 16 bytes. Eight rows are one
// 1,024-byte atom of wgmma's 128-byte swizzle, which also keeps ldmatrix free of bank conflicts.

constexpr int DEPTH = 64, ROW_BYTES = 128;

DEVICE u32 swizzled(u32 row, u32 chunk) { return row * ROW_BYTES + (chunk ^ row % 8) * 16; }

// A warp's sums: 16 rows of BANDS x 32 columns. In each band, lane 4g + t has rows g and g + 8 of
// the columns 8j + 2t and 8j + 2t + 1, for j below 4.
template <int BANDS> struct WarpSums {
    f32 at[16 * BANDS];

    // The channel that a row of a tile of filters must hold for a lane's eight columns to be
    // neighbouring channels. It permutes bits, so it distributes over rows that share none.
    static DEVICE u32 channel_of(u32 row) { return (row & ~30u) | (row & 6) << 2 | (row & 24) >> 2; }
    DEVICE f32& operator()(int band, int half, int lane) { return at[16 * band + lane / 2 * 4 + 2 * half + lane % 2]; }
};

#if ARCHITECTURE == 90

#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define BAND(i) FOUR(16 * i), FOUR(16 * i + 4), FOUR(16 * i + 8), FOUR(16 * i + 12)
#define BANDS_1 "%2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17"
#define BANDS_2 BANDS_1 ", %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33"
#define BANDS_3 BANDS_2 ", %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49"
#define BANDS_4 BANDS_3 ", %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65"
#define WGMMA(T, N, TRANSPOSES, REGISTERS, ...)                                                          \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #N "k16.f32." #T "." #T " {" REGISTERS "}, %0, %1," \
                 " 1, 1, 1, " TRANSPOSES ";" : "+l"(a), "+l"(b), __VA_ARGS__)
#define MULTIPLY(name, T, TRANSPOSES)                                                                     \
    template <int BANDS> DEVICE void name(T, f32* sums, u64 a, u64 b) {                                   \
        if constexpr (BANDS == 1) WGMMA(T, 32, TRANSPOSES, BANDS_1, BAND(0));                             \
        if constexpr (BANDS == 2) WGMMA(T, 64, TRANSPOSES, BANDS_2, BAND(0), BAND(1));                    \
        if constexpr (BANDS == 3) WGMMA(T, 96, TRANSPOSES, BANDS_3, BAND(0), BAND(1), BAND(2));           \
        if constexpr (BANDS == 4) WGMMA(T, 128, TRANSPOSES, BANDS_4, BAND(0), BAND(1), BAND(2), BAND(3)); \
    }
MULTIPLY(multiply, f16, "0, 0")
MULTIPLY(multiply, bf16, "0, 0")
MULTIPLY(multiply_transposed, f16, "1, 1")
MULTIPLY(multiply_transposed, bf16, "1, 1")

// The 64 rows that four warps take together.
constexpr int PANEL_BYTES = 64 * ROW_BYTES;
DEVICE const u8* own_panel(const u8* tile) {
    return tile + (BLOCK == 128 ? 0 : __shfl_sync(0xffffffff, threadIdx.x / 128, 0)) * PANEL_BYTES;
}

// The address, the bytes from one panel and from one atom to the next, and the kind of swizzle.
DEVICE u64 tile_descriptor(const u8* tile) {
    return (u32(__cvta_generic_to_shared(tile)) & 0x3ffff) >> 4 | u64(PANEL_BYTES >> 4) << 16 | u64(8 * ROW_BYTES >> 4) << 32 | u64(1) << 62;
}

template <int BANDS> DEVICE void pin_registers(WarpSums<BANDS>& sums) {
    UNROLL for (int i = 0; i < 16 * BANDS; i++) asm volatile("" : "+f"(sums.at[i]));
}

// Starts to add the products of the first STEPS x 16 terms.
template <class T, int STEPS, int BANDS> DEVICE void multiply_tiles(WarpSums<BANDS>& sums, const u8* left, const u8* right) {
    const u64 a = tile_descriptor(own_panel(left)), b = tile_descriptor(right);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    UNROLL for (int step = 0; step < STEPS; step++) multiply<BANDS>(T(), sums.at, a + 2 * step, b + 2 * step);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// As `multiply_tiles`, for panels that have a term in each row. `right` has one for every two bands.
template <class T, int BANDS> DEVICE void multiply_panels(WarpSums<BANDS>& sums, const u8* left, const u8* right) {
    const u64 a = tile_descriptor(own_panel(left)), b = tile_descriptor(right);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    UNROLL for (int step = 0; step < 4; step++) multiply_transposed<BANDS>(T(), sums.at, a + step * ROW_BYTES, b + step * ROW_BYTES);
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all but the PENDING latest products.
template <int PENDING> DEVICE void await_products() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory"); }

// Lets the tensor cores see what this thread has put in shared memory, after the next barrier.
DEVICE void publish_tiles() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

#else

// Terms 16 x step on, of the 16 rows from `row` on.
DEVICE uint4 load_fragment(const u8* tile, u32 row, int step) {
    const u32 lane = threadIdx.x % 32;
    return load_matrices<false>(tile + swizzled(row + lane % 16, 2 * step + lane / 16));
}

template <class T, int STEPS, int BANDS> DEVICE void multiply_tiles(WarpSums<BANDS>& sums, const u8* left, const u8* right) {
    UNROLL for (int step = 0; step < STEPS; step++) {
        const uint4 a = load_fragment(left, threadIdx.x / 32 * 16, step);
        UNROLL for (int pair = 0; pair < 2 * BANDS; pair++) {
            const uint4 b = load_fragment(right, 16 * pair, step);
            multiply_fragments(T(), sums.at + 8 * pair, a, b.x, b.z);
            multiply_fragments(T(), sums.at + 8 * pair + 4, a, b.y, b.w);
        }
    }
}

// These products are synchronous.
template <int BANDS> DEVICE void pin_registers(WarpSums<BANDS>&) {}
template <int PENDING> DEVICE void await_products() {}
DEVICE void publish_tiles() {}

#endif

// A thread copies one chunk of every SPACING-th row of a tile.
constexpr int SPACING = BLOCK / 8;
DEVICE int own_row(int i) { return threadIdx.x / 8 + i * SPACING; }
DEVICE u8* own_chunk(u8* tile, int i) { return tile + swizzled(own_row(0), threadIdx.x % 8) + i * SPACING * ROW_BYTES; }

// Passes `count` tiles of terms through STAGES places in `shared`. Each thread starts its copies in
// `fetch(stage, tile)`, may change what they brought in `prepare(stage, tile)`, and then calls `multiply(sums, stage)`.
template <int BANDS, int STAGES, int STAGE_BYTES, class Fetch, class Prepare, class Multiply>
DEVICE WarpSums<BANDS> sum_tiles(u8* shared, int count, Fetch fetch, Prepare prepare, Multiply multiply) {
    // With stages to spare, one product overlaps the next.
    constexpr int OVERLAP = STAGES > 4, AHEAD = STAGES - 1 - OVERLAP;
    auto stage = [=](u32 tile) { return shared + tile % STAGES * STAGE_BYTES; };
    auto fetch_if_any = [&](int tile) {
        if (tile < count) fetch(stage(tile), tile);
        commit_copies();
    };
    _Pragma("unroll 1") for (int tile = 0; tile < AHEAD; tile++) fetch_if_any(tile);
    WarpSums<BANDS> sums = {};
    pin_registers(sums);
    _Pragma("unroll 1") for (int tile = 0; tile < count; tile++) {
        await_copies<AHEAD - 1>();
        prepare(stage(tile), tile);
        publish_tiles();
        await_products<OVERLAP>();
        __syncthreads();
        multiply(sums, stage(tile));
        fetch_if_any(tile + AHEAD);
    }
    await_products<0>();
    pin_registers(sums);
    return sums;
}
