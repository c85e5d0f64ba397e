// A batch's mean and variance in one pass, and the update of the running ones. All four are packed.
template <class I, class W, class Space, class Input> struct BatchMoments {
    static constexpr int N = Space::LINES;
    static constexpr bool SPREADS = false;
    typedef Moments<W, N> Total;

    Space space;
    Input input;
    W *mean, *variance, *running_mean, *running_variance;
    // The reciprocals of the count, and of one less.
    f64 share, unbiased_share, momentum;

    DEVICE auto read(I item, I term) const { return input.template at<Space::N>(space.at(item, term))[0]; }

    // The moments are of distances from each channel's first value.
    DEVICE auto line(I item) const {
        const auto pivots = read(item, 0);
        return make_line(I(space.terms), [=](I term) {
            auto values = read(item, term);
            UNROLL for (int k = 0; k < Space::N; k++) values[k] -= pivots[k % N];
            return Total::of(values);
        });
    }

    DEVICE void put(I item, Total total) const {
        const auto pivots = read(item, 0);
        const auto means = load<N>(running_mean + item * N), variances = load<N>(running_variance + item * N);
        const W weight = momentum;
        EACH_LANE {
            const I channel = item * N + lane;
            const W centre = pivots[lane] + total.mean[lane], squares = total.squares[lane];
            mean[channel] = centre;
            variance[channel] = squares * W(share);
            running_mean[channel] = (1 - weight) * means[lane] + weight * centre;
            running_variance[channel] = (1 - weight) * variances[lane] + weight * (squares * W(unbiased_share));
        }
    }
};
