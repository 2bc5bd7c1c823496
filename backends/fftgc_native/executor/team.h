// Runs the pool's jobs on the calling thread's OpenMP team instead, for the arrays of a library that has one.
//
// Those threads spin for milliseconds after each of that library's operations. The pool would have to share
// the processors with them, and would not find the data in its caches.
#pragma once

namespace fftgc {

// While this lives, and if it is `wanted`, the calling thread prefers its team.
class TeamPreference {
public:
    explicit TeamPreference(bool wanted);
    TeamPreference(const TeamPreference&) = delete;
    ~TeamPreference();

private:
    bool wanted_;
};

// Calls work(job, slot) for slots below `threads`, at least for slot 0, and waits for all those calls. False,
// with nothing done, unless the team is preferred, free and large enough, and can be ended before a fork.
bool run_on_team(int threads, void (*work)(void* job, int slot), void* job);

// Ends the calling thread's team, if run_on_team() has used it. GNU's would hang in a forked child.
void end_team();

// Whether that many threads can be started. OpenMP ends the process if they cannot, as under a limit on
// the address space.
bool has_room_for_team(int threads);

}  // namespace fftgc
