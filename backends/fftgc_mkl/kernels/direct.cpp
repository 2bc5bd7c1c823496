// Lines that fit a tile: one sweep loads, transforms, filters, scales and stores them.
#include "sweeper.h"

namespace fftgc::kernels {
namespace {

// Whether each lane takes a whole slab as a row. That costs transposes, but fills the vectors when there
// are too few columns to do so.
bool as_rows(const Pass& pass, Isa isa) {
    if (pass.inner == 1) return true;
    const size_t tiles = tile_bytes(pass.points(), pass.is_real(), isa) * pass.inner;
    if (tiles > (2 * pass.inner < width(pass, isa) ? kInterleavedBytes : 512 * KiB)) return false;
    auto filled = [lanes = width(pass, isa)](size_t lines) { return double(lines) / round_up(lines, lanes); };
    // As columns, small slabs would also be tasks too short for their overhead.
    return filled(pass.outer) * (tiles <= 64 * KiB ? 1.1 : 0.75) > filled(pass.inner);
}

template <class T>
class Direct final : public Stage {
public:
    Direct(const Pass& pass, Isa isa, bool rows)
        : sweeper_({pass.op, pass.points(), rows ? 1 : pass.outer, rows ? pass.outer : pass.inner,
                    rows ? pass.inner : 1, !rows, pass.bytes(), pass.threads_for(pass.outer * pass.inner)},
                   isa) {
        auto layout = [&](size_t points, size_t reals) {
            const size_t slab = points * pass.inner * reals;
            return rows ? Layout{0, slab, 0} : Layout{slab, 0, pass.inner * reals};
        };
        forward_.in = layout(pass.points(), pass.is_real() ? 1 : 2);
        forward_.out = pass.is_filter() ? forward_.in : layout(pass.bins(), 2);
        forward_.slabs = rows ? 1 : pass.outer;
        forward_.lanes = rows ? pass.outer : pass.inner;
        if (pass.is_filter()) {
            forward_.response_bin = 2 * pass.response[1];
            (rows ? forward_.response_lane : forward_.response_slab) = 2 * pass.response[0];
            (rows ? forward_.response_depth : forward_.response_lane) = 2 * pass.response[2];
        }
        needs = sweeper_.needs;
    }

    const char* algorithm() const override { return "one sweep"; }

    void commit() override { sweeper_.commit(); }

    void run(const Call& call) const override {
        Operands<T> operands = forward_;
        operands.src = static_cast<const T*>(call.src);
        operands.dst = static_cast<T*>(call.dst);
        operands.response = static_cast<const T*>(call.response);
        operands.scale = T(call.scale);
        operands.backward = call.backward;
        if (call.backward) std::swap(operands.in, operands.out);
        sweeper_.run(operands, call.scratch);
    }

private:
    Sweeper<T> sweeper_;
    Operands<T> forward_{};
};

}  // namespace

StagePtr make_direct(const Pass& pass, Isa isa) { return make_stage<Direct>(pass, isa, as_rows(pass, isa)); }

}  // namespace fftgc::kernels
