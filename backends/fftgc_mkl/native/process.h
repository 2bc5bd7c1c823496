// Keeps work that runs without the GIL safe from fork, from exit and from oneMKL's clean-up.
#pragma once

#include <Python.h>

#include <exception>

namespace fftgc {

void watch_process_events();

// Returns once no thread is inside oneMKL on our behalf. The caller holds the GIL, so none can enter.
void wait_for_vendor_calls();

PyThreadState* release_gil(bool uses_vendor);
void retake_gil(PyThreadState* state, bool uses_vendor);

template <class Work>
void without_gil(bool uses_vendor, const Work& work) {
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
