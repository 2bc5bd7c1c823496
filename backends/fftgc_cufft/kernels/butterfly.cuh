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
    else if constexpr (4 * K == M) return times_minus_i(a);
    else if constexpr (2 * K == M) return {-a.re, -a.im};
    else if constexpr (8 * K == M) return Complex{a.re + a.im, a.im - a.re} * c;
    else if constexpr (8 * K == 3 * M) return Complex{a.im - a.re, -a.re - a.im} * s;
    else return a * Complex{c, -s};
}

__device__ constexpr int first_factor(int n) {
    if (n % 4 == 0 && n > 4) return 4;
    int p = 2;
    while (n % p) ++p;
    return p;
}

template <int R>
INLINE void butterfly(Complex (&v)[R]) {
    constexpr int P = first_factor(R), Q = R / P;
    if constexpr (R == 2) {
        const Complex a = v[0];
        v[0] = a + v[1];
        v[1] = a - v[1];
    } else if constexpr (Q == 1) {  // an odd prime: bins k and R - k share their sums and differences
        constexpr int H = R / 2;
        Complex sum[H], difference[H];
        const Complex first = v[0];
        UNROLLED(j, 0, H)
            sum[j] = v[j + 1] + v[R - 1 - j];
            difference[j] = times_minus_i(v[j + 1] - v[R - 1 - j]);
            v[0] = v[0] + sum[j];
        END
        UNROLLED(k, 1, H + 1)
            Complex even = first, odd = {};
            UNROLLED(j, 0, H)
                constexpr Real c = cos_of_turn((j + 1) * k, R), s = sin_of_turn((j + 1) * k, R);
                even = even + sum[j] * c;
                odd = j ? odd + difference[j] * s : difference[j] * s;
            END
            v[k] = even + odd;
            v[R - k] = even - odd;
        END
    } else {  // Q transforms of length P, a rotation, and P of length Q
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
