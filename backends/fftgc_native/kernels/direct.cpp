// Lines that fit a tile: one sweep loads, transforms, filters, scales and stores them.
#include "sweeper.h"

namespace fftgc::kernels {
namespace {

// None if the array has all `n` points, in order.
Runs runs_of(const std::optional<Placement>& placed, size_t n) {
    return placed && !placed->is_whole(n) ? placed->runs : Runs{};
}

// With `rows`, each lane takes a slab.
Batch batch_of(const Core& core, bool rows) {
    Batch batch{core.op, core.lengths, core.outer,   core.inner,
                1,       !rows,        core.reach(), core.threads_for(core.outer * core.inner)};
    if (rows) batch.slabs = 1, batch.lanes = core.outer, batch.depth = core.inner;
    batch.edge = core.edge, batch.in_place = core.in_place;
    batch.src = runs_of(core.src, core.src_points());
    batch.dst = runs_of(core.dst, core.dst_points());
    batch.backward = core.backward;
    return batch;
}

template <class T>
class Direct final : public Stage {
public:
    Direct(const Core& core, Isa isa, bool rows) : sweeper_(batch_of(core, rows), isa), as_rows_(rows) {
        auto layout = [&](Array array) {
            return rows ? Layout{0, array.slab, 0} : Layout{array.slab, 0, array.point};
        };
        const auto [in, out] = arrays_of(core);
        forward_.in = layout(in), forward_.out = layout(out);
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
    // As columns, small slabs would also be tasks too short for their overhead.
    return share_at_work(core, isa, 1, core.outer) * (tiles <= 64 * KiB ? 1.1 : 0.75) >
           share_at_work(core, isa, core.outer, core.inner);
}

bool direct_takes_placements(const Core& core, Isa isa) {
    auto is_row = [&](const std::optional<Placement>& placed) {
        return !placed || placed->point_stride == core.inner;
    };
    return core.lengths.size() == 1 &&
           (!takes_slabs_as_rows(core, isa) || (is_row(core.src) && is_row(core.dst)));
}

StagePtr make_direct(const Core& core, Isa isa) {
    if (suits_short_columns(core, isa)) return make_short_columns(core, isa);
    return make_stage<Direct>(core, isa, takes_slabs_as_rows(core, isa));
}

}  // namespace fftgc::kernels
