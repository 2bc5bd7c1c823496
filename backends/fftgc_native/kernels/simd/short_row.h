// Runs the kernels that transform short rows in registers, on complex and real rows and in filters.
#pragma once

#include "binary_row.h"
#include "fold.h"
#include "mixed_row.h"
#include "odd_row.h"

namespace fftgc::kernels {
namespace {

// A group is the rows that share the vectors.
template <size_t N, bool Backward, bool IsReal>
FFTGC_APART void binary_groups(const T* src, T* dst, size_t groups, T scale, Streams streams,
                               Lookahead& ahead) {
    constexpr size_t kSignal = 2 * N * BinaryRows<N>::kRows, kSpectrum = kSignal / N * (N + IsReal);
    for (; groups > 0; --groups, src += Backward ? kSpectrum : kSignal, dst += Backward ? kSignal : kSpectrum)
        BinaryRows<N>::template transform<Backward, IsReal>(src, dst, scale, streams, ahead);
}

template <size_t N, bool IsReal>
FFTGC_APART void transform_groups(const T* src, T* dst, size_t groups, bool backward, T scale,
                                  Streams streams, Lookahead& ahead) {
    constexpr size_t kColumns = short_row_columns(N, W, kVectorBytes);
    static_assert(N / kColumns * sizeof(C) <= kShortBatchBytes, "a group must fit the buffers below");
    if constexpr (is_binary_row(N, W)) {
        (backward ? binary_groups<N, true, IsReal> : binary_groups<N, false, IsReal>)(src, dst, groups, scale,
                                                                                      streams, ahead);
    } else {
        using Rows = std::conditional_t<is_odd_row(N, W, kVectorBytes), OddRows<N>, MixedRows<N, kColumns>>;
        for (; groups > 0; --groups, advance(src, 2 * N * Rows::kRows), advance(dst, 2 * N * Rows::kRows))
            Rows::transform(src, dst, backward, scale, streams, ahead);
    }
}

// transform_groups for each length that has it, and otherwise null.
struct ShortKernels {
    void (*of[kLongestShortRow + 1])(const T*, T*, size_t, bool, T, Streams, Lookahead&);
};

template <bool IsReal, size_t... N>
constexpr ShortKernels short_kernels(std::index_sequence<N...>) {
    return {{[] {
        if constexpr (IsReal ? folds_in_registers(N, W) : short_row_columns(N, W, kVectorBytes) != 0)
            return &transform_groups<N, IsReal>;
        else
            return nullptr;
    }()...}};
}
template <bool IsReal>
constexpr ShortKernels kShortKernels =
    short_kernels<IsReal>(std::make_index_sequence<kLongestShortRow + 1>());

// The rows are adjacent. Those that do not fill a group go through a buffer.
template <bool IsReal = false>
void transform_short_rows(const Row<T>& row, const T* src, T* dst, size_t rows, bool backward, T scale,
                          Streams streams, Lookahead& ahead) {
    const auto kernel = kShortKernels<IsReal>.of[row.points];
    const size_t groups = rows >> __builtin_ctzl(row.group), done = groups * row.group;
    kernel(src, dst, groups, backward, scale, streams, ahead);
    if (done == rows) return;
    // The real numbers of a row.
    const size_t in = 2 * (row.points + (IsReal && backward)), out = 2 * (row.points + (IsReal && !backward));
    T last[kShortBatchBytes / sizeof(T) + 2 * W];
    __builtin_memcpy(last, src + done * in, (rows - done) * in * sizeof(T));
    __builtin_memset(last + (rows - done) * in, 0, (done + row.group - rows) * in * sizeof(T));
    kernel(last, last, 1, backward, scale, {last, last}, ahead);
    __builtin_memcpy(dst + done * out, last, (rows - done) * out * sizeof(T));
}

// Folds adjacent rows. Meanwhile it prefetches the half spectra of later rows, which start at `later`.
template <Folding Way>
FFTGC_APART void fold_short_rows(const Fold<T> fold, const T* src, T* dst, size_t rows, Streams later,
                                 Lookahead& ahead, const T* response = nullptr, size_t response_step = 0) {
    static_assert(kLongestShortRow / 2 <= Fold<T>::kBlock, "all pairs must be in the first block");
    const size_t in = 2 * (fold.half + (Way == Folding::backward)),
                 out = 2 * (fold.half + (Way == Folding::forward));
    for (; rows > 0; --rows, src += in, dst += out, response += response_step) {
        Streams within = later;
        fold_pairs<Way, first_fold_factor>(fold, src, dst, response, 1, 1 + fold.half / 2,
                                           [&]() FFTGC_INLINED {
                                               ahead.step(2);
                                               if (Way == Folding::forward) within.claim(4 * W);
                                               if (Way == Folding::backward) within.fetch(4 * W);
                                           });
        later.reads += in, later.writes += out;
    }
}

// Multiplies the spectra of adjacent complex rows. If their responses are adjacent too, they count as one
// row, which fills the vectors.
FFTGC_APART void multiply_short_rows(size_t n, T* bins, size_t rows, const T* response,
                                     size_t response_step) {
    if (response_step == 2 * n) n *= rows, rows = 1;
    for (; rows > 0; --rows, bins += 2 * n, response += response_step)
        for (size_t k = 0; k < n; k += W) {
            const size_t some = lesser(W, n - k);
            store_complex(bins + 2 * k,
                          load_complex(bins + 2 * k, some) * load_complex(response + 2 * k, some), some);
        }
}

// Fills `total` real numbers with copies of a row of `reals`.
FFTGC_INLINE void repeat_row(const T* row, size_t reals, T* copies, size_t total) {
    __builtin_memcpy(copies, row, reals * sizeof(T));
    for (size_t done = reals; done < total; done *= 2)
        __builtin_memcpy(copies + done, copies, lesser(done, total - done) * sizeof(T));
}

// Calls run_batch(first, count, src, dst, later) for the rows, `batch` at a time.
template <class RunBatch>
FFTGC_INLINE void for_each_batch(const Row<T>& row, const Operands<T>& data, size_t begin, size_t end,
                                 size_t batch, const RunBatch& run_batch) {
    const size_t distance = row.look_ahead ? kShortBatchBytes / sizeof(T) : 0;
    for (; begin < end; begin += batch) {
        const T* const src = data.src + begin * data.in.lane;
        T* const dst = data.dst + begin * data.out.lane;
        run_batch(begin, lesser(batch, end - begin), src, dst, Streams{src + distance, dst + distance});
    }
}

// The rows that fit the scratch between two steps.
FFTGC_INLINE size_t batch_of(const Row<T>& row) {
    return kShortBatchBytes / (2 * row.points * row.group * sizeof(T)) * row.group;
}

void filter_short_rows(const Row<T>& row, const Operands<T>& data, size_t begin, size_t end, T* between,
                       Lookahead& ahead) {
    const size_t n = row.points, batch = batch_of(row), step = data.response_lane;
    T copies[kShortBatchBytes / sizeof(T)];  // of a response that all rows share, if they do not fill vectors
    const bool has_copies = !row.is_real && !step && n % W;
    if (has_copies) repeat_row(data.response, 2 * n, copies, 2 * n * lesser(batch, end - begin));
    for_each_batch(
        row, data, begin, end, batch,
        [&](size_t first, size_t count, const T* src, T* dst, Streams later) FFTGC_INLINED {
            const T* const response = data.response + first * step;
            transform_short_rows(row, src, between, count, false, 1, {later.reads, dst}, ahead);
            if (row.is_real)
                fold_short_rows<Folding::filter>(row.fold, between, between, count, later, ahead, response,
                                                 step);
            else
                multiply_short_rows(n, between, count, has_copies ? copies : response,
                                    has_copies ? 2 * n : step);
            const T* const next_response = step ? response + count * step : src;
            transform_short_rows(row, between, dst, count, true, data.scale, {next_response, dst}, ahead);
        });
}

// Rows that need one step go all at once. The others go through `between`, a few at a time. The fold
// and the transform then prefetch one array each, so that the memory is never idle.
void run_short_rows(const Row<T>& row, const Operands<T>& data, size_t begin, size_t end, T* between,
                    Lookahead& ahead) {
    if (row.is_filter) return filter_short_rows(row, data, begin, end, between, ahead);
    const size_t batch = row.is_one_step ? end - begin : batch_of(row);
    for_each_batch(row, data, begin, end, batch,
                   [&](size_t, size_t count, const T* src, T* dst, Streams later) FFTGC_INLINED {
                       if (row.is_one_step) {
                           const auto transform_all =
                               row.is_real ? transform_short_rows<true> : transform_short_rows<false>;
                           transform_all(row, src, dst, count, data.backward, data.scale, later, ahead);
                       } else if (data.backward) {
                           fold_short_rows<Folding::backward>(row.fold, src, between, count, later, ahead);
                           transform_short_rows(row, between, dst, count, true, data.scale,
                                                {between, later.writes}, ahead);
                       } else {
                           transform_short_rows(row, src, between, count, false, data.scale,
                                                {later.reads, between}, ahead);
                           fold_short_rows<Folding::forward>(row.fold, between, dst, count, later, ahead);
                       }
                   });
}

}  // namespace
}  // namespace fftgc::kernels
