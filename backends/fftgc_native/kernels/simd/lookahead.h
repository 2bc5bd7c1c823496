// Fetches the memory of the next task while the butterflies of this one keep the processor busy.
#pragma once

#include "vector.h"

namespace fftgc::kernels {
namespace {

// Runs of `width` bytes that lie `stride` apart.
struct Region {
    const char* start = nullptr;
    size_t runs = 0, width = 0, stride = 0;
};

class Lookahead {
public:
    Lookahead() = default;
    // `pace` is the cache lines to fetch for every 8 elements of work.
    Lookahead(Region first, Region second, size_t pace)
        : now_(first.runs ? first : second), then_(first.runs ? second : Region{}), pace_(pace) {
        begin_run();
    }

    // Reports work done on that many elements. Spread out like this, the fetches never stall it.
    FFTGC_INLINE void step(size_t elements) {
        if (now_.runs == 0) return;
        uintptr_t at = at_;
        for (size_t lines = (elements * pace_ + 7) / 8; lines > 0; --lines) {
            __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2);
            at += 64;
            if (__builtin_expect(at < end_, true)) continue;
            now_.start += now_.stride;
            if (--now_.runs == 0) now_ = then_, then_ = {};
            if (now_.runs == 0) return;
            begin_run();
            at = at_;
        }
        at_ = at;
    }

private:
    FFTGC_INLINE void begin_run() {
        at_ = reinterpret_cast<uintptr_t>(now_.start) & ~uintptr_t(63);
        end_ = reinterpret_cast<uintptr_t>(now_.start) + now_.width;
    }

    Region now_, then_;
    size_t pace_ = 0;
    uintptr_t at_ = 0, end_ = 0;
};

}  // namespace
}  // namespace fftgc::kernels
