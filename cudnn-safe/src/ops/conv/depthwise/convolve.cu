// A depthwise convolution or, along transposed dimensions, its data gradient.
//
// A thread keeps a tile of sums and a plane of the filter in registers. A group has ROUNDS channels
// of the source or `group_results` of the result, and the filter has an image for each of those.
template <class I, class W, int N, bool CHANNELS_LAST, int ROUNDS, class Source, class Filter, class Result,
          class Slices, class Rows, class Columns, class Epilogue>
struct Depthwise {
    Source source;
    Filter filter;
    Result result;
    i64 threads;
    Divisor vectors, group_results;
    Slices slices;
    Rows rows;
    Columns columns;
    Epilogue epilogue;

    typedef Lanes<W, N> Sums[Rows::RESULTS][Columns::RESULTS];

    struct Tile {
        I image, channel, slice, row, column;
    };

    DEVICE void run() const {
        I index = thread_index<I>();
        if (index >= I(threads)) return;
        Tile tile;
        if (CHANNELS_LAST) tile.channel = vectors.peel(index) * N;
        tile.column = columns.peel_tile(index);
        tile.row = rows.peel_tile(index);
        tile.slice = slices.peel_tile(index);
        if (!CHANNELS_LAST) tile.channel = vectors.peel(index) * N;
        tile.image = index;

        Sums sums = {};
        _Pragma("unroll 1") for (int round = 0; round < ROUNDS; round++)
            _Pragma("unroll 1") for (int slice = 0; slice < slices.steps(); slice++)
                _Pragma("unroll 1") for (int row = 0; row < rows.steps(); row++)
                    _Pragma("unroll 1") for (int column = 0; column < columns.steps(); column++)
                        add(sums, tile, round, slice, row, column);
        finish(sums, tile);
    }

    // Adds the products of the filter's taps from (slice, row, column) on.
    DEVICE void add(Sums& sums, Tile tile, I round, I slice, I row, I column) const {
        const Places<I> deep = slices.sources(tile.slice, slice), down = rows.sources(tile.row, row),
                        across = columns.sources(tile.column, column);
        if (Slices::skips(deep) || Rows::skips(down) || Columns::skips(across)) return;
        I group = tile.channel;
        const I member = group_results.peel(group) + round;
        Lanes<W, N> taps[Rows::TAPS][Columns::TAPS];
        const auto weights = filter.template plane<N, I>(member, group, slice, {row, 1}, {column, 1});
        EACH_OF(Rows::TAPS, Columns::TAPS) taps[a][b] = weights.read(a, b);
        auto multiply_add = [&](Lanes<W, N> value, int a, int b, int i, int j) {
            EACH_LANE sums[a][b][lane] += value[lane] * taps[i][j][lane];
        };
        for_each_product<N, Rows, Columns>(source, tile.image, group * ROUNDS + round, deep[0], down, across, multiply_add);
    }

    // The epilogue's loads all come before the first store. So they are in flight together, and a
    // bias is read once.
    DEVICE void finish(Sums& sums, Tile tile) const {
        const Places<I> deep = slices.results(tile.slice), down = rows.results(tile.row), across = columns.results(tile.column);
        EACH_OF(Rows::RESULTS, Columns::RESULTS) {
            const I row = down.nearest(a), column = across.nearest(b);
            const I pixel = ((tile.image * deep.size + deep[0]) * down.size + row) * across.size + column;
            const Index<I, 5> index = {pixel * I(vectors.value) * N + tile.channel, {tile.channel, column, row, deep[0], tile.image}};
            sums[a][b] = epilogue.template at<N>(index, sums[a][b])[0];
        }
        const auto plane = result.template plane<N>(tile.image, tile.channel, deep[0], down, across);
        EACH_OF(Rows::RESULTS, Columns::RESULTS) plane.write(a, b, sums[a][b], down.has(a) & across.has(b));
    }
};
