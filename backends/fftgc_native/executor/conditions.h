// The stack and the floating-point mode that transforms run under, whatever the calling thread has.
#pragma once

#include <xmmintrin.h>

#include <cstddef>
#include <functional>

namespace fftgc {

// The kernels and oneMKL keep some hundreds of KiB on the stack, and a Python thread may have only 32.
constexpr size_t kNeededStack = size_t(1) << 20, kOwnStack = size_t(4) << 20;

bool has_needed_stack();

// Runs `work` on this thread, but on a stack of kOwnStack bytes that the thread keeps until it ends.
void run_on_own_stack(const std::function<void()>& work);

// Rounds to nearest and keeps subnormal numbers, for as long as it lives. The pool's threads start under
// it, so a result does not depend on which thread computed which part.
class StandardArithmetic {
public:
    StandardArithmetic() {
        if (differs()) _mm_setcsr(kStandard);
    }
    StandardArithmetic(const StandardArithmetic&) = delete;
    ~StandardArithmetic() {
        if (differs()) _mm_setcsr(before_);
    }
    bool differs() const { return (before_ & ~kStatusFlags) != kStandard; }  // from the thread's own mode

private:
    static constexpr unsigned kStandard = 0x1F80, kStatusFlags = 0x3F;
    unsigned before_ = _mm_getcsr();
};

template <class Work>
void under_standard_conditions(const Work& work) {
    const StandardArithmetic arithmetic;
    has_needed_stack() ? work() : run_on_own_stack(std::cref(work));
}

}  // namespace fftgc
