// What every pass of an attention starts from: the scores, with their masks, and the dropout.

// A tile of one head's scores. Its rows are the keys if BY_KEY, and otherwise the queries.
template <class Tile, bool BY_KEY> struct Place {
    i64 batch, head, first_query, first_key;

    // Calls `visit(element, query, key)` for a thread's patch, counting from the tile's corner.
    template <class F> static DEVICE void each(typename Tile::Patch& patch, F visit) {
        UNROLL for (int i = 0; i < Tile::N; i++) UNROLL for (int j = 0; j < Tile::N; j++) {
            int row = Tile::row(i), column = Tile::column(j);
            visit(patch[i][j], BY_KEY ? column : row, BY_KEY ? row : column);
        }
    }

    // Calls `visit(element, value)` with what `x` holds for each score that is not yet hidden.
    template <class T, class F> DEVICE void each_seen(typename Tile::Patch& scores, const Matrices<T>& x, F visit) const {
        if (!x.data) return;
        T* corner = x.at(batch, head, first_query, first_key);
        each(scores, [&](auto& score, int query, int key) {
            if (score != negative_infinity()) visit(score, widen(corner[query * x.strides[2] + key * x.strides[3]]));
        });
    }
};

template <class T> struct Scores {
    typedef Wide<T> W;

    Matrices<const T> q, k, v, bias;
    Matrices<const boolean> mask;
    Reaches reaches;
    i64 heads, group;
    f64 scale;
    // Null without dropout.
    const i64* seed;
    f64 probability, dropout_scale;

    // Turns products of queries and keys into scores, which are −∞ where a key is hidden.
    template <class Tile, bool BY_KEY>
    DEVICE void score(typename Tile::Patch& products, const Reach& reach, const Place<Tile, BY_KEY>& place) const {
        int queries = Tile::clamped(reach.queries - place.first_query), keys = Tile::clamped(reach.keys - place.first_key);
        int diagonal = Tile::clamped(reach.diagonal + place.first_query - place.first_key);
        place.each(products, [&](W& product, int query, int key) {
            bool seen = query < queries && key < keys && key <= query + diagonal;
            product = seen ? product * W(scale) : W(negative_infinity());
        });
        place.each_seen(products, mask, [](W& score, i32 seen) { score = seen ? score : W(negative_infinity()); });
        place.each_seen(products, bias, [](W& score, W added) { score += added; });
    }

    // Multiplies each element as dropout does the weight in its place.
    template <class Tile, bool BY_KEY>
    DEVICE void drop(typename Tile::Patch& patch, const Place<Tile, BY_KEY>& place) const {
        if (!seed) return;
        u64 corner = (u64(place.batch * heads + place.head) * q.rows + place.first_query) * k.rows + place.first_key;
        place.each(patch, [&, state = *seed](W& element, int query, int key) {
            element *= uniform(state, corner + query * k.rows + key) >= f32(probability) ? W(dropout_scale) : 0;
        });
    }
};
