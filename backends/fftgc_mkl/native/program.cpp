#include "program.h"

#include <alloca.h>

#include <cstdint>
#include <mutex>

#include "dfti.h"

namespace fftgc {
namespace {

// Borrowing a work area runs enough Python to slow a transform that fits the caches by a tenth.
constexpr size_t kStackBytes = 64 * KiB, kOwnBytes = 1 * MiB;

}  // namespace

Program::Program(std::vector<StagePtr> stages, std::array<Direction, 2> directions)
    : stages_(std::move(stages)), directions_(std::move(directions)) {
    for (const StagePtr& stage : stages_) needs_.include(stage->needs, 0);
    needs_.tables += 1 * KiB * stages_.size();  // the stages themselves
    for (Direction& direction : directions_) {
        size_t scratch = 0;
        for (const Step& step : direction.steps) {
            const Needs& needs = stages_[step.stage]->needs;
            scratch = std::max(scratch, needs.scratch_for(step.backward));
            direction.transient_bytes += needs.transient;  // oneMKL keeps one pass's buffers during the next
        }
        direction.buffer_bytes = whole_lines(direction.buffer_bytes);
        const size_t total = direction.buffer_bytes + scratch;
        (total <= kOwnBytes ? direction.own_bytes : direction.work_bytes) = total;
    }
    const size_t own = std::max(directions_[0].own_bytes, directions_[1].own_bytes);
    if (own > kStackBytes) needs_.tables += own;  // counted as if it were kept
}

size_t Program::commit() {
    if (!uses_vendor()) {
        for (const StagePtr& stage : stages_) stage->commit();
        return needs_.tables;
    }
    // oneMKL's counter is process-wide. Commits take turns, and the bounds limit what calls on other
    // threads can still add to the reading or take from it.
    static std::mutex turn;
    std::lock_guard lock(turn);
    const long long before = dfti::allocated_bytes();
    for (const StagePtr& stage : stages_) stage->commit();
    const long long grown = dfti::allocated_bytes() - before;
    return needs_.tables + size_t(std::clamp<long long>(grown, needs_.least, needs_.held));
}

void Program::run(const Direction& direction, const void* src, void* dst, double scale, const void* response,
                  char* work) const {
    std::unique_ptr<char[]> heap;
    if (const size_t bytes = direction.own_bytes) {
        if (bytes > kStackBytes) heap.reset(new char[bytes + kCacheLine]);
        const auto area = reinterpret_cast<uintptr_t>(heap ? heap.get() : alloca(bytes + kCacheLine));
        work = reinterpret_cast<char*>(whole_lines(area));
    }
    void* const buffers[] = {const_cast<void*>(src), dst, work};
    char* const scratch = work + direction.buffer_bytes;
    for (const Step& step : direction.steps)
        stages_[step.stage]->run({buffers[int(step.src)], buffers[int(step.dst)], step.backward,
                                  step.scaled ? scale : 1.0, response, scratch});
}

}  // namespace fftgc
