// The gradient of a depthwise filter, summed in a fixed order.
//
// An item is N channels of one step of the filter. A team shares an item's tiles of the output, and
// each member keeps the sums of the step's taps in registers. If several teams split an item, each
// writes a filter of its own, and `JoinFilters` adds those up.

template <class W, int N, int TAPS> struct TapSums {
    Lanes<W, N> at[TAPS];

    DEVICE void merge(const TapSums& other) {
        UNROLL for (int tap = 0; tap < TAPS; tap++) EACH_LANE at[tap][lane] += other.at[tap][lane];
    }
};

// One of `group_inputs` and `group_outputs` is 1, and `members` is the other.
template <class I, class W, int N, class X, class Dy, class Dw, class Slices, class Rows, class Columns> struct DepthwiseFilter {
    X x;
    Dy dy;
    Dw dw;
    i64 items, tiles, splits;
    Divisor vectors, members, group_inputs, group_outputs;
    Teams teams;
    Slices slices;
    Rows rows;
    Columns columns;

    typedef TapSums<W, N, Columns::TAPS> Sums[Rows::TAPS];

    struct Item {
        I channel, slice, row, column;
    };

    DEVICE void run() const {
        I split = blockIdx.x, index = teams.item(split);
        const bool live = index < I(items);
        const I channel = vectors.peel(index) * N, column = columns.peel_step(index), row = rows.peel_step(index);
        const Item item = {channel, slices.peel_step(index), row, column};

        Sums sums = {};
        const I first = split * teams.size() + teams.member(), end = live ? tiles : 0;
        _Pragma("unroll 1") for (I tile = first; tile < end; tile += I(splits) * teams.size()) add(sums, item, tile);

        I group = channel;
        const I image = split * I(members.value) + members.peel(group);
        const auto filter = dw.template plane<N, I>(image, group, item.slice, {row, 1}, {column, 1});
        UNROLL for (int i = 0; i < Rows::TAPS; i++) {
            const auto total = teams.merge(sums[i]);
            if (live && teams.member() == 0) {
                UNROLL for (int j = 0; j < Columns::TAPS; j++) filter.write(i, j, total.at[j]);
            }
            // The next merge uses the same shared memory.
            __syncthreads();
        }
    }

    DEVICE void add(Sums& sums, Item item, I tile) const {
        const I column = columns.peel_tile(tile), row = rows.peel_tile(tile), slice = slices.peel_tile(tile), image = tile;
        const Places<I> deep = slices.sources(slice, item.slice), down = rows.sources(row, item.row),
                        across = columns.sources(column, item.column);
        if (Slices::skips(deep) || Rows::skips(down) || Columns::skips(across)) return;
        const Places<I> output_rows = rows.results(row), output_columns = columns.results(column);
        Lanes<W, N> outputs[Rows::RESULTS][Columns::RESULTS];
        const auto plane = dy.template plane<N>(image, group_inputs.divide(item.channel), slice, output_rows, output_columns);
        EACH_OF(Rows::RESULTS, Columns::RESULTS) outputs[a][b] = plane.read(a, b, output_rows.has(a) & output_columns.has(b));
        auto multiply_add = [&](Lanes<W, N> value, int a, int b, int i, int j) {
            EACH_LANE sums[i].at[j][lane] += value[lane] * outputs[a][b][lane];
        };
        for_each_product<N, Rows, Columns>(x, image, group_outputs.divide(item.channel), deep[0], down, across, multiply_add);
    }
};

// `partials` holds `splits` packed filters of `count` elements and this `shape`.
template <class I, class T, int AXES> struct JoinFilters {
    typedef Sum<Wide<T>> Total;
    static constexpr bool SPREADS = false;

    const Wide<T>* partials;
    i64 splits, count;
    Shape<AXES> shape;
    Strided<I, T, AXES> dw;

    DEVICE auto line(I item) const {
        return make_line(I(splits), [=](I split) -> Total { return {partials[split * I(count) + item]}; });
    }

    DEVICE void put(I item, Total sum) const { dw[shape.point(item)] = narrow<T>(sum.value); }
};
