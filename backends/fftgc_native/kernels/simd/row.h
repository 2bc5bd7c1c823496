// One row at a time, in a tile no larger than the row.
//
// The row is a matrix of m x L points, and its columns are the first L lanes of a tile. After their
// transforms, bin k of column l is multiplied by exp(-2 pi i k l / (m L)). A transform across the lanes then
// gives the bins k, k + m, k + 2m and so on. That is done for W values of k at once, in a transposed square.
#pragma once

#include "columns.h"
#include "fold.h"
#include "short_row.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kRowBytesAhead = 8192;  // rows are prefetched from at least this far

// The last square may overlap the one before. With `by`, the bins are multiplied by that. `Plain` leaves
// out that and the scale.
template <size_t L, bool HasCoarse, bool Plain>
FFTGC_APART void across_lanes(const Row<T>& row, const Tile tile, T* dst, T re_scale, T im_scale,
                              const T* by) {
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
                if (__builtin_expect(by != nullptr, false)) z = z * load_complex(by + 2 * (first + k * m));
                store_complex(to + 2 * k * m, {z.re * re_scale, z.im * im_scale});
            });
    }
}

void transform_row(const Row<T>& row, const Tile& tile, const T* src, T* dst, bool backward, T scale,
                   const T* by = nullptr) {
    const T sign = backward ? -1 : 1;
    transform_columns({const_cast<T*>(src), 2 * row.columns, row.columns, 1, sign}, row.line,
                      row.line.levels + row.line.count, tile);
    auto finish = [&](auto columns, auto plain) FFTGC_INLINED {
        (row.coarse ? across_lanes<columns, true, plain>
                    : across_lanes<columns, false, plain>)(row, tile, dst, scale, sign * scale, by);
    };
    if (row.columns == W && !backward && scale == 1 && !by)
        return finish(std::integral_constant<size_t, W>(), std::true_type());
    unroll<W - fewest_columns(W, kVectorBytes) + 1>([&](auto idle) FFTGC_INLINED {
        if (row.columns == W - idle) finish(std::integral_constant<size_t, W - idle>(), std::false_type());
    });
}

// Between the steps of a filter or a real transform, the destination holds the complex row.
void run_row(const Row<T>& row, const Operands<T>& data, const Tile& tile, size_t index) {
    const T* src = data.src + index * data.in.lane;
    const T* response = data.response + index * data.response_lane;
    T* dst = data.dst + index * data.out.lane;
    const size_t blocks = row.fold.half;  // more than there are
    if (row.is_filter) {
        transform_row(row, tile, src, dst, false, 1, row.is_real ? nullptr : response);
        if (row.is_real) fold_blocks<Folding::filter>(row.fold, dst, dst, response, 0, blocks, tile.ahead);
        transform_row(row, tile, dst, dst, true, data.scale);
    } else if (row.is_real && data.backward) {
        fold_blocks<Folding::backward>(row.fold, src, dst, nullptr, 0, blocks, tile.ahead);
        transform_row(row, tile, dst, dst, true, data.scale);
    } else {
        transform_row(row, tile, src, dst, data.backward, data.scale);
        if (row.is_real) fold_blocks<Folding::forward>(row.fold, dst, dst, nullptr, 0, blocks, tile.ahead);
    }
}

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
    const size_t together =
        looks_ahead ? (kRowBytesAhead - 1) / (2 * row.points * sizeof(T)) + 1 : end - begin;
    for (size_t first = begin; first < end; first += together) {
        const size_t stop = lesser(first + together, end), later = lesser(together, end - stop);
        if (looks_ahead && later) {
            upcoming = {1u + (data.src != data.dst),
                        {region_of(data.src + stop * data.in.lane, later * data.in.lane),
                         region_of(data.dst + stop * data.out.lane, later * data.out.lane)}};
            if (data.response_lane)
                upcoming.regions[upcoming.count++] = region_of(data.response + stop * data.response_lane,
                                                               data.in.lane, later, data.response_lane);
            ahead.start(upcoming, work(together));
        }
        for (size_t index = first; index < stop; ++index) run_row(row, data, tile, index);
    }
}

}  // namespace
}  // namespace fftgc::kernels
