// Complex rows of a few points, an odd number, transformed in registers with one row in each lane.
//
// W / 2 such rows fill N whole vectors. Since N is odd, the same point of each row lies in another pair of
// lanes. So blends gather that point, and one shuffle puts the rows in order. A transposed square would
// spend most of its shuffles on lanes that these rows do not have.
#pragma once

#include "butterfly.h"
#include "lookahead.h"

namespace fftgc::kernels {
namespace {

template <size_t N>
class OddRows {
    static constexpr size_t kSlots = W / 2;  // complex numbers in a vector

public:
    static constexpr size_t kRows = W;  // that are taken together

    // The backward transform is the conjugate of the forward one of the conjugate.
    FFTGC_INLINE static void transform(const T* src, T* dst, bool backward, T scale, Streams& streams,
                                       Lookahead& ahead) {
        const T sign = backward ? -1 : 1;
        C x[N];
        V halves[2][N];  // each point of the first W / 2 rows, and of the others
        ahead.step(N);
        unroll<N>([&](auto j) FFTGC_INLINED {
            const V low = gathered<j>(src), high = gathered<j>(src + N * W);
            x[j] = with_sign({shuffle<ToRows<j, 0>>(low, high), shuffle<ToRows<j, 1>>(low, high)}, sign);
            streams.fetch();
        });
        butterfly<N>([&](size_t j) FFTGC_INLINED { return x[j]; },
                     [&](size_t k, C z) FFTGC_INLINED {
                         streams.claim(), x[k] = {z.re * scale, z.im * (sign * scale)};
                     });
        unroll<N>([&](auto k) FFTGC_INLINED {
            halves[0][k] = shuffle<FromRows<k, 0>>(x[k].re, x[k].im);
            halves[1][k] = shuffle<FromRows<k, 1>>(x[k].re, x[k].im);
        });
        unroll<2 * N>([&](auto i) FFTGC_INLINED { store(dst + W * i, scattered<i % N>(halves[i / N])); });
    }

private:
    // Takes from the second vector those slots of vector I that hold point J.
    template <size_t I, size_t J>
    struct Blend {
        static constexpr size_t at(size_t lane) { return (I * kSlots + lane / 2) % N == J ? lane + W : lane; }
    };
    // The real or imaginary parts of point J, from its two halves.
    template <size_t J, size_t Part>
    struct ToRows {
        static constexpr size_t at(size_t row) {
            return row / kSlots * W + (row * N + J) % kSlots * 2 + Part;
        }
    };
    // One of those halves, from the two parts.
    template <size_t J, size_t Half>
    struct FromRows {
        static constexpr size_t at(size_t lane) {
            size_t row = Half * kSlots;
            while ((row * N + J) % kSlots != lane / 2) ++row;
            return lane % 2 * W + row;
        }
    };

    template <size_t J>
    FFTGC_INLINE static V gathered(const T* rows) {
        V point = load(rows);
        unroll<N - 1>(
            [&](auto i) FFTGC_INLINED { point = shuffle<Blend<i + 1, J>>(point, load(rows + W * (i + 1))); });
        return point;
    }

    template <size_t I>
    FFTGC_INLINE static V scattered(const V (&points)[N]) {
        V vector = points[0];
        unroll<N - 1>([&](auto j)
                          FFTGC_INLINED { vector = shuffle<Blend<I, j + 1>>(vector, points[j + 1]); });
        return vector;
    }
};

}  // namespace
}  // namespace fftgc::kernels
