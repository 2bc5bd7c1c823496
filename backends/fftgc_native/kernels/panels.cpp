#include "panels.h"

namespace fftgc::kernels {
namespace {

// The bytes of a tile that may leave the L2 cache for the sake of longer runs.
constexpr size_t kFarPanel = 1080 * KiB;

// Up to this size of a tile, the whole of the next task is prefetched. Columns whose stride is a power of two
// can use only a part of the cache, so with more they would push each other out. Threads also keep
// their share of the array there.
size_t largest_looking_ahead(const Batch& batch) { return l2_bytes() / (batch.threads > 1 ? 32 : 16); }

// Whether all points of a column fall into the same set of the L1 cache.
bool shares_sets(const Groups& groups) { return groups.stride % kAllSets == 0; }

// Groups of lanes in a task. Short rows need several to outweigh a task's overhead. Columns that come from
// memory need several so that each visit to a row of the array moves a run of cache lines.
size_t usual_panel(const Batch& batch, const Groups& groups, Isa isa, bool is_far) {
    // Real columns have runs of half the length.
    const bool has_real_columns = batch.has_columns && !groups.is_complex;
    const size_t small = (has_real_columns ? 16 : 8) * KiB / groups.bytes;
    if (!batch.has_columns || !is_far) return small;
    auto fitting = [&](size_t run, size_t room) { return std::min(run / groups.run, room / groups.bytes); };
    const size_t short_runs = 1 * KiB / groups.run;
    if (short_runs * groups.bytes <= largest_looking_ahead(batch)) return std::max(small, short_runs);
    // A Xeon's L3 cache holds a mid-sized array, and from there short runs cost less than a large tile does.
    const bool is_in_l3 = is_xeon(isa) && batch.threads == 1 && batch.bytes < 4 * kInMemory;
    if (is_in_l3 && groups.points >= (shares_sets(groups) ? 512 : groups.is_complex ? 256 : 384))
        return std::clamp<size_t>(160 * KiB / groups.bytes, 2, 4);
    const size_t near = fitting(2 * KiB, std::max(270 * KiB, l2_bytes() / 4 + 28 * KiB));
    if (batch.bytes < kInMemory) return near;
    // Runs of less than 256 bytes cost more than a panel in the L3 cache does.
    return std::max({near, fitting(512, kFarPanel), fitting(256, 2 * kFarPanel)});
}

// The processor follows a few long runs by itself, fast enough while they come from a cache.
bool hardware_prefetches(const Batch& batch, const Groups& groups) {
    if (!batch.has_columns || groups.stride < 4 * KiB) return false;
    if (batch.threads == 1) return groups.points <= 32 && batch.bytes < 2 * kInMemory;
    return groups.points <= 16 && batch.bytes < batch.threads * kInMemory / 2;
}

// The groups of lanes in a task whose columns are faster without our prefetches, and otherwise 0. Most such
// tasks are wide: they stay in each row of the array until the processor's own prefetcher has caught up.
// Threads may narrow them again. Two threads were still faster without our prefetches then.
size_t unaided_panel(const Batch& batch, const Groups& groups, Isa isa) {
    if (!batch.has_columns || batch.to_rows || is_filter(batch.op)) return 0;
    auto wide = [&](size_t most, size_t room, size_t least_run) {
        const size_t count = std::min(most, room / groups.bytes);
        return std::min(count * groups.run, groups.stride) < least_run ? 0 : count;
    };
    const bool is_in_memory = batch.bytes >= kInMemory;
    if (!is_l3_far()) {
        if (!is_in_memory) return wide(64, kFarPanel, 2 * KiB);
        // With aligned rows, the result is streamed or in place. Our prefetches repay for one array alone.
        return groups.stride % kCacheLine ? wide(128, kFarPanel, 4 * KiB) : 0;
    }
    if (!is_xeon(isa) || batch.threads > 1 || batch.op != Op::complex) return 0;
    // The processor follows a few rows all the time, so there a narrow task can stay in the L1 cache.
    if (hardware_prefetches(batch, groups) && groups.points > kLargestUnrolledRadix && !shares_sets(groups))
        return 3;
    if (groups.points > 64 || is_in_memory || (shares_sets(groups) && batch.in_place)) return 0;
    return wide(64, l2_bytes() / 8, 2 * KiB);
}

// Columns whose stride has a large power of two in it use few sets of a cache. If the threads' caches hold
// the array, prefetched lines would only push out those in use.
bool prefetches_evict(const Batch& batch, const Groups& groups, Isa isa) {
    if (!is_xeon(isa) || !batch.has_columns || !groups.is_complex) return false;
    return batch.threads > 1 && groups.stride % KiB == 0 && batch.bytes <= batch.threads * l2_bytes() / 2;
}

}  // namespace

Panel choose_panel(const Batch& batch, const Groups& groups, Isa isa) {
    // With several threads, data that is not in memory is mostly in the caches of other cores.
    const bool is_far = batch.bytes > l2_bytes() / (batch.threads > 1 ? 4 : 2);
    // Several tasks for each thread even out their speeds, and leave more of a cache to the array.
    const size_t share = batch.threads > 1 ? batch.slabs * groups.count / (4 * batch.threads) : groups.count;
    const size_t unaided = is_far ? unaided_panel(batch, groups, isa) : 0;
    const size_t count =
        even_part(groups.count, std::min(share, unaided ? unaided : usual_panel(batch, groups, isa, is_far)));
    const bool prefetches =
        is_far && !unaided && !hardware_prefetches(batch, groups) && !prefetches_evict(batch, groups, isa);
    return {count, prefetches,
            prefetches && (!batch.has_columns || count * groups.bytes <= largest_looking_ahead(batch))};
}

}  // namespace fftgc::kernels
