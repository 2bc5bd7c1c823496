// Runs a stage that takes one slab over all the slabs of a pass.
#include "pool.h"
#include "stage.h"

namespace fftgc {
namespace {

// Threads take a slab each if there are enough to go round. Large slabs they work on together, so that
// scratch does not grow with their number.
bool shared_by_threads(const Pass& pass) {
    const size_t slab = pass.bytes() / pass.outer;
    return slab >= 4 * MiB || (slab >= 1 * MiB && pass.outer < 2 * size_t(pass.threads));
}

class Repeated final : public Stage {
public:
    Repeated(const Pass& pass, const StageMaker& make)
        : slabs_(pass.outer),
          spectrum_bytes_(pass.bytes() / slabs_),
          signal_bytes_(pass.is_real() ? pass.points() * pass.inner * pass.item() / 2 : spectrum_bytes_) {
        if (pass.is_filter()) response_bytes_ = pass.response[0] * pass.item();
        Pass slab = pass;
        slab.outer = 1;
        slab.siblings *= slabs_;
        const bool shared = shared_by_threads(pass);
        threads_ = shared ? 1 : pass.threads_for(slabs_);
        if (!shared) slab.threads = 1;
        one_ = make(slab);
        needs.include(one_->needs, threads_);
    }

    const char* algorithm() const override { return one_->algorithm(); }

    void commit() override { one_->commit(); }

    void run(const Call& call) const override {
        const size_t in = call.backward ? spectrum_bytes_ : signal_bytes_;
        const size_t out = call.backward ? signal_bytes_ : spectrum_bytes_;
        parallel(threads_, slabs_, [&](size_t begin, size_t end, int slot) {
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

StagePtr make_repeated(const Pass& pass, const StageMaker& make) {
    return pass.outer == 1 ? make(pass) : std::make_unique<Repeated>(pass, make);
}

}  // namespace fftgc
