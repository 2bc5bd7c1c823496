// The stack and the floating-point mode that transforms run under, whatever the calling thread has.
#pragma once

#include <pthread.h>

#include <cstddef>
#include <functional>

#include "../processor.h"

namespace fftgc {

// The kernels and oneMKL keep some hundreds of KiB on the stack, and a Python thread may have only 32.
constexpr size_t kNeededStack = size_t(1) << 20, kOwnStack = size_t(4) << 20;

bool has_needed_stack();

// Runs `work` on a stack of kOwnStack bytes.
void run_on_own_stack(const std::function<void()>& work);

// Starts a thread with such a stack, which must then be joined or detached. It blocks every signal, so that
// Ctrl-C reaches a thread that Python knows. False if the system refuses.
bool start_thread(pthread_t& thread, void* (*function)(void*), void* argument);

void name_this_thread(const char* name);  // for debuggers and top

// Rounds to nearest and keeps subnormal numbers, for as long as it lives. The pool's threads start under
// it, so a result does not depend on which thread computed which part.
class StandardArithmetic {
public:
    StandardArithmetic() {
        if (differs()) set_arithmetic_mode(kStandardMode);
    }
    StandardArithmetic(const StandardArithmetic&) = delete;
    ~StandardArithmetic() {
        if (differs()) set_arithmetic_mode(before_);
    }
    bool differs() const { return before_ != kStandardMode; }  // from the thread's own mode

private:
    uint64_t before_ = arithmetic_mode();
};

template <class Work>
void under_standard_conditions(const Work& work) {
    const StandardArithmetic arithmetic;
    has_needed_stack() ? work() : run_on_own_stack(std::cref(work));
}

}  // namespace fftgc
