// A stage runs one core. The fields of Core are described in fftgc/contract/schedules.py.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "../processor.h"
#include "integers.h"
#include "upcoming.h"

namespace fftgc {

constexpr size_t KiB = 1024, MiB = 1024 * KiB;
constexpr size_t kCacheLine = 64;

constexpr size_t whole_lines(size_t bytes) { return round_up(bytes, kCacheLine); }

// Starting and joining a thread costs some microseconds, so each must get this much data. The first helper
// costs the most, since the caller may have to wake it.
constexpr size_t kThreadShare = 32 * KiB, kLeastShared = 128 * KiB;

constexpr int threads_worth_waking(int threads, size_t bytes) {
    return bytes < kLeastShared ? 1 : int(std::clamp<size_t>(threads, 1, bytes / kThreadShare));
}

// Scratch for several threads, each with a gap after its part. The processor prefetches beyond the end of a
// tile, and would keep taking the start of the next thread's tile away from that thread.
constexpr size_t scratch_of_threads(int threads, size_t each) {
    constexpr size_t kGap = 8 * KiB;
    return threads * (whole_lines(each) + (threads > 1 && each ? kGap : 0));
}

// One thread's part of `bytes` of such scratch.
constexpr char* own_scratch(char* scratch, size_t bytes, int threads, int slot) {
    return slot ? scratch + slot * (bytes / threads) : scratch;
}

// Part `index` of `count` about equal parts of what is upcoming, kept in `room`. Null gives null.
inline const Upcoming* part_of(const Upcoming* whole, size_t index, size_t count, Upcoming& room) {
    if (!whole) return nullptr;
    room.count = 0;
    for (size_t k = 0; k < whole->count; ++k) {
        Region part = whole->regions[k];
        size_t& extent = part.runs > 1 ? part.runs : part.width;
        const size_t first = extent * index / count;
        part.start += first * (part.runs > 1 ? part.stride : 1);
        extent = extent * (index + 1) / count - first;
        if (extent) room.regions[room.count++] = part;
    }
    return &room;
}

// "real" is r2c forward and c2r backward: the direction belongs to the call, so that both share a stage.
// Likewise "cosine" and "sine" are of type 2 forward and of type 3 backward.
enum class Op { complex, real, filter, real_filter, cosine, sine };
constexpr bool is_filter(Op op) { return op == Op::filter || op == Op::real_filter; }

// Like Core, it is described in fftgc/contract/schedules.py.
struct Placement {
    struct Run {
        size_t first, count;
    };
    size_t slab_stride, point_stride;
    std::vector<Run> runs;

    size_t points() const {
        size_t all = 0;
        for (const Run& run : runs) all += run.count;
        return all;
    }
    bool is_whole(size_t n) const { return runs.size() == 1 && runs[0].count == n; }
};

struct Core {
    Op op;
    size_t outer;
    std::vector<size_t> lengths;
    size_t inner;
    std::vector<size_t> response;
    bool is_double;
    bool in_place;
    int threads;
    bool ragged = false;  // a call may take fewer slabs than `outer`
    double edge = 1;
    bool is_cold = false;  // it is part of a larger core, and nothing prefetches its data for it
    std::optional<Placement> src = {}, dst = {};
    bool backward = false;  // a stage with a placement serves this direction alone, and others serve both

    bool is_real() const { return op == Op::real || op == Op::real_filter; }
    bool is_filter() const { return fftgc::is_filter(op); }
    bool is_cosine() const { return op == Op::cosine || op == Op::sine; }
    size_t item() const { return is_double ? 16 : 8; }  // bytes in a complex number
    size_t points() const {                             // in one transform
        size_t n = 1;
        for (size_t length : lengths) n *= length;
        return n;
    }
    size_t bins() const {
        return is_real() ? points() / lengths.back() * (lengths.back() / 2 + 1) : points();
    }
    size_t row_points() const { return points() / (is_real() ? 2 : 1); }  // of an even row, taken as complex
    // The points or bins that the transform takes and gives for each line, of which a placement may have
    // fewer.
    size_t src_points() const { return backward ? bins() : points(); }
    size_t dst_points() const { return backward || is_filter() ? points() : bins(); }
    // The real numbers in a point of the signal, or of the spectrum.
    size_t reals(bool of_spectrum) const { return is_cosine() || (is_real() && !of_spectrum) ? 1 : 2; }
    // Of one slab.
    size_t signal_bytes() const { return points() * inner * reals(false) * item() / 2; }
    size_t spectrum_bytes() const { return is_real() ? bins() * inner * item() : signal_bytes(); }
    size_t bytes() const { return outer * spectrum_bytes(); }

