// Keeps work that runs without the GIL safe from fork, from exit and from oneMKL's clean-up.
#pragma once

#include <Python.h>

#include <exception>

namespace fftgc {

void watch_process_events();

// Returns once no thread is inside oneMKL on our behalf. The caller holds the GIL, so none can enter.
void wait_for_vendor_calls();

// For os.register_at_fork. A child must not inherit a lock of oneMKL's that another thread holds, so from
// the one until the other, calls into oneMKL keep the GIL. Waiting in pthread_atfork would be too late: by
// then OpenMP's own handler has a lock that those calls need to finish.
void before_fork();
void after_fork();
bool is_forking();

PyThreadState* release_gil(bool uses_vendor);
void retake_gil(PyThreadState* state, bool uses_vendor);

template <class Work>
void without_gil(bool uses_vendor, const Work& work) {
    if (uses_vendor && is_forking()) return work();
    std::exception_ptr error;
    PyThreadState* state = release_gil(uses_vendor);
    try {
        work();
    } catch (...) {
        error = std::current_exception();
    }
    retake_gil(state, uses_vendor);
    if (error) std::rethrow_exception(error);
}

}  // namespace fftgc
