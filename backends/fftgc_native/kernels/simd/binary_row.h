// Short complex rows whose length is a power of two, transformed in registers.
//
// As in row.h, a row is a matrix whose columns are the lanes, but it has only L of them, and W / L rows share
// the vectors. Nothing needs a tile, and the transposed squares are smaller, which saves most of the
// shuffles. mixed_row.h could take these lengths too, but is about 9% slower on them with AVX2.
//
// The bits of a real number's place in those rows are, from the lowest: real or imaginary part, column, point
// of the column, and row. As loaded, the lowest of them choose the lane and the others the vector. Every
// shuffle here exchanges a bit of the lane for a bit of the vector.
#pragma once

#include "butterfly.h"
#include "lookahead.h"

namespace fftgc::kernels {
namespace {

template <size_t N>
class BinaryRows {
    static constexpr size_t kColumnBits = log2_of(N) / 2, kLaneBits = log2_of(W);
    static constexpr size_t L = size_t(1) << kColumnBits, M = N / L;  // columns, and points in each

public:
    static constexpr size_t kRows = W / L;  // that are taken together

    // Backward, real and imaginary parts change places before and after.
    template <bool Backward>
    FFTGC_INLINE static void transform(const T* src, T* dst, T scale, Streams& streams, Lookahead& ahead) {
        V x[2 * M], y[2 * M];
        auto get = [](V* from, size_t j) FFTGC_INLINED {
            return C{from[2 * j + Backward], from[2 * j + !Backward]};
        };
        auto put = [](V* to, size_t j, C z)
                       FFTGC_INLINED { to[2 * j + Backward] = z.re, to[2 * j + !Backward] = z.im; };
        unroll<2 * M>([&](auto i) FFTGC_INLINED { x[i] = load(src + W * kInMemory<i>); });
        sort(x);
        ahead.step(M < 8 ? M : M / 4);
        butterfly<M>([&](size_t j) FFTGC_INLINED { return get(x, j); },
                     [&](size_t k, C z) FFTGC_INLINED { streams.claim(), put(x, k, z); });
        if (M >= 8) ahead.step(M / 4);
        unroll<M - 1>([&](auto k) FFTGC_INLINED {
            put(x, k + 1, get(x, k + 1) * twiddles<k + 1>(std::make_index_sequence<W>()));
        });
        unroll<kColumnBits>([&](auto bit)
                                FFTGC_INLINED { exchange<(1 << (bit + 1) % kLaneBits), (2 << bit)>(x); });
        if (M >= 8) ahead.step(M / 4);
        unroll<M / L>([&](auto square) FFTGC_INLINED {
            butterfly<L>([&](size_t column) FFTGC_INLINED { return get(x, square * L + column); },
                         [&](size_t k, C z)
                             FFTGC_INLINED { streams.fetch(), put(y, square + M / L * k, z); });
        });
        if (scale != 1) unroll<2 * M>([&](auto i) FFTGC_INLINED { y[i] *= scale; });
        if (M >= 8) ahead.step(M / 4);
        sort(y);
        unroll<2 * M>([&](auto i) FFTGC_INLINED { store(dst + W * kInMemory<i>, y[i]); });
    }

private:
    // Between the two sorts, vector 2j + part holds point j. This is the bit of the place that a bit of that
    // index stands for.
    static constexpr size_t place_bit(size_t bit) { return bit ? kColumnBits + bit : 0; }

    // The vector in memory that goes with an index. Those of its bits that are to come from the lane hold,
    // until then, the bits that go to the lane.
    // For rows of 16 in 16 lanes, the part and the low bit of j come from the lane, and two bits of the row
    // go there. So the bits of the index are at first: low bit of the row, high bit of the row, high bit of
    // j.
    static constexpr size_t in_memory(size_t index) {
        size_t found = 0;
        for (size_t bit = 0, entering = kLaneBits; bit <= log2_of(M); ++bit) {
            if (entering > kColumnBits && entering <= log2_of(N)) entering = log2_of(N) + 1;
            found |= (index >> bit & 1)
                     << ((place_bit(bit) < kLaneBits ? entering++ : place_bit(bit)) - kLaneBits);
        }
        return found;
    }
    template <size_t Index>
    static constexpr size_t kInMemory = in_memory(Index);

    // Leaves only columns and rows in the lanes, or undoes that.
    FFTGC_INLINE static void sort(V (&x)[2 * M]) {
        unroll<log2_of(M) + 1>([&](auto bit) FFTGC_INLINED {
            if constexpr (place_bit(bit) < kLaneBits) exchange<(1 << place_bit(bit)), (1 << bit)>(x);
        });
    }

    // After the first sort. If L is W, the highest bit of the column has taken the place of the part.
    static constexpr size_t column_in(size_t lane) { return (lane / 2 + lane % 2 * (W / 2)) % L; }

    template <size_t K, size_t... Lane>
    FFTGC_INLINE static C twiddles(std::index_sequence<Lane...>) {
        return {V{kCos<K * column_in(Lane), N>...}, V{-kSin<K * column_in(Lane), N>...}};
    }
};

}  // namespace
}  // namespace fftgc::kernels
