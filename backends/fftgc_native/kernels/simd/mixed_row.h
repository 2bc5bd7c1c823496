// Short complex rows whose length has any small factors, transformed in registers.
//
// As in binary_row.h, a row is a matrix of M x L points, and W / L rows share the vectors. But these rows
// need not start at whole vectors. So each point of the matrix is loaded as a piece of L complex numbers, and
// a vector is made of such pieces from several rows. From the lowest, the bits of a lane then choose the real
// or imaginary part, the column, and the piece. The lowest is exchanged at once for a further bit of the row.
#pragma once

#include "butterfly.h"
#include "lookahead.h"

namespace fftgc::kernels {
namespace {

template <size_t N, size_t L>
class MixedRows {
    static constexpr size_t M = N / L, kPieces = W / (2 * L), kRowBytes = 2 * N * sizeof(T);
    static constexpr size_t kSquares = ceil_div(M, L);
    // The elements that each call of Lookahead::step reports.
    static constexpr size_t kShare = ceil_div(M, kSquares > 2 ? 3 : 2);

public:
    static constexpr size_t kRows = W / L;  // that are taken together

    // The backward transform is the conjugate of the forward one of the conjugate.
    FFTGC_INLINE static void transform(const T* src, T* dst, bool backward, T scale, Streams& streams,
                                       Lookahead& ahead) {
        const T sign = backward ? -1 : 1;
        C x[M];
        ahead.step(kShare);
        butterfly<M>([&](size_t j) FFTGC_INLINED { return with_sign(read(src + 2 * L * j), sign); },
                     [&](size_t k, C z) FFTGC_INLINED { streams.claim(), x[k] = z; });
        unroll<M - 1>([&](auto k) FFTGC_INLINED {
            if (L > 1) x[k + 1] = x[k + 1] * twiddles<k + 1>(std::make_index_sequence<W>());
        });
        unroll<kSquares>([&](auto square) FFTGC_INLINED {
            constexpr size_t first = square * L + L > M ? M - L : square * L;  // the last one may overlap
            if (square == 0 || square == kSquares / 2 + 1) ahead.step(kShare);
            V re[L], im[L];
            unroll<L>([&](auto i) FFTGC_INLINED { re[i] = x[first + i].re, im[i] = x[first + i].im; });
            unroll<log2_of(L)>([&](auto bit) FFTGC_INLINED {
                exchange<(2 << bit), (1 << bit)>(re);
                exchange<(2 << bit), (1 << bit)>(im);
            });
            butterfly<L>(
                [&](size_t column) FFTGC_INLINED {
                    return C{re[column], im[column]};
                },
                [&](size_t k, C z) FFTGC_INLINED {
                    if (square * L + k < M) streams.fetch();
                    write(dst + 2 * (first + M * k), {z.re * scale, z.im * (sign * scale)});
                });
        });
    }

private:
    FFTGC_INLINE static C read(const T* from) {
        V parts[] = {V(load_pieces<kPieces>(from, 2 * kRowBytes)),
                     V(load_pieces<kPieces>(from + 2 * N, 2 * kRowBytes))};
        exchange<1, 1>(parts);
        return {parts[0], parts[1]};
    }

    FFTGC_INLINE static void write(T* to, C z) {
        V rows[] = {z.re, z.im};
        exchange<1, 1>(rows);
        store_pieces<kPieces>(to, 2 * kRowBytes, Words(rows[0]));
        store_pieces<kPieces>(to + 2 * N, 2 * kRowBytes, Words(rows[1]));
    }

    template <size_t K, size_t... Lane>
    FFTGC_INLINE static C twiddles(std::index_sequence<Lane...>) {
        return {V{kCos<K*(Lane / 2 % L), N>...}, V{-kSin<K*(Lane / 2 % L), N>...}};
    }
};

}  // namespace
}  // namespace fftgc::kernels
