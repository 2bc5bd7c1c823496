// What the stages hand to the SIMD code. Plain data only: the files under simd/ are compiled once for each
// instruction set, and must share no inline function with the rest of the module.
//
// The SIMD code works on tiles. A tile holds `width` lines side by side: each of its elements is a vector of
// real parts and a vector of imaginary parts, one lane a line. Lanes never mix.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fftgc::kernels {

constexpr size_t kLargestUnrolledPrime = 13;
constexpr size_t kLargestRadix = 127;  // Bluestein's algorithm is faster for larger primes
constexpr int kMostLevels = 32;
constexpr size_t kTransposeBlock = 64;

// Butterflies over `radix` elements that lie `stride` apart.
template <class T>
struct Level {
    size_t radix, stride;
    const T* twiddles;  // radix - 1 complex numbers for each of the `stride` butterflies
    const T* roots;     // of unity, for a radix that is not unrolled
};

// A complex transform within a tile. Forward, it leaves bin k at place[k]; backward, it expects it there.
template <class T>
struct Line {
    size_t n;
    size_t padded;  // the length that the levels transform; above n for Bluestein's algorithm
    int count;
    Level<T> levels[kMostLevels];
    const uint32_t* place;
    const T* chirp;   // Bluestein's n factors,
    const T* kernel;  // and the spectrum to convolve with, in the levels' order
};

// Where the lines of an array are, in real numbers. Either they are adjacent columns (`lane` is 0), or each
// lane takes a contiguous row, which holds `depth` interleaved lines (`point` is 0).
struct Layout {
    size_t slab, lane, point;
};

// Everything about a sweep over an array that is known at the commit.
template <class T>
struct Sweep {
    Line<T> line;
    size_t n;  // of the transform: twice line.n for a real one of even length
    bool is_real, is_filter;
    size_t depth;         // tiles that one group of lanes fills
    size_t panel;         // groups of lanes in a task
    size_t pitch;         // elements from one tile to the next
    size_t points_ahead;  // how far along a column is prefetched while it is moved
    bool look_ahead;      // whether the next task is prefetched during this one
    bool stream;          // whether a result that is not the input may bypass the caches
    // For each real number of a row (or of a column), the vector of the tiles that it belongs in.
    const uint32_t *signal_slots, *spectrum_slots;
    const T* fold;  // -i exp(-2 pi i k / n), which separates the halves of a real transform
    // The first step of a long transform multiplies each point by a factor for its slab and group of lanes,
    // and, if there is a `fine` table, by one for its lane.
    const T *coarse, *fine;
};

template <class T>
struct Operands {
    const T* src;
    T* dst;
    Layout in, out;
    size_t slabs, lanes;  // each slab has that many lanes
    bool backward;
    T scale;
    bool twiddle_first = false;   // before the transform, to undo a first step
    const T* upcoming = nullptr;  // contiguous memory to prefetch, as much as the sweep itself covers
    const T* response = nullptr;
    size_t response_slab = 0, response_lane = 0, response_bin = 0, response_depth = 0;  // in real numbers
};

// Turns the transform of a long real row, taken as `half` complex points, into its half spectrum or back.
template <class T>
struct Fold {
    static constexpr size_t kBlock = 256;
    size_t half;
    const T* coarse;  // -i exp(-pi i k / half) for k = 1, 1 + kBlock, ...
    const T* fine;    // exp(-pi i k / half) for k < kBlock
};

enum class Conjugate { neither, src, dst };

// The entry points for one instruction set and precision.
template <class T>
struct Simd {
    size_t width;
    // Runs the tasks from `begin` to `end`.
    void (*sweep)(const Sweep<T>&, const Operands<T>&, size_t begin, size_t end, void* tiles);
    // Folds the pairs of bins (k, half - k) for the blocks of k from `begin` to `end`, bin 0 excepted.
    void (*fold)(const Fold<T>&, const T* src, T* dst, bool backward, size_t begin, size_t end);
    // Exchanges the blocks (i, j) and (j, i) of a complex matrix, transposed, for every j >= i. A block has
    // kTransposeBlock rows, which are `stride` real numbers apart.
    void (*transpose)(T* matrix, size_t side, size_t stride, size_t i);
    // dst[k] = scale * src[k] * by[k]
    void (*multiply)(const T* src, T* dst, size_t count, const T* by, Conjugate conjugate, T scale);
};

extern const Simd<float> avx2_float, avx512_float;
extern const Simd<double> avx2_double, avx512_double;

}  // namespace fftgc::kernels
