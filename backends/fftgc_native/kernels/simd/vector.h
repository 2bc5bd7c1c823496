// Vectors of the width and precision that this translation unit is compiled for.
#pragma once

#include <type_traits>
#include <utility>

#include "../../processor.h"

namespace fftgc::kernels {
namespace {

using T = FFTGC_REAL;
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

constexpr size_t kRun = kShuffleBytes / sizeof(T);  // in lanes; a vector has one run or two

// The even or odd lanes of each run of a, and then those of the same run of b.
template <size_t Odd>
struct EveryOther {
    static constexpr size_t at(size_t i) {
        return i / kRun * kRun + 2 * i % kRun + Odd + 2 * i / kRun % 2 * W;
    }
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
// Another pattern, with each run of its result, or of its two sources, reversed.
template <class Pattern>
struct ReversedAfter {
    static constexpr size_t at(size_t i) { return Pattern::at(i ^ (kRun - 1)); }
};
template <class Pattern>
struct ReversedBefore {
    static constexpr size_t at(size_t i) { return Pattern::at(i) ^ (kRun - 1); }
};

FFTGC_INLINE Indices lane_numbers() {
    Indices numbers{};
    for (size_t lane = 0; lane < W; ++lane) numbers[lane] = Integer(lane);
    return numbers;
}

FFTGC_INLINE V broadcast(T x) { return x - V{}; }
FFTGC_INLINE V load(const T* p) { return *reinterpret_cast<const Unaligned*>(p); }

// A streaming store must be aligned.
template <bool Stream = false>
FFTGC_INLINE void store(T* p, V v) {
    if (Stream) return stream(p, Words(v));
    *reinterpret_cast<Unaligned*>(p) = v;
}

// The same for the first `count` lanes only.
FFTGC_INLINE Mask first_lanes(size_t count) { return Mask(count * sizeof(T) / 4); }
FFTGC_INLINE V load(const T* p, size_t count) { return V(first_lanes(count).load(p)); }
FFTGC_INLINE void store(T* p, V v, size_t count) { first_lanes(count).store(p, Words(v)); }

// Likewise, but without a mask if those are all.
FFTGC_INLINE V load_some(const T* p, size_t count) { return count == W ? load(p) : load(p, count); }
FFTGC_INLINE void store_some(T* p, V v, size_t count) { count == W ? store(p, v) : store(p, v, count); }

// Exchanges a bit of the lane for a bit of the index among the vectors. Those bits are worth `Run` and
// `Step`.
template <size_t Run, size_t Step, size_t N>
FFTGC_INLINE void exchange(V (&x)[N]) {
    unroll<N / 2>([&](auto pair) FFTGC_INLINED {
        constexpr size_t a = pair / Step * 2 * Step + pair % Step, b = a + Step;
        const V even = shuffle<Exchange<Run, 0>>(x[a], x[b]);
        x[b] = shuffle<Exchange<Run, 1>>(x[a], x[b]);
        x[a] = even;
    });
}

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
    unroll<W / L / 2>([&](auto round) FFTGC_INLINED { exchange<(L << round), (L << round)>(rows); });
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
FFTGC_INLINE C broadcast(const T* z) { return {broadcast(z[0]), broadcast(z[1])}; }

// z + a * b, in an order that lets every product fuse with a sum.
FFTGC_INLINE C plus_product(C z, C a, C b) {
    return {z.re + a.re * b.re - a.im * b.im, z.im + a.re * b.im + a.im * b.re};
}

// z, or its conjugate if `sign` is -1. It flips a bit. A product could be fused with a later sum in one copy
// of the code and not in another, and the copy that a column takes depends on where the array starts.
FFTGC_INLINE C with_sign(C z, T sign) { return {z.re, V(Indices(z.im) ^ Indices(broadcast(sign * T(0))))}; }

// a * b forward, and a * conj(b) backward.
template <bool Backward>
FFTGC_INLINE C rotate(C a, C b) {
    if constexpr (Backward) return {a.re * b.re + a.im * b.im, a.im * b.re - a.re * b.im};
    return a * b;
}

// W / 2 complex numbers, with their parts side by side as in an array.
struct Adjacent {
    V parts;

