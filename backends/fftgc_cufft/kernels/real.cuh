// Between the transform Z of a real line's M pairs of samples, and its half spectrum X:
//
//   2 X[k] = (Z[k] + conj Z[M - k]) - i exp(-i pi k / M) (Z[k] - conj Z[M - k])
//
// `low` has bins first + r M / R, and `high` has M minus those, in ascending order too.

// From Z to twice X.
template <int M, int R>
INLINE void untangle(Complex (&low)[R], Complex (&high)[R], int first) {
    const Complex w = root<2 * M, 2 * R>(first);
    EACH(r, R) {
        const Complex a = low[r], b = conjugate(high[R - 1 - r]);
        const Complex even = a + b, odd = times_minus_i(a - b) * rotated<2 * R>(w, r);
        low[r] = even + odd, high[R - 1 - r] = conjugate(even - odd);
    }
    if (first == 0) low[0].im = high[R - 1].im = 0;
}

// From X to twice Z. As in NumPy, the imaginary parts of bins 0 and M are ignored.
template <int M, int R>
INLINE void tangle(Complex (&low)[R], Complex (&high)[R], int first) {
    if (first == 0) low[0].im = high[R - 1].im = 0;
    const Complex w = root<2 * M, 2 * R>(first);
    EACH(r, R) {
        const Complex a = low[r], b = conjugate(high[R - 1 - r]);
        const Complex even = a + b, odd = times_minus_i(b - a) * conjugate(rotated<2 * R>(w, r));
        low[r] = even + odd, high[R - 1 - r] = conjugate(even - odd);
    }
}
