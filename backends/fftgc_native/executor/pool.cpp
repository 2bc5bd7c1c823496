// Each helper watches a mailbox of its own, so starting and joining a job takes no lock. A job's tasks are
// dealt out in equal shares, and a lone caller always gives a share to the same helper, which therefore finds
// its data in its own cache. Whoever has finished takes from the end of another's share. So a helper that is
// asleep, busy for another caller or without a processor holds up no more than the tasks that it has begun.
#include "pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <new>

#include "conditions.h"
#include "stage.h"
#include "team.h"

namespace fftgc {
namespace {

constexpr size_t kMostThreads = 256;  // in one job

using Clock = std::chrono::steady_clock;
using std::memory_order_acquire, std::memory_order_relaxed;

// A waiting thread spins for long enough to bridge the Python between two calls of a loop, and then sleeps.
// Meanwhile it keeps offering its processor to other threads, which may be those that it waits for.
constexpr std::chrono::microseconds kSpin{400}, kYieldEvery{10};

template <class Ready>
bool spin_until(const Ready& ready) {
    if (ready()) return true;
    const Clock::time_point start = Clock::now();
    for (Clock::time_point yielded = start;;) {
        for (int turn = 0; turn < 16; ++turn, relax())
            if (ready()) return true;
        const Clock::time_point now = Clock::now();
        if (now - start > kSpin) return false;
        if (now - yielded > kYieldEvery) sched_yield(), yielded = now;
    }
}

struct Range {
    uint32_t begin, end;
};

class Helper;

// One thread's place in a job. Processors fetch cache lines in pairs.
struct alignas(2 * kCacheLine) Seat {
    std::atomic<uint64_t> left;  // of its share: the beginning, and in the upper half the end
    struct Job* job;
    Helper* helper;
    std::atomic<int> wakes[2];  // the seats whose helpers this one wakes; 0 for none

    // Half of what is left. Long ranges keep neighbours together, and short ones even out the end.
    Range take(bool from_the_front) {
        for (uint64_t before = left.load(memory_order_relaxed);;) {
            const uint64_t begin = uint32_t(before), end = before >> 32, count = (end - begin + 1) / 2;
            if (count == 0) return {};
            const uint64_t after = from_the_front ? before + count : before - (count << 32);
            if (!left.compare_exchange_weak(before, after, memory_order_relaxed)) continue;
            return from_the_front ? Range{uint32_t(begin), uint32_t(begin + count)}
                                  : Range{uint32_t(end - count), uint32_t(end)};
        }
    }
};

struct Job {
    int threads;
    size_t tasks, unit;  // a share counts in units of so many tasks
    RangeFunction function;
    const void* body;
    Seat* seats;
    std::atomic<bool> failed{false};
    std::exception_ptr error{};

    void work(int slot) noexcept {
        try {
            for (int step = 0; step < threads; ++step)
                for (Seat& seat = seats[(slot + step) % threads]; !failed.load(memory_order_relaxed);) {
                    const Range range = seat.take(step == 0);
                    if (range.begin == range.end) break;
                    function(body, range.begin * unit, std::min(tasks, range.end * unit), slot);
                }
        } catch (...) {
            if (!failed.exchange(true)) error = std::current_exception();
        }
    }

    void wake_after(int slot) const;
};

class alignas(2 * kCacheLine) Helper {
public:
    bool start() {
        pthread_t thread;
        auto serve = [](void* self) -> void* { static_cast<Helper*>(self)->serve(); };
        return start_thread(thread, serve, this) && (pthread_detach(thread), true);
    }

    // False if it has another job.
    bool offer(Seat& seat) {
        uintptr_t empty = 0;
        return mailbox_.compare_exchange_strong(empty, reinterpret_cast<uintptr_t>(&seat));
    }

    // Takes the offer back, or else waits until the helper has left the job.
    void dismiss(Seat& seat) {
        uintptr_t offered = reinterpret_cast<uintptr_t>(&seat);
        const uintptr_t taken = offered | kTaken;
        if (mailbox_.load(memory_order_acquire) == offered && mailbox_.compare_exchange_strong(offered, 0))
            return;
        auto has_left = [&] { return mailbox_.load() != taken; };
        while (!has_left()) wait_for(has_left);
    }

    bool is_asleep() const { return sleepers_ > 0; }

