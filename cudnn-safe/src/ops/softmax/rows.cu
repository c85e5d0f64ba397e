// Softmax along the rows of a packed tensor, which reads each row once and keeps it in registers.
//
// A team takes a row, and a member up to TERMS aligned vectors of N classes. If RAGGED, the classes
// before a row's first vector and after its last go to the first members, one each.

template <class W> struct Largest {
    W value;

    DEVICE void merge(Largest other) { value = max(value, other.value); }
};

template <class I, int N, bool RAGGED, class T, bool LOG, int TERMS> struct SoftmaxRows {
    typedef Wide<T> W;
    typedef Packed<T, N> Vector;
    typedef typename Vector::Chunk Bits;

    i64 rows, classes;
    Teams teams;
    const T* x;
    T* y;

    // The GPU's own exponential is exact enough for a half type.
    static DEVICE W power(W exponent) {
        if constexpr (sizeof(T) == 2) return __expf(exponent);
        else return exp(exponent);
    }

    // A thread has too few registers to keep its classes widened, as the compiler would.
    static DEVICE Lanes<W, N> unpack(Bits bits) {
        keep_packed(bits);
        const Vector vector = {bits};
        Lanes<W, N> lanes;
        EACH_LANE lanes[lane] = widen(vector.values[lane]);
        return lanes;
    }

    DEVICE void run() const {
        I block = blockIdx.x;
        const I row = teams.item(block), start = min(row, I(rows) - 1) * I(classes);
        const int member = teams.member(), step = teams.size(), head = RAGGED ? -start & (N - 1) : 0;
        const int vectors = (int(classes) - head) / N, tail = head + vectors * N + member;
        const int edges[2] = {member, tail};
        const bool has_edge[2] = {RAGGED && member < head, RAGGED && tail < int(classes)};

        Bits held[TERMS];
        W at_edge[2];
        UNROLL for (int i = 0; i < TERMS; i++) held[i] = ((const Bits*)(x + start + head))[min(member + i * step, vectors - 1)];
        UNROLL for (int i = 0; i < 2; i++) at_edge[i] = has_edge[i] ? widen(x[start + edges[i]]) : 0;
        auto for_each_class = [&](auto visit) {
            UNROLL for (int i = 0; i < TERMS; i++) {
                if (member + i * step >= vectors) break;
                const auto lanes = unpack(held[i]);
                EACH_LANE visit(lanes[lane]);
            }
            UNROLL for (int i = 0; i < 2; i++) if (has_edge[i]) visit(at_edge[i]);
        };

        Largest<W> own = {negative_infinity()};
        for_each_class([&](W value) { own.merge({value}); });
        const W largest = teams.broadcast(teams.merge(own)).value;

        // For the logarithm, the ones that the largest add are summed apart. They would swamp the rest.
        Lanes<W, 1 + LOG> sums = {};
        for_each_class([&](W value) {
            const W term = power(value - largest);
            if (LOG && term == 1) sums[LOG] += 1;
            else sums[0] += term;
        });
        sums = teams.sum(sums);
        const W total = LOG ? log1p(sums[LOG] - 1 + sums[0]) : 1 / sums[0];
        auto result = [=](W value) { return LOG ? value - largest - total : power(value - largest) * total; };

        if (row >= I(rows)) return;
        UNROLL for (int i = 0; i < TERMS; i++) {
            if (member + i * step >= vectors) break;
            auto lanes = unpack(held[i]);
            EACH_LANE lanes[lane] = result(lanes[lane]);
            store<N>(y + start + head + (member + i * step) * N, lanes);
        }
        UNROLL for (int i = 0; i < 2; i++) if (has_edge[i]) y[start + edges[i]] = narrow<T>(result(at_edge[i]));
    }
};
