#include "conditions.h"

#include <signal.h>
#include <sys/mman.h>

#include <cstdint>
#include <exception>
#include <new>
#include <utility>

#ifdef __GLIBC__
#include <ucontext.h>
#else
#include <future>
#endif

namespace fftgc {
namespace {

struct Extent {
    uintptr_t bottom, size;
};

// Empty if the system will not say.
Extent stack_of_this_thread() {
#ifdef __APPLE__
    const size_t size = pthread_get_stacksize_np(pthread_self());
    return {reinterpret_cast<uintptr_t>(pthread_get_stackaddr_np(pthread_self())) - size, size};
#else
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
    void* bottom = nullptr;
    size_t size = 0;
    pthread_attr_getstack(&attributes, &bottom, &size);
    pthread_attr_destroy(&attributes);
    return {reinterpret_cast<uintptr_t>(bottom), size};
#endif
}

#ifdef __GLIBC__
// The work stays on its thread, which keeps the stack until it ends.
class OwnStack {
public:
    OwnStack()
        : memory_(mmap(nullptr, kOwnStack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK,
                       -1, 0)) {
        if (memory_ == MAP_FAILED) throw std::bad_alloc();
        mprotect(memory_, 4096, PROT_NONE);  // an overflow must fault, and not write to a neighbour
    }
    ~OwnStack() { munmap(memory_, kOwnStack); }

    static OwnStack& of_this_thread() {
        thread_local OwnStack stack;
        return stack;
    }

    void run(const std::function<void()>& work) {
        work_ = &work;
        getcontext(&there_);
        there_.uc_stack = {memory_, 0, kOwnStack};
        there_.uc_link = &back_;
        makecontext(&there_, start, 0);
        swapcontext(&back_, &there_);
        if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    }

private:
    // An exception cannot unwind from one stack to another.
    static void start() {
        OwnStack& self = of_this_thread();
        try {
            (*self.work_)();
        } catch (...) {
            self.error_ = std::current_exception();
        }
    }

    void* memory_;
    ucontext_t there_, back_;
    const std::function<void()>* work_ = nullptr;
    std::exception_ptr error_;
};
#endif

}  // namespace

bool has_needed_stack() {
    thread_local const Extent stack = stack_of_this_thread();
    // On a coroutine's stack, of which nothing is known, this is out of range one way or the other.
    const uintptr_t left = reinterpret_cast<uintptr_t>(__builtin_frame_address(0)) - stack.bottom;
    return left >= kNeededStack && left <= stack.size;
}

void run_on_own_stack(const std::function<void()>& work) {
#ifdef __GLIBC__
    OwnStack::of_this_thread().run(work);
#else  // other C libraries cannot switch stacks
    std::packaged_task<void()> task([&] {
        const StandardArithmetic arithmetic;
        work();
    });
    auto run = [](void* erased) -> void* { return (*static_cast<decltype(task)*>(erased))(), nullptr; };
    pthread_t thread;
    if (!start_thread(thread, run, &task)) throw std::bad_alloc();
    pthread_join(thread, nullptr);
    task.get_future().get();
#endif
}

bool start_thread(pthread_t& thread, void* (*function)(void*), void* argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kOwnStack);
    const bool started = pthread_create(&thread, &attributes, function, argument) == 0;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return started;
}

void name_this_thread(const char* name) {
#ifdef __APPLE__
    pthread_setname_np(name);
#else
    pthread_setname_np(pthread_self(), name);
#endif
}

}  // namespace fftgc
