// Which kernels can run a core, and which of them is expected to be fastest.
#include "kernels.h"

#include "factor.h"
#include "sweeper.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kShortestSplit = 64;  // below this length even a single line goes through a tile
// One sweep with a tile in the L3 cache is faster than two sweeps over memory.
constexpr size_t kLargestColumnTile = 6 * MiB;
constexpr size_t kLongestRader = size_t(1) << 22;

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
constexpr Kernel kWholeRows{"fftgc kernel, row by row", make_whole_rows};
constexpr Kernel kInCache{"fftgc kernel, all axes in cache", make_in_cache};
constexpr Kernel kTwoSweeps{"fftgc kernel, two sweeps", make_long<make_two_step>};
constexpr Kernel kSquares{"fftgc kernel, two sweeps in place", make_long<make_square_steps>};
constexpr Kernel kThreeSweeps{"fftgc kernel, three sweeps", make_long<make_long_filter>};
constexpr Kernel kEvenRow{"fftgc kernel, long even row", make_long<make_real_row>};
constexpr Kernel kOddRow{"fftgc kernel, long odd row", make_long<make_real_row>};
constexpr Kernel kChirp{"fftgc kernel, chirp", make_long<make_bluestein>};
constexpr Kernel kRader{"fftgc kernel, Rader", make_long<make_rader>};
constexpr Kernel kTransposed{"fftgc kernel, transposed tiles", make_transposed};

using Kernels = std::vector<Kernel>;

// Two sweeps, or one of the convolutions.
Kernels for_long_complex_rows(const Core& core, Isa isa) {
    const size_t n = core.points(), lanes = width(core, isa);
    const Split split = best_split(n, lanes);
    if (core.in_place && n * core.item() > kSpareBytes && square_side(n) && split.first)
        return {kSquares, kTwoSweeps};
    if (split.first && tile_length(n) == n) return {kTwoSweeps};
    const size_t padded = chirp_length(core, isa);
    const double chirp = (2 * levels_cost(padded) + 5.5) * padded / n;
    if (split.first) return split.cost < chirp ? Kernels{kTwoSweeps, kChirp} : Kernels{kChirp, kTwoSweeps};
    if (n <= kLargestLoopedPrime) return {kOneSweep};
    if (n > kLongestRader || !is_prime(n) || !best_split(n - 1, lanes).first) return {kChirp};
    const double permutations = lanes * (n * core.item() > l2_bytes() ? 1.5 : 0.6);
    const double rader = 2 * best_split(n - 1, lanes).cost + permutations;
    return rader < chirp ? Kernels{kRader, kChirp} : Kernels{kChirp, kRader};
}

bool has_dense_response(const Core& core) { return !core.is_filter() || core.response[1] == 1; }

// The kernels that split a long row, the expected fastest first.
Kernels for_long_rows(const Core& core, Isa isa) {
    const size_t n = core.points();
    if (core.op == Op::real) return {n % 2 ? kOddRow : kEvenRow};
    if (core.op == Op::real_filter) return {n % 2 || !has_dense_response(core) ? kTransposed : kEvenRow};
    if (core.op == Op::complex) return for_long_complex_rows(core, isa);
    const bool splits =
        for_long_complex_rows(core, isa)[0].make != kChirp.make && best_split(n, width(core, isa)).first;
    return {splits ? kThreeSweeps : kTransposed};
}

Kernels for_long_columns(const Core& core, Isa isa) {
    const size_t n = core.points();
    const bool wide = 2 * core.inner >= width(core, isa);
    const bool bounded = !core.in_place || n * 2 * vector_bytes(isa) <= 64 * MiB;
    if (wide && bounded && core.op == Op::complex && best_split(n, 1).first) return {kTwoSweeps, kTransposed};
    return {kTransposed};
}

// Whether the lines fill the vectors' lanes, and their tile stays in a cache.
bool suits_one_sweep(const Core& core, Isa isa, size_t tile) {
    const size_t lanes = width(core, isa);
    if (core.inner == 1) {
        // The other kernels are slower on odd real rows and on large prime factors.
        const size_t n = core.points();
        const size_t largest = (core.is_real() && n % 2) || tile_length(n) != n ? 1100 * KiB : 512 * KiB;
        return 2 * core.outer + (core.points() <= 1024) > lanes && tile <= largest;
    }
    if (2 * core.inner >= lanes) return tile <= kLargestColumnTile;
    return 2 * core.outer > lanes && tile * core.inner <= kInterleavedBytes;
}

