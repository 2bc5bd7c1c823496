#include "factor.h"

#include <cmath>

#include "../executor/stage.h"
#include "jobs.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kLongestStep = size_t(1) << 16;
constexpr size_t kLargestTrial = 1024;  // larger factors are left together, as one radix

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

// No radix that is a power of two exceeds 2 ^ `bits`.
std::vector<size_t> radices_but_14_and_15(size_t n, size_t bits) {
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
    for (size_t p = 3; p <= kLargestTrial && p * p <= n; p += 2)
        while (take(p)) continue;
    if (n > 1) found.push_back(n);

    // Odd radices absorb factors of 2 where that saves a level.
    size_t spare = twos;
    std::vector<size_t> merged = found;
    for (size_t& radix : merged) {
        if (spare % bits == 0) break;
        const size_t taken = radix == 3 ? std::min<size_t>(2, spare % bits) : radix == 5;
        radix <<= taken;
        spare -= taken;
    }
    if (spare % bits == 0) found = merged, twos = spare;
    for (size_t levels = ceil_div(twos, bits); levels > 0; --levels) {
        found.push_back(size_t(1) << twos / levels);
        twos -= twos / levels;
    }
    return found;
}

double cost_without_convolution(size_t n) {
    double cost = 0;
    for (size_t radix : radices(n)) cost += method_without_convolution(radix).cost;
    return cost;
}

Method cheapest_method(size_t radix, size_t) {
    const size_t padded = convolution_length(radix, 1);
    Method best{Method::chirp, padded, (2 * cost_without_convolution(padded) + 0.7) * padded / radix + 1.3};
    auto consider = [&](Method method) { best = method.cost <= best.cost ? method : best; };
    if (radix < kLargestTrial * kLargestTrial && rough_part(radix - 1, kLargestLoopedPrime) == 1)
        consider({Method::rader, radix - 1, 2 * cost_without_convolution(radix - 1) + 1.6});
    if (radix <= kLargestLoopedPrime) consider(method_without_convolution(radix));
    return best;
}

double sum_of_levels(size_t n, size_t) {
    double cost = 0;
    for (size_t radix : radices(n)) cost += method_for(radix).cost;
    return cost;
}

size_t length_in_tile(size_t n, size_t) {
    size_t spare = 0;
    for (size_t radix : radices(n)) spare = std::max(spare, method_for(radix).length);
    return n + spare;
}

size_t cheapest_convolution(size_t n, size_t multiple) {
    const size_t least = ceil_div(2 * n - 1, multiple);
    size_t best = 0;
    double best_cost = 0;
    for (size_t odd : {1, 3, 5, 7, 9, 15, 21, 25, 35, 45}) {
        size_t length = odd;
        while (length < least) length *= 2;
        length *= multiple;
        const double cost = length * (cost_without_convolution(length) + 2);
        if (!best || cost < best_cost) best = length, best_cost = cost;
    }
    return best;
}

bool is_short_enough(size_t step, size_t n) { return tile_length(step) <= std::max(kLongestStep, n / 2048); }

// Columns are taken `width` at a time, and idle lanes are paid for. The longer tile should stay in a near
// cache.
double split_cost(size_t a, size_t b, size_t width) {
    return (levels_cost(a) + kTransferCost) * round_up(b, width) / b +
           (levels_cost(b) + kTransferCost) * round_up(a, width) / a +
           0.4 * std::abs(std::log2(double(b) / a));
}

Split cheapest_split(size_t n, size_t width) {
    Split best{0, HUGE_VAL};
    for (size_t a = std::max<size_t>(2, width / 2); a * a <= n && a <= kLongestStep; ++a) {
        if (n % a || !is_short_enough(n / a, n)) continue;
        if (const double cost = split_cost(a, n / a, width); cost < best.cost) best = {a, cost};
    }
    return best;
}

}  // namespace

std::vector<size_t> radices(size_t n, size_t registers) {
    // With few registers a radix of 16 spills. From a length of 128 on, that costs more than a further level.
    const size_t bits = registers < 32 && n % 128 == 0 ? 3 : 4;
    std::vector<size_t> best;
    for (size_t fifteens = 0, rest = n;; ++fifteens, rest /= 15) {
        for (size_t fourteens = 0, left = rest;; ++fourteens, left /= 14) {
            std::vector<size_t> found = radices_but_14_and_15(left, bits);
            found.insert(found.end(), fifteens, 15);
            found.insert(found.end(), fourteens, 14);
            if (left == n || found.size() < best.size()) best = std::move(found);
            if (left % 14) break;
        }
        if (rest % 15) break;
    }
    // The last level has no twiddles and adjacent elements, which suits the largest radix. In the outer ones,
    // more than 8 elements at a large stride would evict each other from the L1 cache.
    std::sort(best.begin(), best.end());
    return best;
}

Method method_without_convolution(size_t radix) {
    if (radix > kLargestUnrolledRadix) return {Method::looped, 0, radix / 12.0 + 0.6};
    return {Method::unrolled, 0, 1};
}

Method method_for(size_t radix) {
    return radix < 37 ? method_without_convolution(radix) : remembered<Method, cheapest_method>(radix, 0);
}

double levels_cost(size_t n) { return remembered<double, sum_of_levels>(n, 0); }

size_t tile_length(size_t n) { return remembered<size_t, length_in_tile>(n, 0); }

size_t convolution_length(size_t n, size_t multiple) {
    return remembered<size_t, cheapest_convolution>(n, multiple);
}

Split best_split(size_t n, size_t width) { return remembered<Split, cheapest_split>(n, width); }

size_t shared_split(size_t n, size_t width, size_t threads, size_t in_line) {
    constexpr double kSharedLines = 4;  // the cost of a group of lanes at the border between two threads
    const size_t alone = best_split(n, width).first, round = width * threads;
    if (threads == 1) return alone;
    Split best{alone, HUGE_VAL};
    auto consider = [&](size_t a, size_t b) {
        const double borders = a % in_line ? kSharedLines * std::min(1.0, double(round) / a) : 0;
        if (const double cost = split_cost(a, b, round) + borders; cost < best.cost) best = {a, cost};
    };
    // A step under a quarter of the usual one would leave the other's tile too large.
    for (size_t a = alone / 4 + 2; a * a <= n; ++a)
        if (n % a == 0 && is_short_enough(n / a, n)) consider(a, n / a), consider(n / a, a);
    return best.first;
}

Split best_row_split(size_t n, size_t width, size_t fewest_columns, bool in_pairs) {
    // The transform across the lanes, with its twiddles and shuffles. A square of four takes fewer of those.
    const double square = width > 4 ? 2.5 : 2;
    Split best{0, HUGE_VAL};
    for (size_t columns = width; columns >= fewest_columns; --columns) {
        const size_t m = n / columns;
        if (n % columns || m < width) continue;
        const size_t points = in_pairs ? 2 * round_up(m / 2, width) : round_up(m, width);
        const double cost = (levels_cost(m) + 0.5 + square * points / m) * width / columns;
        if (cost < best.cost) best = {m, cost};
    }
    return best;
}

size_t square_side(size_t n) {
    if (rough_part(n, kLargestLoopedPrime) != 1) return 0;
    size_t side = 1;
    for (size_t p = 2, rest = n; p <= kLargestLoopedPrime; ++p)
        for (; rest % (p * p) == 0; rest /= p * p) side *= p;
    return n / side <= kLongestStep ? side : 0;
}

bool is_prime(size_t n) {
    for (size_t p = 2; p * p <= n; p += 1 + (p > 2))
        if (n % p == 0) return false;
    return n > 1;
}

}  // namespace fftgc::kernels
