// Short forward transforms in registers. Every index is a compile-time constant, or the arrays would
// move to local memory.

template <int V>
struct Constant {
    static constexpr int value = V;
};

template <int From, int To, typename F>
INLINE void unrolled(F body) {
    if constexpr (From < To) {
        body(Constant<From>{});
        unrolled<From + 1, To>(body);
    }
}
#define UNROLLED(name, from, to) unrolled<from, to>([&](auto name##_) { constexpr int name = decltype(name##_)::value;
#define END });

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
__device__ constexpr double sin_of_turn(int k, int n) { return cos_of_turn(4 * k - n, 4 * n); }

// a * exp(-2 pi i K / M)
template <int K, int M>
INLINE Complex rotated(Complex a) {
    constexpr Real c = cos_of_turn(K, M), s = sin_of_turn(K, M);
    if constexpr (K == 0) return a;
    else if constexpr (M % 4 == 0 && 4 * K >= M) return times_minus_i(rotated<K - M / 4, M>(a));
    else return a * Complex{c, -s};
}

// The series of cos(x) from FIRST = 0, or of sin(x) / x from FIRST = 1, for x up to pi / 4.
template <int FIRST>
INLINE Real series(Real square) {
    constexpr int TERMS = sizeof(Real) == 4 ? 6 - FIRST : 9;
    Real sum = 0;
    UNROLLED(t, 0, TERMS)
        constexpr Real coefficient = [] {
            double c = 1;
            for (int m = FIRST + 2; m <= FIRST + 2 * (TERMS - 1 - t); m += 2) c /= -m * (m - 1);
            return c;
        }();
        sum = t ? fma(sum, square, coefficient) : coefficient;
    END
    return sum;
}

// exp(-2 pi i k / M) for 0 <= k < M. Whole quarter turns are taken off in integers, which is exact. Unlike
// sincospi this is plain arithmetic, so the compiler does it once however often it is asked for.
template <int M>
INLINE Complex root(unsigned k) {
    const unsigned quarters = (4 * k + M / 2) / M;
    const Real x = int(quarters * M - 4 * k) * Real(1.570796326794896619 / M);
    Complex w = {series<0>(x * x), x * series<1>(x * x)};
    if (quarters & 1) w = times_minus_i(w);
    return quarters & 2 ? Complex{-w.re, -w.im} : w;
}

// root(k P). Powers of 4 are computed afresh, so that no error passes through many products.
template <int M, int P>
INLINE Complex power(int k) {
    constexpr int base = P >= 16 ? 16 : P >= 4 ? 4 : 1, low = P % base ? P % base : base;
    if constexpr (P == base) return root<M>(k * P);
    else return power<M, P - low>(k) * power<M, low>(k);
}

// The transform of v[r] * root<M>(k r STEP); with M = 0, of v itself.
template <int M = 0, int STEP = 1, int R>
INLINE void butterfly(Complex (&v)[R], int k = 0) {
    constexpr int P = R % 2 == 0 ? 2 : R > 3 && R % 3 == 0 ? 3 : R > 5 && R % 5 == 0 ? 5 : R, Q = R / P;
    if constexpr (R % 2 == 0) {  // the roots ride in the halving steps, at six fused operations a pair
        Complex even[Q], odd[Q];
        UNROLLED(q, 0, Q) even[q] = v[2 * q], odd[q] = v[2 * q + 1]; END
        butterfly<M, 2 * STEP>(even, k);
        butterfly<M, 2 * STEP>(odd, k);
        UNROLLED(q, 0, Q)
            const Complex a = even[q], b = odd[q];
            if constexpr (M == 0 && (q == 0 || 4 * q == R)) {
                v[q] = a + rotated<q, R>(b);
                v[q + Q] = a - rotated<q, R>(b);
            } else {
                constexpr Real c = cos_of_turn(q, R), s = sin_of_turn(q, R);
                Complex w = {c, -s};
                if constexpr (M > 0) w = rotated<q, R>(power<M, STEP>(k));
                v[q] = {fma(w.re, b.re, fma(-w.im, b.im, a.re)), fma(w.re, b.im, fma(w.im, b.re, a.im))};
                v[q + Q] = {fma(Real(2), a.re, -v[q].re), fma(Real(2), a.im, -v[q].im)};
            }
        END
    } else if constexpr (R > 1 && M > 0) {
        UNROLLED(r, 1, R) v[r] = v[r] * power<M, r * STEP>(k); END
        butterfly(v);
    } else if constexpr (R > 1 && Q == 1) {  // a prime: bins m and R - m share their sums and differences
        constexpr int H = R / 2;
        Complex sum[H], difference[H];
        const Complex first = v[0];
        UNROLLED(j, 0, H)
            sum[j] = v[j + 1] + v[R - 1 - j];
            difference[j] = times_minus_i(v[j + 1] - v[R - 1 - j]);
            v[0] = v[0] + sum[j];
        END
        UNROLLED(m, 1, H + 1)
            Complex even = first, odd = {};
            UNROLLED(j, 0, H)
                constexpr Real c = cos_of_turn((j + 1) * m, R), s = sin_of_turn((j + 1) * m, R);
                even = even + sum[j] * c;
                odd = j ? odd + difference[j] * s : difference[j] * s;
            END
            v[m] = even + odd;
            v[R - m] = even - odd;
        END
    } else if constexpr (R > 1) {  // Q transforms of length P, a rotation, and P of length Q
        Complex rows[P][Q];
        UNROLLED(q, 0, Q)
            Complex column[P];
            UNROLLED(p, 0, P) column[p] = v[p * Q + q]; END
            butterfly(column);
            UNROLLED(p, 0, P) rows[p][q] = rotated<p * q, R>(column[p]); END
        END
        UNROLLED(p, 0, P)
            butterfly(rows[p]);
            UNROLLED(q, 0, Q) v[q * P + p] = rows[p][q]; END
        END
    }
}
