#include "sweeper.h"

#include <unistd.h>

#include <numeric>

#include "../executor/pool.h"
#include "factor.h"

namespace fftgc::kernels {
namespace {

// Array sizes up to which data stays in the L2 cache, and from which it mostly comes from memory.
constexpr size_t kInL2 = 512 * KiB, kInMemory = 8 * MiB;

size_t complex_length(size_t n, bool is_real) { return is_real && n % 2 == 0 ? n / 2 : n; }

bool is_looped(size_t radix) { return radix % 2 && radix > kLargestUnrolledPrime; }

// Groups of lanes in a task. Short rows need several to outweigh a task's overhead. Columns that come from
// memory need several so that each visit to a row of the array moves a run of cache lines.
size_t panel_size(const Batch& batch, size_t group_bytes, size_t vector_bytes) {
    const size_t small = 8 * KiB / group_bytes;
    if (!batch.has_columns || batch.bytes <= kInL2) return small;
    // A run of 1 KiB if the panel fits half the L2 cache, and of half that if it fits at all. Runs of less
    // than 256 bytes cost more than a panel in the L3 cache does.
    auto groups = [&](size_t run, size_t room) {
        return std::min(run / (2 * vector_bytes), room / group_bytes);
    };
    const size_t near = std::max(small, groups(1 * KiB, 540 * KiB));
    if (batch.bytes < kInMemory) return near;
    return std::max({near, groups(512, 1080 * KiB), groups(256, 2160 * KiB)});
}

// In a small L2 cache, the next task's columns would only push out the tiles.
bool has_room_to_look_ahead(size_t group_bytes, size_t panel) {
    static const long l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
    return group_bytes < 540 * KiB && (l2 <= 0 || size_t(l2) >= 1 * MiB || panel * group_bytes < size_t(l2));
}

}  // namespace

size_t tile_bytes(size_t n, bool is_real, Isa isa) {
    return tile_length(complex_length(n, is_real)) * 2 * vector_bytes(isa);
}

template <class T>
Sweeper<T>::Sweeper(const Batch& batch, Isa isa) : isa_(isa), simd_(simd<T>(isa)), deal_(batch.deal) {
    Line<T>& line = sweep_.line;
    sweep_.n = batch.n;
    sweep_.is_real = batch.op == Op::real || batch.op == Op::real_filter;
    sweep_.is_filter = batch.op == Op::filter || batch.op == Op::real_filter;
    sweep_.depth = batch.depth;
    line.n = complex_length(batch.n, sweep_.is_real);
    line.padded = tile_length(line.n);
    // One more element holds the Nyquist bin, and keeps long tiles out of each other's cache sets.
    sweep_.pitch = line.padded + (sweep_.is_real || line.padded >= 32);

    const size_t group_bytes = batch.depth * sweep_.pitch * 2 * vector_bytes(isa);
    const size_t groups = ceil_div(batch.lanes, simd_.width);
    const size_t share = batch.threads > 1 ? batch.slabs * groups / (4 * batch.threads) : groups;
    sweep_.panel = even_part(groups, std::min(share, panel_size(batch, group_bytes, vector_bytes(isa))));
    threads_ = int(std::min<size_t>(batch.threads, tasks(batch.slabs, batch.lanes)));
    needs.scratch = threads_ * sweep_.panel * group_bytes;
    sweep_.points_ahead = batch.bytes > kInL2 ? 8 : 0;
    sweep_.look_ahead = batch.has_columns
                            ? batch.bytes >= kInMemory && has_room_to_look_ahead(group_bytes, sweep_.panel)
                            : batch.bytes > kInL2;
    sweep_.stream = batch.bytes >= 2 * kInMemory;

    size_t stride = line.padded, twiddles = 0;
    for (size_t radix : radices(line.padded)) {
        stride /= radix;
        line.levels[line.count++] = {radix, stride, nullptr, nullptr};
        twiddles += (radix - 1) * stride + (is_looped(radix) ? radix : 0);
    }
    twiddles_.plan(2 * twiddles, needs);
    place_.plan(line.padded, needs);
    if (line.padded != line.n) {
        chirp_.plan(2 * line.n, needs);
        kernel_.plan(2 * line.padded, needs);
        needs.passing = 2 * line.padded * sizeof(T) + chirp_spectrum_bytes(line.padded, 2 * sizeof(T));
    }
    if (line.n != batch.n) fold_.plan(2 * (line.n / 2 + 1), needs);
    signal_slots_.plan(batch.depth * batch.n * (sweep_.is_real ? 1 : 2), needs);
    spectrum_slots_.plan(batch.depth * 2 * (sweep_.is_real ? batch.n / 2 + 1 : batch.n), needs);
}

template <class T>
void Sweeper<T>::commit(const T* coarse, const T* fine) {
    sweep_.coarse = coarse;
    sweep_.fine = fine;
    commit_levels();
    if (sweep_.line.padded != sweep_.line.n) commit_bluestein();
    commit_slots();
    if (T* fold = fold_.allocate()) {
        const Roots<T> roots(4 * sweep_.n);
        for (size_t k = 0; 2 * k <= sweep_.line.n; ++k) roots.write(4 * k + sweep_.n, fold + 2 * k);
        sweep_.fold = fold;
    }
}

template <class T>
void Sweeper<T>::commit_levels() {
    Line<T>& line = sweep_.line;
    const Roots<T> roots(line.padded);
    T* next = twiddles_.allocate();
    uint32_t* place = place_.allocate();
    line.place = place;
    place[0] = 0;
    size_t blocks = 1;  // that the level works on, and bins whose place is known
    for (int index = 0; index < line.count; blocks *= line.levels[index++].radix) {
        Level<T>& level = line.levels[index];
        level.twiddles = next;
        for (size_t j = 0; j < level.stride; ++j)
            for (size_t i = 1; i < level.radix; ++i, next += 2) roots.write(i * j * blocks, next);
        level.roots = next;
        for (size_t i = 0; is_looped(level.radix) && i < level.radix; ++i, next += 2)
            roots.write(i * level.stride * blocks, next);
        for (size_t i = 1; i < level.radix; ++i)
            for (size_t k = 0; k < blocks; ++k) place[i * blocks + k] = uint32_t(place[k] + i * level.stride);
    }
}

template <class T>
void Sweeper<T>::commit_bluestein() {
    Line<T>& line = sweep_.line;
    write_chirp(line.n, chirp_.allocate());
    std::vector<T> spectrum(2 * line.padded);
    write_chirp_spectrum(line.n, line.padded, isa_, spectrum.data());
    T* kernel = kernel_.allocate();
    for (size_t k = 0; k < line.padded; ++k) std::copy_n(&spectrum[2 * k], 2, kernel + 2 * line.place[k]);
    line.chirp = chirp_.data();
    line.kernel = kernel;
    std::iota(place_.data(), place_.data() + line.n, 0);  // the convolution leaves the bins in order
}

template <class T>
void Sweeper<T>::commit_slots() {
    const Line<T>& line = sweep_.line;
    // `vector` is where a point's first real number goes in the first tile.
    auto add = [&](uint32_t*& next, size_t vector, size_t reals) {
        for (size_t tile = 0; tile < sweep_.depth; ++tile)
            for (size_t part = 0; part < reals; ++part)
                *next++ = uint32_t(2 * tile * sweep_.pitch + vector + part);
    };
    uint32_t *signal = signal_slots_.allocate(), *spectrum = spectrum_slots_.allocate();
    sweep_.signal_slots = signal;
    sweep_.spectrum_slots = spectrum;
    const bool packed = line.n != sweep_.n;  // even points are real parts, and odd ones imaginary parts
    for (size_t j = 0; j < sweep_.n; ++j) add(signal, packed ? j : 2 * j, sweep_.is_real ? 1 : 2);
    const size_t bins = sweep_.is_real ? sweep_.n / 2 + 1 : sweep_.n;
    for (size_t run = 0; run < deal_; ++run)
        for (size_t k = run; k < bins; k += deal_)
            add(spectrum, 2 * (k < line.n ? line.place[k] : line.padded), 2);
}

template <class T>
void Sweeper<T>::run(const Operands<T>& operands, char* scratch) const {
    parallel(threads_, tasks(operands.slabs, operands.lanes), [&](size_t begin, size_t end, int slot) {
        simd_.sweep(sweep_, operands, begin, end, scratch + slot * (needs.scratch / threads_));
    });
}

template class Sweeper<float>;
template class Sweeper<double>;

}  // namespace fftgc::kernels