// The elements of a row's tile; 0 if the row cannot be taken so.
size_t elements_of_whole_row(const Core& core, Isa isa) {
    const size_t lanes = width(core, isa), unit = core.is_real() ? 2 * lanes : lanes, n = core.points();
    const bool fits = n >= unit * lanes && tile_length(n / unit) * 2 * vector_bytes(isa) <= 2 * MiB;
    return core.inner == 1 && n % unit == 0 && fits && has_dense_response(core) ? n / unit : 0;
}

bool suits_whole_rows(const Core& core, Isa isa, size_t elements, bool could_sweep) {
    const size_t bytes = tile_length(elements) * 2 * vector_bytes(isa), lanes = width(core, isa);
    if (bytes > l2_bytes()) return false;
    if (size_t(threads_worth_waking(core.threads, core.bytes())) > 3 * core.outer) return false;
    // A sweep is as fast while its tile fits the L1 cache, and has no half-empty last square.
    return !could_sweep || (bytes * lanes > 24 * KiB && 5 * elements >= 3 * round_up(elements, lanes));
}

Kernels for_one_length(const Core& core, Isa isa) {
    const size_t tile = tile_bytes(core, isa);
    const bool sweeps = suits_one_sweep(core, isa, tile);
    if (core.is_cosine()) return tile <= kLargestColumnTile ? Kernels{kOneSweep} : Kernels{};
    Kernels found{kOneSweep};
    if (core.points() >= kShortestSplit)
        found = core.inner == 1 ? for_long_rows(core, isa) : for_long_columns(core, isa);
    if (found[0].make != make_direct && tile <= kLargestColumnTile)
        found.insert(sweeps ? found.begin() : found.end(), kOneSweep);
    if (const size_t elements = elements_of_whole_row(core, isa))
        found.insert(suits_whole_rows(core, isa, elements, sweeps) ? found.begin() : found.end(), kWholeRows);
    return found;
}

Kernels for_several_lengths(const Core& core, Isa isa) {
    Kernels found;
    if (core.is_filter()) return found;
    const std::vector<Core> parts = parts_of(core, isa);
    auto has_kernel = [&](Core part) {
        return part.lengths.size() > 1 || !for_one_length(part, isa).empty();
    };
    // Its parts are made for work in place, and up to kSpareBytes such kernels can also write elsewhere.
    const bool is_cached = core.spectrum_bytes() <= std::min(l2_bytes() * 5 / 8, kSpareBytes);
    if (parts.size() > 1 && is_cached && std::all_of(parts.begin(), parts.end(), has_kernel))
        found.push_back(kInCache);
    if (core.op == Op::complex && tile_bytes(core, isa) <= std::max(l2_bytes() / 8, 160 * KiB))
        found.push_back(kOneSweep);
    return found;
}

Kernels ranked(const Core& core, Isa isa) {
    return core.lengths.size() == 1 ? for_one_length(core, isa) : for_several_lengths(core, isa);
}

// Whether a core that the planner could take apart keeps the lanes and the threads busy as it is.
bool is_worth_keeping(const Core& core, Isa isa, const Kernel& best) {
    const size_t lines = std::max(core.outer, core.inner);
    if (core.lengths.size() == 1)
        return !core.is_cosine() || 4 * lines > width(core, isa) || core.points() < 256;
    if (best.make == make_direct) return 2 * lines > width(core, isa) || core.points() <= 64;
    return 4 * core.outer >= 3 * round_up(core.outer, threads_worth_waking(core.threads, core.bytes()));
}

}  // namespace

std::vector<std::pair<std::string, double>> kernels_for(const Core& core, Isa isa) {
    constexpr double kFurtherAxis = 0.4, kRunnerUp = 2.5;
    std::vector<std::pair<std::string, double>> offers;
    const size_t rank = core.lengths.size();
    for (const Kernel& kernel : ranked(core, isa)) {
        const bool is_best = offers.empty() && is_worth_keeping(core, isa, kernel);
        offers.emplace_back(
            kernel.name, is_best ? 1 + kFurtherAxis * (rank - 1) : kRunnerUp * rank + 0.01 * offers.size());
    }
    return offers;
}

StagePtr make_kernel(const Core& core, Isa isa, const std::string& name) {
    for (const Kernel& kernel : ranked(core, isa))
        if (name == kernel.name) return kernel.make(core, isa);
    return nullptr;
}

StagePtr make_kernel(const Core& core, Isa isa) { return ranked(core, isa).at(0).make(core, isa); }

}  // namespace fftgc::kernels
