// Adds up the patches that lie over each pixel, which undoes an im2col in a gradient.

struct Col2imAxis {
    Divisor stride;
    i64 before, window, patches;
    // The steps in `columns` from one patch to the next, and from one tap to the next.
    i64 patch_stride, tap_stride;

    // Calls `visit(offset)` for each tap that falls on `position`.
    template <class F> DEVICE void each(i32 position, F visit) const {
        i32 patch = position + i32(before);
        const i32 first = stride.peel(patch), beyond = max(patch + 1 - i32(patches), 0), step = stride.value;
        patch -= beyond;
        for (i32 tap = first + beyond * step; tap < i32(window) && patch >= 0; tap += step, patch--)
            visit(patch * i32(patch_stride) + tap * i32(tap_stride));
    }
};

template <class T, class Epilogue> struct Col2im {
    Shape<2> result;
    const T* columns;
    i64 image_stride, channel_stride;
    Col2imAxis height, width;
    Strided<i32, T, 2> x;
    Epilogue epilogue;

    APPLY {
        const Point<2> point = result.point(at);
        const i32 image = point.image, channel = point.channel, row = point.position.at[0], column = point.position.at[1];
        const T* const taps = columns + image * i32(image_stride) + channel * i32(channel_stride);
        Wide<T> sum = 0;
        height.each(row, [&](i32 down) { width.each(column, [&](i32 across) { sum += widen(taps[down + across]); }); });
        x[point] = narrow<T>(epilogue.template at<1>(Index<i32, 4>{at, {image, channel, row, column}}, {sum})[0][0]);
    }
};
