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
            const size_t elements = row_split(core, isa).first;
            const size_t element = width * core.item();
            row_.columns = points_ / elements;
            twiddled_ = core.op == Op::real_filter ? round_up(elements / 2, width) : elements;
            const bool is_full = twiddled_ * element <= kLargestFullTable;
            row_.is_far = bytes > l2_bytes() / 4;
            tables_.emplace(std::vector{elements}, isa, needs);
            fine_.plan(2 * width * (is_full ? twiddled_ : width), needs);
            coarse_.plan(is_full ? 0 : 2 * width * ceil_div(twiddled_, width), needs);
            lone_.plan(core.op == Op::real_filter ? 2 * width * (row_.columns + 1) : 0, needs);
            const size_t reals = core.is_real() ? 1 : 2;
            auto part = [&](const std::optional<Placement>& placed) {
                const auto [first, count] = placed ? placed->runs[0] : Placement::Run{0, core.points()};
                return RowPart{first * reals, count * reals, nullptr};
            };
            const bool reads = core.src && !core.src->is_whole(core.src_points());
            row_.in = part(core.src), row_.out = part(core.dst);
            in_rows_.plan(reads ? elements : 0, needs);
            out_rows_.plan(core.is_filter() ? elements : 0, needs);
            needs.scratch = scratch_of_threads(threads_, (tables_->line.spare + elements) * element);
        }
        row_.points = points_;
        if (core.is_real()) fold_.emplace(points_, width, needs);
        row_.is_real = core.is_real();
        row_.is_filter = core.is_filter();
        // A thread's rows may still be in its L2 cache, although it may share that with another thread.
        const size_t cached = threads_ == 1 ? l2_bytes() / 2 : threads_ * l2_bytes() / 4;
        row_.look_ahead = core.reach() > cached && bytes <= l2_bytes() / 4;

        const auto [in, out] = arrays_of(core);
        forward_.in.lane = in.slab, forward_.out.lane = out.slab;
        row_.reals[0] = in.reals, row_.reals[1] = out.reals;
        forward_.lanes = core.outer;
        if (core.is_filter()) forward_.response_lane = 2 * core.response[0];
    }

    void commit() override {
        if (fold_) fold_->commit(), row_.fold = fold_->fold;
        if (!tables_) return;
        tables_->commit();
        const size_t width = simd_.width, columns = row_.columns, start = row_.is_real && row_.is_filter;
        const Roots<T> roots(points_);
        auto write_element = [&](size_t k, T* out) {
            for (size_t lane = 0; lane < width; ++lane)
                roots.write(k * std::min(lane, columns - 1) % points_, out + lane, width);
        };
        T *const fine = fine_.allocate(), *const coarse = coarse_.allocate();
        for (size_t k = 0; k < (coarse ? width : twiddled_); ++k)
            write_element(coarse ? k : start + k, fine + 2 * width * k);
        for (size_t k = 0; coarse && k < twiddled_; k += width)
            write_element(start + std::min(k, twiddled_ - width), coarse + 2 * k);
        if (T* const lone = lone_.allocate()) {
            const Roots<T> turns(2 * columns);
            for (size_t lane = 0; lane < width; ++lane)
                turns.write(std::min(lane, columns - 1), lone + lane, width);
            for (size_t j = 0; j < columns; ++j)
                write_element(j * tables_->line.n, lone + 2 * width * (j + 1));
        }
        row_.lone = lone_.data();
        list_elements(row_.in, in_rows_.allocate());
        list_elements(row_.out, out_rows_.allocate());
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
    void list_elements(RowPart& part, int32_t* rows) const {
        if (!rows) return;
        const size_t step = 2 * row_.columns, end = part.first + part.reals,
                     whole = ceil_div(part.first, step);
        std::fill_n(rows, tables_->line.n, Listing::kMissing);
        for (size_t k = whole; k < end / step; ++k) rows[k] = int32_t(k - whole);
        if (end % step) rows[end / step] = RowPart::kTail;
        if (part.first % step) rows[part.first / step] = RowPart::kHead;
        part.rows = rows;
    }

    const Simd<T>& simd_;
    size_t points_;  // complex ones
    int threads_;
    size_t task_rows_ = 1;
    size_t twiddled_ = 0;                  // the points of the tile that have twiddles
    std::optional<LineTables<T>> tables_;  // none for short rows
    std::optional<FoldTables<T>> fold_;
    Table<T> coarse_, fine_, lone_;
    Table<int32_t> in_rows_, out_rows_;
    Row<T> row_{};
    Operands<T> forward_{};
};

}  // namespace

Split row_split(const Core& core, Isa isa) {
    const size_t lanes = width(core, isa);
    return best_row_split(core.points() / (core.is_real() ? 2 : 1), lanes,
                          fewest_columns(lanes, vector_bytes(isa)), core.op == Op::real_filter);
}

// Only the first level of the columns can read a part of a row, and only a filter ends with that level.
bool whole_rows_take_placements(const Core& core, Isa isa) {
    if (is_short_row(core.points() / (core.is_real() ? 2 : 1), core, isa)) return false;
    auto takes = [](const std::optional<Placement>& placed, size_t n, bool in_part) {
        return !placed || (placed->point == 1 && (in_part ? placed->runs.size() == 1 : placed->is_whole(n)));
    };
    const bool from_bins = core.op == Op::real && core.backward;
    return takes(core.src, core.src_points(), !from_bins) &&
           takes(core.dst, core.dst_points(), core.is_filter());
}

StagePtr make_whole_rows(const Core& core, Isa isa) { return make_stage<WholeRows>(core, isa); }

}  // namespace fftgc::kernels
