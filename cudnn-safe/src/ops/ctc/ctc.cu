// The CTC loss and its gradient. Every tensor is packed, and those of floats are of the type W.
//
// A sequence has a state for each label, and one for the blank before, between and after them.

// The inputs, with whatever their integers hold brought within bounds.
template <class W> struct CtcInputs {
    // [steps, batch, classes], and the logarithm of each frame's sum of exponentials.
    const W *logits, *normalisers;
    const i64 *targets, *input_lengths, *target_lengths;
    i64 steps, batch, classes, width, blank;

    DEVICE i64 frames(i64 n) const { return max(0ll, min(input_lengths[n], steps)); }
    DEVICE i64 labels(i64 n) const { return max(0ll, min(target_lengths[n], width)); }

    // It is -1 for a label that is the blank, or no class.
    DEVICE i64 class_of(i64 n, i64 state) const {
        if (state % 2 == 0) return blank;
        const i64 label = targets[n * width + state / 2];
        return label >= 0 && label < classes && label != blank ? label : -1;
    }

    // Whether a path can come to `state` from two states before it.
    DEVICE bool skips_to(i64 n, i64 state) const { return state >= 2 && class_of(n, state) != class_of(n, state - 2); }

    DEVICE W emission(i64 n, i64 time, i64 state) const {
        const i64 frame = time * batch + n, emitted = class_of(n, state);
        return emitted < 0 ? W(negative_infinity()) : logits[frame * classes + emitted] - normalisers[frame];
    }
};

// log(exp(a) + exp(b) + exp(c)). Logarithms of probabilities grow with the frames, and so are kept in
// f64. Their differences do not, and need only W.
template <class W> DEVICE f64 log_sum(f64 a, f64 b, f64 c = negative_infinity()) {
    const f64 largest = fmax(a, fmax(b, c)), shift = largest == negative_infinity() ? 0 : largest;
    return shift + log(exp(W(a - shift)) + exp(W(b - shift)) + exp(W(c - shift)));
}

// The forward and the backward recursion, with a block for each sequence that cuDNN has not taken.
template <class W, bool GRADIENT> struct CtcAlign {
    CtcInputs<W> inputs;
    // Null if cuDNN has taken none.
    const i32* taken;
    // [batch, rows, 2 * width + 1]
    f64* lattice;
    i64 rows;
    // The gradients start as the probabilities.
    W *costs, *gradients;

    DEVICE f64* row(i64 index) const { return lattice + (blockIdx.x * rows + index) * (2 * inputs.width + 1); }
    DEVICE f64* alpha(i64 time) const { return row(GRADIENT ? 2 + time : time % 2); }
    DEVICE f64* beta(i64 time) const { return row(time % 2); }

    DEVICE void run() const {
        const i64 n = blockIdx.x, frames = inputs.frames(n), states = 2 * inputs.labels(n) + 1;
        if (taken && taken[n]) return;
        const f64 never = negative_infinity();
        for (i64 time = 0; time < frames; time++) {
            for (i64 s = threadIdx.x; s < states; s += BLOCK) {
                f64 arrival = s < 2 ? 0 : never;
                if (time > 0) {
                    const f64* before = alpha(time - 1) + s;
                    arrival = log_sum<W>(before[0], s > 0 ? before[-1] : never, inputs.skips_to(n, s) ? before[-2] : never);
                }
                alpha(time)[s] = arrival + inputs.emission(n, time, s);
            }
            __syncthreads();
        }
        f64 likelihood = states == 1 ? 0 : never;
        if (frames > 0) likelihood = log_sum<W>(alpha(frames - 1)[states - 1], states > 1 ? alpha(frames - 1)[states - 2] : never);
        if (threadIdx.x == 0) costs[n] = 0 - likelihood;
        if constexpr (GRADIENT) {
            __syncthreads();
            if (likelihood > never) subtract_occupancies(n, frames, states, likelihood);
        }
    }

    // An occupancy is the share of the likelihood that passes through one state at one frame.
    DEVICE void subtract_occupancies(i64 n, i64 frames, i64 states, f64 likelihood) const {
        const f64 never = negative_infinity();
        for (i64 time = frames - 1; time >= 0; time--) {
            for (i64 s = threadIdx.x; s < states; s += BLOCK) {
                f64 departure = s >= states - 2 ? 0 : never;
                if (time < frames - 1) {
                    const f64* after = beta(time + 1) + s;
                    const bool skips = s + 2 < states && inputs.skips_to(n, s + 2);
                    departure = log_sum<W>(after[0], s + 1 < states ? after[1] : never, skips ? after[2] : never);
                }
                beta(time)[s] = departure + inputs.emission(n, time, s);
                alpha(time)[s] = exp(W(alpha(time)[s] + departure - likelihood));
            }
            __syncthreads();
        }
        // A frame stays with one thread, so the states of one class are added in a fixed order.
        for (i64 time = threadIdx.x; time < frames; time += BLOCK) {
            W* const gradient = gradients + (time * inputs.batch + n) * inputs.classes;
            f64 blanks = 0;
            for (i64 s = 0; s < states; s++) {
                const i64 emitted = inputs.class_of(n, s);
                if (s % 2 == 0) blanks += alpha(time)[s];
                else if (emitted >= 0) gradient[emitted] -= alpha(time)[s];
            }
            gradient[inputs.blank] -= blanks;
        }
    }
};

