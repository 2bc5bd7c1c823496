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
    const double beyond_l2 = padded * core.item() > l2_bytes() ? 1.6 : 1;
    const double chirp = (2 * levels_cost(padded) + 5.5) * beyond_l2 * padded / n;
    // With a large prime factor, the split may leave too few groups of lanes for threads that share the line.
    const double busy = core.gains_by_sharing() ? core.busy(ceil_div(split.first, lanes)) : 1;
    if (split.first)
        return split.cost < chirp * std::min(1.0, 2 * busy) ? Kernels{kTwoSweeps, kChirp}
                                                            : Kernels{kChirp, kTwoSweeps};
    if (n <= kLargestLoopedPrime) return {kOneSweep};
    if (n > kLongestRader || !is_prime(n) || !best_split(n - 1, lanes).first) return {kChirp};
    const double permutations = lanes * (n * core.item() > l2_bytes() ? 1.5 : 0.6);
    const double rader = 2 * best_split(n - 1, lanes).cost + permutations;
    return rader * beyond_l2 < chirp ? Kernels{kRader, kChirp} : Kernels{kChirp, kRader};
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

// Whether the lanes that a few columns leave idle cost more than turning the columns into rows.
bool gains_by_transposing(const Core& core, Isa isa) {
    // In the units of factor.h. The copies move one number at a time, so they cost more beside wide vectors.
    constexpr double kCopiesPerLane = 0.4, kLeadOfSmallTile = 3;
    constexpr size_t kSmallTile = 128 * KiB, kAllTiles = 2 * kLargestColumnTile;
    const size_t n = core.points(), lanes = width(core, isa), tile = tile_bytes(core, isa);
    const size_t lines = core.outer * core.inner;
    if (core.inner == 1 || core.is_filter() || takes_slabs_as_rows(core, isa)) return false;
    if (tile > kLargestColumnTile || tile * core.threads_for(lines) > kAllTiles) return false;
    // The rows would leave lanes idle too if they are few, or have a large prime factor.
    if (lines < 2 * lanes && n % lanes) return false;
    if (!core.is_smooth() && 3 * core.inner > 2 * round_up(core.inner, lanes)) return false;
    const double sweep = levels_cost(n) + 2 * kTransferCost;
    // With AVX-512, a sweep within the L2 cache is so fast that doubles cost as many units to copy as floats.
    const size_t moved = isa == Isa::avx512 && tile <= l2_bytes() ? vector_bytes(isa) / sizeof(float) : lanes;
    const double copies = kCopiesPerLane * moved + (tile < kSmallTile ? kLeadOfSmallTile : 0);
    return sweep + copies < sweep * round_up(core.inner, lanes) / core.inner;
}

Kernels for_long_columns(const Core& core, Isa isa) {
    const size_t n = core.points();
    const bool wide = 2 * core.inner >= width(core, isa);
    const bool bounded = !core.in_place || n * 2 * vector_bytes(isa) <= 64 * MiB;
    if (!bounded || core.op != Op::complex) return {kTransposed};
    if (moves_in_blocks(core, isa)) return {kTwoSweeps, kTransposed};
    if (!wide || !best_split(n, 1).first) return {kTransposed};
    return gains_by_transposing(core, isa) ? Kernels{kTransposed, kTwoSweeps}
                                           : Kernels{kTwoSweeps, kTransposed};
}

// The units that the threads of one sweep share out.
size_t groups_of_lanes(const Core& core, Isa isa) {
    const size_t lanes = width(core, isa);
    return 2 * core.inner < lanes || takes_slabs_as_rows(core, isa)
               ? ceil_div(core.outer, lanes)
               : core.outer * ceil_div(core.inner, lanes);
}

double rows_at_work(const Core& core, Isa isa) { return share_at_work(core, isa, 1, core.outer); }

// Whether one sweep would leave threads idle, and have the others write to the same cache lines at every
// point. Two sweeps avoid both. So do transposed tiles, which take the awkward lengths, but they cost more.
bool is_cramped(const Core& core, Isa isa) {
    if (core.op != Op::complex || core.outer > 1 || core.inner * core.item() % kCacheLine == 0) return false;
    const size_t groups = groups_of_lanes(core, isa);
    if (tile_length(core.points()) != core.points()) return groups < 0.5 * core.threads_for(core.points());
    // One group too many for the threads is as bad, as the 257 bins of rows of 512 are for sixteen threads.
    return groups < 0.75 * core.threads_for(core.points()) || core.busy(groups) < 0.55;
}

