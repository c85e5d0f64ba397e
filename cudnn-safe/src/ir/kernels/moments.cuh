// The mean and the spread of each of N sets of one size, merged by Chan's rule.
//
// A mean that is far from zero, for its spread, loses by being rounded. So callers first subtract a
// member of the set from every value, or use a W that is wider than the values.
template <class W, int N> struct Moments {
    W count;
    // `squares` sums the squared distances from the mean.
    Lanes<W, N> mean, squares;

    static DEVICE Moments zero() { return {}; }

    // Value k belongs to set k % N.
    template <int K> static DEVICE Moments of(const Lanes<W, K>& values) {
        Moments total = {W(K / N)};
        if constexpr (K == N) {
            total.mean = values;
        } else {
            UNROLL for (int k = 0; k < K; k++) total.mean[k % N] += values[k];
            EACH_LANE total.mean[lane] *= W(N) / K;
            UNROLL for (int k = 0; k < K; k++) {
                const W distance = values[k] - total.mean[k % N];
                total.squares[k % N] += distance * distance;
            }
        }
        return total;
    }

    // An exact division would branch, and so keep the loads of several terms from overlapping.
    static DEVICE W ratio(W part, W whole) {
        if constexpr (SAME<W, f32>) return part == whole ? 1 : __fdividef(part, whole);
        else return part / whole;
    }

    DEVICE void merge(const Moments& other) {
        const W share = ratio(other.count, max(count + other.count, W(1))), weight = count * share;
        EACH_LANE {
            const W distance = other.mean[lane] - mean[lane];
            mean[lane] += distance * share;
            squares[lane] += other.squares[lane] + distance * weight * distance;
        }
        count += other.count;
    }
};
