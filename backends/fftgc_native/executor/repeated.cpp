// Runs a stage that takes one slab over all the slabs of a core.
#include "pool.h"
#include "stage.h"

namespace fftgc {
namespace {

class Repeated final : public Stage {
public:
    Repeated(const Core& core, const StageMaker& make) : core_(core) {
        Core slab = core;
        slab.outer = 1;
        slab.is_cold = core.has_cold_slabs();
        // Threads also share large slabs, so that scratch does not grow with their number.
        const bool shared = core.spectrum_bytes() >= 4 * MiB || core.gains_by_sharing();
        threads_ = shared ? 1 : core.threads_for(core.outer);
        if (!shared) slab.threads = 1;
        one_ = make(slab);
        needs.include(one_->needs, threads_);
        needs.scratch = scratch_of_threads(threads_, one_->needs.scratch);
    }

    void commit() override { one_->commit(); }

    void run(const Call& call) const override {
        parallel(threads_, call.outer_or(core_.outer), [&](size_t begin, size_t end, int slot) {
            Upcoming room;
            for (size_t i = begin; i < end; ++i) {
                Call slab = call_on_slabs(core_, call, i, 1, end, room);
                slab.scratch = own_scratch(call.scratch, needs.scratch_for(call.backward), threads_, slot);
                slab.outer = 0;
                one_->run(slab);
            }
        });
    }

private:
    Core core_;
    int threads_;
    StagePtr one_;
};

}  // namespace

Call call_on_slabs(const Core& core, const Call& call, size_t first, size_t count, size_t end,
                   Upcoming& room) {
    const size_t signal = core.signal_bytes(), spectrum = core.is_filter() ? signal : core.spectrum_bytes();
    const size_t in = call.backward ? spectrum : signal, out = call.backward ? signal : spectrum;
    const char* const src = static_cast<const char*>(call.src) + first * in;
    char* const dst = static_cast<char*>(call.dst) + first * out;
    const char* response = static_cast<const char*>(call.response);
    if (core.is_filter()) response += first * core.response[0] * core.item();

    const Upcoming* upcoming = nullptr;
    const size_t later = std::min(count, end - first - count);
    if (call.upcoming) {
        upcoming = part_of(call.upcoming, first / count, ceil_div(call.outer_or(core.outer), count), room);
    } else if (later && core.can_prefetch(count) && core.bytes() > l2_bytes() / 2) {
        room = {1u + (src != dst),
                {{src + count * in, 1, later * in, 0}, {dst + count * out, 1, later * out, 0}}};
        upcoming = &room;
    }
    return {src, dst, call.backward, call.scale, response, call.scratch, upcoming, count};
}

StagePtr make_repeated(const Core& core, const StageMaker& make) {
    return core.outer == 1 ? make(core) : std::make_unique<Repeated>(core, make);
}

}  // namespace fftgc
