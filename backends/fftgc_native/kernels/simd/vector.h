// Vectors of the width and precision that this translation unit is compiled for.
#pragma once

#include <immintrin.h>

#include <cstddef>
#include <cstdint>
#include <utility>

#define FFTGC_INLINE inline __attribute__((always_inline))
#define FFTGC_INLINED __attribute__((always_inline))  // for lambdas, whose vectors must stay in registers
#define FFTGC_APART __attribute__((noinline))

namespace fftgc::kernels {
namespace {

using T = FFTGC_REAL;
#ifdef __AVX512F__
constexpr size_t kVectorBytes = 64;
#else
constexpr size_t kVectorBytes = 32;
#endif
constexpr size_t W = kVectorBytes / sizeof(T);
typedef T V __attribute__((vector_size(kVectorBytes), may_alias));
typedef T Unaligned __attribute__((vector_size(kVectorBytes), may_alias, aligned(sizeof(T))));
using Integer = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
typedef Integer Indices __attribute__((vector_size(kVectorBytes)));

FFTGC_INLINE size_t lesser(size_t a, size_t b) { return a < b ? a : b; }

// Steps a pointer out of the optimiser's sight. It would otherwise keep one pointer for each unrolled
// access, which is more than there are registers.
template <class Pointer>
FFTGC_INLINE void advance(Pointer& p, size_t step) {
    p += step;
    asm("" : "+r"(p));
}

// Calls body(0) to body(N - 1) with arguments that are constant expressions.
template <class Body, size_t... I>
FFTGC_INLINE void unroll(const Body& body, std::index_sequence<I...>) {
    (body(std::integral_constant<size_t, I>()), ...);
}
template <size_t N, class Body>
FFTGC_INLINE void unroll(const Body& body) {
    unroll(body, std::make_index_sequence<N>());
}

// Lane i of the result is lane Pattern::at(i) of a and b joined.
template <class Pattern, size_t... I>
FFTGC_INLINE V shuffle(V a, V b, std::index_sequence<I...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pattern::at(I)...);
#else
    return __builtin_shuffle(a, b, Indices{Integer(Pattern::at(I))...});
#endif
}
template <class Pattern>
FFTGC_INLINE V shuffle(V a, V b) {
    return shuffle<Pattern>(a, b, std::make_index_sequence<W>());
}

template <size_t First>
struct EveryOther {
    static constexpr size_t at(size_t i) { return 2 * i + First; }
};
// Interleaves the lower or upper halves of each run of `Run` lanes.
template <size_t Run, size_t Upper>
struct Zip {
    static constexpr size_t at(size_t i) { return i / Run * Run + Upper * Run / 2 + i % Run / 2 + i % 2 * W; }
};
// Takes the even or odd runs of `Run` lanes, from a and b in turn.
template <size_t Run, size_t Odd>
struct Exchange {
    static constexpr size_t at(size_t i) { return (i & ~Run) + Odd * Run + (i & Run ? W : 0); }
};
struct Reverse {
    static constexpr size_t at(size_t i) { return W - 1 - i; }
};

FFTGC_INLINE V broadcast(T x) { return x - V{}; }
FFTGC_INLINE V load(const T* p) { return *reinterpret_cast<const Unaligned*>(p); }

// A streaming store, which must be aligned, goes past the caches and does not read the line first.
template <bool Stream = false>
FFTGC_INLINE void store(T* p, V v) {
#if defined(__SANITIZE_ADDRESS__)  // which sees only plain accesses
#elif defined(__AVX512F__)
    if (Stream) return _mm512_stream_ps(reinterpret_cast<float*>(p), __m512(v));
#else
    if (Stream) return _mm256_stream_ps(reinterpret_cast<float*>(p), __m256(v));
#endif
    *reinterpret_cast<Unaligned*>(p) = v;
}

// The same for the first `count` lanes only. The others are zero and their memory is not touched.
#if defined(__SANITIZE_ADDRESS__)
FFTGC_INLINE V load(const T* p, size_t count) {
    V v{};
    __builtin_memcpy(&v, p, count * sizeof(T));
    return v;
}
FFTGC_INLINE void store(T* p, V v, size_t count) { __builtin_memcpy(p, &v, count * sizeof(T)); }
#elif defined(__AVX512F__)
FFTGC_INLINE __mmask16 first_lanes(size_t count) { return __mmask16((1u << count * sizeof(T) / 4) - 1); }
FFTGC_INLINE V load(const T* p, size_t count) { return V(_mm512_maskz_loadu_ps(first_lanes(count), p)); }
FFTGC_INLINE void store(T* p, V v, size_t count) { _mm512_mask_storeu_ps(p, first_lanes(count), __m512(v)); }
#else
FFTGC_INLINE __m256i first_lanes(size_t count) {
    const __m256i words = _mm256_set1_epi32(int(count * sizeof(T) / 4));
    return _mm256_cmpgt_epi32(words, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
FFTGC_INLINE V load(const T* p, size_t count) {
    return V(_mm256_maskload_ps(reinterpret_cast<const float*>(p), first_lanes(count)));
}
FFTGC_INLINE void store(T* p, V v, size_t count) {
    _mm256_maskstore_ps(reinterpret_cast<float*>(p), first_lanes(count), __m256(v));
}
#endif

// Transposes a square of W vectors: first within 128 bits, where shuffles are cheapest, then across.
FFTGC_INLINE void transpose(V (&rows)[W]) {
    constexpr size_t L = 16 / sizeof(T);
    unroll<L / 2>([&](auto) FFTGC_INLINED {
        V zipped[W];
        unroll<W / 2>([&](auto pair) FFTGC_INLINED {
            constexpr size_t a = pair / (L / 2) * L + pair % (L / 2), b = a + L / 2;
            zipped[2 * pair] = shuffle<Zip<L, 0>>(rows[a], rows[b]);
            zipped[2 * pair + 1] = shuffle<Zip<L, 1>>(rows[a], rows[b]);
        });
        unroll<W>([&](auto i) FFTGC_INLINED { rows[i] = zipped[i]; });
    });
    unroll<W / L / 2>([&](auto round) FFTGC_INLINED {
        constexpr size_t run = L << round;
        unroll<W / 2>([&](auto pair) FFTGC_INLINED {
            constexpr size_t a = pair / run * 2 * run + pair % run, b = a + run;
            const V even = shuffle<Exchange<run, 0>>(rows[a], rows[b]);
            rows[b] = shuffle<Exchange<run, 1>>(rows[a], rows[b]);
            rows[a] = even;
        });
    });
}

// W complex numbers: one element of a tile.
struct C {
    V re, im;
};

FFTGC_INLINE C operator+(C a, C b) { return {a.re + b.re, a.im + b.im}; }
FFTGC_INLINE C operator-(C a, C b) { return {a.re - b.re, a.im - b.im}; }
FFTGC_INLINE C operator*(C a, T b) { return {a.re * b, a.im * b}; }
FFTGC_INLINE C operator*(C a, C b) { return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
FFTGC_INLINE C conj(C a) { return {a.re, -a.im}; }
FFTGC_INLINE C reversed(C a) { return {shuffle<Reverse>(a.re, a.re), shuffle<Reverse>(a.im, a.im)}; }
FFTGC_INLINE C broadcast(const T* z) { return {broadcast(z[0]), broadcast(z[1])}; }

// a * b forward, and a * conj(b) backward.
template <bool Backward>
FFTGC_INLINE C rotate(C a, C b) {
    if constexpr (Backward) return {a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im};
    return a * b;
}

FFTGC_INLINE C split(V a, V b) { return {shuffle<EveryOther<0>>(a, b), shuffle<EveryOther<1>>(a, b)}; }

// From and to interleaved complex numbers, of which there are `count` <= W.
FFTGC_INLINE C load_complex(const T* p, size_t count = W) {
    if (count == W) return split(load(p), load(p + W));
    if (2 * count <= W) return split(load(p, 2 * count), V{});
    return split(load(p), load(p + W, 2 * count - W));
}

template <bool Stream = false>
FFTGC_INLINE void store_complex(T* p, C z, size_t count = W) {
    const V low = shuffle<Zip<W, 0>>(z.re, z.im), high = shuffle<Zip<W, 1>>(z.re, z.im);
    if (2 * count < W) return store(p, low, 2 * count);
    store<Stream>(p, low);
    if (count == W) return store<Stream>(p + W, high);
    store(p + W, high, 2 * count - W);
}

}  // namespace
}  // namespace fftgc::kernels
