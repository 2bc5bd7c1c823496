// Fetches memory that is needed later, while the butterflies keep the processor busy.
#pragma once

#include "../jobs.h"
#include "vector.h"

namespace fftgc::kernels {
namespace {

FFTGC_INLINE Region region_of(const T* start, size_t reals, size_t runs = 1, size_t stride = 0,
                              bool is_claimed = false) {
    const char* bytes = reinterpret_cast<const char*>(start);
    if (stride <= reals) return {bytes, 1, ((runs - 1) * stride + reals) * sizeof(T), 0, is_claimed};
    return {bytes, runs, reals * sizeof(T), stride * sizeof(T), is_claimed};
}

FFTGC_INLINE size_t cache_lines(const Region& region) { return region.runs * ((region.width + 126) / 64); }

// Goes through the cache lines of one region.
class Prefetcher {
public:
    Prefetcher() = default;
    FFTGC_INLINE explicit Prefetcher(const Region& region) : left_(region) { begin_run(); }

    FFTGC_INLINE bool is_done() const { return left_.runs == 0; }

    // It must not be done.
    FFTGC_INLINE void fetch(size_t lines) {
        uintptr_t at = at_;
        for (; lines > 0; --lines) {
            const void* const line = reinterpret_cast<const void*>(at);
            left_.is_claimed ? claim(line) : __builtin_prefetch(line, 0, 2);
            at += 64;
            if (__builtin_expect(at < end_, true)) continue;
            if (--left_.runs == 0) return;
            left_.start += left_.stride;
            begin_run();
            at = at_;
        }
        at_ = at;
    }

private:
    FFTGC_INLINE void begin_run() {
        at_ = reinterpret_cast<uintptr_t>(left_.start) & ~uintptr_t(63);
        end_ = reinterpret_cast<uintptr_t>(left_.start) + left_.width;
    }

    Region left_{};
    uintptr_t at_ = 0, end_ = 0;
};

class Lookahead {
public:
    // Spreads the fetches over `work`, which is the sum of the elements that `step` will be told of.
    FFTGC_INLINE void start(const Upcoming& upcoming, size_t work) {
        if (start_pair(upcoming, work)) return;
        size_t lines = 0;
        for (size_t k = 0; k < upcoming.count; ++k) lines += cache_lines(upcoming.regions[k]);
        pace_ = lesser(kUnit * lines / work + 1, kMostPace);
        next_ = upcoming.regions;
        end_ = next_ + upcoming.count;
        take_next();
    }

    // Reports work done on that many elements. Spread out like this, the fetches seldom stall it.
    FFTGC_INLINE void step(size_t elements) {
        if (pair_.at < pair_.end) return step_pair(elements);
        if (now_.is_done()) return;
        now_.fetch(ceil_div(elements * pace_, kUnit));
        if (__builtin_expect(now_.is_done(), false)) take_next();
    }

private:
    static constexpr size_t kUnit = 64, kMostPace = 16 * kUnit;

    // The usual case is one run in each of two arrays. A step then fetches a fixed number of lines from both,
    // which takes no loop, and moves on by its share of the bytes. So it may fetch some lines twice.
    struct Pair {
        uintptr_t at = 0, end = 0;  // in the first array
        uintptr_t gap = 0;          // in bytes, from a place in the first array to the same in the second
        size_t pace = 0;            // bytes for every element
    };
    static constexpr size_t kPairPace = (sizeof(C) + 2) / 3;  // the most, which suits work of three passes

    FFTGC_INLINE bool start_pair(const Upcoming& upcoming, size_t work) {
        pair_.end = 0;
        if (upcoming.count == 0 || upcoming.count > 2) return false;
        const Region &first = upcoming.regions[0], &second = upcoming.regions[upcoming.count - 1];
        const size_t bytes = first.width > second.width ? first.width : second.width;
        if (first.runs != 1 || second.runs != 1 || first.is_claimed || second.is_claimed) return false;
        if (bytes > kPairPace * work + 128 || 8 * lesser(first.width, second.width) < 7 * bytes) return false;
        const uintptr_t at = reinterpret_cast<uintptr_t>(first.start);
        pair_ = {at, at + bytes, reinterpret_cast<uintptr_t>(second.start) - at,
                 lesser(bytes / work + 1, kPairPace)};
        now_ = Prefetcher();
        return true;
    }

    FFTGC_INLINE void step_pair(size_t elements) {
        const char* const first = reinterpret_cast<const char*>(pair_.at);
        const char* const second = reinterpret_cast<const char*>(pair_.at + pair_.gap);
#pragma GCC unroll 12
        for (size_t i = 0; i < elements * kPairPace; i += 64)
            __builtin_prefetch(first + i, 0, 2), __builtin_prefetch(second + i, 0, 2);
        pair_.at += elements * pair_.pace;
    }

    FFTGC_INLINE void take_next() { now_ = next_ < end_ ? Prefetcher(*next_++) : Prefetcher(); }

    Pair pair_;
    Prefetcher now_;
    const Region *next_ = nullptr, *end_ = nullptr;
    size_t pace_ = 0;  // cache lines for every kUnit elements
};

// The look-ahead of kernels that go through two arrays once, and in order. For each element that they work
// on, they fetch one of each array into the L1 cache. With no loops and no tests, that costs next to nothing.
struct Streams {
    const T *reads, *writes;

    FFTGC_INLINE void fetch(size_t reals = 2 * W) {
        for (size_t i = 0; i < reals; i += 64 / sizeof(T)) __builtin_prefetch(reads + i);
        advance(reads, reals);
    }
    FFTGC_INLINE void claim(size_t reals = 2 * W) {
        for (size_t i = 0; i < reals; i += 64 / sizeof(T)) fftgc::claim(writes + i);
        advance(writes, reals);
    }
};

}  // namespace
}  // namespace fftgc::kernels
