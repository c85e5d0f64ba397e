// Cross entropy and its gradient, on packed logits seen as [outer, classes, inner]. A row is the
// logits that share a target.

template <class T, class Id, bool WEIGHTED> struct Targets {
    const Id* indices;
    const T* weights;
    i64 classes, ignored;

    DEVICE bool counts(i64 target) const { return u64(target) < u64(classes) && target != ignored; }
    // The loss and the gradient of a row whose target does not count.
    DEVICE Wide<T> otherwise(i64 target) const { return target == ignored ? 0 : __uint_as_float(0x7fc00000); }

    template <class I> DEVICE Wide<T> weight(I index) const {
        if constexpr (WEIGHTED) return widen(weights[index]);
        else return 1;
    }
};

// What a loss needs to know of some logits x, which have the weights w.
template <class W, bool SMOOTHED> struct Tally {
    Exponentials<W> exponentials;
    // The sums of w, and of w (largest - x), in which nothing cancels. Only smoothing needs them.
    W weight, shortfall;

    static DEVICE Tally zero() { return {Exponentials<W>::zero(), 0, 0}; }

    DEVICE void merge(Tally other) {
        const Tally own = *this;
        exponentials.merge(other.exponentials);
        if constexpr (SMOOTHED) {
            shortfall = own.shortfall_from(exponentials.largest) + other.shortfall_from(exponentials.largest);
            weight += other.weight;
        }
    }

    DEVICE W shortfall_from(W largest) const {
        const bool grows = weight != 0 && largest > exponentials.largest;
        return grows ? shortfall + weight * (largest - exponentials.largest) : shortfall;
    }
};

// A term is N neighbouring logits that are aligned in memory. N is 1 unless `inner` is. If N does not
// divide the classes, rows are RAGGED: the first and the last term reach into the neighbouring rows.
template <class I, int N, bool RAGGED, bool SMOOTHED, class T, class Targets> struct Rows {
    static constexpr int LANES = N;
    typedef Wide<T> W;
    typedef Tally<W, SMOOTHED> Total;

    const T* x;
    Targets targets;
    Divisor inner;
    // The shares of a target that go to its own class, and to each class.
    f64 own, even;

    DEVICE I offset(I row, I index) const {
        if (N > 1) return row * I(targets.classes) + index;
        const I within = inner.peel(row);
        return (row * I(targets.classes) + index) * I(inner.value) + within;
    }

    // The class of a term's first lane.
    DEVICE I first_class(I row, I term) const { return term * N - (RAGGED ? offset(row, 0) & (N - 1) : 0); }
    DEVICE I terms(I row) const { return (I(targets.classes) - first_class(row, 0) + N - 1) / N; }
    // A term that is not whole is taken one class at a time, from 0 or `first` up to `end`.
    DEVICE I end(I first) const { return min(first + N, I(targets.classes)); }
    DEVICE bool is_whole(I first) const { return !RAGGED || (first >= 0 && end(first) == first + N); }

    template <int K> DEVICE Total tally(I row, I first) const {
        const auto logits = load<K>(x + offset(row, first));
        Total total = {Exponentials<W>::of(logits), 0, 0};
        if constexpr (SMOOTHED) {
            const W largest = total.exponentials.largest == negative_infinity() ? 0 : total.exponentials.largest;
            UNROLL for (int k = 0; k < K; k++) {
                const W weight = targets.weight(first + k);
                total.weight += weight, total.shortfall += weight * (largest - logits[k]);
            }
        }
        return total;
    }

    DEVICE auto tallies(I row, I count) const {
        return make_line(count, [=](I term) {
            const I first = first_class(row, term);
            if (is_whole(first)) return tally<N>(row, first);
            Total total = Total::zero();
            _Pragma("unroll 1") for (I index = max(first, I(0)); index < end(first); index++) total.merge(tally<1>(row, index));
            return total;
        });
    }
};

template <class I, class Rows> struct CrossEntropy {
    static constexpr bool SPREADS = false;
    typedef typename Rows::W W;
    typedef typename Rows::Total Total;

    Rows rows;
    W* losses;

    // The logits of a target that does not count are not read.
    DEVICE auto line(I row) const {
        return rows.tallies(row, rows.targets.counts(rows.targets.indices[row]) ? rows.terms(row) : 0);
    }

    DEVICE void put(I row, Total total) const {
        const i64 target = rows.targets.indices[row];
        if (!rows.targets.counts(target)) {
            losses[row] = rows.targets.otherwise(target);
            return;
        }
        const W log_sum = total.exponentials.log_sum(), logit = widen(rows.x[rows.offset(row, target)]);
        const W own = W(rows.own) * rows.targets.weight(target) * (total.exponentials.largest - logit + log_sum);
        losses[row] = own + W(rows.even) * (total.shortfall + total.weight * log_sum);
    }
};

template <class I, bool SMOOTHED, class T, class Rows> struct CrossEntropyBackward {
    static constexpr bool SPREADS = true;
    typedef Wide<T> W;
    typedef typename Rows::Total Total;

    Rows rows;
    const W* dy;
    // 0 if all rows share one.
    i64 dy_step;
    T* dx;

    DEVICE auto line(I row) const { return rows.tallies(row, rows.terms(row)); }

    DEVICE void put(I row, I term, Total total) const {
        const I first = rows.first_class(row, term);
        if (rows.is_whole(first)) return write<Rows::LANES>(row, first, total);
        _Pragma("unroll 1") for (I index = max(first, I(0)); index < rows.end(first); index++) write<1>(row, index, total);
    }

    template <int N> DEVICE void write(I row, I first, Total total) const {
        const i64 target = rows.targets.indices[row];
        const I at = rows.offset(row, first);
        if (!rows.targets.counts(target)) return store<N>(dx + at, Lanes<W, N>::all(rows.targets.otherwise(target)));
        auto values = load<N>(rows.x + at);
        const W own = W(rows.own) * rows.targets.weight(target), gradient = dy[row * I(dy_step)];
        const W factor = (own + W(rows.even) * total.weight) / total.exponentials.sum();
        EACH_LANE {
            W share = first + lane == I(target) ? own : 0;
            if constexpr (SMOOTHED) share += W(rows.even) * rows.targets.weight(first + lane);
            values[lane] = (exp(values[lane] - total.exponentials.largest) * factor - share) * gradient;
        }
        store<N>(dx + at, values);
    }
};

// Divides by the sum of the targets' weights: the sum of `values`, or if not SUMMED, the only one.
template <class I, bool SUMMED, class W, class Targets> struct WeightedMean {
    static constexpr bool SPREADS = false;

    struct Total {
        W value, weight;

        static DEVICE Total zero() { return {0, 0}; }
        DEVICE void merge(Total other) { value += other.value, weight += other.weight; }
    };

    Targets targets;
    i64 rows;
    const W* values;
    W* mean;

    DEVICE auto line(I) const {
        return make_line(I(rows), [=](I row) {
            const i64 target = targets.indices[row];
            return Total{SUMMED ? values[row] : 0, targets.counts(target) ? targets.weight(target) : 0};
        });
    }

    DEVICE void put(I, Total total) const { *mean = (SUMMED ? total.value : *values) / total.weight; }
};
