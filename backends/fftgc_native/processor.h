// All that depends on the kind of processor. The rest is written with the vector types of GCC and Clang.
//
// The SIMD code is compiled once for each instruction set. So the functions here have internal linkage, or
// the linker might give one instruction set's copy to a processor that lacks it.
#pragma once

#include <unistd.h>

#include <cstddef>
#include <cstdint>

#ifdef __x86_64__
#include <immintrin.h>
#else
#include <cfenv>
#endif

#define FFTGC_INLINE inline __attribute__((always_inline))
#define FFTGC_INLINED __attribute__((always_inline))  // for lambdas, whose vectors must stay in registers
#define FFTGC_APART __attribute__((noinline))

// Gives each instruction set of this build to a macro, the narrowest first. CMakeLists.txt has their flags.
#ifdef __x86_64__
#define FFTGC_EACH_ISA(apply) apply(simd128) apply(avx2) apply(avx512)
#else
#define FFTGC_EACH_ISA(apply) apply(simd128)
#endif

namespace fftgc {

// simd128 is whatever the compiler has for vectors of 16 bytes: NEON on Arm, and SSE2 on x86.
enum class Isa { none, simd128, avx2, avx512 };

namespace {

constexpr size_t vector_bytes(Isa isa) { return size_t(8) << int(isa); }

// That this processor and its operating system support.
inline Isa best_isa() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) return Isa::avx512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Isa::avx2;
#endif
    return Isa::simd128;
}

constexpr size_t vector_registers([[maybe_unused]] Isa isa) {
#ifdef __x86_64__
    if (isa != Isa::avx512) return 16;
#endif
    return 32;
}

inline bool is_intel() {
#ifdef __x86_64__
    return __builtin_cpu_is("intel");
#else
    return false;
#endif
}

// The bytes of L2 cache that one core can count on.
inline size_t l2_bytes() {
#ifdef _SC_LEVEL2_CACHE_SIZE
    static const long reported = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (reported >= 256 << 10) return reported < 2 << 20 ? reported : 2 << 20;  // a larger one is shared
#endif
    return 1 << 20;
}

// The bytes that one core can go over again and again at little cost. AMD's L3 cache is near enough for that,
// and Intel's is not. All cores may want it at once, so it is shared out.
inline size_t near_bytes() {
#ifdef __x86_64__
    static const long cores = sysconf(_SC_NPROCESSORS_ONLN);
    if (__builtin_cpu_is("amd")) return size_t(cores <= 2 ? 8 : cores <= 4 ? 4 : 2) << 20;
#endif
    return l2_bytes();
}

// One turn of a loop that waits for another thread.
FFTGC_INLINE void relax() {
#if defined(__x86_64__)
    _mm_pause();
#elif defined(__aarch64__)
    asm volatile("isb");  // most cores take "yield" as no instruction at all
#endif
}

// Fetches a cache line for writing. If another core has it, reading it first would take a second exchange.
FFTGC_INLINE void claim(const void* address) {
#ifdef __x86_64__
    asm volatile("prefetchw (%0)" : : "r"(address));  // compilers emit it only under a further flag
#else
    __builtin_prefetch(address, 1, 2);
#endif
}

