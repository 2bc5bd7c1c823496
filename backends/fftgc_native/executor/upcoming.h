// Memory that will be needed next. A stage prefetches it bit by bit while its arithmetic keeps it busy.
// Plain data, as the SIMD code includes this.
#pragma once

#include <cstddef>

namespace fftgc {

// Runs of `width` bytes that lie `stride` apart.
struct Region {
    const char* start;
    size_t runs, width, stride;
    bool is_claimed = false;  // fetched for writing; see claim() in processor.h
};

struct Upcoming {
    static constexpr size_t kMost = 4;
    size_t count;
    Region regions[kMost];
};

}  // namespace fftgc
