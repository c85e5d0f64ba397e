// Softmax and its gradient, along the middle of a packed tensor seen as [outer, classes, inner].
//
// A term is an aligned vector of N neighbouring classes. N is 1 unless `inner` is. If RAGGED, the
// classes are no multiple of N, so a line shares its first and its last vector with other lines.

template <class I, int N, bool RAGGED> struct Classes {
    static constexpr bool SPREADS = true;

    i64 classes;
    Divisor inner;

    // Where a term is, and which of its lanes are in the line.
    struct Term {
        I offset, from, to;

        DEVICE bool is_whole() const { return !RAGGED || (from <= 0 && to >= N); }
        DEVICE bool has(int lane) const { return lane >= from && lane < to; }

        template <class T> DEVICE auto read(const T* data, Wide<T> otherwise) const {
            if (is_whole()) return load<N>(data + offset);
            Lanes<Wide<T>, N> lanes;
            EACH_LANE lanes[lane] = has(lane) ? widen(data[offset + lane]) : otherwise;
            return lanes;
        }

        template <class T> DEVICE void write(T* data, const Lanes<Wide<T>, N>& lanes) const {
            if (is_whole()) return store<N>(data + offset, lanes);
            EACH_LANE if (has(lane)) data[offset + lane] = narrow<T>(lanes[lane]);
        }
    };

    // The lanes of a line's first vector that come before it.
    DEVICE I lead(I item) const { return RAGGED ? item * I(classes) % N : 0; }
    DEVICE I terms(I item) const { return (lead(item) + I(classes) + N - 1) / N; }

    DEVICE Term term(I item, I index) const {
        if (N == 1) {
            const I within = inner.peel(item);
            return {(item * I(classes) + index) * I(inner.value) + within};
        }
        const I start = index * N - lead(item);
        return {item * I(classes) + start, -start, I(classes) - start};
    }
};

template <class I, int N, bool RAGGED, class T, bool LOG> struct Softmax : Classes<I, N, RAGGED> {
    typedef Exponentials<Wide<T>> Total;

    const T* x;
    T* y;

    DEVICE auto line(I item) const {
        return make_line(this->terms(item), [=](I index) { return Total::of(this->term(item, index).read(x, negative_infinity())); });
    }

    DEVICE void put(I item, I index, Total total) const {
        const auto term = this->term(item, index);
        auto values = term.read(x, 0);
        EACH_LANE {
            const Wide<T> shifted = values[lane] - total.largest;
            values[lane] = LOG ? shifted - total.log_sum() : exp(shifted) * (1 / total.sum());
        }
        term.write(y, values);
    }
};

template <class I, int N, bool RAGGED, class T, bool LOG> struct SoftmaxBackward : Classes<I, N, RAGGED> {
    typedef Sum<Wide<T>> Total;

    const T *y, *dy;
    T* dx;

    DEVICE auto line(I item) const {
        return make_line(this->terms(item), [=](I index) {
            const auto term = this->term(item, index);
            const auto output = term.read(y, 0), gradient = term.read(dy, 0);
            Total sum = Total::zero();
            EACH_LANE sum.value += LOG ? gradient[lane] : gradient[lane] * output[lane];
            return sum;
        });
    }

    DEVICE void put(I item, I index, Total sum) const {
        const auto term = this->term(item, index);
        auto output = term.read(y, 0), gradient = term.read(dy, 0);
        EACH_LANE gradient[lane] = LOG ? gradient[lane] - exp(output[lane]) * sum.value : output[lane] * (gradient[lane] - sum.value);
        term.write(dx, gradient);
    }
};
