// A 2-D convolution with channels last, as a product of pixels and filters on the tensor cores.
//
// A block computes BLOCK / 2 pixels by 32 x BANDS channels of one group.

// Asks for the 128 bytes around an address.
DEVICE void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

// In the place of a prologue.
struct Unchanged {
    i64 unused;
};

// STEPS x 16 terms of a tile can be other than zero. If SPLIT, the blocks of a cluster share out the terms.
template <int BANDS_, int STAGES_, int STEPS_, bool SPLIT_> struct GemmTile {
    static constexpr int BANDS = BANDS_, STAGES = STAGES_, STEPS = STEPS_;
    static constexpr bool SPLIT = SPLIT_;
};

// Channels are read IN at a time, and written OUT at a time. The filters are packed.
template <class T, class Tile, bool WINDOWED, int IN, int OUT, class Output, class Prologue, class Epilogue> struct ImplicitGemm {
    Patches<T, WINDOWED, IN> patches;
    const T* w;
    Output y;
    // A packed tensor like `y` that the epilogue reads, or null.
    const T* residual;
    // Channels are counted within a group, and `share` and `stages` in tiles of terms.
    i64 outputs, share, stages;
    // Where the first tile of pixels starts, and the step to the next, which may be negative.
    i64 first_pixel, pixel_step;
    Divisor splits, column_tiles, groups;
    Prologue prologue;
    Epilogue epilogue;

    static constexpr bool AWAITS_INPUTS = true;
    static constexpr int BANDS = Tile::BANDS, ROWS = BLOCK / 2, COLUMNS = 32 * BANDS, STAGE_BYTES = (ROWS + COLUMNS) * ROW_BYTES;
    static constexpr int OWN_ROWS = ROWS / SPACING;

    typedef WarpSums<BANDS> Sums;

    struct Block {
        i32 split, channel, group, pixel;
    };

    DEVICE void run() const {
        extern __shared__ __align__(1024) u8 shared[];
        i32 index = blockIdx.x;
        Block block;
        block.split = Tile::SPLIT ? splits.peel(index) : 0;
        block.channel = column_tiles.peel(index) * COLUMNS;
        block.group = groups.peel(index);
        block.pixel = i32(first_pixel) + index * i32(pixel_step);
        Window windows[OWN_ROWS];
        UNROLL for (int i = 0; i < OWN_ROWS; i++) windows[i] = patches.window(block.pixel + own_row(i), block.group);
        const Span tiles = tiles_of(block);
        const int first = tiles.first, count = tiles.end - tiles.first;
        if constexpr (Tile::SPLIT) asm volatile("barrier.cluster.arrive.relaxed.aligned;");
        if (index == 0) prefetch_filters(block, first, count);
        if (residual && block.split == 0) prefetch_residual(block);
        await_inputs();

        Sums sums = sum_tiles<BANDS, Tile::STAGES, STAGE_BYTES>(
            shared, count, [&](u8* stage, int tile) { fetch(stage, block, windows, first + tile); },
            [&](u8* stage, int tile) { transform(stage, block, first + tile); },
            [](Sums& sums, u8* stage) { multiply_tiles<T, Tile::STEPS>(sums, stage, stage + ROWS * ROW_BYTES); });
        if constexpr (Tile::SPLIT) finish_together(sums, block, (float4*)(shared + i32(stages) * STAGE_BYTES));
        else finish(sums, block);
    }

    // The tiles of terms that a block adds.
    DEVICE Span tiles_of(Block block) const {
        if constexpr (Tile::STEPS < 4) return {0, 1};
        else if constexpr (Tile::SPLIT || !WINDOWED) return {block.split * i32(share), (block.split + 1) * i32(share)};
        else {
            const Span chunks = patches.chunks_inside(block.pixel, block.pixel + ROWS - 1);
            return {chunks.first / 8, (chunks.end + 7) / 8};
        }
    }

    DEVICE bool has_filter(Block block, i32 channel) const { return block.channel + channel < i32(outputs); }
    DEVICE u32 filter_offset(Block block, i32 channel) const {
        return (block.group * u32(outputs) + block.channel + channel) * u32(patches.terms);
    }

    // While the kernel before this one ends, the filters come from memory into the L2 cache.
    DEVICE void prefetch_filters(Block block, int first, int count) const {
        _Pragma("unroll 1") for (int line = threadIdx.x; line < COLUMNS * count; line += BLOCK) {
            const u32 term = min((first + line / COLUMNS) * DEPTH, i32(patches.terms) - 1);
            if (has_filter(block, line % COLUMNS)) prefetch(w + filter_offset(block, line % COLUMNS) + term);
        }
    }

    // The residual comes into the L2 cache while the products are summed.
    DEVICE void prefetch_residual(Block block) const {
        const i32 pixel = block.pixel + threadIdx.x / 2, channel = block.channel + threadIdx.x % 2 * DEPTH;
        if (pixel >= i32(patches.pixels) || channel >= min(block.channel + COLUMNS, i32(outputs))) return;
        prefetch(residual + ((pixel * i32(groups.value) + block.group) * i32(outputs) + channel));
    }

    DEVICE void fetch(u8* stage, Block block, const Window (&windows)[OWN_ROWS], int tile) const {
        if (threadIdx.x % 8 >= 2 * Tile::STEPS) return;
        const Chunk chunk = patches.chunk(tile * 8 + threadIdx.x % 8);
        UNROLL for (int i = 0; i < OWN_ROWS; i++) patches.fetch(own_chunk(stage, i), windows[i], chunk);
        UNROLL for (int i = 0; i < COLUMNS / SPACING; i++) {
            const i32 channel = Sums::channel_of(own_row(0)) + Sums::channel_of(i * SPACING);
            const u32 offset = filter_offset(block, channel) + chunk.term;
            copy_chunk<IN, Tile::STEPS < 4>(own_chunk(stage + ROWS * ROW_BYTES, i), w, offset, has_filter(block, channel) ? chunk.count : 0);
        }
    }

    // Applies the prologue to the chunks that this thread has fetched. Those past the last channel stay zeros.
    DEVICE void transform(u8* stage, Block block, int tile) const {
        const i32 channel = (tile * 8 + threadIdx.x % 8) * CHUNK, channels = patches.inputs;
        if constexpr (!SAME<Prologue, Unchanged>) {
            if (channel >= channels) return;
            Lanes<f32, CHUNK> results[OWN_ROWS];
            UNROLL for (int i = 0; i < OWN_ROWS; i++) {
                const auto at = patches.locate(block.pixel + own_row(i), channel, channels);
                results[i] = prologue.template at<CHUNK>(at, load<CHUNK>((const T*)own_chunk(stage, i)))[0];
            }
            UNROLL for (int i = 0; i < OWN_ROWS; i++) store<CHUNK>((T*)own_chunk(stage, i), results[i]);
        }
    }

    // Calls `visit(index, lanes, is_inside)` for each OUT of a thread's eight channels in a row of a band.
    template <class F> DEVICE void for_each_vector(Sums& sums, Block block, int band, int half, F visit) const {
        const i32 pixel = block.pixel + threadIdx.x / 32 * 16 + 8 * half + threadIdx.x % 32 / 4;
        UNROLL for (int first = 0; first < 8; first += OUT) {
            const i32 channel = block.channel + 32 * band + threadIdx.x % 4 * 8 + first, count = outputs;
            Lanes<f32, OUT> lanes;
            UNROLL for (int lane = 0; lane < OUT; lane++) lanes[lane] = sums(band, half, first + lane);
            const auto at = patches.locate(pixel, block.group * count + min(channel, count - OUT), i32(groups.value) * count);
            visit(at, lanes, (pixel < i32(patches.pixels)) & (channel < count));
            UNROLL for (int lane = 0; lane < OUT; lane++) sums(band, half, first + lane) = lanes[lane];
        }
    }

    DEVICE void apply_epilogue(Sums& sums, Block block, int band, int half) const {
        for_each_vector(sums, block, band, half, [&](auto at, auto& lanes, bool) { lanes = epilogue.template at<OUT>(at, lanes)[0]; });
    }

    DEVICE void write(Sums& sums, Block block, int band, int half) const {
        for_each_vector(sums, block, band, half, [&](auto at, auto& lanes, bool is_inside) {
            if (is_inside) y.write(at, lanes);
        });
    }

    // The epilogue's loads all come before the first store, so they are in flight together.
    DEVICE void finish(Sums& sums, Block block) const {
        UNROLL for (int piece = 0; piece < 2 * BANDS; piece++) apply_epilogue(sums, block, piece / 2, piece % 2);
        UNROLL for (int piece = 0; piece < 2 * BANDS; piece++) write(sums, block, piece / 2, piece % 2);
    }

    // Each warp's half of a band is finished by one block of the cluster. All of them put their sums
    // in that block's `inbox`, where it adds them in a fixed order.
    DEVICE void finish_together(Sums& sums, Block block, float4* inbox) const {
        const i32 count = splits.value;
        auto unit = [](int piece) { return i32(piece * (BLOCK / 32) + threadIdx.x / 32); };
        auto slot = [&](int piece, int sender) { return inbox + ((unit(piece) & -count) + sender) * 64 + threadIdx.x % 32; };
        // A block's shared memory exists only once it has started.
        asm volatile("barrier.cluster.wait.aligned;" ::: "memory");
        UNROLL for (int piece = 0; piece < 2 * BANDS; piece++) {
            u32 place = __cvta_generic_to_shared(slot(piece, block.split));
            asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(place) : "r"(unit(piece) & (count - 1)));
            auto own = [&](int lane) { return sums(piece / 2, piece % 2, lane); };
            UNROLL for (int lane = 0; lane < 8; lane += 4) {
                asm volatile("st.shared::cluster.v4.f32 [%0], {%1, %2, %3, %4};" ::"r"(place + 128 * lane),
                             "f"(own(lane)), "f"(own(lane + 1)), "f"(own(lane + 2)), "f"(own(lane + 3)));
            }
        }
        asm volatile("barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;" ::: "memory");
        UNROLL for (int piece = 0; piece < 2 * BANDS; piece++) {
            if ((unit(piece) & (count - 1)) != block.split) continue;
            Lanes<f32, 8> total = {};
            _Pragma("unroll 2") for (int sender = 0; sender < count; sender++) UNROLL for (int lane = 0; lane < 8; lane += 4) {
                const auto part = load<4>((const f32*)(slot(piece, sender) + 8 * lane));
                UNROLL for (int i = 0; i < 4; i++) total[lane + i] += part[i];
            }
            UNROLL for (int lane = 0; lane < 8; lane++) sums(piece / 2, piece % 2, lane) = total[lane];
            apply_epilogue(sums, block, piece / 2, piece % 2);
            write(sums, block, piece / 2, piece % 2);
        }
    }
};
