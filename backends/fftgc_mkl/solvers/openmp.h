// Makes the OpenMP threads that oneMKL computes on safe for the length of one call.
#pragma once

namespace fftgc::openmp {

// Says that oneMKL uses GNU OpenMP, as it does once torch is imported.
void note_gnu_runtime();

// StandardArithmetic for the calling thread's team. Intel's OpenMP passes the caller's mode on by itself,
// but GNU's threads keep the one that they were started in.
class StandardTeam {
public:
    explicit StandardTeam(int threads);
    StandardTeam(const StandardTeam&) = delete;
    ~StandardTeam();

private:
    int threads_;
    bool changed_ = false;
};

}  // namespace fftgc::openmp