// The logarithm of each frame's sum of exponentials.
template <class I, class W> struct CtcNormalisers {
    typedef Exponentials<W> Total;
    static constexpr bool SPREADS = false;

    const W* logits;
    i64 classes;
    W* normalisers;

    DEVICE auto line(I frame) const {
        return make_line(I(classes), [=](I at) { return Total::of(load<1>(logits + frame * I(classes) + at)); });
    }

    DEVICE void put(I frame, Total total) const { normalisers[frame] = total.largest + total.log_sum(); }
};

// The reduction, and what it makes of each sequence's cost.
template <class W> struct CtcCosts {
    CtcInputs<W> inputs;
    const W* costs;
    i64 mean, zero_infinity;

    DEVICE bool is_dropped(i64 n) const { return zero_infinity && costs[n] == -negative_infinity(); }
    DEVICE W divisor(i64 n) const { return mean ? W(max(inputs.labels(n), 1ll)) : W(1); }
    DEVICE W count() const { return mean ? W(inputs.batch) : W(1); }
};

// Each loss is the sum of `terms` sequences.
template <class W> struct CtcLosses : CtcCosts<W> {
    typedef Sum<W> Total;
    static constexpr bool SPREADS = false;

    i64 terms;
    W* losses;

    DEVICE auto line(i64 item) const {
        return make_line(terms, [=](i64 at) {
            const i64 n = item * terms + at;
            return Total{this->is_dropped(n) ? W(0) : this->costs[n] / this->divisor(n)};
        });
    }

    DEVICE void put(i64 item, Total total) const { losses[item] = total.value / this->count(); }
};

// Starts the gradients of the sequences that cuDNN has not taken.
template <class W> struct CtcProbabilities {
    const W *logits, *normalisers;
    const i32* taken;
    Divisor classes, batch;
    W* gradients;

    APPLY {
        const I frame = classes.divide(at);
        I time = frame;
        if (!taken || !taken[batch.peel(time)]) gradients[at] = exp(logits[at] - normalisers[frame]);
    }
};

// Turns the gradients of the costs into those of the loss, in place.
template <class W> struct CtcScale : CtcCosts<W> {
    // One for each sequence.
    const W* dy;
    Divisor classes, batch;
    W* gradients;

    APPLY {
        I time = classes.divide(at);
        const I n = batch.peel(time);
        const W cost = this->costs[n];
        if (time >= this->inputs.frames(n) || this->is_dropped(n)) gradients[at] = 0;
        // The difference is NaN if the cost is not finite.
        else gradients[at] = gradients[at] * (dy[n] / this->count() / this->divisor(n)) + (cost - cost);
    }
};
