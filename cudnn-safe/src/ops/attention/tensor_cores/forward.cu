// Attention on the tensor cores, with an online softmax. A block takes 64 queries through the keys,
// 64 at a time, and each of its four warps has 16 of those queries.
//
// Rows are padded with zeros to STEPS x 16 elements, and lie in memory in aligned runs of LANES.

constexpr int SIDE = 64, WARP_ROWS = 16;

DEVICE f32 fast_exp(f32 x) {
    f32 power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.442695041f));
    return power;
}

DEVICE u32 pack(f16, f32 low, f32 high) {
    u32 pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}
DEVICE u32 pack(bf16, f32 low, f32 high) {
    u32 pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// A warp's 16 rows of GROUPS x 16 columns. A thread has two rows, which it shares with three neighbours.
template <int GROUPS> struct Fragments {
    f32 at[8 * GROUPS];

    static DEVICE int row(int half) { return threadIdx.x % WARP / 4 + 8 * half; }
    static DEVICE int column(int i) { return i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2; }

    // Calls `visit(element, half, column)`.
    template <class F> DEVICE void each(F visit) { UNROLL for (int i = 0; i < 8 * GROUPS; i++) visit(at[i], i / 2 % 2, column(i)); }

    // A group as the left operand of a product.
    template <class T> DEVICE uint4 packed(int group) const {
        const f32* x = at + 8 * group;
        return {pack(T(), x[0], x[1]), pack(T(), x[2], x[3]), pack(T(), x[4], x[5]), pack(T(), x[6], x[7])};
    }
};

template <class F> DEVICE f32 across_row(f32 value, F combine) {
    value = combine(value, shuffle_xor(value, 1));
    return combine(value, shuffle_xor(value, 2));
}

template <class T, int STEPS, int LANES, bool MASKED, bool BIASED> struct AttendOnTensorCores {
    // A chunk of padding keeps the rows of a matrix in different banks.
    static constexpr int CHUNKS = 2 * STEPS, PITCH = 16 * (CHUNKS + 1), TILE_BYTES = SIDE * PITCH;
    typedef Fragments<SIDE / 16> Scores;

    Matrices<const T> q, k, v, bias;
    Matrices<const boolean> mask;
    Matrices<T> y;
    Matrices<f32> log_sum_exp;
    Reaches reaches;
    f64 scale;
    Divisor tiles, heads, group;

    // What a warp knows of its queries.
    struct Queries {
        int batch, head, first;
        Reach reach;
        uint4 fragments[STEPS];
        Fragments<STEPS> outputs;
        // A row's maximum is the same in its four threads. Each has a share of its sum.
        f32 maxima[2], sums[2];
    };

    DEVICE void run() const {
        extern __shared__ __align__(16) u8 shared[];
        int batch = blockIdx.x;
        const int first_query = tiles.peel(batch) * SIDE, head = heads.peel(batch), own = threadIdx.x / WARP * WARP_ROWS;
        Queries queries = {batch, head, first_query + own, reaches.at(batch)};
        const int keys = queries.reach.keys_seen(first_query, SIDE), own_keys = queries.reach.keys_seen(queries.first, WARP_ROWS);

        // The tile of queries is followed by two stages, each with a tile of keys and one of values.
        auto stage = [=](int first_key) { return shared + (1 + first_key / SIDE % 2 * 2) * TILE_BYTES; };
        auto fetch_keys = [&](int first) {
            if (first >= keys) return;
            fetch(stage(first), k, batch, group.divide(head), first, keys);
            fetch(stage(first) + TILE_BYTES, v, batch, group.divide(head), first, keys);
        };
        auto await_tiles = [] { commit_copies(), await_copies<0>(), __syncthreads(); };
        fetch(shared, q, batch, head, first_query, queries.reach.queries);
        fetch_keys(0);
        await_tiles();
        UNROLL for (int step = 0; step < STEPS; step++) queries.fragments[step] = load_square<false>(shared, own, step);
        queries.maxima[0] = queries.maxima[1] = negative_infinity();

        // Every query of the warp sees the keys before this one.
        const int first_hidden = queries.first + WARP_ROWS > queries.reach.queries && (MASKED || BIASED)
                                     ? 0 : min(i64(own_keys), queries.first + 1 + queries.reach.diagonal);
        _Pragma("unroll 1") for (int first = 0; first < keys; first += SIDE) {
            if (first > 0) await_tiles();
            fetch_keys(first + SIDE);
            if (first + SIDE <= first_hidden) attend<false>(queries, stage(first), first, SIDE);
            else if (first < own_keys) attend<true>(queries, stage(first), first, own_keys - first);
        }
        write(queries, shared + own * PITCH);
    }

    // Starts to copy a tile of rows. Those from `end` on are zeros.
    static DEVICE void fetch(u8* tile, const Matrices<const T>& x, int batch, int head, int first, int end) {
        const T* const data = x.at(batch, head, 0);
        UNROLL for (int i = 0; i < STEPS; i++) {
            const u32 index = threadIdx.x + i * BLOCK, row = index / CHUNKS, column = index % CHUNKS * CHUNK;
            const int count = int(first + row) < end ? int(x.width - column) : 0;
            copy_chunk<LANES, false>(tile + row * PITCH + 2 * column, data, (first + row) * u32(x.strides[2]) + column, count);
        }
    }

    // The 16 rows from `row` on, and their 16 columns of one step.
    template <bool TRANSPOSED> static DEVICE uint4 load_square(const u8* tile, int row, int step) {
        const int lane = threadIdx.x % WARP;
        return load_matrices<TRANSPOSED>(tile + (row + lane % 16) * PITCH + (2 * step + lane / 16) * 16);
    }

    // Takes in the first `count` keys of a tile. Only at an EDGE are some hidden by the reach.
    template <bool EDGE> DEVICE void attend(Queries& queries, const u8* keys, int first_key, int count) const {
        Scores weights = {};
        UNROLL for (int group = 0; group < SIDE / 16; group++) {
            if (EDGE && 16 * group >= count) break;
            UNROLL for (int step = 0; step < STEPS; step++) {
                const uint4 b = load_square<false>(keys, 16 * group, step);
                multiply_fragments(T(), weights.at + 8 * group, queries.fragments[step], b.x, b.z);
                multiply_fragments(T(), weights.at + 8 * group + 4, queries.fragments[step], b.y, b.w);
            }
        }
        score<EDGE>(weights, queries, first_key, count);
        exponentiate(weights, queries);
        UNROLL for (int group = 0; group < SIDE / 16; group++) {
            if (EDGE && 16 * group >= count) break;
            const uint4 a = weights.template packed<T>(group);
            UNROLL for (int step = 0; step < STEPS; step++) {
                const uint4 b = load_square<true>(keys + TILE_BYTES, 16 * group, step);
                multiply_fragments(T(), queries.outputs.at + 8 * step, a, b.x, b.y);
                multiply_fragments(T(), queries.outputs.at + 8 * step + 4, a, b.z, b.w);
            }
        }
    }

    // Turns products of queries and keys into scores, which are −∞ where a key is hidden.
    template <bool EDGE> DEVICE void score(Scores& products, const Queries& queries, int first_key, int count) const {
        int seen[2];
        const T* biases[2];
        const boolean* masks[2];
        UNROLL for (int half = 0; half < 2; half++) {
            const int query = queries.first + Scores::row(half);
            seen[half] = query < queries.reach.queries ? min(i64(count), query + 1 + queries.reach.diagonal - first_key) : 0;
            biases[half] = bias.at(queries.batch, queries.head, query, first_key);
            masks[half] = mask.at(queries.batch, queries.head, query, first_key);
        }
        const f32 factor = scale;
        products.each([&](f32& product, int half, int key) {
            const bool reached = !EDGE || key < seen[half];
            const boolean shown = MASKED && reached ? masks[half][key * int(mask.strides[3])] : boolean{reached};
            product *= factor;
            if constexpr (BIASED) product += widen(reached ? biases[half][key * int(bias.strides[3])] : T{});
            if (!widen(shown)) product = negative_infinity();
        });
    }

    // Turns scores into weights, and rescales what has been summed if a row's maximum grows.
    static DEVICE void exponentiate(Scores& scores, Queries& queries) {
        f32 highest[2] = {queries.maxima[0], queries.maxima[1]}, shift[2], rescale[2];
        scores.each([&](f32 score, int half, int) { highest[half] = fmaxf(highest[half], score); });
        UNROLL for (int half = 0; half < 2; half++) {
            highest[half] = across_row(highest[half], [](f32 a, f32 b) { return fmaxf(a, b); });
            shift[half] = as_shift(highest[half]);
            rescale[half] = fast_exp(queries.maxima[half] - shift[half]);
            queries.maxima[half] = highest[half];
            queries.sums[half] *= rescale[half];
        }
        scores.each([&](f32& score, int half, int) { queries.sums[half] += score = fast_exp(score - shift[half]); });
        queries.outputs.each([&](f32& output, int half, int) { output *= rescale[half]; });
    }

    // The outputs pass through the warp's own `rows` of shared memory, so that it writes whole chunks.
    DEVICE void write(Queries& queries, u8* rows) const {
        __syncwarp();
        UNROLL for (int half = 0; half < 2; half++) {
            const int row = Scores::row(half), query = queries.first + row;
            const f32 sum = across_row(queries.sums[half], [](f32 a, f32 b) { return a + b; }), inverse = 1 / sum;
            const bool is_blind = sum == 0 || query >= queries.reach.queries;
            if (log_sum_exp.data && threadIdx.x % 4 == 0 && query < y.rows)
                *log_sum_exp.at(queries.batch, queries.head, query) = is_blind ? negative_infinity() : queries.maxima[half] + logf(sum);
            UNROLL for (int i = 2 * half; i < 8 * STEPS; i += 4) {
                const f32* const pair = queries.outputs.at + i;
                *(u32*)(rows + row * PITCH + 2 * Scores::column(i)) = is_blind ? 0 : pack(T(), pair[0] * inverse, pair[1] * inverse);
            }
        }
        __syncwarp();
        typedef typename Packed<T, LANES>::Chunk Run;
        constexpr int RUNS = 16 * STEPS / LANES;
        T* const corner = y.at(queries.batch, queries.head, queries.first);
        _Pragma("unroll 4") for (int index = threadIdx.x % WARP; index < WARP_ROWS * RUNS; index += WARP) {
            const int row = index / RUNS, column = index % RUNS * LANES;
            if (queries.first + row < y.rows && column < y.width)
                *(Run*)(corner + row * int(y.strides[2]) + column) = *(const Run*)(rows + row * PITCH + 2 * column);
        }
    }
};
