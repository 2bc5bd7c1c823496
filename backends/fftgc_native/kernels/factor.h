// How a length is broken up, by a rough model of cost.
//
// Costs are for one element, in units of one level of unrolled butterflies.
#pragma once

#include <cstddef>
#include <vector>

namespace fftgc::kernels {

constexpr double kTransferCost = 1.5;  // of a load and a store

// The radices of a line, outermost first, for a processor with so many vector registers. The costs
// here take the default, since smaller radices take about as long in all.
std::vector<size_t> radices(size_t n, size_t registers = 32);

// How the butterflies of a radix are computed; see simd/line.h.
struct Method {
    enum { unrolled, looped, rader, chirp } kind;
    size_t length;  // of the convolution, if it is one
    double cost;
};

Method method_for(size_t radix);
Method method_without_convolution(size_t radix);  // for the levels of a convolution

double levels_cost(size_t n);

// The elements of a tile for a line of `n` points, with the room for its convolutions.
size_t tile_length(size_t n);

// A fast multiple of `multiple` that is long enough for Bluestein's algorithm on `n` points.
size_t convolution_length(size_t n, size_t multiple);

// A line as a matrix, for two sweeps. Both factors should fill vectors of `width` lanes.
struct Split {
    size_t first;  // the length of the first step, or 0 if there is no split
    double cost;
};

Split best_split(size_t n, size_t width);

// The length of the first step for a line that threads share, and that has a split. Each thread should get as
// many columns. The second step writes to rows of that length, which should be whole cache lines of `in_line`
// points.
size_t shared_split(size_t n, size_t width, size_t threads, size_t in_line);

// A row as a matrix whose columns are the lanes of one tile; see simd/row.h. Its `first` is their length.
// With `in_pairs`, the transform across the lanes takes two squares at a time, as a real filter does.
Split best_row_split(size_t n, size_t width, size_t fewest_columns, bool in_pairs);

// The largest first step that divides the second, or 0 if that leaves the second too long.
size_t square_side(size_t n);

bool is_prime(size_t n);

}  // namespace fftgc::kernels