// Whether the lines fill the vectors' lanes and occupy the threads, and their tile stays in a cache.
bool suits_one_sweep(const Core& core, Isa isa, size_t tile) {
    const size_t lanes = width(core, isa);
    // The other kernels occupy more threads, but do more work. That matters less if this tile is large.
    const size_t large = (core.op == Op::complex ? 384 : 768) * KiB;
    const bool is_large = tile * (takes_slabs_as_rows(core, isa) ? core.inner : 1) > large;
    if (core.busy(groups_of_lanes(core, isa)) < (is_large ? 0.51 : 0.3) || is_cramped(core, isa))
        return false;
    if (core.inner == 1) {
        // The other kernels are slower on odd real rows and on large prime factors.
        const size_t n = core.points();
        const size_t largest = (core.is_real() && n % 2) || tile_length(n) != n ? 1100 * KiB : 512 * KiB;
        return 2 * core.outer + (core.points() <= 1024) > lanes && tile <= largest;
    }
    if (2 * core.inner >= lanes) return tile <= kLargestColumnTile && !gains_by_transposing(core, isa);
    // Transposed tiles are faster once this one is large. With easy rows they gain sooner, unless the tile
    // has every lane at work in a near cache.
    const bool is_sooner = core.has_easy_length() && (is_l3_far() || rows_at_work(core, isa) < kWellFilled);
    const size_t largest = is_sooner ? 768 * KiB : std::min(kInterleavedBytes, near_bytes());
    return 2 * core.outer > lanes && tile * core.inner <= largest;
}

// Whether rows that keep all lanes and threads busy are worth a larger tile than suits_one_sweep allows. The
// slower the kernels that would split them, the larger it may be.
bool is_worth_large_tile(const Core& core, Isa isa, size_t tile) {
    const size_t n = core.points(), near = near_bytes();
    if (core.inner > 1 || core.is_filter() || rows_at_work(core, isa) < kWellFilled) return false;
    return tile <= (core.is_real() && n % 2 ? near * 3 / 2 : core.is_smooth() ? near / 8 : near / 2);
}

// Whether two sweeps over columns are faster than one, because its tile crowds the L2 cache. If the columns
// do not fill whole cache lines, it also pushes out those that the next task shares. In place, two sweeps
// would need scratch.
bool is_crowding(const Core& core, Isa isa, size_t tile) {
    if (core.inner == 1 || core.in_place || !is_l3_far() || !core.is_smooth()) return false;
    if (core.inner * core.item() % kCacheLine == 0) return tile > l2_bytes();
    return tile >= l2_bytes() / (core.inner >= 4 * width(core, isa) ? 8 : 3);
}

// Whether two sweeps over a few columns are faster than one, which has to transpose them or leave lanes idle.
bool gains_by_blocks(const Core& core, Isa isa) {
    if (isa != Isa::avx512) return false;  // narrower vectors are cheap to transpose
    return core.points() * core.inner >= 1024 && core.is_smooth() && moves_in_blocks(core, isa);
}

// Whether short real rows are faster one by one than in a sweep, which folds them without shuffles. Narrow
// vectors favour the sweep, as they are cheap to transpose. A separate fold needs a row that fills a vector.
bool folds_quickly(const Core& core, Isa isa) {
    const size_t n = core.row_points();
    if (is_one_step(core, isa) && (isa != Isa::simd128 || n <= 8)) return true;
    return isa == Isa::avx512 && !core.is_filter() ? n > width(core, isa) : n * core.item() >= 256;
}

enum class Fit { none, poor, best };

// How well the rows are taken one by one, compared with one sweep if that suits them, and otherwise with two.
Fit fit_of_whole_rows(const Core& core, Isa isa, bool could_sweep) {
    const size_t lanes = width(core, isa), element = 2 * vector_bytes(isa);
    const size_t n = core.row_points();
    if (core.inner > 1 || (core.is_real() && core.points() % 2) || !has_dense_response(core))
        return Fit::none;
    if (is_short_row(n, core, isa)) {
        // A sweep moves the rows into the lanes once for both transforms of a filter.
        if (core.op == Op::filter && is_odd_row(n, lanes, vector_bytes(isa))) return Fit::poor;
        if (!core.is_real() || folds_quickly(core, isa)) return Fit::best;
        return is_one_step(core, isa) ? Fit::poor : Fit::none;
    }

    const Split row = row_split(core, isa);
    const size_t tile = row.first ? tile_length(row.first) * element : 0;
    // A real filter's other way has five sweeps, which are no faster than a tile in a far cache.
    const size_t spare = core.op == Op::real_filter ? kSpareBytes / core.threads_for(core.outer) : 0;
    const size_t near = std::max(near_bytes(), spare);
    if (!tile || tile > std::max(near, 2 * MiB)) return Fit::none;
    if (tile > near || core.gains_by_sharing(tile < near / 2 ? kTwoSweepsSlowdown : 1)) return Fit::poor;
    // Whole rows are read in order, which counts for more if they come from beyond the L2 cache.
    const double lead = core.bytes() > core.threads_for(core.outer) * l2_bytes() ? 1.3 : 1.15;
    if (!could_sweep) return row.cost < lead * best_split(n, lanes).cost ? Fit::best : Fit::poor;
    const double beyond_l1 = n * element > 24 * KiB ? 1.2 : 1;
    const double sweep = (levels_cost(n) + 2 * kTransferCost) * beyond_l1 / rows_at_work(core, isa);
    return row.cost / core.busy(core.outer) < sweep ? Fit::best : Fit::poor;
}

