// How a length is broken up, by a rough model of cost.
#pragma once

#include <cstddef>
#include <vector>

namespace fftgc::kernels {

// The radices of a line, outermost first. `n` has no prime factor above kLargestRadix.
std::vector<size_t> radices(size_t n);

// The length that a tile transforms for a line of `n`: n itself, or Bluestein's padded one.
size_t tile_length(size_t n);

// A fast multiple of `multiple` that is long enough for Bluestein's algorithm on `n` points.
size_t convolution_length(size_t n, size_t multiple);

// The length of the first of two steps, or 0 if no split is any good. Both factors should fill vectors of
// `width` lanes.
size_t first_step(size_t n, size_t width);

// The largest first step that divides the second, or 0 if that leaves the second too long.
size_t square_side(size_t n);

}  // namespace fftgc::kernels
