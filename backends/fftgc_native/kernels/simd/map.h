// Copies, scales and multiplies contiguous rows.
#pragma once

#include "../jobs.h"
#include "vector.h"

namespace fftgc::kernels {
namespace {

FFTGC_INLINE V load_some(const T* p, size_t count) { return count == W ? load(p) : load(p, count); }
FFTGC_INLINE void store_some(T* p, V v, size_t count) { count == W ? store(p, v) : store(p, v, count); }

struct WordOfByte {
    static constexpr size_t at(size_t i) { return i / sizeof(T); }
};

constexpr Integer byte_of_word(size_t index) {
    return Integer(
        uint64_t(0xFF) << 8 * (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? sizeof(T) - 1 - index : index));
}

FFTGC_INLINE V read_reals(const Rows<T>& array, const T* row, size_t i, size_t count) {
    if (!array.is_mask) return array.repeats ? broadcast(*row) : load_some(row + i, count);
    const unsigned char* const bytes = reinterpret_cast<const unsigned char*>(row);
    if (array.repeats) return broadcast(T(*bytes != 0));
    // Each lane gets the word that has its byte, and then tests that byte alone.
    unsigned char last[kVectorBytes] = {};
    const bool is_whole = count == W && W >= 4;
    for (size_t lane = 0; !is_whole && lane < count; ++lane) last[lane] = bytes[i + lane];
    const V words = V(is_whole ? Mask(W / 4).load(bytes + i) : Mask((W + 3) / 4).load(last));
    Indices bits;
    unroll<W>([&](auto lane) FFTGC_INLINED { bits[size_t(lane)] = byte_of_word(lane % sizeof(T)); });
    return V(((Indices(shuffle<WordOfByte>(words, words)) & bits) != 0) & Indices(broadcast(T(1))));
}

// Calls body(at, i, count) for each vector of each row, where at[k] is the row of array k.
template <size_t Arrays, class Body>
FFTGC_INLINE void for_each_vector(const Map<T>& map, size_t length, const Body& body) {
    T* at[Arrays];
    unroll<Arrays>([&](auto k) FFTGC_INLINED { at[k] = map.arrays[k].start; });
    for (size_t row = 0; row < map.rows; ++row) {
        size_t i = 0;
        for (; i + W <= length; i += W) body(at, i, W);
        if (i < length) body(at, i, length - i);
        unroll<Arrays>([&](auto k) FFTGC_INLINED { at[k] = (T*)((char*)at[k] + map.arrays[k].stride); });
    }
}

// Every array is taken as `length` real numbers.
template <size_t Arrays>
FFTGC_APART void map_reals(const Map<T> map, size_t length) {
    for_each_vector<Arrays>(map, length, [&](T* const* at, size_t i, size_t count) FFTGC_INLINED {
        V v{};
        unroll<Arrays - 1>([&](auto term) FFTGC_INLINED {
            constexpr size_t k = term + 1;
            const V next = read_reals(map.arrays[k], at[k], i, count);
            v = k == 1 ? next : v * next;
        });
        if (Arrays > 1) v *= map.gain_re;
        if (map.square) v *= v;
        if (map.add) v += load_some(at[0] + i, count);
        store_some(at[0] + i, v, count);
    });
}

FFTGC_INLINE C read(const Rows<T>& array, const T* row, size_t i, size_t count) {
    if (!array.is_complex) return {read_reals(array, row, i, count), V{}};
    const C z = array.repeats ? broadcast(row) : load_complex(row + 2 * i, count);
    return array.conjugate ? conj(z) : z;
}

template <size_t Arrays>
FFTGC_APART void map_complex(const Map<T> map) {
    for_each_vector<Arrays>(map, map.length, [&](T* const* at, size_t i, size_t count) FFTGC_INLINED {
        C z = read(map.arrays[1], at[1], i, count);
        bool is_complex =
            map.arrays[1].is_complex;  // so far. An infinite factor must leave a zero part zero.
        unroll<Arrays - 2>([&](auto term) FFTGC_INLINED {
            constexpr size_t k = term + 2;
            const C by = read(map.arrays[k], at[k], i, count);
            z = map.arrays[k].is_complex ? z * by : C{z.re * by.re, is_complex ? z.im * by.re : z.im};
            is_complex |= map.arrays[k].is_complex;
        });
        z = map.gain_im != 0 ? z * C{broadcast(map.gain_re), broadcast(map.gain_im)} : z * map.gain_re;
        if (map.square) z = {z.re * z.re + z.im * z.im, V{}};
        if (map.conjugate) z = conj(z);
        if (map.add) z = z + read(map.arrays[0], at[0], i, count);
        map.arrays[0].is_complex ? store_complex(at[0] + 2 * i, z, count)
                                 : store_some(at[0] + i, z.re, count);
    });
}

void map_rows(const Map<T>& map) {
    const Rows<T>&dst = map.arrays[0], &src = map.arrays[1];
    if (map.count == 1) return map_reals<1>(map, map.length << dst.is_complex);
    bool all_real = true;
    for (size_t k = 0; k < map.count; ++k) all_real &= !map.arrays[k].is_complex;
    const bool only_scales = map.count == 2 && dst.is_complex && src.is_complex && !src.repeats &&
                             src.conjugate == map.conjugate && !map.square;
    if (map.gain_im == 0 && (all_real || only_scales))
        return (map.count == 2   ? map_reals<2>
                : map.count == 3 ? map_reals<3>
                                 : map_reals<4>)(map, map.length << only_scales);
    (map.count == 2 ? map_complex<2> : map.count == 3 ? map_complex<3> : map_complex<4>)(map);
}

}  // namespace
}  // namespace fftgc::kernels