    // The bytes of the array that its data comes from, as far as that tells whether it is in the L2 cache.
    size_t reach() const { return is_cold ? std::max(bytes(), l2_bytes()) : bytes(); }
    // Whether the next `count` slabs are small enough to be prefetched during as many others.
    bool can_prefetch(size_t count) const { return count * spectrum_bytes() <= l2_bytes() / 4; }
    bool has_cold_slabs() const { return reach() > l2_bytes() / 2 && !can_prefetch(1); }

    // The same precision over `count` contiguous rows.
    Core rows(Op kind, size_t count, size_t n, bool overwrite, int team) const {
        return {kind, count, {n}, 1, {}, is_double, overwrite, team};
    }

    bool is_smooth() const { return rough_part(points(), 13) == 1; }  // every butterfly is unrolled
    // Whether even one of its lines, as a row, also fills the widest vectors.
    bool has_easy_length() const { return is_smooth() && points() % (is_real() ? 32 : 16) == 0; }

    int threads_for(size_t tasks) const {
        return threads_worth_waking(int(std::min(size_t(threads), tasks)), bytes());
    }

    // If the core is cut into this many equal tasks, the fraction of the time for which its threads have one.
    double busy(size_t tasks) const {
        return double(tasks) / round_up(tasks, threads_worth_waking(threads, bytes()));
    }

    // Whether the threads should work on one slab together, instead of taking one each. Between its passes
    // the data then moves from core to core, so sixteen threads are only about six times as fast as one,
    // unless that one would wait for memory. On one thread, the shared way takes `slowdown` times as long as
    // the other.
    bool gains_by_sharing(double slowdown = 1) const {
        const int team = threads_worth_waking(threads, spectrum_bytes() / 2);
        const double beyond_l2 = spectrum_bytes() > l2_bytes() / 2 ? 1.6 : 1;
        const double shared = (0.3 + 0.375 * team) * beyond_l2 / slowdown;
        return team > 1 && shared > busy(outer) * threads_worth_waking(threads, bytes());
    }
};

struct Call {
    const void* src;
    void* dst;
    bool backward;
    double scale;
    const void* response;
    char* scratch;                       // aligned to a cache line
    const Upcoming* upcoming = nullptr;  // what the thread needs after this call, if the call is a small one
    size_t outer = 0;                    // the slabs to take, if the core is ragged

    size_t outer_or(size_t all) const { return outer ? outer : all; }
};

// In bytes.
struct Needs {
    size_t least = 0, held = 0;   // bounds on what the vendor holds after the commit
    size_t tables = 0;            // what the stage itself holds
    size_t passing = 0;           // and what it takes only while it commits
    size_t scratch = 0;           // lent by the caller; whole cache lines
    size_t backward_scratch = 0;  // what a backward call needs on top of that
    size_t transient = 0;         // taken by the vendor during a call

    size_t scratch_for(bool backward) const { return scratch + (backward ? backward_scratch : 0); }

    // Adds a part of which `copies` calls run at once.
    void include(const Needs& part, size_t copies) {
        least += part.least;
        held += part.held;
        tables += part.tables;
        passing = std::max(passing, part.passing);
        scratch += part.scratch * copies;
        backward_scratch += part.backward_scratch * copies;
        transient += part.transient * copies;
    }
};

// Constructing a stage only works out its geometry. After commit() it is immutable, so threads share it.
class Stage {
public:
    virtual ~Stage() = default;
    virtual void commit() {}
    virtual void run(const Call& call) const = 0;
    Needs needs;
};

using StagePtr = std::unique_ptr<Stage>;
using StageMaker = std::function<StagePtr(const Core&)>;

template <template <class> class Kind, class... Args>
StagePtr make_stage(const Core& core, Args... args) {
    if (core.is_double) return std::make_unique<Kind<double>>(core, args...);
    return std::make_unique<Kind<float>>(core, args...);
}

// The part of a call that takes `count` slabs from `first` on. If they come from memory and are small enough,
// it prefetches as many more, up to slab `end`. `room` must outlive it.
Call call_on_slabs(const Core& core, const Call& call, size_t first, size_t count, size_t end,
                   Upcoming& room);

StagePtr make_tiled(const Core& core, const StageMaker& rows);     // through tiles of contiguous rows
StagePtr make_repeated(const Core& core, const StageMaker& slab);  // one slab after another

}  // namespace fftgc
