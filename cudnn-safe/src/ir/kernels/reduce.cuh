// Reduces many lines of terms, each to one total, in parallel and in a fixed order.
//
// A team of threads shares a line, and a long line is also split among blocks. No thread adds more
// than RUN numbers in a row, so the error grows with the logarithm of a line's length.
//
// A reduction R has:
//   Total            what terms merge into, with `zero()` and `merge(other)`, of ROOM bytes at most
//   line(item)       the terms of one result, with `count` and `at(index)`
//   put(item, total) stores the result; or, if R::SPREADS, `put(item, index, total)` for each term

// A line that is not split takes one launch. One that is takes Split, Join and perhaps Spread.
enum Stage { Whole, Split, Join, Spread };

constexpr int RUN = 32, LEVELS = 4;
// The terms whose loads are in flight together. What is left over is a pair, one more, or both.
constexpr int BATCH = 4;

// The terms that a function gives for the indices below `count`.
template <class I, class F> struct Line {
    I count;
    F at;
};
template <class I, class F> DEVICE Line<I, F> make_line(I count, F at) { return {count, at}; }

template <class W> struct Sum {
    W value;

    static DEVICE Sum zero() { return {0}; }
    DEVICE void merge(Sum other) { value += other.value; }
};

// Takes every `step`-th term from `index` on, in runs of runs, and moves `index` past them.
template <int LEVEL, class Total, bool IS_TOP = true, class I, class L> DEVICE Total accumulate(const L& line, I& index, I step) {
    Total total = Total::zero();
    if constexpr (LEVEL == 1) {
        const I end = min(line.count, index + RUN * step);
        _Pragma("unroll 1") for (; index + (BATCH - 1) * step < end; index += BATCH * step) {
            Total terms[BATCH];
            UNROLL for (int i = 0; i < BATCH; i++) terms[i] = line.at(index + i * step);
            UNROLL for (int i = 0; i < BATCH; i++) total.merge(terms[i]);
        }
        if (index + step < end) {
            const Total first = line.at(index), second = line.at(index + step);
            total.merge(first), total.merge(second), index += 2 * step;
        }
        if (index < end) total.merge(line.at(index)), index += step;
    } else {
        _Pragma("unroll 1") for (int run = 0; (IS_TOP || run < RUN) && index < line.count; run++)
            total.merge(accumulate<LEVEL - 1, Total, false>(line, index, step));
    }
    return total;
}

// Each level of runs takes registers, so there are only two unless a thread has over RUN x RUN terms: IS_LONG.
template <class I, Stage STAGE, class R, int ROOM, bool IS_LONG> struct Reduce {
    typedef typename R::Total Total;
    static constexpr int DEPTH = IS_LONG ? LEVELS : 2;
    // A large total moves 16 bytes at a time.
    struct alignas(sizeof(Total) >= 16 && ROOM % 16 == 0 ? 16 : alignof(Total)) Partial {
        Total total;

        DEVICE Total load() const {
            typedef typename ChunkOf<alignof(Partial)>::Type Chunk;
            Chunk chunks[sizeof(Partial) / sizeof(Chunk)];
            UNROLL for (int i = 0; i < sizeof(chunks) / sizeof(Chunk); i++) chunks[i] = ((const Chunk*)this)[i];
            Total loaded;
            memcpy(&loaded, chunks, sizeof(Total));
            return loaded;
        }
    };
    static_assert(sizeof(Partial) <= ROOM, "a partial total needs more room");

    void* partials;
    i64 items, splits;
    Teams teams;
    R reduction;

    DEVICE void run() const {
        const int team = teams.size(), member = teams.member();
        I split = blockIdx.x;
        const I item = teams.item(split);
        const I first = split * team + member, step = STAGE == Join ? team : I(splits) * team;
        const bool live = item < I(items), leads = live && member == 0;
        Partial* const parts = (Partial*)partials + i64(live ? item : 0) * splits;

        Total total = Total::zero();
        if (live) {
            I index = first;
            if constexpr (STAGE == Spread) {
                total = parts[0].total;
            } else if constexpr (STAGE == Join) {
                total = accumulate<DEPTH, Total>(make_line(I(splits), [=](I at) { return parts[at].load(); }), index, step);
            } else {
                total = accumulate<DEPTH, Total>(reduction.line(item), index, step);
            }
        }

        if constexpr (STAGE != Spread) total = teams.merge(total);

        if constexpr (STAGE == Split || (STAGE == Join && R::SPREADS)) {
            if (leads) parts[split] = {total};
        } else if constexpr (R::SPREADS) {
            if constexpr (STAGE != Spread) total = teams.broadcast(total);
            const I count = live ? reduction.line(item).count : 0;
            _Pragma("unroll 4") for (I index = first; index < count; index += step) reduction.put(item, index, total);
        } else {
            if (leads) reduction.put(item, total);
        }
    }
};
