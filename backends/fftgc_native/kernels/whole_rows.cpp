// Rows with the vectors along them, one row after the other. simd/row.h describes how, and simd/short_row.h
// runs the kernels for short ones.
#include <optional>

#include "../executor/pool.h"
#include "factor.h"
#include "fold_tables.h"
#include "line_tables.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kLargestFullTable = 16 * KiB;  // of twiddles. Two small ones take a multiplication more.

template <class T>
class WholeRows final : public Stage {
public:
    WholeRows(const Core& core, Isa isa)
        : simd_(simd<T>(isa)),
          points_(core.points() / (core.is_real() ? 2 : 1)),
          threads_(core.threads_for(core.outer)) {
        const size_t width = simd_.width, bytes = points_ * core.item();
        if (const size_t columns = short_row_columns(points_, width, vector_bytes(isa))) {
            row_.group = width / columns;
            task_rows_ = round_up(ceil_div(width * width, points_), row_.group);
            needs.scratch = scratch_of_threads(threads_, kShortBatchBytes * (core.op != Op::complex));
        } else {
            const size_t elements =
                best_row_split(points_, width, fewest_columns(width, vector_bytes(isa))).first;
            const size_t element = width * core.item();
            row_.columns = points_ / elements;
            const bool is_full = elements * element <= kLargestFullTable;
            tables_.emplace(std::vector{elements}, isa, needs);
            fine_.plan(2 * width * (is_full ? elements : width), needs);
            coarse_.plan(is_full ? 0 : 2 * width * ceil_div(elements, width), needs);
            needs.scratch = scratch_of_threads(threads_, (tables_->line.spare + elements) * element);
        }
        row_.points = points_;
        if (core.is_real()) fold_.emplace(points_, width, needs);
        row_.is_real = core.is_real();
        row_.is_filter = core.is_filter();
        // A thread's rows may still be in its L2 cache, although it may share that with another thread.
        const size_t cached = threads_ == 1 ? l2_bytes() / 2 : threads_ * l2_bytes() / 4;
        row_.look_ahead = core.reach() > cached && bytes <= l2_bytes() / 4;

        forward_.in.lane = core.signal_bytes() / sizeof(T);
        forward_.out.lane = core.is_filter() ? forward_.in.lane : core.spectrum_bytes() / sizeof(T);
        forward_.lanes = core.outer;
        if (core.is_filter()) forward_.response_lane = 2 * core.response[0];
    }

    void commit() override {
        if (fold_) fold_->commit(), row_.fold = fold_->fold;
        if (!tables_) return;
        tables_->commit();
        const size_t elements = tables_->line.n, width = simd_.width;
        const Roots<T> roots(points_);
        auto write_element = [&](size_t k, T* out) {
            for (size_t lane = 0; lane < width; ++lane)
                roots.write(k * std::min(lane, row_.columns - 1), out + lane, width);
        };
        T *const fine = fine_.allocate(), *const coarse = coarse_.allocate();
        for (size_t k = 0; k < (coarse ? width : elements); ++k) write_element(k, fine + 2 * width * k);
        for (size_t k = 0; coarse && k < elements; k += width)
            write_element(std::min(k, elements - width), coarse + 2 * k);
        row_.line = tables_->line;
        row_.fine = fine, row_.coarse = coarse;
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
    std::optional<LineTables<T>> tables_;  // none for short rows
    std::optional<FoldTables<T>> fold_;
    Table<T> coarse_, fine_;
    Row<T> row_{};
    Operands<T> forward_{};
};

}  // namespace

StagePtr make_whole_rows(const Core& core, Isa isa) { return make_stage<WholeRows>(core, isa); }

}  // namespace fftgc::kernels
