// Several axes of a few planes or cubes at a time, while those are in a cache. Meanwhile the next are
// fetched.
#include "../executor/pool.h"
#include "jobs.h"
#include "kernels.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kChunkBytes = 16 * KiB;  // of small slabs, which then stay in the L1 cache

// The slabs that are taken together: enough to fill the lanes of the first part, which has `rows` in each.
size_t chunk_size(const Core& core, size_t rows, size_t lanes) {
    const size_t most = std::max<size_t>(1, l2_bytes() / 8 / core.spectrum_bytes());
    size_t chunk = std::max<size_t>(1, kChunkBytes / core.spectrum_bytes());
    while (chunk < most && 16 * chunk * rows < 15 * round_up(chunk * rows, lanes)) ++chunk;
    return std::min(chunk, ceil_div(core.outer, core.threads_for(core.outer)));
}

class InCache final : public Stage {
public:
    InCache(const Core& core, Isa isa) : core_(core) {
        std::vector<Core> cores = parts_of(core, isa);
        chunk_ = chunk_size(core, cores[0].outer, width(core, isa));
        threads_ = core.threads_for(ceil_div(core.outer, chunk_));
        cores.front().is_cold = core.has_cold_slabs();
        for (Core& part : cores) {
            const size_t outer = part.outer;
            part.outer *= chunk_;
            parts_.push_back({make_kernel(part, isa), outer});
            const Needs& one = parts_.back().stage->needs;
            needs.include(one, 0);
            each_ = std::max(each_, one.scratch_for(true));
        }
        needs.scratch = scratch_of_threads(threads_, each_);
        // The inverse of a real transform must leave its input alone.
        if (core.is_real()) needs.backward_scratch = threads_ * whole_lines(chunk_ * core.spectrum_bytes());
    }

    void commit() override {
        for (Part& part : parts_) part.stage->commit();
    }

    void run(const Call& call) const override {
        const size_t slabs = call.outer_or(core_.outer);
        parallel(threads_, ceil_div(slabs, chunk_), [&](size_t begin, size_t end, int slot) {
            Upcoming room;
            end = std::min(slabs, end * chunk_);
            for (size_t first = begin * chunk_; first < end; first += chunk_) {
                Call chunk = call_on_slabs(core_, call, first, std::min(chunk_, end - first), end, room);
                chunk.scratch = own_scratch(call.scratch, needs.scratch_for(call.backward), threads_, slot);
                run_chunk(chunk);
            }
        });
    }

private:
    struct Part {
        StagePtr stage;
        size_t outer;  // for each slab
    };

    void run_chunk(const Call& call) const {
        const bool reversed = core_.is_real() && call.backward;
        void* const between = reversed ? call.scratch + each_ : call.dst;
        Upcoming room;
        for (size_t step = 0, count = parts_.size(); step < count; ++step) {
            const Part& part = parts_[reversed ? count - 1 - step : step];
            const bool is_last = step + 1 == count;
            part.stage->run({step ? between : call.src, is_last ? call.dst : between, call.backward,
                             is_last ? call.scale : 1.0, nullptr, call.scratch,
                             part_of(call.upcoming, step, count, room), call.outer * part.outer});
        }
    }

    Core core_;
    size_t chunk_, each_ = 0;  // the latter is a thread's scratch for the parts
    int threads_;
    std::vector<Part> parts_;  // the last axis first
};

// Whether an axis of the core should join the later ones, which are `last`. Short complex axes share a tile
// as long as that fits the L1 cache, or the lanes would otherwise be idle. But two axes of short columns are
// faster apart, and so are short rows that fill the lanes of the next axis.
bool shares_tile(const Core& core, const Core& axis, const Core& last, Isa isa) {
    if (last.op != Op::complex) return false;
    const size_t lanes = width(axis, isa), inner = axis.inner, fits = 40 * KiB / (2 * vector_bytes(isa));
    const size_t points = last.points() * axis.points();
    // Threads share out the columns of one tile, but only whole slabs of several parts.
    const bool needs_one_tile = core.inner > 1 && core.busy(core.outer) < kWellFilled;
    const bool is_short = !needs_one_tile && suits_short_columns(axis, isa);
    const bool is_narrow = 4 * inner < 3 * round_up(inner, lanes);
    if (last.lengths.size() == 1) {
        if (is_short && suits_short_columns(last, isa))
            return points <= 16;  // so few are not worth two passes
        const bool fills = is_short ? 5 * inner >= 4 * round_up(inner, lanes / 2) : inner >= 16 && !is_narrow;
        if (last.inner == 1 && is_short_row(inner, axis, isa) && fills) return false;
    }
    return points <= fits * (is_narrow && !is_short ? 4 : 1);
}

}  // namespace

std::vector<Core> parts_of(const Core& core, Isa isa) {
    std::vector<Core> parts;
    size_t outer = core.points(), inner = core.inner;
    for (size_t axis = core.lengths.size(); axis-- > 0;) {
        const size_t n = core.lengths[axis];
        Core* const last = parts.empty() ? nullptr : &parts.back();
        outer /= n;
        const Op op = last && core.is_real() ? Op::complex : core.op;
        const Core part{op, outer, {n}, inner, {}, core.is_double, op != Op::real, 1, true, core.edge};
        if (last && shares_tile(core, part, *last, isa)) {
            last->lengths.insert(last->lengths.begin(), n);
            last->outer = outer;
        } else {
            parts.push_back(part);
        }
        inner *= core.is_real() && !last ? n / 2 + 1 : n;
    }
    return parts;
}

StagePtr make_in_cache(const Core& core, Isa isa) { return std::make_unique<InCache>(core, isa); }

}  // namespace fftgc::kernels
