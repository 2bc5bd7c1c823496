// Short transforms in registers. Every loop is unrolled, or the arrays would move to local memory.

#define EACH(name, count) _Pragma("unroll") for (int name = 0; name < (count); ++name)

// cos(2 pi k / n), reduced in integers to an angle of at most pi / 4 and then summed as a series.
__device__ constexpr double cos_of_turn(int k, int n) {
    k = (k % n + n) % n;
    if (2 * k > n) return cos_of_turn(n - k, n);
    if (4 * k > n) return -cos_of_turn(n - 2 * k, 2 * n);
    const bool as_sine = 8 * k > n;
    const double x = 6.283185307179586477 * (as_sine ? (n - 4.0 * k) / (4.0 * n) : double(k) / n);
    double sum = 1;
    for (int m = 20 + as_sine; m > 1; m -= 2) sum = 1 - sum * x * x / (m * (m - 1));
    return as_sine ? sum * x : sum;
}

// exp(-2 pi i k / N). Once the loops are unrolled, every element is a constant in the code.
template <int N>
struct Roots {
    Real re[N] = {}, im[N] = {};
    __device__ constexpr Roots() {
        for (int k = 0; k < N; ++k) re[k] = cos_of_turn(k, N), im[k] = -cos_of_turn(4 * k - N, 4 * N);
    }
};
template <int N>
__device__ constexpr Roots<N> ROOTS;

constexpr double QUARTER_TURN = 1.570796326794896619;

// c + a b
INLINE Complex multiply_add(Complex a, Complex b, Complex c) {
    return {fma(a.re, b.re, fma(-a.im, b.im, c.re)), fma(a.re, b.im, fma(a.im, b.re, c.im))};
}

// From c + d, it gives c - d.
INLINE Complex reflected(Complex sum, Complex c) {
    return {fma(Real(2), c.re, -sum.re), fma(Real(2), c.im, -sum.im)};
}

// a * (-i)^quarters
INLINE Complex quarter_turns(Complex a, unsigned quarters) {
    if (quarters & 1) a = times_minus_i(a);
    return quarters & 2 ? Complex{-a.re, -a.im} : a;
}

// a * exp(-2 pi i k / N), for a constant k under N.
template <int N>
INLINE Complex rotated(Complex a, int k) {
    const int quarters = N % 4 == 0 ? 4 * k / N : 0, rest = k - quarters * (N / 4);
    return quarter_turns(rest ? a * Complex{ROOTS<N>.re[rest], ROOTS<N>.im[rest]} : a, quarters);
}

// exp(i x), for |x| up to pi / 4, by the series of the cosine and the sine.
INLINE Complex turned(Real x) {
    constexpr int TERMS = sizeof(Real) == 4 ? 5 : 9;
    constexpr double INVERSE_FACTORIALS[] = {
        1., 1., 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880, 1. / 3628800,
        1. / 39916800, 1. / 479001600, 1. / 6227020800, 1. / 87178291200, 1. / 1307674368000,
        1. / 20922789888000, 1. / 355687428096000, 1. / 6402373705728000};
    const Real square = -x * x;
    Real cosine = INVERSE_FACTORIALS[2 * TERMS], sine = INVERSE_FACTORIALS[2 * TERMS - 1];
    EACH(t, TERMS) cosine = fma(cosine, square, Real(INVERSE_FACTORIALS[2 * (TERMS - 1 - t)]));
    EACH(t, TERMS - 1) sine = fma(sine, square, Real(INVERSE_FACTORIALS[2 * (TERMS - t) - 3]));
    return {cosine, sine * x};
}

// exp(-2 pi i k / M) for 0 <= k <= M / PART. Whole quarter turns are taken off in integers, which is exact. A
// pass that is bound by memory has time for this, and then needs no table.
template <int M, int PART>
INLINE Complex root(unsigned k) {
    const unsigned quarters = PART >= 8 ? 0 : PART >= 3 ? 8 * k >= M : (4 * k + M / 2) / M;
    return quarter_turns(turned(int(quarters * M - 4 * k) * Real(QUARTER_TURN / M)), quarters);
}

// The twiddle factors root<M>(k r) of a butterfly of radix R. Those of the powers of 4 are computed afresh, so
// that no error passes through many products. The compiler drops the ones that are not used.
template <int M, int R>
struct Twiddles {
    Complex w[R];
    INLINE Twiddles(int k) {
        if constexpr (M > 0) {
            if constexpr (R > 1) w[1] = root<M, R>(k);
            if constexpr (R > 4) w[4] = root<M, R / 4>(4 * k);
            if constexpr (R > 16) w[16] = root<M, R / 16>(16 * k);
            EACH(r, R) {
                const int base = r >= 16 ? 16 : r >= 4 ? 4 : 1, low = r % base ? r % base : base;
                if (r > base) w[r] = w[r - low] * w[low];
            }
        }
    }
};

