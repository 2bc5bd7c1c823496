#include "process.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "dfti.h"
#include "pool.h"

namespace fftgc {
namespace {

// Raised with the GIL held, and lowered before it is retaken: a holder of the GIL sees it only fall.
std::atomic<int> vendor_calls{0};

int forks = 0;  // that Python is preparing; guarded by the GIL

void in_child() {
    vendor_calls = forks = 0;
    forget_pool();
    dfti::note_fork();
}

}  // namespace

void watch_process_events() {
    pthread_atfork(nullptr, nullptr, in_child);
    // oneMKL unloads its layers at exit, under the feet of any daemon thread that is still computing.
    if (Py_AtExit(wait_for_vendor_calls) != 0) std::atexit(wait_for_vendor_calls);
}

void before_fork() {
    ++forks;
    wait_for_vendor_calls();
}

void after_fork() { forks = forks ? forks - 1 : 0; }

bool is_forking() { return forks > 0; }

void wait_for_vendor_calls() {
    while (vendor_calls > 0) usleep(50);
}

PyThreadState* release_gil(bool uses_vendor) {
    if (uses_vendor) ++vendor_calls;
    return PyEval_SaveThread();
}

void retake_gil(PyThreadState* state, bool uses_vendor) {
    if (uses_vendor) --vendor_calls;
    try {
        PyEval_RestoreThread(state);
    } catch (...) {
        // Python is exiting and ends this daemon thread by unwinding it. That would run destructors
        // without the GIL, or abort, so the thread sleeps instead.
        for (;;) pause();
    }
}

}  // namespace fftgc
