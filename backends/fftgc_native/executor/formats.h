// Loads and stores a run of numbers in any format and at any stride. In between they are real numbers of
// type T, or pairs of those if `complex`.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "box.h"

namespace fftgc::formats {

template <class To, class From>
To same_bits(From from) {
    To to;
    std::memcpy(&to, &from, sizeof to);
    return to;
}

struct Boolean {
    uint8_t byte;
    operator float() const { return byte != 0; }
};

struct BrainHalf {
    uint16_t bits;
    operator float() const { return same_bits<float>(uint32_t(bits) << 16); }
};

struct Half {
    uint16_t bits;
    operator float() const {
        // Moved into a float's fields, the exponent lacks the difference of the two biases, 127 - 15.
        const uint32_t rest = uint32_t(bits & 0x7FFF) << 13;
        const float size = rest >= 0x0F800000 ? same_bits<float>(rest | 0x7F800000)  // infinite, or NaN
                                              : same_bits<float>(rest) * 0x1p112f;
        return bits & 0x8000 ? -size : size;
    }
};

// Arrays need not be aligned, so every access is a memcpy.
template <class Stored, bool Swapped>
Stored read(const char* at) {
    char bytes[sizeof(Stored)];
    Swapped ? std::reverse_copy(at, at + sizeof bytes, bytes) : std::copy_n(at, sizeof bytes, bytes);
    Stored value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

template <class T, class Stored, int StoredParts, bool Swapped>
void load_as(const char* src, ptrdiff_t stride, size_t count, bool complex, T* __restrict dst) {
    constexpr ptrdiff_t kItem = StoredParts * sizeof(Stored);
    auto loop = [&](auto step) {
        if (!complex) {
            for (size_t i = 0; i < count; ++i) dst[i] = T(read<Stored, Swapped>(src + ptrdiff_t(i) * step));
            return;
        }
        for (size_t i = 0; i < count; ++i) {
            const char* at = src + ptrdiff_t(i) * step;
            dst[2 * i] = T(read<Stored, Swapped>(at));
            dst[2 * i + 1] = StoredParts == 2 ? T(read<Stored, Swapped>(at + sizeof(Stored))) : T(0);
        }
    };
    // A stride that the compiler knows lets it use vectors.
    if (!Swapped && stride == kItem) return loop(std::integral_constant<ptrdiff_t, kItem>());
    loop(stride);
}

template <class T, bool Swapped>
auto loader(Format format) {
    const bool is_signed = format.kind == 'i';
    switch (format.kind == 'u' ? 'i' : format.kind) {
        case 'c':
            return format.size == 8 ? load_as<T, float, 2, Swapped> : load_as<T, double, 2, Swapped>;
        case 'f':
            if (format.size == 2) return load_as<T, Half, 1, Swapped>;
            return format.size == 4 ? load_as<T, float, 1, Swapped> : load_as<T, double, 1, Swapped>;
        case 'b':
            return load_as<T, Boolean, 1, false>;
        case 'V':
            return load_as<T, BrainHalf, 1, false>;
    }
    switch (format.size) {
        case 1:
            return is_signed ? load_as<T, int8_t, 1, false> : load_as<T, uint8_t, 1, false>;
        case 2:
            return is_signed ? load_as<T, int16_t, 1, Swapped> : load_as<T, uint16_t, 1, Swapped>;
        case 4:
            return is_signed ? load_as<T, int32_t, 1, Swapped> : load_as<T, uint32_t, 1, Swapped>;
    }
    return is_signed ? load_as<T, int64_t, 1, Swapped> : load_as<T, uint64_t, 1, Swapped>;
}

template <class T>
void load(Format format, const char* src, ptrdiff_t stride, size_t count, bool complex, T* dst) {
    (format.swapped ? loader<T, true>(format) : loader<T, false>(format))(src, stride, count, complex, dst);
}

template <class T, int Parts, int StoredParts>
void store_as(const T* __restrict src, size_t count, char* dst, ptrdiff_t stride) {
    constexpr ptrdiff_t kItem = StoredParts * sizeof(T);
    auto loop = [&](auto step) {
        for (size_t i = 0; i < count; ++i) {
            const T value[2] = {src[Parts * i], Parts == 2 ? src[2 * i + 1] : T(0)};
            std::memcpy(dst + ptrdiff_t(i) * step, value, kItem);
        }
    };
    stride == kItem ? loop(std::integral_constant<ptrdiff_t, kItem>()) : loop(stride);
}

// `format` is a real or complex one of T. A real one takes the real parts.
template <class T>
void store(const T* src, size_t count, bool complex, Format format, char* dst, ptrdiff_t stride) {
    if (format.kind == 'c')
        (complex ? store_as<T, 2, 2> : store_as<T, 1, 2>)(src, count, dst, stride);
    else
        (complex ? store_as<T, 2, 1> : store_as<T, 1, 1>)(src, count, dst, stride);
    for (size_t i = 0; format.swapped && i < count; ++i, dst += stride)
        for (char* part = dst; part < dst + format.size; part += sizeof(T))
            std::reverse(part, part + sizeof(T));
}

}  // namespace fftgc::formats
