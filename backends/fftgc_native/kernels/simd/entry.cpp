// The SIMD entry points. Compiled once for each instruction set and precision, as FFTGC_SIMD.
#include "sweep.h"

namespace fftgc::kernels {
namespace {

template <bool Backward>
void fold_blocks(const Fold<T>& fold, const T* src, T* dst, size_t begin, size_t end) {
    const size_t stop = lesser(fold.half / 2, end * fold.kBlock) + 1;
    for (size_t k = 1 + begin * fold.kBlock; k < stop;) {
        const C factor = broadcast(fold.coarse + 2 * ((k - 1) / fold.kBlock)) *
                         load_complex(fold.fine + 2 * ((k - 1) % fold.kBlock));
        if (k + W <= stop) {
            const size_t mirror = fold.half - k - (W - 1);
            C low = load_complex(src + 2 * k), high = reversed(load_complex(src + 2 * mirror));
            fold_pair<Backward>(low, high, factor);
            store_complex(dst + 2 * k, low);
            store_complex(dst + 2 * mirror, reversed(high));
            k += W;
        } else {  // the last few pairs, one at a time
            C low = load_complex(src + 2 * k, 1), high = load_complex(src + 2 * (fold.half - k), 1);
            fold_pair<Backward>(low, high, factor);
            store_complex(dst + 2 * k, low, 1);
            store_complex(dst + 2 * (fold.half - k), high, 1);
            k += 1;
        }
    }
}

void fold_row(const Fold<T>& fold, const T* src, T* dst, bool backward, size_t begin, size_t end) {
    (backward ? fold_blocks<true> : fold_blocks<false>)(fold, src, dst, begin, end);
}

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
        Region rows = run(at(row, column), 2 * kTransposeBlock);
        rows.runs = kTransposeBlock, rows.stride = stride * sizeof(T);
        return rows;
    };
    for (size_t left = top; left < side; left += kTransposeBlock) {
        const size_t right = lesser(side, left + kTransposeBlock);
        Lookahead ahead;
        if (right < side) ahead = {block(top, right), block(right, top), 8 * sizeof(C) / 64 + 2};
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

void multiply_row(const T* src, T* dst, size_t count, const T* by, Conjugate conjugate, T scale) {
    const T before = conjugate == Conjugate::src ? -1 : 1,
            after = conjugate == Conjugate::dst ? -scale : scale;
    for (size_t k = 0; k < count; k += W) {
        const size_t lanes = lesser(W, count - k);
        const C z = load_complex(src + 2 * k, lanes);
        const C product = C{z.re, z.im * before} * load_complex(by + 2 * k, lanes);
        store_complex(dst + 2 * k, {product.re * scale, product.im * after}, lanes);
    }
}

}  // namespace

extern const Simd<T> FFTGC_SIMD = {W, sweep_tasks, fold_row, transpose_band, multiply_row};

}  // namespace fftgc::kernels
