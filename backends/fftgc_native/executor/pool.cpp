#include "pool.h"

#include <pthread.h>
#include <signal.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <vector>

#include "conditions.h"

namespace fftgc {
namespace {

// Long enough to bridge the gap between two passes of one call, which is cheaper than sleeping through it.
constexpr std::chrono::microseconds kSpin{40};

template <class Ready>
void spin_briefly(const Ready& ready) {
    const auto until = std::chrono::steady_clock::now() + kSpin;
    while (!ready() && std::chrono::steady_clock::now() < until) __builtin_ia32_pause();
}

struct Job {
    int threads;
    size_t tasks;
    RangeFunction function;
    const void* body;
    int seated = 1;  // slots handed out, under the pool's lock; the caller has slot 0
    std::atomic<size_t> next{0};
    std::atomic<int> helping{0};
    std::atomic<bool> failed{false};
    std::exception_ptr error{};

    // Ranges shrink as the work runs out: long ones keep neighbours together, short ones even out the end.
    void work(int slot) noexcept {
        size_t begin = next.load();
        while (begin < tasks) {
            const size_t end = begin + std::max<size_t>(1, (tasks - begin) / (3 * size_t(threads)));
            if (!next.compare_exchange_weak(begin, end)) continue;
            try {
                function(body, begin, end, slot);
            } catch (...) {
                if (!failed.exchange(true)) error = std::current_exception();
                next = tasks;
            }
            begin = next.load();
        }
    }
};

class Pool {
public:
    void run(Job& job) {
        post(job);
        job.work(0);
        {
            std::lock_guard lock(mutex_);
            withdraw(job);
        }
        auto finished = [&] { return job.helping == 0; };
        spin_briefly(finished);
        if (!finished()) {
            std::unique_lock lock(mutex_);
            left_.wait(lock, finished);
        }
        if (job.error) std::rethrow_exception(job.error);
    }

private:
    void post(Job& job) {
        {
            std::lock_guard lock(mutex_);
            while (helpers_ < job.threads - 1 && hire()) ++helpers_;
            open_.push_back(&job);
            any_open_ = true;
        }
        for (int i = 1; i < job.threads; ++i) posted_.notify_one();
    }

    void withdraw(Job& job) {
        open_.erase(std::remove(open_.begin(), open_.end(), &job), open_.end());
        any_open_ = !open_.empty();
    }

    // Helpers block every signal, so that Ctrl-C reaches a thread that Python knows. If one cannot be
    // started, the caller does its share.
    bool hire() {
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
        pthread_attr_setstacksize(&attributes, kOwnStack);
        pthread_t thread;
        auto start = [](void* self) -> void* { static_cast<Pool*>(self)->serve(); };
        const bool started = pthread_create(&thread, &attributes, start, this) == 0;
        pthread_attr_destroy(&attributes);
        pthread_sigmask(SIG_SETMASK, &before, nullptr);
        return started;
    }

    [[noreturn]] void serve() {
        pthread_setname_np(pthread_self(), "fftgc-pool");
        for (;;) {
            spin_briefly([&] { return any_open_.load(); });
            std::unique_lock lock(mutex_);
            posted_.wait(lock, [&] { return !open_.empty(); });
            Job& job = *open_.front();
            const int slot = job.seated++;
            if (job.seated == job.threads) withdraw(job);
            ++job.helping;
            lock.unlock();
            job.work(slot);
            lock.lock();
            withdraw(job);
            --job.helping;  // from here on the job may be gone
            lock.unlock();
            left_.notify_all();
        }
    }

    std::mutex mutex_;
    std::condition_variable posted_, left_;
    std::vector<Job*> open_;  // jobs with a free slot
    std::atomic<bool> any_open_{false};
    int helpers_ = 0;
};

// Never destroyed: its threads sleep through the exit of the process.
Pool* pool = new Pool;

}  // namespace

void run_on_pool(int threads, size_t tasks, RangeFunction function, const void* body) {
    Job job{int(std::min(size_t(threads), tasks)), tasks, function, body};
    pool->run(job);
}

void forget_pool() { pool = new Pool; }

}  // namespace fftgc
