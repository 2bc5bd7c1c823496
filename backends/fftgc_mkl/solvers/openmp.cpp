#include "openmp.h"

#include <dlfcn.h>

#include <atomic>
#include <optional>

#include "executor/conditions.h"

namespace fftgc::openmp {
namespace {

void (*gnu_parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags) = nullptr;
thread_local std::optional<StandardArithmetic> arithmetic;  // of a thread in the team

}  // namespace

void note_gnu_runtime() {
    gnu_parallel = reinterpret_cast<decltype(gnu_parallel)>(dlsym(RTLD_DEFAULT, "GOMP_parallel"));
}

StandardTeam::StandardTeam(int threads) : threads_(threads) {
    if (!gnu_parallel || threads < 2) return;
    std::atomic<bool> changed{false};
    auto enter = [](void* flag) {
        if (arithmetic.emplace().differs()) *static_cast<std::atomic<bool>*>(flag) = true;
    };
    gnu_parallel(enter, &changed, threads, 0);
    changed_ = changed;
}

StandardTeam::~StandardTeam() {
    if (changed_) gnu_parallel([](void*) { arithmetic.reset(); }, nullptr, threads_, 0);
}

}  // namespace fftgc::openmp
