// The stages of a schedule, and the order in which each direction runs them.
#pragma once

#include <array>

#include "stage.h"

namespace fftgc {

enum class Buffer { src, dst, work };

struct Step {
    size_t stage;
    Buffer src, dst;
    bool backward, scaled;
};

struct Direction {
    std::vector<Step> steps;
    size_t src_bytes, dst_bytes, response_bytes;
    size_t buffer_bytes;    // of the "work" buffer, which the stages' scratch follows
    size_t work_bytes = 0;  // both together, if the caller lends them,
    size_t own_bytes = 0;   // or if they are so few that a call takes them by itself
    size_t transient_bytes = 0;
};

class Program {
public:
    Program(std::vector<StagePtr> stages, std::array<Direction, 2> directions);

    const Direction& direction(bool backward) const { return directions_[backward]; }
    const Needs& needs() const { return needs_; }
    const Stage& stage(size_t index) const { return *stages_.at(index); }
    bool uses_vendor() const { return needs_.held > 0; }

    // Returns the bytes now held.
    size_t commit();
    void run(const Direction& direction, const void* src, void* dst, double scale, const void* response,
             char* work) const;

private:
    std::vector<StagePtr> stages_;
    std::array<Direction, 2> directions_;
    Needs needs_;
};

}  // namespace fftgc