    // Whoever sleeps until the mailbox changes.
    void wake() {
        if (!is_asleep()) return;
        mutex_.lock();  // one that has yet to sleep holds it
        mutex_.unlock();
        changed_.notify_all();
    }

private:
    static constexpr uintptr_t kTaken = 1;

    // It may return early. So a helper whose offer was taken back before it woke spins for the next one.
    template <class Ready>
    void wait_for(const Ready& ready) {
        if (spin_until(ready)) return;
        std::unique_lock lock(mutex_);
        ++sleepers_;
        if (!ready()) changed_.wait(lock);
        --sleepers_;
    }

    [[noreturn]] void serve() {
        name_this_thread("fftgc-pool");
        for (;;) {
            wait_for([&] { return mailbox_.load() != 0; });
            uintptr_t offered = mailbox_.load();
            if (!offered || !mailbox_.compare_exchange_strong(offered, offered | kTaken)) continue;
            Seat* const seat = reinterpret_cast<Seat*>(offered);
            Job& job = *seat->job;
            const int slot = int(seat - job.seats);
            job.wake_after(slot);
            job.work(slot);
            mailbox_ = 0;  // from here on the job may be gone
            wake();
        }
    }

    std::atomic<uintptr_t> mailbox_{0};  // the seat that it is offered, or has taken
    std::atomic<int> sleepers_{0};
    std::mutex mutex_;
    std::condition_variable changed_;
};

// Waking a thread takes microseconds. So the caller wakes only the first two that sleep, and they the others.
void Job::wake_after(int slot) const {
    for (const std::atomic<int>& entry : seats[slot].wakes)
        if (const int next = entry.load()) seats[next].helper->wake();
}

class Pool {
public:
    void run(Job& job) {
        const int helpers = hire(job.threads - 1);
        int seated = 1, asleep = 0, sleepers[kMostThreads + 1];
        sleepers[0] = 0;
        // Each offer waits for a cache line of another core, so all those lines are prefetched first.
        for (int index = 0; index < std::min(helpers, job.threads - 1); ++index) claim(helpers_[index]);
        for (int index = 0; index < helpers && seated < job.threads; ++index) {
            Seat& seat = job.seats[seated];
            seat.helper = helpers_[index];
            if (!seat.helper->offer(seat)) continue;
            if (seat.helper->is_asleep()) {
                job.seats[sleepers[asleep / 2]].wakes[asleep % 2] = seated;
                sleepers[++asleep] = seated;
            }
            ++seated;
        }
        job.wake_after(0);
        job.work(0);
        for (int slot = 1; slot < seated; ++slot) job.seats[slot].helper->dismiss(job.seats[slot]);
    }

private:
    // Returns how many there are. If one cannot be started, the others do its share.
    int hire(int wanted) {
        if (const int hired = hired_.load(memory_order_acquire); hired >= wanted) return hired;
        const std::lock_guard lock(hiring_);
        while (hired_ < wanted) {
            Helper* const helper = helpers_[hired_] = new (std::nothrow) Helper;
            if (!helper || !helper->start()) {
                delete helper;
                break;
            }
            ++hired_;
        }
        return hired_;
    }

    std::mutex hiring_;
    std::atomic<int> hired_{0};
    Helper* helpers_[kMostThreads];
};

// Never destroyed: its threads sleep through the exit of the process.
Pool* pool = new Pool;

}  // namespace

void run_on_pool(int threads, size_t tasks, RangeFunction function, const void* body) {
    const size_t unit = (tasks >> 31) + 1, units = ceil_div(tasks, unit);
    const size_t count = std::min({size_t(threads), units, kMostThreads});
    Seat seats[kMostThreads];
    Job job{int(count), tasks, unit, function, body, seats};
    for (size_t slot = 0; slot < count; ++slot) {
        seats[slot].left.store(units * slot / count | units * (slot + 1) / count << 32, memory_order_relaxed);
        seats[slot].job = &job;
        for (std::atomic<int>& entry : seats[slot].wakes) entry.store(0, memory_order_relaxed);
    }
    auto work = [](void* erased, int slot) { static_cast<Job*>(erased)->work(slot); };
    if (!run_on_team(job.threads, work, &job)) pool->run(job);
    if (job.error) std::rethrow_exception(job.error);
}

void forget_pool() { pool = new Pool; }

}  // namespace fftgc