// The transform of a prime length: bins m and R - m share their sums and differences.
template <int R>
INLINE void prime_butterfly(Complex (&v)[R]) {
    constexpr int H = R / 2;
    Complex sum[H], difference[H];
    const Complex first = v[0];
    EACH(j, H) {
        sum[j] = v[j + 1] + v[R - 1 - j], difference[j] = times_minus_i(v[R - 1 - j] - v[j + 1]);
        v[0] = v[0] + sum[j];
    }
    EACH(m, H) {
        Complex even = first, odd;
        EACH(j, H) {
            const int k = (j + 1) * (m + 1) % R;
            even = even + sum[j] * ROOTS<R>.re[k];
            odd = j ? odd + difference[j] * ROOTS<R>.im[k] : difference[j] * ROOTS<R>.im[k];
        }
        v[m + 1] = even + odd, v[R - 1 - m] = even - odd;
    }
}

// The transform of v[r] * w[r STEP]; without TWIDDLED, of v itself.
template <bool TWIDDLED, int STEP, int R>
INLINE void transform(Complex (&v)[R], const Complex* w) {
    constexpr int P = R % 2 == 0 ? 2 : R % 3 == 0 ? 3 : R % 5 == 0 ? 5 : R % 7 == 0 ? 7 : R, Q = R / P;
    if constexpr (R % 2 == 0) {  // the factors ride in the halving steps, at six fused operations a pair
        Complex halves[2][Q];
        EACH(q, Q) halves[0][q] = v[2 * q], halves[1][q] = v[2 * q + 1];
        EACH(half, 2) transform<TWIDDLED, 2 * STEP>(halves[half], w);
        EACH(q, Q) {
            const Complex a = halves[0][q], b = halves[1][q];
            if (!TWIDDLED && (q == 0 || 4 * q == R)) {
                const Complex c = q ? times_minus_i(b) : b;
                v[q] = a + c, v[q + Q] = a - c;
            } else {
                const Complex t = TWIDDLED ? rotated<R>(w[STEP], q) : Complex{ROOTS<R>.re[q], ROOTS<R>.im[q]};
                v[q] = multiply_add(t, b, a), v[q + Q] = reflected(v[q], a);
            }
        }
    } else if constexpr (R > 1) {
        if constexpr (TWIDDLED) EACH(r, R - 1) v[r + 1] = v[r + 1] * w[(r + 1) * STEP];
        if constexpr (Q == 1) {
            prime_butterfly(v);
        } else {  // Q transforms of length P, a rotation, and P of length Q
            Complex rows[P][Q];
            EACH(q, Q) {
                Complex column[P];
                EACH(p, P) column[p] = v[p * Q + q];
                prime_butterfly(column);
                EACH(p, P) rows[p][q] = rotated<R>(column[p], p * q);
            }
            EACH(p, P) {
                transform<false, 1>(rows[p], w);
                EACH(q, Q) v[q * P + p] = rows[p][q];
            }
        }
    }
}

// The forward transform of v[r] * root<M>(k r); with M = 0, of v itself.
template <int M, int R>
INLINE void butterfly(Complex (&v)[R], int k) {
    transform<(M > 0), 1>(v, Twiddles<M, R>(k).w);
}

// Swapping the real and the imaginary parts, before and after, turns the direction and costs nothing.
template <int M, int R>
INLINE void backward_butterfly(Complex (&v)[R], int k) {
    EACH(r, R) v[r] = {v[r].im, v[r].re};
    butterfly<M>(v, k);
    EACH(r, R) v[r] = {v[r].im, v[r].re};
}

// The middle part of Rader's method (fused/rader.py) on one row of the matrix of N points. Row 0 has the sum of
// all those, and so also turns sample 0 into bin 0.
template <int N, bool BACKWARD, int R>
INLINE void rader_row(Complex (&v)[R], Complex& zero, int row, const Complex* factors) {
    BACKWARD ? backward_butterfly<N>(v, row) : butterfly<N>(v, row);
    const Complex sum = v[0];
    EACH(r, R) v[r] = v[r] * (BACKWARD ? conjugate(factors[row * R + r]) : factors[row * R + r]);
    if (row == 0) v[0] = v[0] + zero, zero = zero + sum;
    BACKWARD ? backward_butterfly<0>(v, 0) : butterfly<0>(v, 0);
}
