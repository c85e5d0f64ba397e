// Reductions along the lines of a LineSpace. Terms is a generated prologue, with an expression
// for each of the K outputs.

// Integers wrap.
template <class W> DEVICE auto modular(W value) {
    if constexpr (IS_FLOAT<W>) return value;
    else return as_unsigned(value);
}

struct Plus {
    template <class W> static DEVICE W identity() { return 0; }
    template <class W> static DEVICE W combine(W a, W b) { return modular(a) + modular(b); }
};

struct Times {
    template <class W> static DEVICE W identity() { return 1; }
    template <class W> static DEVICE W combine(W a, W b) { return modular(a) * modular(b); }
};

// NaN beats every number.
template <bool LARGEST> struct Extreme {
    template <class W> static DEVICE W identity() { return convert<W>((LARGEST ? 1 : -1) * negative_infinity()); }
    template <class W> static DEVICE bool beats(W a, W b) { return b == b && !(LARGEST ? a <= b : a >= b); }
    template <class W> static DEVICE W combine(W a, W b) { return beats(b, a) ? b : a; }
};

// A running total for each of N lines.
template <class Op, class W, int N> struct Folded {
    Lanes<W, N> values;

    static DEVICE Folded zero() { return {Lanes<W, N>::all(Op::template identity<W>())}; }

    // Term k belongs to line k % N.
    template <int K> static DEVICE Folded of(const Lanes<W, K>& terms) {
        Folded total;
        UNROLL for (int k = 0; k < K; k++) total.values[k % N] = k < N ? terms[k] : Op::combine(total.values[k % N], terms[k]);
        return total;
    }

    DEVICE void merge(const Folded& other) { EACH_LANE values[lane] = Op::combine(values[lane], other.values[lane]); }
};

// The extreme of each of N lines, and its position.
template <class Op, bool LAST, class W, class I, int N> struct Located {
    Lanes<W, N> values;
    Lanes<I, N> positions;

    // This position loses every tie.
    static DEVICE Located zero() {
        return {Lanes<W, N>::all(Op::template identity<W>()), Lanes<I, N>::all(LAST ? I(-1) : I(as_unsigned(I(-1)) / 2))};
    }

    // Term k belongs to line k % N, and lies at `first + k * step`.
    template <int K> static DEVICE Located of(const Lanes<W, K>& terms, I first, I step) {
        Located total;
        UNROLL for (int k = 0; k < K; k++) {
            W& best = total.values[k % N];
            if (k < N || (LAST ? !Op::beats(best, terms[k]) : Op::beats(terms[k], best)))
                best = terms[k], total.positions[k % N] = first + k * step;
        }
        return total;
    }

    DEVICE void merge(const Located& other) {
        EACH_LANE {
            const bool preferred = LAST ? other.positions[lane] > positions[lane] : other.positions[lane] < positions[lane];
            if (preferred ? !Op::beats(values[lane], other.values[lane]) : Op::beats(other.values[lane], values[lane]))
                values[lane] = other.values[lane], positions[lane] = other.positions[lane];
        }
    }
};

template <class I, class Space, class Terms, class Output, int K> struct LineReduction {
    static constexpr bool SPREADS = false;

    Space space;
    Terms terms;
    Output outputs[K];

    DEVICE auto read(I item, I term) const { return terms.template at<Space::N>(space.at(item, term)); }
    template <class L> DEVICE void write(I item, int k, const L& results) const { outputs[k].write(space.at(item, I(0)), results); }
};

template <class Op, class W, class I, class Space, class Terms, class Output, int K>
struct Fold : LineReduction<I, Space, Terms, Output, K> {
    static constexpr int N = Space::LINES;
    typedef Folded<Op, W, N * K> Total;

    f64 divisor;

    DEVICE auto line(I item) const {
        return make_line(I(this->space.terms), [=](I term) {
            const auto values = this->read(item, term);
            Lanes<W, Space::N * K> interleaved;
            UNROLL for (int i = 0; i < Space::N * K; i++) interleaved[i] = values[i % K][i / K];
            return Total::of(interleaved);
        });
    }

    DEVICE void put(I item, Total total) const {
        UNROLL for (int k = 0; k < K; k++) {
            Lanes<W, N> results;
            EACH_LANE results[lane] = total.values[lane * K + k];
            if (IS_FLOAT<W> && divisor != 1) EACH_LANE results[lane] /= W(divisor);
            this->write(item, k, results);
        }
    }
};

template <class W, class I, class Space, class Terms, class Output, int K>
struct Variance : LineReduction<I, Space, Terms, Output, K> {
    static constexpr int N = Space::LINES;
    typedef Moments<W, N> Total;

    f64 divisor;

    DEVICE auto line(I item) const {
        const auto pivots = this->read(item, 0)[0];
        return make_line(I(this->space.terms), [=](I term) {
            auto values = this->read(item, term)[0];
            UNROLL for (int k = 0; k < Space::N; k++) values[k] -= pivots[k % N];
            return Total::of(values);
        });
    }

    DEVICE void put(I item, Total total) const {
        EACH_LANE total.squares[lane] /= W(divisor);
        this->write(item, 0, total.squares);
    }
};

template <class Op, bool LAST, class W, class I, class Space, class Terms, class Output, int K>
struct Locate : LineReduction<I, Space, Terms, Output, K> {
    static constexpr int N = Space::LINES;
    typedef Located<Op, LAST, W, I, N> Total;

    Strides<Space::RANK> positions;

    DEVICE auto line(I item) const {
        return make_line(I(this->space.terms), [=](I term) {
            const I first = positions.offset(this->space.at(item, term));
            return Total::of(this->read(item, term)[0], first, I(positions.steps[0]));
        });
    }

    DEVICE void put(I item, Total total) const {
        Lanes<i64, N> results;
        EACH_LANE results[lane] = total.positions[lane];
        this->write(item, 0, results);
    }
};
