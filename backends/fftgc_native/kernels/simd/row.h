// One row at a time, in a tile no larger than the row.
//
// The row is a matrix of m x L points, and its columns are the first L lanes of a tile. After their
// transforms, bin k of column l is multiplied by exp(-2 pi i k l / (m L)). A transform across the lanes then
// gives the bins k, k + m, k + 2m and so on. That is done for W values of k at once, in a transposed square.
#pragma once

#include "columns.h"
#include "fold.h"
#include "listed_columns.h"
#include "row_response.h"
#include "short_row.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kRowBytesAhead = 8192;  // rows are prefetched from at least this far

// The last square may overlap the one before. `Plain` leaves out the scale.
template <size_t L, bool HasCoarse, bool Plain>
FFTGC_APART void across_lanes(const Row<T>& row, const Tile tile, T* dst, T re_scale, T im_scale) {
    const size_t m = row.line.n;
    const C *coarse = reinterpret_cast<const C*>(row.coarse), *const fine =
                                                                  reinterpret_cast<const C*>(row.fine);
    for (size_t next = 0; next < m; next += W, coarse += HasCoarse) {
        const size_t first = lesser(next, m - W);
        const uint32_t* place = row.line.place + first;
        V re[W], im[W];
        unroll<W>([&](auto i) FFTGC_INLINED {
            if (i % 8 == 0) tile.ahead.step(lesser(W, 8));
            const C z = tile.x[place[i]] * (!HasCoarse ? fine[first + i] : i ? *coarse * fine[i] : *coarse);
            re[i] = z.re, im[i] = z.im;
        });
        transpose(re);
        tile.ahead.step(W);
        transpose(im);
        T* const to = dst + 2 * first;
        butterfly<L>(
            [&](size_t lane) FFTGC_INLINED {
                return C{re[lane], im[lane]};
            },
            [&](size_t k, C z) FFTGC_INLINED {
                if (Plain) return store_complex(to + 2 * k * m, z);
                store_complex(to + 2 * k * m, {z.re * re_scale, z.im * im_scale});
            });
    }
}

// The array of a RowPart. Points that it has in part go through stand-ins, and so do those that it lacks.
class PartOfRow {
public:
    PartOfRow(const RowPart& part, size_t columns) : part_(part), step_(2 * columns) {
        if (!part.rows) return;
        for (C& each : stand_ins_) assign(each, C{});
        skipped_ = part.first % step_;
        head_ = skipped_ ? lesser(step_ - skipped_, part.reals) : 0;
        tail_ = (part.reals - head_) % step_;
    }

    ListedColumns columns(const T* array, T re_scale, T im_scale) {
        return {const_cast<T*>(array) + head_, step_, step_ / 2, re_scale, im_scale, part_.rows,
                stand_ins_ + kStandIns};
    }

    void read_ends(const T* array) {
        copy(array, stand_in(RowPart::kHead) + skipped_, head_);
        copy(array + part_.reals - tail_, stand_in(RowPart::kTail), tail_);
    }

    void write_ends(T* array) {
        copy(stand_in(RowPart::kHead) + skipped_, array, head_);
        copy(stand_in(RowPart::kTail), array + part_.reals - tail_, tail_);
    }

private:
    static constexpr size_t kStandIns = -RowPart::kTail;  // for the missing points, the head and the tail

    T* stand_in(int32_t row) { return reinterpret_cast<T*>(stand_ins_ + kStandIns + row); }
    static void copy(const T* from, T* to, size_t reals) {
        if (reals) __builtin_memcpy(to, from, reals * sizeof(T));
    }

    const RowPart& part_;
    size_t step_;                               // the real numbers of a point
    size_t skipped_ = 0, head_ = 0, tail_ = 0;  // those before the array in its first point, and at its ends
    C stand_ins_[kStandIns];
};

// Reads a row and transforms its columns. `sign` is -1 to conjugate it.
FFTGC_INLINE void read_row(const Row<T>& row, PartOfRow& part, const T* src, T sign, const Tile& tile) {
    const Level<T>* const end = row.line.levels + row.line.count;
    if (!row.in.rows)
        return transform_columns({const_cast<T*>(src), 2 * row.columns, row.columns, 1, sign}, row.line, end,
                                 tile);
    part.read_ends(src);
    transform_listed(part.columns(src, 1, sign), row.line, end, tile);
}

