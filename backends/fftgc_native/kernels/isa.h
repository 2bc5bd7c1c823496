// The SIMD entry points of each instruction set.
#pragma once

#include "../processor.h"
#include "jobs.h"

namespace fftgc::kernels {

#define FFTGC_DECLARE(name)                \
    extern const Simd<float> name##_float; \
    extern const Simd<double> name##_double;
FFTGC_EACH_ISA(FFTGC_DECLARE)
#undef FFTGC_DECLARE

// For Isa::none, the best: with the kernels off, the maps around oneMKL's transforms still use these.
template <class T>
const Simd<T>& simd(Isa isa = Isa::none) {
    static const Isa best = best_isa();
    if (isa == Isa::none) isa = best;
#define FFTGC_FIND(name)              \
    if (isa == Isa::name) {           \
        if constexpr (sizeof(T) == 4) \
            return name##_float;      \
        else                          \
            return name##_double;     \
    }
    FFTGC_EACH_ISA(FFTGC_FIND)
#undef FFTGC_FIND
    __builtin_unreachable();
}

}  // namespace fftgc::kernels