// How a thread rounds, and whether it flushes subnormal numbers to zero.
#if defined(__x86_64__)
constexpr uint64_t kStandardMode = 0x1F80;
inline uint64_t arithmetic_mode() { return _mm_getcsr() & ~0x3Fu; }
inline void set_arithmetic_mode(uint64_t mode) { _mm_setcsr(unsigned(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kStandardMode = 0;
inline uint64_t arithmetic_mode() {
    uint64_t mode;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
inline void set_arithmetic_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
constexpr uint64_t kStandardMode = FE_TONEAREST;
inline uint64_t arithmetic_mode() { return std::fegetround(); }
inline void set_arithmetic_mode(uint64_t mode) { std::fesetround(int(mode)); }
#endif

// The rest is about the instruction set that this translation unit is compiled for.
#if defined(__AVX512F__) && defined(__AVX512DQ__)
constexpr Isa kIsa = Isa::avx512;
#elif defined(__AVX2__)
constexpr Isa kIsa = Isa::avx2;
#else
constexpr Isa kIsa = Isa::simd128;
#endif
constexpr size_t kVectorBytes = vector_bytes(kIsa), kVectorRegisters = vector_registers(kIsa);
// Whether part of a vector is loaded, or stored, about as fast as all of it.
constexpr bool kMasksLoads = kVectorBytes >= 32, kMasksStores = kVectorBytes == 64;
// A shuffle of two vectors is one quick instruction if it keeps within runs of this size, or moves whole
// ones.
constexpr size_t kShuffleBytes = kVectorBytes == 64 ? 64 : 16;

typedef float Words __attribute__((vector_size(kVectorBytes), may_alias));

#if defined(__has_feature)
#if __has_feature(address_sanitizer)
#define FFTGC_PLAIN_ACCESSES
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || !defined(__x86_64__)  // the sanitizer sees no other kind
#define FFTGC_PLAIN_ACCESSES
#endif

// The first `count` words of a vector. The others are loaded as zeros, and their memory is not touched.
class Mask {
public:
#if defined(FFTGC_PLAIN_ACCESSES) || !defined(__AVX2__)
    FFTGC_INLINE explicit Mask(size_t count) : count_(count) {}
    FFTGC_INLINE Words load(const void* from) const {
        Words words{};
        copy(reinterpret_cast<char*>(&words), static_cast<const char*>(from));
        return words;
    }
    FFTGC_INLINE void store(void* to, Words words) const {
        copy(static_cast<char*>(to), reinterpret_cast<const char*>(&words));
    }

private:
    FFTGC_INLINE void copy(char* to, const char* from) const {
        if (kVectorBytes > 16) return void(__builtin_memcpy(to, from, 4 * count_));
        if (count_ & 4) __builtin_memcpy(to, from, 16);  // constant sizes need no call
        if (count_ & 2) __builtin_memcpy(to, from, 8);
        if (count_ & 1) __builtin_memcpy(to + 4 * (count_ & 2), from + 4 * (count_ & 2), 4);
    }
    size_t count_;
#elif defined(__AVX512F__) && defined(__AVX512DQ__)
    FFTGC_INLINE explicit Mask(size_t count) : bits_(__mmask16((1u << count) - 1)) {}
    FFTGC_INLINE Words load(const void* from) const { return _mm512_maskz_loadu_ps(bits_, from); }
    FFTGC_INLINE void store(void* to, Words words) const { _mm512_mask_storeu_ps(to, bits_, words); }

private:
    __mmask16 bits_;
#else
    FFTGC_INLINE explicit Mask(size_t count)
        : count_(count),
          bits_(
              _mm256_cmpgt_epi32(_mm256_set1_epi32(int(count)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))) {}
    FFTGC_INLINE Words load(const void* from) const {
        return _mm256_maskload_ps(static_cast<const float*>(from), bits_);
    }
    // In pieces, since AMD's processors take a dozen cycles for a masked store.
    FFTGC_INLINE void store(void* to, Words words) const {
        float* next = static_cast<float*>(to);
        if (count_ & 8) return _mm256_storeu_ps(next, words);
        __m128 rest = _mm256_castps256_ps128(words);
        if (count_ & 4) _mm_storeu_ps(next, rest), rest = _mm256_extractf128_ps(words, 1), next += 4;
        if (count_ & 2)
            _mm_storeu_si64(next, _mm_castps_si128(rest)), rest = _mm_movehl_ps(rest, rest), next += 2;
        if (count_ & 1) _mm_store_ss(next, rest);
    }

private:
    size_t count_;
    __m256i bits_;
#endif
};

// A vector from `Count` pieces of at least 16 bytes, which are `stride` bytes apart.
template <size_t Count>
FFTGC_INLINE Words load_pieces(const void* start, size_t stride) {
    const char* const from = static_cast<const char*>(start);
    auto at = [&](size_t i) { return reinterpret_cast<const float*>(from + i * stride); };
#if defined(__AVX512F__) && defined(__AVX512DQ__)
    if constexpr (Count == 2)
        return _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu_ps(at(0))), _mm256_loadu_ps(at(1)), 1);
    if constexpr (Count == 4) {
        __m512 words =
            _mm512_insertf32x4(_mm512_castps128_ps512(_mm_loadu_ps(at(0))), _mm_loadu_ps(at(1)), 1);
        return _mm512_insertf32x4(_mm512_insertf32x4(words, _mm_loadu_ps(at(2)), 2), _mm_loadu_ps(at(3)), 3);
    }
#elif defined(__AVX2__)
    if constexpr (Count == 2) return _mm256_loadu2_m128(at(1), at(0));
#endif
    Words words;
    for (size_t i = 0, size = kVectorBytes / Count; i < Count; ++i)
        __builtin_memcpy(reinterpret_cast<char*>(&words) + i * size, at(i), size);
    return words;
}

template <size_t Count>
FFTGC_INLINE void store_pieces(void* start, size_t stride, Words words) {
    char* const to = static_cast<char*>(start);
    auto at = [&](size_t i) { return reinterpret_cast<float*>(to + i * stride); };
#if defined(__AVX512F__) && defined(__AVX512DQ__)
    if constexpr (Count == 2) {
        _mm256_storeu_ps(at(0), _mm512_extractf32x8_ps(words, 0));
        return _mm256_storeu_ps(at(1), _mm512_extractf32x8_ps(words, 1));
    }
    if constexpr (Count == 4) {  // the mask does nothing, but without it GCC 12 warns about its own header
        _mm_storeu_ps(at(0), _mm512_maskz_extractf32x4_ps(0xFF, words, 0));
        _mm_storeu_ps(at(1), _mm512_maskz_extractf32x4_ps(0xFF, words, 1));
        _mm_storeu_ps(at(2), _mm512_maskz_extractf32x4_ps(0xFF, words, 2));
        return _mm_storeu_ps(at(3), _mm512_maskz_extractf32x4_ps(0xFF, words, 3));
    }
#elif defined(__AVX2__)
    if constexpr (Count == 2) return _mm256_storeu2_m128(at(1), at(0), words);
#endif
    for (size_t i = 0, size = kVectorBytes / Count; i < Count; ++i)
        __builtin_memcpy(at(i), reinterpret_cast<const char*>(&words) + i * size, size);
}

// Stores to an aligned address past the caches, and so without first reading what is there.
FFTGC_INLINE void stream(void* to, Words words) {
#if defined(FFTGC_PLAIN_ACCESSES)
    *static_cast<Words*>(to) = words;
#elif defined(__AVX512F__) && defined(__AVX512DQ__)
    _mm512_stream_ps(static_cast<float*>(to), words);
#elif defined(__AVX2__)
    _mm256_stream_ps(static_cast<float*>(to), words);
#else
    _mm_stream_ps(static_cast<float*>(to), words);
#endif
}

// Makes those stores visible to other threads.
FFTGC_INLINE void finish_streams() {
#ifdef __x86_64__
    _mm_sfence();
#endif
}

}  // namespace
}  // namespace fftgc
