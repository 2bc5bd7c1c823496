#include "team.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include "conditions.h"

namespace fftgc {
namespace {

thread_local int preferences = 0;
thread_local int started = 0;  // the size of the team when it last ran a job

template <class Function>
Function* find(const char* name) {
    return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// The runtime that the library has loaded. GNU's, LLVM's and Intel's all have these functions, but for
// `pause` in the old copy of GNU's that some of torch's wheels bring.
struct Runtime {
    using Parallel = void(void (*body)(void*), void* data, unsigned threads, unsigned flags);
    Parallel* parallel = find<Parallel>("GOMP_parallel");
    int (*size)() = find<int()>("omp_get_max_threads");
    int (*level)() = find<int()>("omp_get_level");
    int (*slot)() = find<int()>("omp_get_thread_num");
    int (*pause)(int kind) = find<int(int)>("omp_pause_resource_all");
};

const Runtime& loaded_runtime() {
    static const Runtime runtime;
    return runtime;
}

}  // namespace

TeamPreference::TeamPreference(bool wanted) : wanted_(wanted) {
    if (wanted_) ++preferences;
}

TeamPreference::~TeamPreference() {
    if (wanted_) --preferences;
}

bool has_room_for_team(int threads) {
    const size_t bytes = size_t(threads) << 24;
    void* area = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return area != MAP_FAILED && munmap(area, bytes) == 0;
}

void end_team() {
    constexpr int kSoftPause = 1;  // which keeps the settings
    if (!started) return;
    started = 0;
    loaded_runtime().pause(kSoftPause);
}

bool run_on_team(int threads, void (*work)(void*, int), void* job) {
    if (!preferences) return false;
    const Runtime& runtime = loaded_runtime();
    if (!runtime.parallel || !runtime.pause || runtime.level() > 0) return false;
    const int size = runtime.size();
    if (size < threads || (size > started && !has_room_for_team(size))) return false;
    started = size;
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
