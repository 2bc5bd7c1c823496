// Between the transform Z of a real line's M pairs of samples, and its half spectrum X:
//
//   2 X[k] = (Z[k] + conj Z[M - k]) - i exp(-i pi k / M) (Z[k] - conj Z[M - k])
//
// With S = M / R, `low` has bins first + r S, and `high` has M minus those, in ascending order too.
//
// The butterflies 0 and S / 2 are their own mirror images. So that neither costs a thread of its own, they may
// be *folded*: the thread with first = 0 has the one in `low` and the other in `high`. In X it has the lower
// half of butterfly S / 2 in `low`, bins S, 2 S, ... in the lower half of `high`, and bins 0 and M in `ends`.

// From Z to twice X, or BACK from X to twice Z. The twiddle factors follow from `lower` in the lower half.
template <bool BACK, int R>
INLINE void mirror(Complex (&low)[R], Complex (&high)[R], Complex lower, Complex upper) {
    EACH(r, R) {
        const Complex a = low[r], b = conjugate(high[R - 1 - r]), even = a + b, odd = a - b;
        const Complex w = times_minus_i(rotated<2 * R>(2 * r < R ? lower : upper, r));
        low[r] = multiply_add(odd, BACK ? conjugate(w) : w, even);
        high[R - 1 - r] = conjugate(reflected(low[r], even));
    }
}

template <int M, int R>
INLINE void untangle(Complex (&low)[R], Complex (&high)[R], int first) {
    const Complex w = root<2 * M, 2 * R>(first);
    mirror<false>(low, high, w, w);
    if (first == 0) low[0].im = high[R - 1].im = 0;
}

// As in NumPy, the imaginary parts of bins 0 and M are ignored.
template <int M, int R>
INLINE void tangle(Complex (&low)[R], Complex (&high)[R], int first) {
    if (first == 0) low[0].im = high[R - 1].im = 0;
    const Complex w = root<2 * M, 2 * R>(first);
    mirror<true>(low, high, w, w);
}

// The twiddle factor of `low[0]` where butterflies are folded.
template <int R>
INLINE Complex folded_root(Complex w, int first) {
    return first ? w : rotated<4 * R>({1, 0}, 1);
}

template <int M, int R>
INLINE void untangle(Complex (&low)[R], Complex (&high)[R], Complex (&ends)[R], int first) {
    ends[0] = {2 * (low[0].re + low[0].im), 0}, ends[1] = {2 * (low[0].re - low[0].im), 0};
    if (first == 0) {
        EACH(r, (R + 1) / 2) {
            low[r] = high[r];
            if (r < R / 2) high[r] = low[r + 1];
        }
    }
    const Complex w = root<2 * M, 2 * R>(first);
    mirror<false>(low, high, folded_root<R>(w, first), w);
}

template <int M, int R>
INLINE void tangle(Complex (&low)[R], Complex (&high)[R], Complex (&ends)[R], int first) {
    const Complex w = root<2 * M, 2 * R>(first);
    mirror<true>(low, high, folded_root<R>(w, first), w);
    if (first == 0) {
        EACH(k, (R + 1) / 2) {
            const int r = (R - 1) / 2 - k;
            if (r < R / 2) low[r + 1] = high[r];
            high[r] = low[r];
        }
        low[0] = {ends[0].re + ends[1].re, ends[0].re - ends[1].re};
    }
}
