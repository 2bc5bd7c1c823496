#include "program.h"

#include <mutex>

#include "vendor.h"

namespace fftgc {

Program::Program(std::vector<StagePtr> stages, Isa isa) : stages_(std::move(stages)), isa_(isa) {
    for (const StagePtr& stage : stages_) needs_.include(stage->needs, 0);
    needs_.tables += 1 * KiB * std::max<size_t>(1, stages_.size());  // the stages themselves
}

size_t Program::commit() {
    if (!uses_vendor()) {
        for (const StagePtr& stage : stages_) stage->commit();
        return needs_.tables;
    }
    // The vendor's counter is process-wide. Commits take turns, and the bounds limit what calls on other
    // threads can still add to the reading or take from it.
    static std::mutex turn;
    std::lock_guard lock(turn);
    const long long before = vendor->allocated_bytes();
    for (const StagePtr& stage : stages_) stage->commit();
    const long long grown = vendor->allocated_bytes() - before;
    return needs_.tables + size_t(std::clamp<long long>(grown, needs_.least, needs_.held));
}

}  // namespace fftgc
