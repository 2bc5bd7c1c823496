// Real and cosine transforms of adjacent columns of even length, with no pass that only moves the data. The
// first level works on the signal where it lies, and the fold likewise on the spectrum.
#pragma once

#include "columns.h"
#include "real.h"

namespace fftgc::kernels {
namespace {

// Where the real and imaginary parts of a butterfly's points are in the columns. `rows` is the first's.
template <size_t R>
FFTGC_INLINE void find_parts(size_t (&offsets)[2 * R], const uint32_t* rows, size_t hop, size_t step) {
    for (size_t i = 0; i < 2 * R; i += 2, advance(rows, 2 * hop))
        offsets[i] = rows[0] * step, offsets[i + 1] = rows[1] * step;
}

// The first level, from the array to the tile.
template <size_t R>
FFTGC_APART void enter_reals(const Columns& in, const Sweep<T>& sweep, const Tile& tile) {
    const size_t hop = sweep.line.n / R, stride = hop * tile.width;
    const T* twiddles = sweep.line.levels[0].twiddles;
    C* to = tile.x;
    for (size_t j = 0; j < hop; ++j, twiddles += 2 * (R - 1)) {
        size_t offsets[2 * R];
        find_parts<R>(offsets, sweep.signal_rows + 2 * j, hop, in.step);
        for (size_t lane = 0; lane < in.lanes; lane += W, advance(to, 1)) {
            tile.ahead.step(R);
            const T* const from = in.array + lane;
            const size_t count = lesser(W, in.lanes - lane);
            auto part = [&](size_t i) FFTGC_INLINED {
                return kMasksLoads ? load(from + offsets[i], count) : load_some(from + offsets[i], count);
            };
            butterfly<R>(
                [&](size_t i) FFTGC_INLINED {
                    return C{part(2 * i), part(2 * i + 1)};
                },
                [&](size_t i, C z)
                    FFTGC_INLINED { assign(to[i * stride], i ? z * broadcast(twiddles + 2 * (i - 1)) : z); });
        }
    }
}

// The same level backward. Where stores have no masks, a partial group goes through a buffer.
template <size_t R>
FFTGC_APART void leave_reals(const Columns& out, const Sweep<T>& sweep, const Tile& tile) {
    const size_t hop = sweep.line.n / R, stride = hop * tile.width;
    const T *twiddles = sweep.line.levels[0].twiddles, scale = out.re_scale;
    const C* from = tile.x;
    V buffer[2 * R];
    size_t in_array[2 * R], in_buffer[2 * R];
    for (size_t i = 0; !kMasksStores && i < 2 * R; ++i) in_buffer[i] = i * W;
    for (size_t j = 0; j < hop; ++j, twiddles += 2 * (R - 1)) {
        find_parts<R>(in_array, sweep.signal_rows + 2 * j, hop, out.step);
        for (size_t lane = 0; lane < out.lanes; lane += W, advance(from, 1)) {
            tile.ahead.step(R);
            const size_t count = lesser(W, out.lanes - lane);
            const bool is_buffered = !kMasksStores && count < W;
            T* const to = is_buffered ? reinterpret_cast<T*>(buffer) : out.array + lane;
            const size_t* const offsets = is_buffered ? in_buffer : in_array;
            auto put_part = [&](size_t i, V v) FFTGC_INLINED {
                kMasksStores ? store(to + offsets[i], v * scale, count) : store(to + offsets[i], v * scale);
            };
            butterfly<R>(
                [&](size_t i) FFTGC_INLINED {
                    const C z{from[i * stride].re, from[i * stride].im};
                    return oriented<true>(i ? rotate<true>(z, broadcast(twiddles + 2 * (i - 1))) : z);
                },
                [&](size_t i, C z) FFTGC_INLINED { put_part(2 * i, z.im), put_part(2 * i + 1, z.re); });
            for (size_t i = 0; is_buffered && i < 2 * R; ++i)
                store(out.array + lane + in_array[i], buffer[i], count);
        }
    }
}

// One bin of the columns, for fold_bins. That of a cosine transform is two real values, k and n - k.
template <bool Cosine>
class ColumnBin {
public:
    FFTGC_INLINE ColumnBin(const Columns& columns, size_t k, size_t n)
        : first_(columns.array + k * columns.step),
          second_(columns.array + (k ? n - k : 0) * columns.step),
          lanes_(columns.lanes),
          scale_(columns.re_scale) {}

    FFTGC_INLINE C get(size_t group) const {
        const size_t lane = group * W, count = lesser(W, lanes_ - lane);
        if (!Cosine) return load_complex(first_ + 2 * lane, count);
        return {load_some(first_ + lane, count), load_some(second_ + lane, count)};
    }

    FFTGC_INLINE void put(size_t group, C z) const {
        const size_t lane = group * W, count = lesser(W, lanes_ - lane);
        z = z * scale_;
        if (!Cosine) return store_complex(first_ + 2 * lane, z, count);
        store_some(second_ + lane, z.im, count);  // at both ends, the next store replaces this one
        store_some(first_ + lane, z.re, count);
    }

private:
    T *first_, *second_;
    size_t lanes_;
    T scale_;
};

template <bool Backward, bool Cosine>
FFTGC_APART void fold_columns(const Columns spectrum, const Sweep<T>& sweep, const Tile tile) {
    auto in_array = [&, n = sweep.n](size_t k) FFTGC_INLINED { return ColumnBin<Cosine>(spectrum, k, n); };
    if constexpr (Backward)
        fold_bins<true, Cosine>(sweep, tile, in_array, bins_of(tile, sweep.line));
    else
        fold_bins<false, Cosine>(sweep, tile, bins_of(tile, sweep.line), in_array);
}

void transform_real_columns(const Sweep<T>& sweep, const Columns& in, const Columns& out, bool backward,
                            const Tile& tile) {
    const Level<T>*const first = sweep.line.levels, *const end = first + sweep.line.count;
    if (backward) {
        (sweep.cosine ? fold_columns<true, true> : fold_columns<true, false>)(in, sweep, tile);
        run_levels<true>(tile.x, first + 1, end, first->radix, tile);
        with_radix(first->radix, [&](auto radix) FFTGC_INLINED { leave_reals<radix>(out, sweep, tile); });
    } else {
        with_radix(first->radix, [&](auto radix) FFTGC_INLINED { enter_reals<radix>(in, sweep, tile); });
        run_levels<false>(tile.x, first + 1, end, first->radix, tile);
        (sweep.cosine ? fold_columns<false, true> : fold_columns<false, false>)(out, sweep, tile);
    }
}

}  // namespace
}  // namespace fftgc::kernels
