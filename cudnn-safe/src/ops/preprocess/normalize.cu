// Preprocessing that keeps the size. It takes packed, interleaved pixels of INPUTS bytes, N at a
// time, to a packed tensor that has the channels SOURCES.
template <class T, bool CHANNELS_LAST, int INPUTS, int... SOURCES> struct NormalizePixels {
    typedef Wide<T> W;
    static constexpr int CHANNELS = sizeof...(SOURCES);

    const u8* x;
    T* y;
    // The pixels of an image, which are a multiple of N.
    Divisor area;
    f64 factors[CHANNELS], terms[CHANNELS];

    APPLY {
        constexpr int sources[] = {SOURCES...};
        Lanes<i32, N> bytes[INPUTS];
        UNROLL for (int i = 0; i < INPUTS; i++) bytes[i] = load<N>(x + at * INPUTS + i * N);
        UNROLL for (int i = 0; i < CHANNELS; i++) {
            Lanes<W, N> values;
            EACH_LANE {
                const int pixel = CHANNELS_LAST ? (i * N + lane) / CHANNELS : lane;
                const int channel = CHANNELS_LAST ? (i * N + lane) % CHANNELS : i, byte = pixel * INPUTS + sources[channel];
                values[lane] = W(bytes[byte / N][byte % N]) * W(factors[channel]) + W(terms[channel]);
            }
            const I offset = CHANNELS_LAST ? at * CHANNELS + i * N : at + (area.divide(at) * (CHANNELS - 1) + i) * I(area.value);
            store<N>(y + offset, values);
        }
    }
};
