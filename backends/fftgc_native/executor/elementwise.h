// Loops over contiguous data. `dst` may be `src`.
#pragma once

#include <cstddef>

namespace fftgc {

// dst = scale * src, over `count` real numbers.
void scale_reals(const float* src, float* dst, size_t count, float scale);
void scale_reals(const double* src, double* dst, size_t count, double scale);

// dst[k] = scale * by[k * step] * src[k], over `count` complex numbers.
void multiply(const float* src, float* dst, size_t count, const float* by, size_t step, float scale);
void multiply(const double* src, double* dst, size_t count, const double* by, size_t step, double scale);

}  // namespace fftgc
