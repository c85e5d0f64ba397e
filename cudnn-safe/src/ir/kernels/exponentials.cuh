// The sum of exp(x - largest) over some values x, and the largest of them.
// NaN or infinity among them makes the sum NaN, as in PyTorch.
template <class W> struct Exponentials {
    // `others` leaves out the 1 that the largest adds, which would swamp them.
    W largest, others;

    static DEVICE Exponentials zero() { return {negative_infinity(), -1}; }

    template <int N> static DEVICE Exponentials of(const Lanes<W, N>& x) {
        W largest = negative_infinity(), ones = -1, rest = 0;
        EACH_LANE largest = max(largest, x[lane]);
        const W shift = largest == negative_infinity() ? 0 : largest;
        EACH_LANE {
            const W power = exp(x[lane] - shift);
            if (power == 1) ones += 1;
            else rest += power;
        }
        return {largest, ones + rest};
    }

    DEVICE W sum() const { return 1 + others; }
    DEVICE W log_sum() const { return log1p(others); }

    DEVICE void merge(Exponentials other) {
        Exponentials lesser = other;
        if (other.largest > largest) lesser = *this, *this = other;
        if (lesser.others != -1) others += lesser.sum() * exp(lesser.largest - largest);
    }
};
