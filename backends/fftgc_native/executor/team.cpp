#include "team.h"

#include <dlfcn.h>

#include "conditions.h"

namespace fftgc {
namespace {

thread_local int preferences = 0;

template <class Function>
Function* find(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// The runtime that the library has loaded. GNU's, LLVM's and Intel's all have these functions.
struct Runtime {
    using Parallel = void(void (*body)(void*), void* data, unsigned threads, unsigned flags);
    Parallel* parallel = find<Parallel>("GOMP_parallel");
    int (*size)() = find<int()>("omp_get_max_threads");
    int (*level)() = find<int()>("omp_get_level");
    int (*slot)() = find<int()>("omp_get_thread_num");
};

}  // namespace

TeamPreference::TeamPreference(bool wanted) : wanted_(wanted) {
    if (wanted_) ++preferences;
}

TeamPreference::~TeamPreference() {
    if (wanted_) --preferences;
}

bool run_on_team(int threads, void (*work)(void*, int), void* job) {
    if (!preferences) return false;
    static const Runtime runtime;
    if (!runtime.parallel || runtime.level() > 0 || runtime.size() < threads) return false;
    auto member = [&] {
        // The others do the share of a thread whose stack is too small.
        if (const int slot = runtime.slot(); slot < threads && (slot == 0 || has_needed_stack())) {
            const StandardArithmetic arithmetic;
            work(job, slot);
        }
    };
    // Always the whole team: GNU's runtime would end the threads that are left out, and start them again.
    runtime.parallel([](void* erased) { (*static_cast<decltype(member)*>(erased))(); }, &member, 0, 0);
    return true;
}

}  // namespace fftgc
