// A small pool of threads that help whoever calls parallel().
#pragma once

#include <cstddef>

namespace fftgc {

using RangeFunction = void (*)(const void* body, size_t begin, size_t end, int slot);

void run_on_pool(int threads, size_t tasks, RangeFunction function, const void* body);

// The parent's threads do not exist in a forked child.
void forget_pool();

// Covers [0, tasks) with calls of body(begin, end, slot). Calls that overlap in time have different slots,
// all below `threads`. The caller works too and never waits for a helper to become free, so any number of
// callers may share the pool. The first exception is rethrown here.
template <class Body>
void parallel(int threads, size_t tasks, const Body& body) {
    if (threads <= 1 || tasks <= 1) return body(size_t(0), tasks, 0);
    auto trampoline = [](const void* erased, size_t begin, size_t end, int slot) {
        (*static_cast<const Body*>(erased))(begin, end, slot);
    };
    run_on_pool(threads, tasks, trampoline, &body);
}

// Covers [0, count) with calls of body(first, stop), for work that is small for each index.
template <class Body>
void in_chunks(int threads, size_t count, const Body& body) {
    constexpr size_t kChunk = 4096;
    parallel(threads, (count + kChunk - 1) / kChunk, [&](size_t begin, size_t end, int) {
        body(begin * kChunk, end * kChunk < count ? end * kChunk : count);
    });
}

}  // namespace fftgc
