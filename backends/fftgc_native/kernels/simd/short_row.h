// Runs the kernels that transform short rows in registers, on complex and real rows and in filters.
#pragma once

#include "binary_row.h"
#include "fold.h"
#include "mixed_row.h"

namespace fftgc::kernels {
namespace {

// A group is the rows that share the vectors.
template <size_t N, bool Backward>
FFTGC_APART void binary_groups(const T* src, T* dst, size_t groups, T scale, Streams streams,
                               Lookahead& ahead) {
    constexpr size_t kReals = 2 * N * BinaryRows<N>::kRows;
    for (; groups > 0; --groups, src += kReals, dst += kReals)
        BinaryRows<N>::template transform<Backward>(src, dst, scale, streams, ahead);
}

template <size_t N>
FFTGC_APART void transform_groups(const T* src, T* dst, size_t groups, bool backward, T scale,
                                  Streams streams, Lookahead& ahead) {
    constexpr size_t kColumns = short_row_columns(N, W, kVectorBytes);
    static_assert(N / kColumns * sizeof(C) <= kShortBatchBytes, "a group must fit the buffers below");
    if constexpr (is_binary_row(N, W)) {
        (backward ? binary_groups<N, true> : binary_groups<N, false>)(src, dst, groups, scale, streams,
                                                                      ahead);
    } else {
        using Rows = MixedRows<N, kColumns>;
        for (; groups > 0; --groups, advance(src, 2 * N * Rows::kRows), advance(dst, 2 * N * Rows::kRows))
            Rows::transform(src, dst, backward, scale, streams, ahead);
    }
}

// transform_groups for each length that has it, and otherwise null.
struct ShortKernels {
    void (*of[kLongestShortRow + 1])(const T*, T*, size_t, bool, T, Streams, Lookahead&);
};

template <size_t... N>
constexpr ShortKernels short_kernels(std::index_sequence<N...>) {
    return {{[] {
        if constexpr (short_row_columns(N, W, kVectorBytes) != 0)
            return &transform_groups<N>;
        else
            return nullptr;
    }()...}};
}
constexpr ShortKernels kShortKernels = short_kernels(std::make_index_sequence<kLongestShortRow + 1>());

// The rows are adjacent. Those that do not fill a group go through a buffer.
void transform_short_rows(const Row<T>& row, const T* src, T* dst, size_t rows, bool backward, T scale,
                          Streams streams, Lookahead& ahead) {
    const auto kernel = kShortKernels.of[row.points];
    const size_t groups = rows >> __builtin_ctzl(row.group);
    const size_t group = 2 * row.points * row.group;  // in real numbers, as the next two are
    const size_t done = groups * group, left = 2 * row.points * rows - done;
    kernel(src, dst, groups, backward, scale, streams, ahead);
    if (left == 0) return;
    T last[kShortBatchBytes / sizeof(T)];
    __builtin_memcpy(last, src + done, left * sizeof(T));
    __builtin_memset(last + left, 0, (group - left) * sizeof(T));
    kernel(last, last, 1, backward, scale, {last, last}, ahead);
    __builtin_memcpy(dst + done, last, left * sizeof(T));
}

// Complex rows all at once. The others go through `between`, a few at a time.
void run_short_rows(const Row<T>& row, const Operands<T>& data, size_t begin, size_t end, T* between,
                    Lookahead& ahead) {
    const size_t n = row.points, batch = kShortBatchBytes / (2 * n * row.group * sizeof(T)) * row.group;
    for (size_t count; begin < end; begin += count) {
        count = row.is_real || row.is_filter ? lesser(batch, end - begin) : end - begin;
        const T* src = data.src + begin * data.in.lane;
        T* dst = data.dst + begin * data.out.lane;
        // A batch that goes through `between` claims its own destination before it is written.
        const size_t distance = row.look_ahead ? kShortBatchBytes / sizeof(T) : 0;
        const Streams later{src + distance, dst + distance}, entering{later.reads, dst};
        if (row.is_filter) {
            transform_short_rows(row, src, between, count, false, 1, entering, ahead);
            for (size_t i = 0; i < count; ++i) {
                T* const bins = between + 2 * n * i;
                const T* const by = data.response + (begin + i) * data.response_lane;
                if (row.is_real) fold_blocks<Folding::filter>(row.fold, bins, bins, by, 0, 1, ahead);
                for (size_t k = 0; !row.is_real && k < n; k += W) {
                    const size_t some = lesser(W, n - k);
                    store_complex(bins + 2 * k,
                                  load_complex(bins + 2 * k, some) * load_complex(by + 2 * k, some), some);
                }
            }
            const T* const next_response =
                data.response_lane ? data.response + (begin + count) * data.response_lane : src;
            transform_short_rows(row, between, dst, count, true, data.scale, {next_response, dst}, ahead);
        } else if (!row.is_real) {
            transform_short_rows(row, src, dst, count, data.backward, data.scale, later, ahead);
        } else if (data.backward) {
            for (size_t i = 0; i < count; ++i, src += data.in.lane)
                fold_blocks<Folding::backward>(row.fold, src, between + 2 * n * i, nullptr, 0, 1, ahead);
            transform_short_rows(row, between, dst, count, true, data.scale, {src, later.writes}, ahead);
        } else {
            transform_short_rows(row, src, between, count, false, data.scale, entering, ahead);
            for (size_t i = 0; i < count; ++i, dst += data.out.lane)
                fold_blocks<Folding::forward>(row.fold, between + 2 * n * i, dst, nullptr, 0, 1, ahead);
        }
    }
}

}  // namespace
}  // namespace fftgc::kernels
