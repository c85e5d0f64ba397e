// Each output pixel is a weighted mean of a rectangle of the image, which is one line of a reduction.

// The image's rows or columns. Positions count in steps of 1 / (2 * scaled) of a pixel, so that they
// and the weights are whole numbers.
template <class I> struct ImageAxis {
    i64 input, scaled, offset, radius, x_stride, y_stride;
    Divisor output, taps, pixel;

    DEVICE bool covers(I at) const { return at >= I(offset) && at < I(offset + scaled); }
    DEVICE I position(I at) const { return (2 * (at - I(offset)) + 1) * I(input); }

    // All the taps from this one on lie in the image, and no other has a weight.
    DEVICE I first(I position) const {
        return min(pixel.divide(max(position - I(radius) + I(scaled), I(0))), I(input - taps.value));
    }

    DEVICE I weight(I position, I tap) const {
        const I distance = (2 * tap + 1) * I(scaled) - position;
        return max(I(radius) - max(distance, -distance), I(0));
    }
};

struct ImageChannel {
    i64 x_offset, y_offset;
    f64 factor, term;
};

template <class I, class T, int N> struct Preprocess {
    typedef Wide<T> W;
    // The last lane sums the weights.
    typedef WeightedSums<W, N + 1> Total;
    static constexpr bool SPREADS = false;

    const u8* x;
    T* y;
    i64 x_stride, y_stride, fill;
    ImageAxis<I> rows, columns;
    ImageChannel channels[N];

    DEVICE auto line(I item) const {
        const I column = columns.output.peel(item), row = rows.output.peel(item);
        const bool inside = rows.covers(row) && columns.covers(column);
        const I down = inside ? rows.position(row) : 0, across = inside ? columns.position(column) : 0;
        const I top = rows.first(down), left = columns.first(across);
        const u8* const image = x + item * I(x_stride);
        return make_line(inside ? I(rows.taps.value * columns.taps.value) : I(0), [=](I tap) {
            const I from_column = left + columns.taps.peel(tap), from_row = top + tap;
            const u8* const pixel = image + from_row * I(rows.x_stride) + from_column * I(columns.x_stride);
            Lanes<W, N + 1> values;
            EACH_LANE values[lane] = pixel[I(channels[lane].x_offset)];
            values[N] = 1;
            return Total::term(W(rows.weight(down, from_row)) * W(columns.weight(across, from_column)), values);
        });
    }

    DEVICE void put(I item, Total total) const {
        const I column = columns.output.peel(item), row = rows.output.peel(item);
        T* const pixel = y + item * I(y_stride) + row * I(rows.y_stride) + column * I(columns.y_stride);
        EACH_LANE {
            const W mean = total.lanes[N] > 0 ? total.lanes[lane] / total.lanes[N] : W(i32(fill));
            pixel[I(channels[lane].y_offset)] = narrow<T>(mean * W(channels[lane].factor) + W(channels[lane].term));
        }
    }
};