// Between the steps of a real transform, the destination holds the complex row.
void transform_row(const Row<T>& row, PartOfRow& in, const Operands<T>& data, const T* src, T* dst,
                   const Tile& tile) {
    const size_t blocks = row.fold.half;  // more than there are
    const bool folds_first = row.is_real && data.backward;
    const T sign = data.backward ? -1 : 1, scale = data.scale;
    if (folds_first) fold_blocks<Folding::backward>(row.fold, src, dst, nullptr, 0, blocks, tile.ahead);
    read_row(row, in, folds_first ? dst : src, sign, tile);
    auto finish = [&](auto columns, auto plain) FFTGC_INLINED {
        (row.coarse ? across_lanes<columns, true, plain>
                    : across_lanes<columns, false, plain>)(row, tile, dst, scale, sign * scale);
    };
    if (row.columns == W && !data.backward && scale == 1)
        finish(std::integral_constant<size_t, W>(), std::true_type());
    else
        with_columns(row.columns, [&](auto columns) FFTGC_INLINED { finish(columns, std::false_type()); });
    if (row.is_real && !folds_first)
        fold_blocks<Folding::forward>(row.fold, dst, dst, nullptr, 0, blocks, tile.ahead);
}

// The elements that Lookahead::step will be told of.
FFTGC_INLINE size_t work_of(const Row<T>& row, size_t rows) {
    const size_t passes =
        (row.group ? 1 : passes_of(row.line) + 2) * (1 + row.is_filter) + (row.is_real && !row.is_one_step);
    return passes * (row.group ? ceil_div(row.points * rows, W) : row.line.n * rows);
}

// Calls run_row(index, src, dst) for each row, and has the later ones prefetched meanwhile.
template <class RunRow>
FFTGC_INLINE void for_each_row(const Row<T>& row, const Operands<T>& data, size_t begin, size_t end,
                               Lookahead& ahead, const RunRow& run_row) {
    Upcoming upcoming;
    const bool looks_ahead = row.look_ahead && !data.upcoming;
    const size_t in_reals = data.backward ? row.dst_reals : row.src_reals,
                 out_reals = data.backward ? row.src_reals : row.dst_reals;
    const size_t together = looks_ahead ? ceil_div(kRowBytesAhead, 2 * row.points * sizeof(T)) : end - begin;
    for (size_t first = begin; first < end; first += together) {
        const size_t stop = lesser(first + together, end), later = lesser(together, end - stop);
        if (looks_ahead && later) {
            upcoming = {1u + (data.src != data.dst),
                        {region_of(data.src + stop * data.in.lane, in_reals, later, data.in.lane),
                         region_of(data.dst + stop * data.out.lane, out_reals, later, data.out.lane)}};
            if (data.response_lane)
                upcoming.regions[upcoming.count++] = region_of(data.response + stop * data.response_lane,
                                                               2 * row.points, later, data.response_lane);
            ahead.start(upcoming, work_of(row, together));
        }
        for (size_t index = first; index < stop; ++index)
            run_row(index, data.src + index * data.in.lane, data.dst + index * data.out.lane);
    }
}

void run_rows(const Row<T>& row, const Operands<T>& data, size_t begin, size_t end, void* scratch) {
    Lookahead ahead;
    if (data.upcoming) ahead.start(*data.upcoming, work_of(row, end - begin));
    if (row.group) return run_short_rows(row, data, begin, end, static_cast<T*>(scratch), ahead);
    const Tile tile{static_cast<C*>(scratch) + row.line.spare, 1, static_cast<C*>(scratch), ahead};
    PartOfRow in(row.in, row.columns);
    if (!row.is_filter)
        return for_each_row(row, data, begin, end, ahead, [&](size_t, const T* src, T* dst) {
            transform_row(row, in, data, src, dst, tile);
        });
    PartOfRow out(row.out, row.columns);
    RowResponse response(row, tile);
    for_each_row(row, data, begin, end, ahead, [&](size_t index, const T* src, T* dst) {
        const T* const by = data.response + index * data.response_lane;
        read_row(row, in, src, 1, tile);
        row.is_real ? response.multiply_folded(by) : response.multiply(by);
        transform_back(out.columns(dst, data.scale, data.scale), row.line, tile);
        out.write_ends(dst);
    });
}

}  // namespace
}  // namespace fftgc::kernels
