// How the kernels of an attention see its operands.

// A tensor of [batch, heads, rows, width], with any strides. It is absent if `data` is null.
template <class T> struct Matrices {
    T* data;
    i64 strides[4], rows, width;

    DEVICE T* at(i64 batch, i64 head, i64 row, i64 column = 0) const {
        return data + batch * strides[0] + head * strides[1] + row * strides[2] + column * strides[3];
    }
};

// An i32 or an i64 for each batch, or none.
struct Lengths {
    const void* data;
    i64 stride, bytes, most;

    DEVICE i64 at(i64 batch) const {
        if (!data) return most;
        i64 length = bytes == 4 ? ((const i32*)data)[batch * stride] : ((const i64*)data)[batch * stride];
        return length < 0 ? 0 : length > most ? most : length;
    }
};

// Which keys the queries of one batch can see, before any mask in memory.
struct Reach {
    // Query i sees no key past i + diagonal.
    i64 queries, keys, diagonal;

    // How many of the first keys some query in [first, first + count) sees. It may be negative.
    DEVICE i64 keys_seen(i64 first, i64 count) const {
        if (first >= queries) return 0;
        i64 seen = (first + count < queries ? first + count : queries) + diagonal;
        return seen < keys ? seen : keys;
    }

    // The first query that sees this key or a later one. It is `queries` or more if none does.
    DEVICE i64 first_to_see(i64 key) const { return key >= keys ? queries : key > diagonal ? key - diagonal : 0; }
};

struct Reaches {
    Lengths queries, keys;
    i64 causal, bottom_right;

    DEVICE Reach at(i64 batch) const {
        i64 query_count = queries.at(batch), key_count = keys.at(batch);
        return {query_count, key_count, !causal ? key_count : bottom_right ? key_count - query_count : 0};
    }
};

// What to subtract from a row's scores. If they are all −∞, their exponentials must be 0, not NaN.
template <class W> DEVICE W as_shift(W value) { return value == W(negative_infinity()) ? 0 : value; }

// Hands the generator's state to both passes, and moves it past the numbers that they draw.
struct Reseed {
    i64 *generator, *seed;
    i64 draws;

    APPLY {
        *seed = *generator;
        *generator += draws * SPLITMIX_STEP;
    }
};