Kernels for_one_length(const Core& core, Isa isa) {
    const size_t tile = tile_bytes(core, isa);
    if (core.is_cosine()) return tile <= kLargestColumnTile ? Kernels{kOneSweep} : Kernels{};
    const bool sweeps = suits_one_sweep(core, isa, tile);
    Kernels found{kOneSweep};
    if (core.points() >= kShortestSplit)
        found = core.inner == 1 ? for_long_rows(core, isa) : for_long_columns(core, isa);
    const bool yields =
        found[0].make == kTwoSweeps.make && (is_crowding(core, isa, tile) || gains_by_blocks(core, isa));
    const bool leads =
        suits_short_columns(core, isa) || (sweeps ? !yields : is_worth_large_tile(core, isa, tile));
    if (found[0].make != make_direct && tile <= kLargestColumnTile)
        found.insert(leads ? found.begin() : found.end(), kOneSweep);
    if (const Fit fit = fit_of_whole_rows(core, isa, sweeps); fit != Fit::none)
        found.insert(fit == Fit::best ? found.begin() : found.end(), kWholeRows);
    return found;
}

// Whether many small slabs are faster with one in each lane, since their own rows would leave lanes idle.
bool has_awkward_rows(const Core& core, Isa isa) {
    const size_t n = core.lengths.back(), lanes = width(core, isa);
    if (core.inner > 1 || core.outer < 4 * lanes * core.threads_for(core.outer)) return false;
    if (isa != Isa::avx512) return n % 16;
    // A partial vector costs little at the end of a longer row, if that row is transformed in registers.
    return n % (is_short_row(n, core, isa) && n * core.item() >= 256 ? 2 : 4);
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
        found.insert(has_awkward_rows(core, isa) ? found.begin() : found.end(), kOneSweep);
    return found;
}

Kernels ranked(const Core& core, Isa isa) {
    return core.lengths.size() == 1 ? for_one_length(core, isa) : for_several_lengths(core, isa);
}

bool takes_placements(const Kernel& kernel, const Core& core, Isa isa) {
    if (!core.src && !core.dst) return true;
    if (kernel.make == make_whole_rows) return whole_rows_take_placements(core, isa);
    return kernel.make == make_direct && direct_takes_placements(core, isa);
}

// Whether a core that the planner could take apart keeps the lanes and the threads busy as it is.
bool is_worth_keeping(const Core& core, Isa isa, const Kernel& best) {
    const size_t lines = std::max(core.outer, core.inner);
    if (core.lengths.size() == 1)
        return !core.is_cosine() || 4 * lines > width(core, isa) || core.points() < 256;
    if (best.make == make_direct) return 2 * lines > width(core, isa) || core.points() <= 64;
    return !core.gains_by_sharing();
}

}  // namespace

std::array<Array, 2> arrays_of(const Core& core) {
    auto array = [&](const std::optional<Placement>& placed, bool is_spectrum) {
        const size_t reals = core.reals(is_spectrum);
        const size_t points = placed ? placed->points() : is_spectrum ? core.bins() : core.points();
        const size_t all = points * core.inner * reals;
        return placed ? Array{placed->slab_stride * reals, placed->point_stride * reals, all}
                      : Array{all, core.inner * reals, all};
    };
    return {array(core.backward ? core.dst : core.src, false),
            array(core.backward ? core.src : core.dst, !core.is_filter())};
}

std::vector<std::pair<std::string, double>> kernels_for(const Core& core, Isa isa) {
    constexpr double kFurtherAxis = 0.4, kRunnerUp = 2.5;
    std::vector<std::pair<std::string, double>> offers;
    const size_t rank = core.lengths.size();
    const Kernels kernels = ranked(core, isa);
    for (size_t place = 0; place < kernels.size(); ++place) {
        const Kernel& kernel = kernels[place];
        const bool is_best = place == 0 && is_worth_keeping(core, isa, kernel);
        const double trips = is_best ? 1 + kFurtherAxis * (rank - 1) : kRunnerUp * rank + 0.01 * place;
        if (takes_placements(kernel, core, isa)) offers.emplace_back(kernel.name, trips);
    }
    return offers;
}

StagePtr make_kernel(const Core& core, Isa isa, const std::string& name) {
    for (const Kernel& kernel : ranked(core, isa))
        if (name == kernel.name && takes_placements(kernel, core, isa)) return kernel.make(core, isa);
    return nullptr;
}

StagePtr make_kernel(const Core& core, Isa isa) { return ranked(core, isa).at(0).make(core, isa); }

}  // namespace fftgc::kernels
