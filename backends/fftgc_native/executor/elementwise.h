// Loops over contiguous data. `dst` may be `src`.
#pragma once

#include "../kernels/isa.h"

namespace fftgc {

// dst = scale * src, over `count` real numbers.
template <class T>
void scale_reals(const T* src, T* dst, size_t count, T scale) {
    kernels::simd<T>().map({1, count, 2, {{dst, 0, false}, {const_cast<T*>(src), 0, false}}, scale});
}

// dst[k] = scale * by[k * step] * src[k], over `count` complex numbers.
template <class T>
void multiply(const T* src, T* dst, size_t count, const T* by, size_t step, T scale) {
    if (step <= 1) {
        const kernels::Rows<T> factors{const_cast<T*>(by), 0, true, step == 0};
        return kernels::simd<T>().map(
            {1, count, 3, {{dst, 0, true}, {const_cast<T*>(src), 0, true}, factors}, scale});
    }
    for (size_t k = 0; k < count; ++k, by += 2 * step) {
        const T re = src[2 * k], im = src[2 * k + 1], c = scale * by[0], s = scale * by[1];
        dst[2 * k] = re * c - im * s;
        dst[2 * k + 1] = re * s + im * c;
    }
}

}  // namespace fftgc
