#include "factor.h"

#include <cmath>

#include "../executor/stage.h"
#include "jobs.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kLongestStep = size_t(1) << 16;

// Costs are per element, in units of one level of butterflies.
constexpr double kTransferCost = 2;

double radix_cost(size_t radix) { return radix > kLargestUnrolledPrime && radix != 16 ? radix / 6.0 : 1; }

// Planning one length asks about the same few numbers again and again.
template <class T, T (*Compute)(size_t, size_t)>
T remembered(size_t n, size_t detail) {
    struct Entry {
        size_t n, detail;
        T value;
    };
    thread_local Entry entries[61] = {};
    Entry& entry = entries[(n + 7 * detail) % 61];
    if (entry.n != n || entry.detail != detail) entry = {n, detail, Compute(n, detail)};
    return entry.value;
}

double sum_of_levels(size_t n, size_t) {
    double cost = 0;
    for (size_t radix : radices(n)) cost += radix_cost(radix);
    return cost;
}

double levels_cost(size_t n) { return remembered<double, sum_of_levels>(n, 0); }

double line_cost(size_t n) {
    const size_t padded = tile_length(n);
    return kTransferCost + (padded == n ? levels_cost(n) : (2 * levels_cost(padded) + 2) * padded / n);
}

size_t length_in_tile(size_t n, size_t) {
    return rough_part(n, kLargestRadix) == 1 ? n : convolution_length(n, 1);
}

size_t cheapest_convolution(size_t n, size_t multiple) {
    const size_t least = ceil_div(2 * n - 1, multiple);
    size_t best = 0;
    double best_cost = 0;
    for (size_t odd : {1, 3, 5, 7, 9, 15, 21, 25, 35, 45}) {
        size_t length = odd;
        while (length < least) length *= 2;
        length *= multiple;
        const double cost = length * (levels_cost(length) + kTransferCost);
        if (!best || cost < best_cost) best = length, best_cost = cost;
    }
    return best;
}

size_t cheapest_first_step(size_t n, size_t width) {
    // A length with a large prime factor is split only if that beats one convolution over all of it.
    const size_t padded = tile_length(n);
    double best_cost = padded == n ? HUGE_VAL : (2 * levels_cost(padded) + 4 * kTransferCost) * padded / n;
    size_t best = 0;
    for (size_t a = std::max<size_t>(2, width / 2); a * a <= n && a <= kLongestStep; ++a) {
        if (n % a) continue;
        const size_t b = n / a;
        if (tile_length(b) > std::max(kLongestStep, n / 2048)) continue;
        // Idle lanes are paid for, and the longer tile should stay in a near cache.
        const double cost = line_cost(a) * round_up(b, width) / b + line_cost(b) * round_up(a, width) / a +
                            0.4 * std::log2(double(b) / a);
        if (cost < best_cost) best = a, best_cost = cost;
    }
    return best;
}

}  // namespace

std::vector<size_t> radices(size_t n) {
    std::vector<size_t> found;
    found.reserve(8);
    auto take = [&](size_t radix) {
        if (n % radix) return false;
        found.push_back(radix);
        n /= radix;
        return true;
    };
    size_t twos = __builtin_ctzl(n);
    n >>= twos;
    while (take(9)) continue;
    for (size_t p = 3; p <= kLargestRadix && n > 1; p += 2)
        while (take(p)) continue;

    // Odd radices absorb factors of 2 where that saves a level.
    size_t spare = twos;
    std::vector<size_t> merged = found;
    for (size_t& radix : merged) {
        if (spare % 4 == 0) break;
        const size_t bits = radix == 3 ? std::min<size_t>(2, spare % 4) : radix == 5;
        radix <<= bits;
        spare -= bits;
    }
    if (spare % 4 == 0) found = merged, twos = spare;
    for (size_t levels = ceil_div(twos, 4); levels > 0; --levels) {
        found.push_back(size_t(1) << twos / levels);
        twos -= twos / levels;
    }
    // The last level has no twiddles and adjacent elements, which suits the largest radix. In the outer ones,
    // more than 8 elements at a large stride would evict each other from the L1 cache.
    std::sort(found.begin(), found.end());
    return found;
}

size_t tile_length(size_t n) { return remembered<size_t, length_in_tile>(n, 0); }

size_t convolution_length(size_t n, size_t multiple) {
    return remembered<size_t, cheapest_convolution>(n, multiple);
}

size_t first_step(size_t n, size_t width) { return remembered<size_t, cheapest_first_step>(n, width); }

size_t square_side(size_t n) {
    if (tile_length(n) != n) return 0;
    size_t side = 1;
    for (size_t p = 2, rest = n; p <= kLargestRadix; ++p)
        for (; rest % (p * p) == 0; rest /= p * p) side *= p;
    return n / side <= kLongestStep ? side : 0;
}

}  // namespace fftgc::kernels
