// Moves, converts, multiplies and sums strided arrays. fftgc/toolkit/boxes.py says what a box computes.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <vector>

#include "../processor.h"

namespace fftgc {

// How numbers are stored.
struct Format {
    char kind;     // NumPy's letter, or 'V' for bfloat16
    int size;      // in bytes
    bool swapped;  // the byte order is not the processor's
};

struct Strided {
    Format format;
    std::vector<ptrdiff_t> strides;  // in bytes, one for each axis of the box
    bool conjugate = false, divide = false;
};

struct Box {
    static constexpr size_t kMostArrays = 4;
    using Addresses = std::array<char*, kMostArrays>;

    std::vector<size_t> shape;    // the axes to sum over come first, and at least one other follows
    size_t summed;                // how many those are
    std::vector<Strided> arrays;  // the destination, the source and the factors; without a source, zeros
    std::complex<double> gain;
    bool scaled, square, add;

    void run(const Addresses& addresses, std::complex<double> scale, int threads, Isa isa) const;

    // The same for `rows` of the `all` rows that are the slowest in the destination's memory.
    Box first_rows(size_t rows, size_t all) const;
};

}  // namespace fftgc
