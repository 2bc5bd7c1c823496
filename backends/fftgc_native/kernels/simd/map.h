// Copies, scales and multiplies contiguous rows.
#pragma once

#include "../jobs.h"
#include "vector.h"

namespace fftgc::kernels {
namespace {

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

// Whether it only multiplies rows of numbers. Such a map gets code of its own, with no tests in its loop.
FFTGC_INLINE bool is_plain(const Map<T>& map) {
    bool plain = !map.square && !map.add;
    for (size_t k = 1; k < map.count; ++k) plain &= !map.arrays[k].repeats && !map.arrays[k].is_mask;
    return plain;
}

// Every array is taken as `length` real numbers.
template <size_t Arrays, bool Plain>
FFTGC_APART void map_reals(const Map<T> map, size_t length) {
    const T gain = map.gain_re;
    for_each_vector<Arrays>(map, length, [&](T* const* at, size_t i, size_t count) FFTGC_INLINED {
        V v{};
        unroll<Arrays - 1>([&](auto term) FFTGC_INLINED {
            constexpr size_t k = term + 1;
            const V next = Plain ? load_some(at[k] + i, count) : read_reals(map.arrays[k], at[k], i, count);
            v = k == 1 ? next : v * next;
        });
        if (Arrays > 1) v *= gain;
        if (!Plain && map.square) v *= v;
        if (!Plain && map.add) v += load_some(at[0] + i, count);
        store_some(at[0] + i, v, count);
    });
}

// Puts the real or the imaginary part of interleaved complex numbers in both their places, or exchanges them.
template <size_t Part>
struct Twice {
    static constexpr size_t at(size_t i) { return i / 2 * 2 + Part; }
};
struct Crossed {
    static constexpr size_t at(size_t i) { return i ^ 1; }
};

// To flip the sign of interleaved complex numbers' real or imaginary parts.
FFTGC_INLINE Indices sign_bits(bool re, bool im) {
    const Indices odd = (lane_numbers() & 1) != 0;
    return Indices(broadcast(T(-0.0))) & ((re ? ~odd : Indices{}) | (im ? odd : Indices{}));
}

// Complex rows times up to two factors, of which no complex one repeats. The numbers stay interleaved, which
// saves most shuffles.
template <bool... IsComplex>
FFTGC_APART void map_products(const Map<T> map) {
    constexpr size_t kArrays = 2 + sizeof...(IsComplex);
    constexpr bool kIsComplex[] = {true, true, IsComplex...};
    // conj(z) b is conj(z conj(b)). So a conjugated source conjugates the factors and the result instead,
    // and the gain does the latter by its sign in the odd lanes.
    const bool is_mirrored = map.arrays[1].conjugate;
    const V gain = V(Indices(broadcast(map.gain_re)) ^ sign_bits(false, is_mirrored != map.conjugate));
    Indices signs[kArrays];
    unroll<kArrays>([&](auto k) FFTGC_INLINED {
        signs[k] = sign_bits(map.arrays[k].conjugate == is_mirrored, map.arrays[k].conjugate != is_mirrored);
    });
    for_each_vector<kArrays>(map, map.length, [&](T* const* at, size_t i, size_t count) FFTGC_INLINED {
        Interleaved z = load_interleaved(at[1] + 2 * i, count);
        unroll<kArrays - 2>([&](auto term) FFTGC_INLINED {
            constexpr size_t k = term + 2;
            auto product = [&](V a, V b) FFTGC_INLINED {
                return a * shuffle<Twice<0>>(b, b) +
                       V(Indices(shuffle<Crossed>(a, a)) ^ signs[k]) * shuffle<Twice<1>>(b, b);
            };
            if constexpr (kIsComplex[k]) {
                const Interleaved by = load_interleaved(at[k] + 2 * i, count);
                z = {product(z.low, by.low), product(z.high, by.high)};
            } else {
                const V reals = read_reals(map.arrays[k], at[k], i, count);
                const Interleaved by = join({reals, reals});
                z = {z.low * by.low, z.high * by.high};
            }
        });
        z = {z.low * gain, z.high * gain};
        if (map.add) {
            const Interleaved old = load_interleaved(at[0] + 2 * i, count);
            z = {z.low + old.low, z.high + old.high};
        }
        store_interleaved(at[0] + 2 * i, z, count);
    });
}

// The squared magnitudes of complex rows.
FFTGC_APART void map_powers(const Map<T> map) {
    const T gain = map.gain_re;
    for_each_vector<2>(map, map.length, [&](T* const* at, size_t i, size_t count) FFTGC_INLINED {
        const C z = load_complex(at[1] + 2 * i, count) * gain;
        store_some(at[0] + i, z.re * z.re + z.im * z.im, count);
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
    if (map.count == 1) return map_reals<1, true>(map, map.length << dst.is_complex);
    bool all_real = true, repeats_complex = false;
    for (size_t k = 0; k < map.count; ++k) {
        all_real &= !map.arrays[k].is_complex;
        repeats_complex |= map.arrays[k].is_complex && map.arrays[k].repeats;
    }
    const bool is_usual = src.is_complex && !repeats_complex && map.gain_im == 0;
    const bool multiplies = is_usual && dst.is_complex && !map.square;
    const bool only_scales = multiplies && map.count == 2 && src.conjugate == map.conjugate;
    auto with_count = [&](const auto& run) {
        unroll<3>([&](auto more) {
            if (map.count == more + 2) run(std::integral_constant<size_t, more + 2>());
        });
    };
    if (only_scales || (all_real && map.gain_im == 0))
        return with_count([&](auto count) {
            (is_plain(map) ? map_reals<count, true> : map_reals<count, false>)(map,
                                                                               map.length << only_scales);
        });
    if (multiplies) {
        if (map.count == 2) return map_products<>(map);
        const bool first = map.arrays[2].is_complex, second = map.arrays[3].is_complex;
        if (map.count == 3) return (first ? map_products<true> : map_products<false>)(map);
        return (first ? (second ? map_products<true, true> : map_products<true, false>)
                      : (second ? map_products<false, true> : map_products<false, false>))(map);
    }
    if (is_usual && map.square && map.count == 2 && !dst.is_complex && !map.add) return map_powers(map);
    with_count([&](auto count) { map_complex<count>(map); });
}

}  // namespace
}  // namespace fftgc::kernels
