// Runs native work for a Python thread, and keeps it safe from fork, from exit and from oneMKL's clean-up.
// Whoever has to wait for another thread's call into oneMKL does so without the GIL.
#pragma once

#include <Python.h>

#include <functional>

#include "conditions.h"

namespace fftgc {

void watch_process_events();

// For os.register_at_fork. A child must not inherit a lock of oneMKL's that another thread holds, so the
// first waits for the running calls, and new ones wait for the second. Waiting in pthread_atfork would be
// too late: by then OpenMP's own handler has a lock that those calls need to finish.
void before_fork();
void after_fork();

// Frees the scratch that oneMKL keeps. If calls are inside oneMKL, the last to leave does it.
void free_vendor_buffers();

// Whether a call that keeps the GIL may enter oneMKL now, without being counted.
bool vendor_is_open();

void without_gil(bool uses_vendor, const std::function<void()>& work);

// The caller holds the GIL. Work that `is_brief` takes less time than handing it over and getting it back.
template <class Work>
void run_native(bool uses_vendor, bool is_brief, const Work& work) {
    if (is_brief && (!uses_vendor || vendor_is_open())) return under_standard_conditions(work);
    without_gil(uses_vendor, std::cref(work));
}

}  // namespace fftgc
