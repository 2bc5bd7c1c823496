// Forward transforms of a few elements, in registers. Each reads through get(j), all before the first
// put(k, value), so it can work in place. The unrolled ones take values of type C or Adjacent.
#pragma once

#include <numeric>

#include "../jobs.h"
#include "vector.h"

namespace fftgc::kernels {
namespace {

// cos (`power` 0) or sin (`power` 1) of k / n of a turn, at compile time.
constexpr T taylor(size_t k, size_t n, int power) {
    const long double turns = 2 * (k % n) > n ? (long double)(k % n) / n - 1 : (long double)(k % n) / n;
    const long double x = 6.283185307179586476925286766559L * turns;
    long double term = power ? x : 1, sum = term;
    for (int i = power + 2; i < 48; i += 2) sum += term *= -x * x / (i * (i - 1));
    return T(sum);
}
template <size_t K, size_t N>
constexpr T kCos = taylor(K, N, 0);
template <size_t K, size_t N>
constexpr T kSin = taylor(K, N, 1);

// z * exp(-2 pi i K / N)
template <size_t K, size_t N>
FFTGC_INLINE C turn(C z) {
    if constexpr (K == 0)
        return z;
    else if constexpr (4 * K == N)
        return {z.im, -z.re};
    else if constexpr (2 * K == N)
        return {-z.re, -z.im};
    else if constexpr (8 * K == N)
        return C{z.re + z.im, z.im - z.re} * kCos<1, 8>;
    else if constexpr (8 * K == 3 * N)
        return {(z.im - z.re) * kCos<1, 8>, (z.re + z.im) * -kCos<1, 8>};
    else
        return {z.re * kCos<K, N> + z.im * kSin<K, N>, z.im * kCos<K, N> - z.re * kSin<K, N>};
}

// even - i odd, and even + i odd: the bins k and R - k from the symmetric and antisymmetric sums.
FFTGC_INLINE C minus_i(C even, C odd) { return {even.re + odd.im, even.im - odd.re}; }
FFTGC_INLINE C plus_i(C even, C odd) { return {even.re - odd.im, even.im + odd.re}; }

// The same three for numbers whose parts lie side by side.
template <size_t K, size_t N>
FFTGC_INLINE Adjacent turn(Adjacent z) {
    if constexpr (K == 0)
        return z;
    else if constexpr (4 * K == N)
        return z.times_minus_i(1);
    else if constexpr (2 * K == N)
        return {-z.parts};
    else
        return z * kCos<K, N> + z.times_minus_i(kSin<K, N>);
}
FFTGC_INLINE Adjacent minus_i(Adjacent even, Adjacent odd) { return even + odd.times_minus_i(1); }
FFTGC_INLINE Adjacent plus_i(Adjacent even, Adjacent odd) { return even - odd.times_minus_i(1); }

constexpr size_t first_factor(size_t r) {
    if (r > 4 && r % 4 == 0) return 4;
    for (size_t p = 2; r != 4 && p < r; ++p)
        if (r % p == 0) return p;
    return r;
}

// The number below a * b that leaves these remainders.
constexpr size_t with_remainders(size_t ka, size_t a, size_t kb, size_t b) {
    while (kb % a != ka) kb += b;
    return kb;
}

template <size_t R, class Get, class Put>
FFTGC_INLINE void butterfly(const Get& get, const Put& put);

template <size_t R, class Get, class Put>
FFTGC_INLINE void odd_prime_butterfly(const Get& get, const Put& put) {
    using Z = decltype(get(0));
    constexpr size_t H = R / 2;
    const Z first = get(0);
    Z sums[H], differences[H], total = first;
    unroll<H>([&](auto j) FFTGC_INLINED {
        const Z a = get(j + 1), b = get(R - 1 - j);
        sums[j] = a + b;
        differences[j] = a - b;
        total = total + sums[j];
    });
    put(0, total);
    unroll<H>([&](auto bin) FFTGC_INLINED {
        constexpr size_t k = bin + 1;
        Z even = first, odd = differences[0] * kSin<k, R>;
        unroll<H>([&](auto j) FFTGC_INLINED {
            even = even + sums[j] * kCos<k*(j + 1), R>;
            if constexpr (j > 0) odd = odd + differences[j] * kSin<k*(j + 1), R>;
        });
        put(k, minus_i(even, odd));
        put(R - k, plus_i(even, odd));
    });
}

// Coprime factors need no twiddles between them, only other indices (Good and Thomas).
template <size_t A, size_t B, class Get, class Put>
FFTGC_INLINE void composite_butterfly(const Get& get, const Put& put) {
    using Z = decltype(get(0));
    constexpr bool coprime = std::gcd(A, B) == 1;
    Z middle[B][A];
    unroll<B>([&](auto b) FFTGC_INLINED {
        butterfly<A>([&](size_t a)
                         FFTGC_INLINED { return get(coprime ? (a * B + b * A) % (A * B) : a * B + b); },
                     [&](size_t k, Z z) FFTGC_INLINED { middle[b][k] = z; });
    });
    unroll<A>([&](auto ka) FFTGC_INLINED {
        constexpr size_t a = ka;
        Z column[B];
        unroll<B>([&](auto b) FFTGC_INLINED {
            constexpr size_t power = coprime ? 0 : a * b;
            column[b] = turn<power, A * B>(middle[b][a]);
        });
        butterfly<B>([&](size_t b) FFTGC_INLINED { return column[b]; },
                     [&](size_t k, Z z) FFTGC_INLINED { column[k] = z; });
        unroll<B>([&](auto b) FFTGC_INLINED {
            constexpr size_t k = coprime ? with_remainders(a, A, b, B) : a + A * b;
            put(k, column[b]);
        });
    });
}

template <size_t R, class Get, class Put>
FFTGC_INLINE void butterfly(const Get& get, const Put& put) {
    if constexpr (R == 1) {
        put(0, get(0));
    } else if constexpr (R == 2) {
        const auto a = get(0), b = get(1);
        put(0, a + b);
        put(1, a - b);
    } else if constexpr (R == 4) {
        const auto a = get(0), c = get(2), sum = a + c, difference = a - c;
        const auto b = get(1), d = get(3), odd_sum = b + d, odd_difference = b - d;
        put(0, sum + odd_sum);
        put(2, sum - odd_sum);
        put(1, minus_i(difference, odd_difference));
        put(3, plus_i(difference, odd_difference));
    } else if constexpr (first_factor(R) == R) {
        odd_prime_butterfly<R>(get, put);
    } else {
        composite_butterfly<first_factor(R), R / first_factor(R)>(get, put);
    }
}

// Any odd radix, by the same sums in loops. Several bins at once hide the latency of the additions.
template <class Get, class Put>
FFTGC_INLINE void looped_butterfly(size_t radix, const T* matrix, const Get& get, const Put& put) {
    constexpr size_t kBins = kLoopedBins * kVectorRegisters / 32;
    const size_t half = radix / 2;
    const C first = get(0);
    C sums[kLargestLoopedPrime / 2], differences[kLargestLoopedPrime / 2], total = first;
    for (size_t j = 0; j < half; ++j) {
        const C a = get(j + 1), b = get(radix - 1 - j);
        assign(sums[j], a + b);
        assign(differences[j], a - b);
        total = total + (a + b);
    }
    put(0, total);
    for (size_t k = 0; k < half; k += kBins) {
        C even[kBins], odd[kBins];
        unroll<kBins>([&](auto i) FFTGC_INLINED { even[i] = first, odd[i] = C{}; });
        const T* roots = matrix + 2 * (k / kLoopedBins * kLoopedBins * half + k % kLoopedBins);
        for (size_t j = 0; j < half; ++j, roots += 2 * kLoopedBins)
            unroll<kBins>([&](auto i) FFTGC_INLINED {
                even[i] = even[i] + sums[j] * roots[2 * i];
                odd[i] = odd[i] - differences[j] * roots[2 * i + 1];
            });
        unroll<kBins>([&](auto i) FFTGC_INLINED {
            if (k + i >= half) return;
            put(k + i + 1, minus_i(even[i], odd[i]));
            put(radix - k - i - 1, plus_i(even[i], odd[i]));
        });
    }
}

// Calls run(R) with the radix as a constant expression, and says whether it has an unrolled butterfly.
template <size_t... R, class Run>
FFTGC_INLINE bool with_radix_among(size_t radix, const Run& run) {
    return ((radix == R && (run(std::integral_constant<size_t, R>()), true)) || ...);
}
template <class Run>
FFTGC_INLINE bool with_radix(size_t radix, const Run& run) {
    return with_radix_among<16, 8, 4, 10, 5, 12, 9, 7, 6, 15, 14, 3, 2, 11, 13>(radix, run);
}

}  // namespace
}  // namespace fftgc::kernels
