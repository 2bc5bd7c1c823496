// Rows that fill the vectors by themselves, one after the other. simd/row.h describes how.
#include <optional>

#include "../executor/pool.h"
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
          threads_(core.threads_for(core.outer)),
          tables_({points_ / simd_.width}, isa, needs) {
        const size_t elements = tables_.line.n, width = simd_.width, bytes = points_ * core.item();
        const bool is_full = bytes <= kLargestFullTable;
        fine_.plan(2 * width * (is_full ? elements : width), needs);
        coarse_.plan(is_full ? 0 : 2 * width * ceil_div(elements, width), needs);
        if (core.is_real()) fold_.emplace(points_, width, needs);
        row_.is_real = core.is_real();
        row_.is_filter = core.is_filter();
        row_.look_ahead = core.bytes() > l2_bytes() / 4 && bytes <= l2_bytes() / 4;

        // A complex row may lie between the tile's two uses, or before its one.
        needs.scratch =
            threads_ * whole_lines(tables_.line.spare * width * core.item() + (1 + core.is_filter()) * bytes);
        if (core.op == Op::real) needs.backward_scratch = threads_ * whole_lines(bytes);
        forward_.in.lane = core.signal_bytes() / sizeof(T);
        forward_.out.lane = core.is_filter() ? forward_.in.lane : core.spectrum_bytes() / sizeof(T);
        forward_.lanes = core.outer;
        if (core.is_filter()) forward_.response_lane = 2 * core.response[0];
    }

    void commit() override {
        tables_.commit();
        if (fold_) fold_->commit(), row_.fold = fold_->fold;
        const size_t elements = tables_.line.n, width = simd_.width;
        const Roots<T> roots(points_);
        auto write_element = [&](size_t k, T* out) {
            for (size_t lane = 0; lane < width; ++lane) roots.write(k * lane, out + lane, width);
        };
        T *const fine = fine_.allocate(), *const coarse = coarse_.allocate();
        for (size_t k = 0; k < (coarse ? width : elements); ++k) write_element(k, fine + 2 * width * k);
        for (size_t k = 0; coarse && k < elements; k += width)
            write_element(std::min(k, elements - width), coarse + 2 * k);
        row_.line = tables_.line;
        row_.fine = fine, row_.coarse = coarse;
    }

    void run(const Call& call) const override {
        const Operands<T> operands = called(forward_, call);
        parallel(threads_, call.outer_or(forward_.lanes), [&](size_t begin, size_t end, int slot) {
            const size_t skipped = slot ? slot * (needs.scratch_for(call.backward) / threads_) : 0;
            simd_.rows(row_, operands, begin, end, call.scratch + skipped);
        });
    }

private:
    const Simd<T>& simd_;
    size_t points_;  // complex ones
    int threads_;
    LineTables<T> tables_;
    std::optional<FoldTables<T>> fold_;
    Table<T> coarse_, fine_;
    Row<T> row_{};
    Operands<T> forward_{};
};

}  // namespace

StagePtr make_whole_rows(const Core& core, Isa isa) { return make_stage<WholeRows>(core, isa); }

}  // namespace fftgc::kernels
