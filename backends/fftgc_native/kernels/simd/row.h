// One row at a time, in a tile no larger than the row.
//
// The row is a matrix of m x L points, and its columns are the first L lanes of a tile. After their
// transforms, bin k of column l is multiplied by exp(-2 pi i k l / (m L)). A transform across the lanes then
// gives the bins k, k + m, k + 2m and so on. That is done for W values of k at once, in a transposed square.
#pragma once

#include "columns.h"
#include "listed_columns.h"
#include "row_spectrum.h"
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
        return {const_cast<T*>(array) + head_, step_, step_ / 2, re_scale, im_scale, part_.rows, stand_ins_ + 3};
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
    T* stand_in(int32_t row) { return reinterpret_cast<T*>(stand_ins_ + 3 + row); }
    static void copy(const T* from, T* to, size_t reals) {
        if (reals) __builtin_memcpy(to, from, reals * sizeof(T));
    }

    const RowPart& part_;
    size_t step_;                               // the real numbers of a point
    size_t skipped_ = 0, head_ = 0, tail_ = 0;  // those before the array in its first point, and at its ends
    C stand_ins_[3];
};

class RowTransform {
public:
    RowTransform(const Row<T>& row, const Operands<T>& data, const Tile& tile)
        : row_(row), data_(data), tile_(tile), in_(row.in, row.columns), out_(row.out, row.columns), spectrum_(row, tile) {}

    void run(size_t index) {
        T *const src = const_cast<T*>(data_.src) + index * data_.in.lane, *const dst = data_.dst + index * data_.out.lane;
        if (row_.is_filter) {
            T* const response = const_cast<T*>(data_.response) + index * data_.response_lane;
            read(src, 1);
            row_.is_real ? spectrum_.fold<Folding::filter>(response, 1) : spectrum_.multiply(response);
            write(dst);
        } else if (!row_.is_real) {
            read(src, data_.backward ? -1 : 1);
            write_bins(dst);
        } else if (data_.backward) {
            spectrum_.fold<Folding::backward>(src, 1);
            write(dst);
        } else {
            read(src, 1);
            spectrum_.fold<Folding::forward>(dst, data_.scale);
        }
    }

private:
    // These two run the levels as well.
    FFTGC_INLINE void read(T* src, T sign) {
        const Line<T>& line = row_.line;
        const Level<T>* const end = line.levels + line.count;
        if (!row_.in.rows) return transform_columns({src, 2 * row_.columns, row_.columns, 1, sign}, line, end, tile_);
        in_.read_ends(src);
        transform_listed(in_.columns(src, 1, sign), line, end, tile_);
    }

    FFTGC_INLINE void write(T* dst) {
        transform_back(out_.columns(dst, data_.scale, data_.scale), row_.line, tile_);
        out_.write_ends(dst);
    }

    FFTGC_INLINE void write_bins(T* dst) {
        const T scale = data_.scale, im_scale = data_.backward ? -scale : scale;
        auto finish = [&](auto columns, auto plain) FFTGC_INLINED {
            (row_.coarse ? across_lanes<columns, true, plain> : across_lanes<columns, false, plain>)(row_, tile_, dst, scale, im_scale);
        };
        if (row_.columns == W && !data_.backward && scale == 1)
            return finish(std::integral_constant<size_t, W>(), std::true_type());
        with_columns(row_.columns, [&](auto columns) FFTGC_INLINED { finish(columns, std::false_type()); });
    }

    const Row<T>& row_;
    const Operands<T>& data_;
    const Tile tile_;
    PartOfRow in_, out_;
    RowSpectrum spectrum_;
};

void run_rows(const Row<T>& row, const Operands<T>& data, size_t begin, size_t end, void* scratch) {
    const Line<T>& line = row.line;
    Lookahead ahead;
    Upcoming upcoming;
    const Tile tile{static_cast<C*>(scratch) + line.spare, 1, static_cast<C*>(scratch), ahead};
    const bool is_short = row.group, looks_ahead = row.look_ahead && !data.upcoming;
    auto work = [&](size_t rows) {
        const size_t passes = (is_short ? 1 : passes_of(line) + 2) * (1 + row.is_filter) + row.is_real;
        return passes * (is_short ? (row.points * rows + W - 1) / W : line.n * rows);
    };
    if (data.upcoming) ahead.start(*data.upcoming, work(end - begin));
    if (is_short) return run_short_rows(row, data, begin, end, static_cast<T*>(scratch), ahead);
    RowTransform transform(row, data, tile);
    const size_t in_reals = data.backward ? row.reals[1] : row.reals[0], out_reals = data.backward ? row.reals[0] : row.reals[1];
    const size_t together =
        looks_ahead ? (kRowBytesAhead - 1) / (2 * row.points * sizeof(T)) + 1 : end - begin;
    for (size_t first = begin; first < end; first += together) {
        const size_t stop = lesser(first + together, end), later = lesser(together, end - stop);
        if (looks_ahead && later) {
            upcoming = {1u + (data.src != data.dst),
                        {region_of(data.src + stop * data.in.lane, in_reals, later, data.in.lane),
                         region_of(data.dst + stop * data.out.lane, out_reals, later, data.out.lane)}};
            if (data.response_lane)
                upcoming.regions[upcoming.count++] = region_of(data.response + stop * data.response_lane,
                                                               2 * row.points, later, data.response_lane);
            ahead.start(upcoming, work(together));
        }
        for (size_t index = first; index < stop; ++index) transform.run(index);
    }
}

}  // namespace
}  // namespace fftgc::kernels
