// What the depthwise kernels share: a thread's tile of results, and the sources that it is made of.
//
// The sources are the input and the results the output, or the other way round if TRANSPOSED. A
// thread works on N neighbouring channels, and every tensor has three spatial dimensions.

// Evenly spaced places along a dimension of `size`.
template <class I> struct Places {
    I first, step, size;

    DEVICE I operator[](int index) const { return first + index * step; }
    DEVICE bool has(int index) const { return as_unsigned((*this)[index]) < as_unsigned(size); }
    DEVICE I nearest(int index) const { return max(I(0), min((*this)[index], size - 1)); }
};

template <class T> T unqualified(T);

// Some rows and columns of a tensor, for N channels. If VECTOR, those are neighbours in memory, and aligned.
template <class T, int N, bool VECTOR> struct Plane {
    static constexpr int TOGETHER = VECTOR ? N : 1;
    typedef decltype(unqualified(T())) Element;
    typedef Packed<Element, TOGETHER> Bits;
    typedef typename Bits::Chunk Chunk;
    static_assert(Bits::CHUNKS == 1, "the lanes take one access");

    // It may lie in the padding.
    T* corner;
    i64 channel_step, row_step, column_step;

    // The row's address is opaque, or the compiler would work it out again under each access's condition.
    DEVICE T* at(int row, int column, int lane) const {
        T* first = corner + row * row_step + lane * channel_step;
        asm("" : "+l"(first));
        __builtin_assume(__isGlobal(first));
        return first + column * column_step;
    }

    // Zeros unless `inside`. If a value were unpacked under that condition, each load would wait for the
    // one before it, which takes up to five times as long on an H200.
    DEVICE Lanes<Wide<Element>, N> read(int row, int column, bool inside = true) const {
        Lanes<Wide<Element>, N> lanes;
        UNROLL for (int first = 0; first < N; first += TOGETHER) {
            const Chunk* from = (const Chunk*)at(row, column, first);
            Chunk chunk = inside ? *from : Chunk{};
            keep_packed(chunk);
            const Bits bits = {chunk};
            UNROLL for (int lane = 0; lane < TOGETHER; lane++) lanes[first + lane] = widen(bits.values[lane]);
        }
        return lanes;
    }

    DEVICE void write(int row, int column, const Lanes<Wide<Element>, N>& lanes, bool inside = true) const {
        UNROLL for (int first = 0; first < N; first += TOGETHER) {
            Bits bits;
            UNROLL for (int lane = 0; lane < TOGETHER; lane++) bits.values[lane] = narrow<T>(lanes[first + lane]);
            Chunk chunk = bits.chunks[0], *to = (Chunk*)at(row, column, first);
            keep_packed(chunk);
            if (inside) *to = chunk;
        }
    }
};

// A tensor with any strides. With that of the columns a constant, a row takes one address.
template <class T, bool VECTOR, i64 COLUMN_STRIDE> struct Volume {
    T* data;
    i64 image_stride, channel_stride, slice_stride, row_stride;

    template <int N, class I> DEVICE Plane<T, N, VECTOR> plane(I image, I channel, I slice, Places<I> rows, Places<I> columns) const {
        const I channel_step = VECTOR ? 1 : channel_stride;
        T* const first = data + (image * I(image_stride) + channel * channel_step + slice * I(slice_stride));
        T* const corner = first + i64(rows.first) * I(row_stride) + columns.first * COLUMN_STRIDE;
        return {corner, channel_step, i64(rows.step) * I(row_stride), columns.step * COLUMN_STRIDE};
    }
};

// How a thread takes one dimension. `Walk` in `tiling.rs` describes each.
enum Walk { Flat, Tiled, Looped };

// The places of a tile are a dilation apart. So they share their sources as if there were none.
template <Walk WALK, int TAPS_, int STRIDE, int DILATION, int TILE, bool TRANSPOSED> struct Dimension {
    // BEHIND outputs before a tile's own have windows that reach into it.
    static constexpr int TAPS = TAPS_, BEHIND = (TAPS - 1) / STRIDE;
    static constexpr int RESULTS = TRANSPOSED ? TILE * STRIDE : TILE;
    static constexpr int SOURCES = TRANSPOSED ? TILE + BEHIND : (TILE - 1) * STRIDE + TAPS;

    Divisor tiles, window, stride;
    i64 dilation, source_size, result_size, before, first_output;

    // The tap that joins a result and a source of one tile, if it is within the window.
    static DEVICE int tap(int result, int source) {
        return TRANSPOSED ? result - (source - BEHIND) * STRIDE : source - result * STRIDE;
    }

    // Each step of the loop takes TAPS taps.
    DEVICE int steps() const { return WALK == Looped ? window.value : 1; }
    template <class I> DEVICE I peel_step(I& index) const { return WALK == Looped ? window.peel(index) : 0; }
    template <class I> DEVICE I peel_tile(I& index) const { return WALK == Flat ? 0 : tiles.peel(index); }

    template <class I> DEVICE Places<I> results(I tile) const {
        if constexpr (WALK == Flat) return {0, 0, 1};
        if constexpr (WALK == Looped) return {tile, 0, I(result_size)};
        return {TRANSPOSED ? output(tile) * STRIDE - I(before) : output(tile), DILATION, I(result_size)};
    }

    template <class I> DEVICE Places<I> sources(I tile, I step) const {
        const I spacing = WALK == Tiled ? DILATION : dilation, size = source_size;
        if constexpr (WALK == Flat) {
            return {0, 0, 1};
        } else if constexpr (WALK == Tiled) {
            return {TRANSPOSED ? output(tile) - BEHIND * spacing : output(tile) * STRIDE - I(before), spacing, size};
        } else if constexpr (TRANSPOSED) {
            I place = tile + I(before) - step * spacing;
            const bool is_hit = place >= 0 && stride.peel(place) == 0;
            return {is_hit ? place : -1, 0, size};
        } else {
            return {tile * I(stride.value) + step * spacing - I(before), 0, size};
        }
    }

    // Whether a step has nothing but padding to read.
    template <class I> static DEVICE bool skips(Places<I> sources) { return WALK == Looped && !sources.has(0); }

    template <class I> DEVICE I output(I tile) const {
        return I(first_output) + tile / DILATION * TILE * DILATION + tile % DILATION;
    }
};

// Reads each source of a tile once, and calls `use(source, result's row, column, tap's row, column)`
// for each product that it is a factor of. Unrolled, all four indices are constants.
template <int N, class Rows, class Columns, class Source, class I, class Use>
DEVICE void for_each_product(const Source& source, I image, I channel, I slice, Places<I> rows, Places<I> columns, Use use) {
    const auto plane = source.template plane<N>(image, channel, slice, rows, columns);
    UNROLL for (int row = 0; row < Rows::SOURCES; row++) {
        UNROLL for (int column = 0; column < Columns::SOURCES; column++) {
            const auto value = plane.read(row, column, rows.has(row) & columns.has(column));
            UNROLL for (int a = 0; a < Rows::RESULTS; a++) {
                UNROLL for (int b = 0; b < Columns::RESULTS; b++) {
                    const int i = Rows::tap(a, row), j = Columns::tap(b, column);
                    if (i >= 0 && i < Rows::TAPS && j >= 0 && j < Columns::TAPS) use(value, a, b, i, j);
                }
            }
        }
    }
}

#define EACH_OF(rows, columns) UNROLL for (int a = 0; a < rows; a++) UNROLL for (int b = 0; b < columns; b++)
