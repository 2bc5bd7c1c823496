// Which kernels can run a core, and which of them is expected to be fastest.
#include "kernels.h"

#include "factor.h"
#include "sweeper.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kShortestSplit = 64;  // below this length even a single line goes through a tile
// One sweep with a tile in the L3 cache is faster than two sweeps over memory.
constexpr size_t kLargestColumnTile = 6 * MiB;

struct Kernel {
    const char* name;  // fftgc_native/rules.py has a solver for each
    StagePtr (*make)(const Core&, Isa);
};

// One slab at a time, by one of the kernels for long lines.
template <StagePtr (*Make)(const Core&, Isa)>
StagePtr make_long(const Core& core, Isa isa) {
    return make_repeated(core, [=](const Core& slab) { return Make(slab, isa); });
}

StagePtr make_transposed(const Core& core, Isa isa) {
    return make_tiled(core, [=](const Core& rows) { return make_kernel(rows, isa); });
}

constexpr Kernel kOneSweep{"fftgc kernel, one sweep", make_direct};
constexpr Kernel kTwoSweeps{"fftgc kernel, two sweeps", make_long<make_two_step>};
constexpr Kernel kSquares{"fftgc kernel, two sweeps in place", make_long<make_square_steps>};
constexpr Kernel kThreeSweeps{"fftgc kernel, three sweeps", make_long<make_long_filter>};
constexpr Kernel kEvenRow{"fftgc kernel, long even row", make_long<make_real_row>};
constexpr Kernel kOddRow{"fftgc kernel, long odd row", make_long<make_real_row>};
constexpr Kernel kChirp{"fftgc kernel, chirp", make_long<make_bluestein>};
constexpr Kernel kTransposed{"fftgc kernel, transposed tiles", make_transposed};

// The kernels that split a long row, the expected fastest first.
std::vector<Kernel> for_long_rows(const Core& core, Isa isa) {
    const size_t n = core.points();
    if (core.op == Op::real) return {n % 2 ? kOddRow : kEvenRow};
    if (core.op == Op::real_filter) return {kTransposed};
    const bool splits = first_step(n, width(core, isa)) != 0;
    if (core.op == Op::filter) return {splits ? kThreeSweeps : kTransposed};
    if (!splits) return {n <= kLargestRadix ? kOneSweep : kChirp};
    if (core.in_place && n * core.item() > kSpareBytes && square_side(n)) return {kSquares, kTwoSweeps};
    return {kTwoSweeps};
}

std::vector<Kernel> for_long_columns(const Core& core, Isa isa) {
    const size_t n = core.points();
    const bool wide = 2 * core.inner >= width(core, isa);
    const bool bounded = !core.in_place || n * 2 * vector_bytes(isa) <= 64 * MiB;
    if (wide && bounded && core.op == Op::complex && first_step(n, 1)) return {kTwoSweeps, kTransposed};
    return {kTransposed};
}

// Whether the lines fill the vectors' lanes, and their tiles stay in a cache.
bool suits_one_sweep(const Core& core, Isa isa, size_t tile) {
    const size_t lanes = width(core, isa);
    if (core.inner == 1) {
        // Complex rows that come from memory gain from the one sweep longest.
        const size_t largest = !core.is_real() && core.bytes() >= 8 * MiB ? 1 * MiB : 512 * KiB;
        return 2 * core.outer + (core.points() <= 1024) > lanes && tile <= largest;
    }
    if (2 * core.inner >= lanes) return tile <= kLargestColumnTile;
    return 2 * core.outer > lanes && tile * core.inner <= kInterleavedBytes;
}

std::vector<Kernel> ranked(const Core& core, Isa isa) {
    if (core.points() < kShortestSplit) return {kOneSweep};
    std::vector<Kernel> found = core.inner == 1 ? for_long_rows(core, isa) : for_long_columns(core, isa);
    const size_t tile = tile_bytes(core.points(), core.is_real(), isa);
    if (found[0].make != make_direct && tile <= kLargestColumnTile)
        found.insert(suits_one_sweep(core, isa, tile) ? found.begin() : found.end(), kOneSweep);
    return found;
}

}  // namespace

Isa best_isa() {
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")) return Isa::avx512;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? Isa::avx2 : Isa::none;
}

std::vector<std::string> kernels_for(const Core& core, Isa isa) {
    std::vector<std::string> names;
    for (const Kernel& kernel : ranked(core, isa)) names.push_back(kernel.name);
    return names;
}

StagePtr make_kernel(const Core& core, Isa isa, const std::string& name) {
    for (const Kernel& kernel : ranked(core, isa))
        if (name == kernel.name) return kernel.make(core, isa);
    return nullptr;
}

StagePtr make_kernel(const Core& core, Isa isa) { return ranked(core, isa)[0].make(core, isa); }

}  // namespace fftgc::kernels
