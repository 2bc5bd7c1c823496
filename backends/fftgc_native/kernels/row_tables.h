// The tables of a Row that is not short.
#pragma once

#include "jobs.h"
#include "kernels.h"
#include "line_tables.h"

namespace fftgc::kernels {

template <class T>
class RowTables {
public:
    RowTables(const Core& core, Isa isa, Needs& needs)
        : width_(width(core, isa)),
          elements_(row_split(core, isa).first),
          columns_(core.row_points() / elements_),
          is_paired_(core.op == Op::real_filter),
          twiddled_(is_paired_ ? round_up(elements_ / 2, width_) : elements_),
          line_({elements_}, isa, needs),
          in_(part(core, core.src)),
          out_(part(core, core.dst)) {
        constexpr size_t kLargestFullTable =
            16 * KiB;  // of twiddles. Two small ones take a multiplication more.
        const size_t element = 2 * width_;
        const bool is_full = twiddled_ * element * sizeof(T) <= kLargestFullTable;
        fine_.plan(element * (is_full ? twiddled_ : width_), needs);
        coarse_.plan(is_full ? 0 : element * ceil_div(twiddled_, width_), needs);
        lone_.plan(is_paired_ ? element * (columns_ + 1) : 0, needs);
        in_rows_.plan(core.src && !core.src->is_whole(core.src_points()) ? elements_ : 0, needs);
        out_rows_.plan(core.is_filter() ? elements_ : 0, needs);
    }

    size_t tile_bytes() const { return (line_.line.spare + elements_) * 2 * width_ * sizeof(T); }

    void commit(Row<T>& row) {
        line_.commit();
        row.line = line_.line;
        row.columns = columns_;
        commit_twiddles(row);
        row.in = listed(in_, in_rows_.allocate());
        row.out = listed(out_, out_rows_.allocate());
    }

private:
    static RowPart part(const Core& core, const std::optional<Placement>& placed) {
        const size_t reals = core.reals(false);
        const auto [first, count] = placed ? placed->runs[0] : Placement::Run{0, core.points()};
        return {first * reals, count * reals, nullptr};
    }

    RowPart listed(RowPart part, int32_t* rows) const {
        if (!rows) return part;
        const size_t step = 2 * columns_, end = part.first + part.reals;
        const size_t first_whole = ceil_div(part.first, step);
        std::fill_n(rows, elements_, Listing::kMissing);
        for (size_t k = first_whole; k < end / step; ++k) rows[k] = int32_t(k - first_whole);
        if (end % step) rows[end / step] = RowPart::kTail;
        if (part.first % step) rows[part.first / step] = RowPart::kHead;
        return {part.first, part.reals, rows};
    }

    void commit_twiddles(Row<T>& row) {
        const size_t points = elements_ * columns_, element = 2 * width_, start = is_paired_;
        // An element of the roots of unity k times the lane. The idle lanes repeat the last column.
        auto write = [&](const Roots<T>& roots, size_t k, T* out) {
            for (size_t lane = 0; lane < width_; ++lane)
                roots.write(k * std::min(lane, columns_ - 1) % points, out + lane, width_);
        };
        const Roots<T> roots(points);
        T *const fine = fine_.allocate(), *const coarse = coarse_.allocate(), *const lone = lone_.allocate();
        for (size_t k = 0; k < (coarse ? width_ : twiddled_); ++k)
            write(roots, coarse ? k : start + k, fine + element * k);
        for (size_t k = 0; coarse && k < twiddled_; k += width_)
            write(roots, start + std::min(k, twiddled_ - width_), coarse + 2 * k);
        if (lone) write(Roots<T>(2 * columns_), 1, lone);
        for (size_t j = 0; lone && j < columns_; ++j) write(roots, j * elements_, lone + element * (j + 1));
        row.fine = fine, row.coarse = coarse, row.lone = lone;
    }

    size_t width_, elements_, columns_;
    bool is_paired_;   // its points are taken in pairs, as simd/row_response.h describes
    size_t twiddled_;  // the points that have twiddles
    LineTables<T> line_;
    RowPart in_, out_;
    Table<T> coarse_, fine_, lone_;
    Table<int32_t> in_rows_, out_rows_;
};

}  // namespace fftgc::kernels
