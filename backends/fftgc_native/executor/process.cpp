#include "process.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <new>

#include "calling.h"
#include "pool.h"
#include "team.h"
#include "vendor.h"

namespace fftgc {
namespace {

// All three are raised only with the GIL held, so a holder of the GIL sees them only fall.
std::atomic<int> vendor_calls{0};
std::atomic<int> forks{0};  // that Python is preparing
std::atomic<bool> free_wanted{false};

std::mutex freeing;  // held while oneMKL's buffers are freed, by a call that is still counted

constexpr int kPollMicroseconds = 100;
constexpr int kForkPatience = 500;  // polls

void wait_for_vendor_calls() {
    while (vendor_calls > 0) usleep(kPollMicroseconds);
}

// Another fork handler may need a lock that this thread holds, or may be this very caller. So once the
// running calls have ended, the fork gets only a moment.
void give_way_to_fork() {
    const WithoutGil released;
    for (int polls = 0; forks > 0 && polls < kForkPatience; polls += vendor_calls == 0)
        usleep(kPollMicroseconds);
}

// For a call that has been counted, and is counted no longer when this returns.
void run_in_vendor(const std::function<void()>& work) {
    struct Counted {
        ~Counted() {
            const std::lock_guard lock(freeing);
            if (free_wanted && vendor_calls == 1) {
                vendor->free_buffers();
                free_wanted = false;
            }
            --vendor_calls;
        }
    } counted;
    freeing.lock();  // waits for a call that saw no other, and so has begun to free
    freeing.unlock();
    under_standard_conditions(work);
}

void in_child() {
    vendor_calls = forks = 0;
    new (&freeing) std::mutex;  // the last call to leave may not have unlocked it yet
    forget_pool();
    if (vendor) vendor->note_fork();
}

}  // namespace

void watch_process_events() {
    pthread_atfork(nullptr, nullptr, in_child);
    // oneMKL unloads its layers at exit, under the feet of any daemon thread that is still computing.
    if (Py_AtExit(wait_for_vendor_calls) != 0) std::atexit(wait_for_vendor_calls);
}

void before_fork() {
    end_team();
    ++forks;
    if (vendor_calls == 0) return;
    const WithoutGil released;
    wait_for_vendor_calls();
}

void after_fork() { forks = forks ? forks - 1 : 0; }

void free_vendor_buffers() {
    vendor->expire_buffers();
    free_wanted = true;
    without_gil(true, [] {});
}

bool vendor_is_open() { return forks == 0 && !free_wanted; }

void without_gil(bool uses_vendor, const std::function<void()>& work) {
    if (!uses_vendor) {
        const WithoutGil released;
        return under_standard_conditions(work);
    }
    if (forks > 0) give_way_to_fork();
    ++vendor_calls;
    if (forks > 0) return run_in_vendor(work);  // keeping the GIL keeps the fork from happening meanwhile
    const WithoutGil released;
    run_in_vendor(work);
}

}  // namespace fftgc
