// Runs a stage that takes one slab over all the slabs of a core.
#include "pool.h"
#include "stage.h"

namespace fftgc {
namespace {

// Threads take a slab each if there are enough to go round. Large slabs they work on together, so that
// scratch does not grow with their number.
bool shared_by_threads(const Core& core) {
    const size_t slab = core.bytes() / core.outer;
    return slab >= 4 * MiB || (slab >= 1 * MiB && core.outer < 2 * size_t(core.threads));
}

class Repeated final : public Stage {
public:
    Repeated(const Core& core, const StageMaker& make)
        : slabs_(core.outer),
          spectrum_bytes_(core.bytes() / slabs_),
          signal_bytes_(core.is_real() ? core.points() * core.inner * core.item() / 2 : spectrum_bytes_) {
        if (core.is_filter()) response_bytes_ = core.response[0] * core.item();
        Core slab = core;
        slab.outer = 1;
        slab.siblings *= slabs_;
        const bool shared = shared_by_threads(core);
        threads_ = shared ? 1 : core.threads_for(slabs_);
        if (!shared) slab.threads = 1;
        one_ = make(slab);
        needs.include(one_->needs, threads_);
    }

    void commit() override { one_->commit(); }

    void run(const Call& call) const override {
        const size_t in = call.backward ? spectrum_bytes_ : signal_bytes_;
        const size_t out = call.backward ? signal_bytes_ : spectrum_bytes_;
        parallel(threads_, call.outer_or(slabs_), [&](size_t begin, size_t end, int slot) {
            char* scratch = call.scratch + slot * one_->needs.scratch_for(call.backward);
            for (size_t i = begin; i < end; ++i)
                one_->run({static_cast<const char*>(call.src) + i * in,
                           static_cast<char*>(call.dst) + i * out, call.backward, call.scale,
                           static_cast<const char*>(call.response) + i * response_bytes_, scratch,
                           i + 1 < end});
        });
    }

private:
    size_t slabs_, spectrum_bytes_, signal_bytes_, response_bytes_ = 0;
    int threads_;
    StagePtr one_;
};

}  // namespace

StagePtr make_repeated(const Core& core, const StageMaker& make) {
    return core.outer == 1 ? make(core) : std::make_unique<Repeated>(core, make);
}

}  // namespace fftgc
