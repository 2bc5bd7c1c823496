// Lines that fit a tile: one sweep loads, transforms, filters, scales and stores them.
#include "sweeper.h"

namespace fftgc::kernels {
namespace {

template <class T>
class Direct final : public Stage {
public:
    Direct(const Core& core, Isa isa, bool rows)
        : sweeper_({core.op, core.lengths, rows ? 1 : core.outer, rows ? core.outer : core.inner,
                    rows ? core.inner : 1, !rows, core.reach(), core.threads_for(core.outer * core.inner), 1,
                    core.edge},
                   isa),
          as_rows_(rows) {
        auto layout = [&](size_t points, size_t reals) {
            const size_t slab = points * core.inner * reals;
            return rows ? Layout{0, slab, 0} : Layout{slab, 0, core.inner * reals};
        };
        forward_.in = layout(core.points(), core.is_real() || core.is_cosine() ? 1 : 2);
        forward_.out = core.is_filter() || core.is_cosine() ? forward_.in : layout(core.bins(), 2);
        forward_.slabs = rows ? 1 : core.outer;
        forward_.lanes = rows ? core.outer : core.inner;
        if (core.is_filter()) {
            forward_.response_bin = 2 * core.response[1];
            (rows ? forward_.response_lane : forward_.response_slab) = 2 * core.response[0];
            (rows ? forward_.response_depth : forward_.response_lane) = 2 * core.response[2];
        }
        needs = sweeper_.needs;
    }

    void commit() override { sweeper_.commit(); }

    void run(const Call& call) const override {
        Operands<T> operands = called(forward_, call);
        if (call.outer) (as_rows_ ? operands.lanes : operands.slabs) = call.outer;
        sweeper_.run(operands, call.scratch);
    }

private:
    Sweeper<T> sweeper_;
    bool as_rows_;
    Operands<T> forward_{};
};

}  // namespace

bool takes_slabs_as_rows(const Core& core, Isa isa) {
    if (core.inner == 1) return true;
    const size_t tiles = tile_bytes(core, isa) * core.inner;
    if (tiles > (2 * core.inner < width(core, isa) ? kInterleavedBytes : 512 * KiB)) return false;
    auto at_work = [&, lanes = width(core, isa)](size_t slabs, size_t lines) {
        return core.busy(slabs * ceil_div(lines, lanes)) * lines / round_up(lines, lanes);
    };
    // As columns, small slabs would also be tasks too short for their overhead.
    return at_work(1, core.outer) * (tiles <= 64 * KiB ? 1.1 : 0.75) > at_work(core.outer, core.inner);
}

StagePtr make_direct(const Core& core, Isa isa) {
    return make_stage<Direct>(core, isa, takes_slabs_as_rows(core, isa));
}

}  // namespace fftgc::kernels
