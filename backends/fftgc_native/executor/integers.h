// Arithmetic on sizes. The functions are static, so that the SIMD code can include them; see kernels/jobs.h.
#pragma once

#include <cstddef>

namespace fftgc {

static constexpr size_t ceil_div(size_t a, size_t b) { return (a + b - 1) / b; }
static constexpr size_t round_up(size_t a, size_t b) { return ceil_div(a, b) * b; }

// The size of equal parts of `total` that are at most `most` each.
static constexpr size_t even_part(size_t total, size_t most) {
    return ceil_div(total, ceil_div(total, most ? most : 1));
}

static constexpr size_t power_of_two_from(size_t least) {
    size_t power = 1;
    while (power < least) power *= 2;
    return power;
}

// What is left of `n` without its prime factors up to `largest`.
static constexpr size_t rough_part(size_t n, size_t largest) {
    for (size_t p = 2; p <= largest; ++p)
        while (n % p == 0) n /= p;
    return n;
}

static constexpr size_t log2_of(size_t n) { return n > 1 ? 1 + log2_of(n / 2) : 0; }

}  // namespace fftgc