    FFTGC_INLINE Adjacent times_minus_i(T factor) const {
        return {shuffle<OtherPart>(parts, parts) *
                shuffle<Exchange<1, 0>>(broadcast(factor), broadcast(-factor))};
    }

private:
    struct OtherPart {
        static constexpr size_t at(size_t i) { return i ^ 1; }
    };
};

FFTGC_INLINE Adjacent operator+(Adjacent a, Adjacent b) { return {a.parts + b.parts}; }
FFTGC_INLINE Adjacent operator-(Adjacent a, Adjacent b) { return {a.parts - b.parts}; }
FFTGC_INLINE Adjacent operator*(Adjacent a, T b) { return {a.parts * b}; }

// W interleaved complex numbers.
struct Interleaved {
    V low, high;

    // The same with its runs dealt out to the two vectors in turn, or that undone.
    FFTGC_INLINE Interleaved dealt() const {
        if constexpr (kRun == W) return *this;
        return {shuffle<Exchange<kRun, 0>>(low, high), shuffle<Exchange<kRun, 1>>(low, high)};
    }
    // The reversed patterns keep within a run. Where a vector has two, this makes those change places too.
    FFTGC_INLINE Interleaved swapped() const { return kRun == W ? *this : Interleaved{high, low}; }
};

FFTGC_INLINE C split(V low, V high) {
    const auto [a, b] = Interleaved{low, high}.dealt();
    return {shuffle<EveryOther<0>>(a, b), shuffle<EveryOther<1>>(a, b)};
}

FFTGC_INLINE Interleaved join(C z) {
    return Interleaved{shuffle<Zip<kRun, 0>>(z.re, z.im), shuffle<Zip<kRun, 1>>(z.re, z.im)}.dealt();
}

// From and to memory, where there are `count` <= W of them.
FFTGC_INLINE Interleaved load_interleaved(const T* p, size_t count) {
    if (count == W) return {load(p), load(p + W)};
    if (2 * count <= W) return {load(p, 2 * count), V{}};
    return {load(p), load(p + W, 2 * count - W)};
}

template <bool Stream = false>
FFTGC_INLINE void store_interleaved(T* p, Interleaved z, size_t count) {
    if (2 * count < W) return store(p, z.low, 2 * count);
    store<Stream>(p, z.low);
    if (count == W) return store<Stream>(p + W, z.high);
    store(p + W, z.high, 2 * count - W);
}

FFTGC_INLINE C load_complex(const T* p, size_t count = W) {
    const auto [low, high] = load_interleaved(p, count);
    return split(low, high);
}

template <bool Stream = false>
FFTGC_INLINE void store_complex(T* p, C z, size_t count = W) {
    store_interleaved<Stream>(p, join(z), count);
}

// W of them, with the last in the first lane.
FFTGC_INLINE C load_reversed(const T* p) {
    const auto [a, b] = Interleaved{load(p), load(p + W)}.swapped().dealt();
    return {shuffle<ReversedAfter<EveryOther<0>>>(a, b), shuffle<ReversedAfter<EveryOther<1>>>(a, b)};
}

FFTGC_INLINE void store_reversed(T* p, C z) {
    const Interleaved zipped{shuffle<ReversedBefore<Zip<kRun, 0>>>(z.re, z.im),
                             shuffle<ReversedBefore<Zip<kRun, 1>>>(z.re, z.im)};
    const auto [low, high] = zipped.dealt().swapped();
    store(p, low);
    store(p + W, high);
}

// Some complex numbers, moved without a branch. Where there are no masks, and with `AreAll`, all W are.
template <bool AreAll>
class Lanes {
public:
    FFTGC_INLINE explicit Lanes(size_t count)
        : low_(first_lanes(lesser(2 * count, W))), high_(first_lanes(2 * count - lesser(2 * count, W))) {}

    FFTGC_INLINE C load(const T* p) const {
        return kMasksLoads && !AreAll ? split(V(low_.load(p)), V(high_.load(p + W))) : load_complex(p);
    }

    // AVX2 has masks only for loads, so a partial store must go through store_points() in columns.h.
    FFTGC_INLINE void store(T* p, C z) const {
        if (!kMasksStores || AreAll) return store_complex(p, z);
        const auto [low, high] = join(z);
        low_.store(p, Words(low));
        high_.store(p + W, Words(high));
    }

private:
    Mask low_, high_;
};

// A plain assignment of an element may be compiled to moves that are narrower than the vectors.
FFTGC_INLINE void assign(C& to, C z) { to.re = z.re, to.im = z.im; }

}  // namespace
}  // namespace fftgc::kernels
