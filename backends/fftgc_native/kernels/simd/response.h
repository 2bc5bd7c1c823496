// Multiplies the spectra in a tile by a filter's response.
#pragma once

#include "transfer.h"

namespace fftgc::kernels {
namespace {

// The bins of the lanes are rows of the response.
FFTGC_APART void multiply_by_rows(C* x, const uint32_t* slots, const T* by, size_t stride, size_t lanes,
                                  size_t bins) {
    for (size_t j = 0; j < 2 * bins; j += W) {
        const size_t reals = lesser(W, 2 * bins - j);
        V square[W];
        load_square(by + j, stride, lanes, reals, square);
        unroll<W / 2>([&](auto i) FFTGC_INLINED {
            if (2 * i >= reals) return;
            C& z = x[slots[j + 2 * i] / 2];
            assign(z, z * C{square[2 * i], square[2 * i + 1]});
        });
    }
}

// `by` is the response of the first of the tile's `lanes`.
FFTGC_APART void apply_response(const Sweep<T>& sweep, const Operands<T>& data, const Tile tile, const T* by,
                                size_t lanes) {
    const Line<T>& line = sweep.line;
    const size_t bins = sweep.kind == Kind::real ? sweep.n / 2 + 1 : sweep.n, depth = sweep.depth;
    const size_t across = data.response_lane, along = data.response_bin, deep = data.response_depth;
    if (across > 2 && along == 2 * depth && data.in.lane && (depth == 1 || deep == 2)) {
        for (size_t lane = 0; lane < lanes; lane += W)
            multiply_by_rows(tile.x + lane / W * depth, sweep.spectrum_slots, by + lane * across, across,
                             lesser(W, lanes - lane), bins * depth);
        return;
    }
    // Bins that are `hop` apart lie side by side, which matters in a tile that has outgrown the L1 cache.
    const size_t hop = across == 0 && bins > kL1Elements ? line.n / line.levels[line.count - 1].radix : 1;
    auto multiply = [&](const auto& factor) FFTGC_INLINED {
        for (size_t first = 0; first < hop; ++first)
            for (size_t k = first; k < bins; k += hop) {
                C* z = tile.at(line.place[k]);
                for (size_t lane = 0; lane < lanes; lane += W)
                    for (size_t i = 0; i < depth; ++i, ++z)
                        assign(*z, *z * factor(by + k * along + lane * across + i * deep,
                                               lesser(W, lanes - lane)));
            }
    };
    if (across == 0) return multiply([](const T* p, size_t) FFTGC_INLINED { return broadcast(p); });
    if (across == 2)
        return multiply([&](const T* p, size_t count) FFTGC_INLINED {
            for (size_t i = 0; i < 2 * W; i += 64 / sizeof(T)) __builtin_prefetch(p + 16 * along + i, 0, 2);
            return load_complex(p, count);
        });
    multiply([&](const T* p, size_t count) FFTGC_INLINED {
        C z{};
        for (size_t lane = 0; lane < count; ++lane, p += across) z.re[lane] = p[0], z.im[lane] = p[1];
        return z;
    });
}

}  // namespace
}  // namespace fftgc::kernels
