// The input of a 2-D convolution with channels last, as a matrix with a row for each pixel of the output.
//
// A row runs through the chunks of a group's channels, tap after tap. Zeros fill up each tap's last chunk.

// Tap t of output o reads the input at o * stride + t * dilation - before.
struct Slide {
    Divisor output, window;
    i64 input, stride, dilation, before, x_stride;
};

// Where a pixel's window starts. The offset wraps in the padding.
struct Window {
    u32 offset;
    i32 top, left;
    bool exists;
};

// A chunk's place within a window, its first term in a filter, and how many of its terms exist.
struct Chunk {
    u32 offset;
    i32 row, column, term, count;
};

struct Span {
    i32 first, end;
};

// LANES channels can be read at once. Unless WINDOWED, there is one tap and no padding.
template <class T, bool WINDOWED, int LANES> struct Patches {
    const T* x;
    // `inputs` and `chunks` are those of a group.
    i64 pixels, inputs, terms, image_stride;
    Divisor chunks;
    Slide down, across;

    // In a packed tensor of `channels`. The pixels past the last repeat it.
    DEVICE Index<i32, 4> locate(i32 pixel, i32 channel, i32 channels) const {
        i32 image = pixel = min(pixel, i32(pixels) - 1);
        const i32 column = across.output.peel(image), row = down.output.peel(image);
        return {pixel * channels + channel, {channel, column, row, image}};
    }

    DEVICE Window window(i32 pixel, i32 group) const {
        const auto at = locate(pixel, 0, 0);
        const i32 top = at.coordinates[2] * i32(down.stride) - i32(down.before);
        const i32 left = at.coordinates[1] * i32(across.stride) - i32(across.before);
        const u32 image = at.coordinates[3] * u32(image_stride) + group * u32(inputs);
        return {image + top * u32(down.x_stride) + left * u32(across.x_stride), top, left, pixel < i32(pixels)};
    }

    // The chunks that remain for the pixels from `first` to `last`, without the rows of taps that lie in the padding for
    // all of them. With a wide dilation that is up to two thirds.
    DEVICE Span chunks_inside(i32 first, i32 last) const {
        const i32 per_row = i32(across.window.value) * i32(chunks.value);
        Span rows = {0, i32(down.window.value)};
        if (locate(first, 0, 0).coordinates[3] == locate(last, 0, 0).coordinates[3]) {
            const i32 highest = window(first, 0).top, lowest = window(last, 0).top;
            const auto is_outside = [&](i32 row) {
                return lowest + row * i32(down.dilation) < 0 || highest + row * i32(down.dilation) >= i32(down.input);
            };
            _Pragma("unroll 1") while (rows.first < rows.end && is_outside(rows.first)) rows.first++;
            _Pragma("unroll 1") while (rows.first < rows.end && is_outside(rows.end - 1)) rows.end--;
        }
        return {rows.first * per_row, rows.end * per_row};
    }

    DEVICE Chunk chunk(i32 index) const {
        i32 channel = index * CHUNK, term = channel, row = 0, column = 0;
        if constexpr (WINDOWED) {
            channel = chunks.peel(index) * CHUNK, term = index * i32(inputs) + channel;
            column = across.window.peel(index) * i32(across.dilation), row = index * u32(down.dilation);
        }
        const u32 offset = row * u32(down.x_stride) + column * u32(across.x_stride) + channel;
        return {offset, row, column, term, term < i32(terms) ? i32(inputs) - channel : 0};
    }

    // Pixels past the last get zeros. If every block read one pixel in their place, the L2 cache would
    // serve those reads one after another.
    DEVICE void fetch(u8* to, Window window, Chunk chunk) const {
        const bool inside = (u32(window.top) + chunk.row < u32(down.input)) & (u32(window.left) + chunk.column < u32(across.input));
        copy_chunk<LANES, WINDOWED>(to, x, window.offset + chunk.offset, window.exists & (inside | !WINDOWED) ? chunk.count : 0);
    }
};
