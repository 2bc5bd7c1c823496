// Rows with the vectors along them, one row after the other. simd/row.h describes how, and simd/short_row.h
// runs the kernels for short ones.
#include <optional>

#include "../executor/pool.h"
#include "factor.h"
#include "fold_tables.h"
#include "row_tables.h"

namespace fftgc::kernels {
namespace {

template <class T>
class WholeRows final : public Stage {
public:
    WholeRows(const Core& core, Isa isa)
        : simd_(simd<T>(isa)), points_(core.row_points()), threads_(core.threads_for(core.outer)) {
        const size_t width = simd_.width, bytes = points_ * core.item();
        if (const size_t columns = short_row_columns(points_, width, vector_bytes(isa))) {
            row_.group = width / columns;
            task_rows_ = round_up(ceil_div(width * width, points_), row_.group);
            row_.is_one_step = is_one_step(core, isa);
            needs.scratch = scratch_of_threads(threads_, row_.is_one_step ? 0 : kShortBatchBytes);
        } else {
            tables_.emplace(core, isa, needs);
            needs.scratch = scratch_of_threads(threads_, tables_->tile_bytes());
        }
        row_.points = points_;
        if (core.is_real() && !row_.is_one_step) fold_.emplace(points_, width, needs);
        row_.is_real = core.is_real();
        row_.is_filter = core.is_filter();
        // A thread's rows may still be in its L2 cache, although it may share that with another thread.
        const size_t cached = threads_ == 1 ? l2_bytes() / 2 : threads_ * l2_bytes() / 4;
        row_.is_long = bytes > l2_bytes() / 4;
        row_.look_ahead = core.reach() > cached && !row_.is_long;

        const auto [in, out] = arrays_of(core);
        forward_.in.lane = in.slab, forward_.out.lane = out.slab;
        row_.src_reals = in.reals, row_.dst_reals = out.reals;
        forward_.lanes = core.outer;
        if (core.is_filter()) forward_.response_lane = 2 * core.response[0];
    }

    void commit() override {
        if (fold_) fold_->commit(), row_.fold = fold_->fold;
        if (tables_) tables_->commit(row_);
    }

    void run(const Call& call) const override {
        const Operands<T> operands = called(forward_, call);
        const size_t rows = call.outer_or(forward_.lanes);
        parallel(threads_, ceil_div(rows, task_rows_), [&](size_t begin, size_t end, int slot) {
            simd_.rows(row_, operands, begin * task_rows_, std::min(rows, end * task_rows_),
                       own_scratch(call.scratch, needs.scratch, threads_, slot));
        });
    }

private:
    const Simd<T>& simd_;
    size_t points_;  // complex ones
    int threads_;
    size_t task_rows_ = 1;
    std::optional<RowTables<T>> tables_;  // none for short rows
    std::optional<FoldTables<T>> fold_;
    Row<T> row_{};
    Operands<T> forward_{};
};

}  // namespace

Split row_split(const Core& core, Isa isa) {
    const size_t lanes = width(core, isa);
    return best_row_split(core.row_points(), lanes, fewest_columns(lanes, vector_bytes(isa)),
                          core.op == Op::real_filter);
}

// Only the first level of the columns can read a part of a row, and only a filter ends with that level.
bool whole_rows_take_placements(const Core& core, Isa isa) {
    if (is_short_row(core.row_points(), core, isa)) return false;
    auto takes = [](const std::optional<Placement>& placed, size_t n, bool in_part) {
        return !placed ||
               (placed->point_stride == 1 && (in_part ? placed->runs.size() == 1 : placed->is_whole(n)));
    };
    const bool from_bins = core.op == Op::real && core.backward;
    return takes(core.src, core.src_points(), !from_bins) &&
           takes(core.dst, core.dst_points(), core.is_filter());
}

StagePtr make_whole_rows(const Core& core, Isa isa) { return make_stage<WholeRows>(core, isa); }

}  // namespace fftgc::kernels
