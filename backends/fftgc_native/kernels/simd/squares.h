// Transposes a square complex matrix in place.
#pragma once

#include "lookahead.h"

namespace fftgc::kernels {
namespace {

// At most W rows of W complex numbers, transposed.
struct Square {
    V re[W], im[W];

    FFTGC_APART void read(const T* from, size_t stride, size_t rows, size_t columns) {
        for (size_t i = 0; i < W; ++i) {
            const C z = i < rows ? load_complex(from + i * stride, columns) : C{};
            re[i] = z.re;
            im[i] = z.im;
        }
        transpose(re);
        transpose(im);
    }

    void write(T* to, size_t stride, size_t rows, size_t columns) const {
        for (size_t i = 0; i < rows; ++i) store_complex(to + i * stride, {re[i], im[i]}, columns);
    }
};

void transpose_band(T* matrix, size_t side, size_t stride, size_t band) {
    const size_t top = band * kTransposeBlock, bottom = lesser(side, top + kTransposeBlock);
    auto at = [&](size_t row, size_t column) { return matrix + row * stride + 2 * column; };
    auto block = [&](size_t row, size_t column) {
        return region_of(at(row, column), 2 * kTransposeBlock, kTransposeBlock, stride);
    };
    for (size_t left = top; left < side; left += kTransposeBlock) {
        const size_t right = lesser(side, left + kTransposeBlock);
        Lookahead ahead;
        const Upcoming upcoming{2, {block(top, right), block(right, top)}};
        if (right < side) ahead.start(upcoming, 2 * kTransposeBlock * kTransposeBlock / W);
        for (size_t i = top; i < bottom; i += W)
            for (size_t j = left == top ? i : left; j < right; j += W) {
                const size_t rows = lesser(W, bottom - i), columns = lesser(W, right - j);
                Square upper, lower;
                upper.read(at(i, j), stride, rows, columns);
                ahead.step(W);
                lower.read(at(j, i), stride, columns, rows);
                ahead.step(W);
                upper.write(at(j, i), stride, columns, rows);
                lower.write(at(i, j), stride, rows, columns);
            }
    }
}

}  // namespace
}  // namespace fftgc::kernels
