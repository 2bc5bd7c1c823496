#include "elementwise.h"

#define FFTGC_CLONED __attribute__((target_clones("avx2", "default")))
#define FFTGC_INLINE inline __attribute__((always_inline))

namespace fftgc {
namespace {

template <class T>
FFTGC_INLINE void scale_loop(const T* src, T* dst, size_t count, T scale) {
#pragma GCC ivdep
    for (size_t i = 0; i < count; ++i) dst[i] = scale * src[i];
}

template <class T>
FFTGC_INLINE void product_loop(const T* src, T* dst, size_t count, const T* by, size_t step, T scale) {
#pragma GCC ivdep
    for (size_t k = 0; k < count; ++k) {
        const T re = src[2 * k], im = src[2 * k + 1];
        const T c = scale * by[2 * k * step], s = scale * by[2 * k * step + 1];
        dst[2 * k] = re * c - im * s;
        dst[2 * k + 1] = re * s + im * c;
    }
}

// The two usual steps are spelled out so that their loops vectorise.
template <class T>
FFTGC_INLINE void multiply_loop(const T* src, T* dst, size_t count, const T* by, size_t step, T scale) {
    if (step == 0) return product_loop(src, dst, count, by, 0, scale);
    if (step == 1) return product_loop(src, dst, count, by, 1, scale);
    product_loop(src, dst, count, by, step, scale);
}

}  // namespace

FFTGC_CLONED void scale_reals(const float* src, float* dst, size_t count, float scale) {
    scale_loop(src, dst, count, scale);
}

FFTGC_CLONED void scale_reals(const double* src, double* dst, size_t count, double scale) {
    scale_loop(src, dst, count, scale);
}

FFTGC_CLONED void multiply(const float* src, float* dst, size_t count, const float* by, size_t step,
                           float scale) {
    multiply_loop(src, dst, count, by, step, scale);
}

FFTGC_CLONED void multiply(const double* src, double* dst, size_t count, const double* by, size_t step,
                           double scale) {
    multiply_loop(src, dst, count, by, step, scale);
}

}  // namespace fftgc
