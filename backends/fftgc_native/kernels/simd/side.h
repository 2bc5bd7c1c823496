// Where the lines of a sweep's tasks are, in its source and in its destination.
#pragma once

#include "listed_columns.h"
#include "transfer.h"

namespace fftgc::kernels {
namespace {

constexpr size_t kNearBytes = 256;  // a stride that the hardware prefetches by itself

// The lanes of one slab that go through the tile together.
struct Task {
    size_t slab, first, lanes;
};

// The source or the destination of a sweep.
struct Side {
    T* array;
    Layout layout;
    size_t all_points, points;  // of a line, and those of them that the array has
    bool is_real;
    const uint32_t* slots;
    const Listing& listing;
    const Turns<T>* turns;
    T re_scale, im_scale;
    bool prefetches;  // along its columns
    bool claims = false;

    Side(const Sweep<T>& sweep, const T* start, Layout where, bool is_spectrum, const Listing& listed,
         const Turns<T>* twiddles)
        : array(const_cast<T*>(start)),
          layout(where),
          all_points(points_of(sweep, is_spectrum)),
          points(listed.points ? listed.points : all_points),
          is_real(has_real_points(sweep.kind, is_spectrum)),
          slots(listed.points ? listed.slots
                : is_spectrum ? sweep.spectrum_slots
                              : sweep.signal_slots),
          listing(listed),
          turns(twiddles),
          re_scale(1),
          im_scale(1),
          prefetches(sweep.prefetches && where.point * sizeof(T) > kNearBytes) {}

    size_t lane_reals() const { return layout.lane ? layout.lane : is_real ? 1 : 2; }
    T* start(Task task) const { return array + task.slab * layout.slab + task.first * lane_reals(); }

    TaskRows rows(Task task, size_t depth) const {
        return {start(task), layout.lane, task.lanes, points * depth * (is_real ? 1 : 2), slots, depth};
    }

    FFTGC_INLINE Columns columns(Task task, Task next) const {
        const T* coarse =
            turns ? turns->coarse + task.slab * turns->slab + task.first / W * turns->group : nullptr;
        return {start(task), layout.point, task.lanes,
                re_scale,    im_scale,     prefetches ? start(next) : nullptr,
                turns,       coarse,       turns && turns->fine ? task.first % W : 0,
                claims};
    }

    ListedColumns listed(Task task, Task next, C& stand_in) const {
        return {start(task), layout.point, task.lanes,    re_scale,
                im_scale,    listing.rows, &stand_in + 1, prefetches ? start(next) : nullptr,
                claims};
    }

    // Zeroes the points that the array lacks.
    FFTGC_APART void pad(const Tile& tile, size_t depth) const {
        const size_t each = depth * (is_real ? 1 : 2);
        const uint32_t *const first = slots + points * each, *const end = slots + all_points * each;
        for (size_t group = 0; group < tile.width; group += depth)
            for (const uint32_t* slot = first; slot < end; ++slot)
                (layout.lane ? reinterpret_cast<V*>(tile.x + group)[*slot] : part_at(tile, *slot, group)) =
                    V{};
    }

    Region region(Task task, size_t depth) const {
        if (layout.lane)
            return region_of(start(task), rows(task, depth).reals, task.lanes, layout.lane, claims);
        return region_of(start(task), task.lanes * lane_reals(), points, layout.point, claims);
    }

    bool has_aligned_strides() const {
        return (layout.slab | layout.lane | layout.point) * sizeof(T) % 64 == 0;
    }

    // The first of so many columns that starts a cache line at every point, or else a vector. 0 if none does.
    // It is less than the lanes of the last task, so starting there leaves the number of tasks as it is.
    size_t first_aligned(size_t lanes) const {
        const size_t gap = -reinterpret_cast<uintptr_t>(array) % 64, item = (is_real ? 1 : 2) * sizeof(T);
        if (!gap || layout.lane || !has_aligned_strides() || lanes * item % 64 || gap % item) return 0;
        return gap / item % W;
    }

    // Whether it can be written in whole cache lines from lane `first` on, as streaming stores need.
    bool can_stream(size_t first) const {
        const bool aligned = reinterpret_cast<uintptr_t>(start({0, first, 0})) % 64 == 0;
        if (!has_aligned_strides()) return false;
        if (layout.lane) return kVectorBytes == 64 && (aligned || layout.lane >= 64 * W);
        return aligned && W * lane_reals() * sizeof(T) >= 64;
    }
};

}  // namespace
}  // namespace fftgc::kernels
