// A sweep over an array: each task loads lines into a tile, transforms them there and stores them.
#pragma once

#include "columns.h"
#include "listed_columns.h"
#include "real_columns.h"
#include "response.h"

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
          all_points(is_spectrum && sweep.kind == Kind::real ? sweep.n / 2 + 1 : sweep.n),
          points(listed.points ? listed.points : all_points),
          is_real(sweep.kind == Kind::real ? !is_spectrum : sweep.kind != Kind::complex),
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

class Sweeping {
public:
    Sweeping(const Sweep<T>& sweep, const Operands<T>& data)
        : sweep_(sweep),
          data_(data),
          from_columns_(sweep.kind == Kind::complex && !data.in.lane),
          backward_(data.backward && !from_columns_),
          in_(sweep, data.src, data.in, backward_, sweep.src, data.before),
          out_(sweep, data.dst, data.out, !backward_ && !sweep.is_filter, sweep.dst, data.after),
          shift_(may_shift(sweep, data) ? out_.first_aligned(data.lanes) : 0),
          stream_(sweep.stream && data.src != data.dst && data.block == 1 && out_.can_stream(shift_)) {
        in_.im_scale = data.backward && from_columns_ ? -1 : 1;
        out_.re_scale = data.scale;
        out_.im_scale = data.scale * in_.im_scale;
        if (stream_ || (sweep.is_filter && data.src == data.dst)) out_.prefetches = false;
        out_.claims = sweep.is_shared || sweep.claims_own;
        in_.claims = sweep.is_shared && data.src == data.dst;
    }

    void run(size_t begin, size_t end, C* scratch) {
        const Line<T>& line = sweep_.line;
        const size_t most = sweep_.panel * W, per_slab = (data_.lanes + most - 1) / most;
        auto task_at = [&](size_t slab, size_t first) {
            if (first >= data_.lanes) ++slab, first = shift_;
            return Task{slab, first, lesser(most, data_.lanes - first)};
        };
        Lookahead ahead;
        Upcoming upcoming;
        const bool looks_ahead = sweep_.look_ahead && !data_.upcoming;
        const size_t work = looks_ahead || data_.upcoming ? steps_for_each_group() : 0;
        if (data_.upcoming) ahead.start(*data_.upcoming, work * data_.slabs * ((data_.lanes + W - 1) / W));
        if (looks_ahead) in_.prefetches = out_.prefetches = false;

        Task task = begin ? task_at(begin / per_slab, shift_ + begin % per_slab * most) : task_at(0, shift_);
        bool is_first = true;
        for (size_t index = begin; index < end; is_first = false) {
            // The columns before the shift share their cache lines with the last ones, and so come next.
            const bool wraps = shift_ && task.first + task.lanes == data_.lanes;
            if (!wraps) ++index;
            const Task next = wraps ? Task{task.slab, 0, shift_}
                              : index == end
                                  ? task
                                  : task_at(task.slab, task.first < shift_ ? data_.lanes : task.first + most);
            const size_t groups = (task.lanes + W - 1) / W;
            if (looks_ahead) {
                upcoming = to_fetch(task, is_first, wraps || index < end ? &next : nullptr);
                ahead.start(upcoming, work * groups);
            }
            const size_t width = data_.in.lane || data_.out.lane ? sweep_.panel * sweep_.depth : groups;
            run_task(task, next, {scratch + line.spare, width, scratch, ahead});
            task = next;
        }
        if (stream_) finish_streams();
    }

private:
    // NumPy's large arrays start 16 bytes into a cache line. If the tasks started with the rows, every vector
    // would straddle two lines, and neighbouring threads would write to the same ones.
    static bool may_shift(const Sweep<T>& sweep, const Operands<T>& data) {
        if (data.after && data.after->fine) return false;
        // Shifted twiddles take a pass of their own, which only threads repay.
        return sweep.may_shift && (sweep.is_shared || !data.before || !data.before->fine);
    }

    FFTGC_INLINE Columns destination(Task task, Task next) const {
        Columns out = out_.columns(task, next);
        out.is_staggered =
            sweep_.is_shared && !out_.has_aligned_strides() && task.first / (sweep_.panel * W) % 2;
        return out;
    }

    // What a task prefetches. Nothing has fetched the destination of the first, and the last has no `next`.
    // Threads take few tasks at a time, so those two are the usual ones there.
    FFTGC_INLINE Upcoming to_fetch(Task task, bool is_first, const Task* next) const {
        const bool writes = !stream_ && data_.src != data_.dst;
        Upcoming found;
        found.count = 0;
        if (writes && (is_first || sweep_.claims_own))
            found.regions[found.count++] = out_.region(task, sweep_.depth);
        if (next) found.regions[found.count++] = in_.region(*next, sweep_.depth);
        if (next && writes && !sweep_.claims_own)
            found.regions[found.count++] = out_.region(*next, sweep_.depth);
        return found;
    }

    // What the lookahead is told of.
    size_t steps_for_each_group() const {
        const size_t passes = passes_of(sweep_.line) + (sweep_.line.n != sweep_.n);
        const bool stores = (sweep_.is_filter && !sweep_.dst.rows) || data_.out.lane;
        const size_t moves = sweep_.signal_rows ? 0 : from_columns_ ? stores : 2;
        return sweep_.line.n * sweep_.depth * (passes * (1 + sweep_.is_filter) + (passes ? moves : 2));
    }

    FFTGC_INLINE void run_task(Task task, Task next, const Tile& tile) const {
        const Line<T>& line = sweep_.line;
        if (sweep_.signal_rows)
            return transform_real_columns(sweep_, in_.columns(task, next), out_.columns(task, next),
                                          backward_, tile);
        if (from_columns_) {
            if (sweep_.src.points || sweep_.dst.points || sweep_.dst.rows)
                return run_listed(task, next, tile);
            const Columns in = in_.columns(task, next);
            if (!data_.out.lane && !sweep_.is_filter && !stream_ && line.count &&
                in.suits(line.levels[line.count - 1]))
                return to_columns(in, destination(task, next), tile);
            if (tile.width * W >= task.lanes + W) {  // store_rows needs the whole width, and not all is used
                for (size_t i = 0; i < line.n * tile.width; ++i) assign(tile.x[i], C{});
                load_columns(in, line.n, nullptr, tile);
                transform<false>(line, tile);
            } else {
                transform_columns(in, line, line.levels + line.count, tile);
            }
        } else {
            load(task, next, tile);
            backward_ ? backward(tile) : forward(tile);
        }
        if (sweep_.is_filter) {
            apply_response(sweep_, data_, tile, response(task), task.lanes);
            backward(tile);
        }
        store(task, next, tile);
    }

    const T* response(Task task) const {
        return data_.response + task.slab * data_.response_slab + task.first * data_.response_lane;
    }

    // Complex columns of which a side has a listing. Where its rows cannot be used, its slots are.
    FFTGC_APART void run_listed(Task task, Task next, const Tile& tile) const {
        const size_t rest = kMasksStores ? 0 : task.lanes % W, whole = task.lanes - rest;
        if (rest && whole) {
            run_listed({task.slab, task.first, whole}, next, {tile.x, whole / W, tile.spare, tile.ahead});
            return run_listed({task.slab, task.first + whole, rest}, next,
                              {tile.x, 1, tile.spare, tile.ahead});
        }
        const Line<T>& line = sweep_.line;
        const Level<T>* end = line.levels + line.count;
        const Columns out = destination(task, next);
        const bool lists_out = sweep_.dst.rows && !rest && !stream_;
        const bool leaves = !sweep_.is_filter && !stream_ && line.count && out.suits(end[-1]) &&
                            (lists_out || !sweep_.dst.points);
        C zeros{}, dropped;
        end -= leaves;
        if (!sweep_.src.points)
            transform_columns(in_.columns(task, next), line, end, tile);
        else if (sweep_.src.rows && !rest)
            transform_listed(in_.listed(task, next, zeros), line, end, tile);
        else
            load(task, next, tile), run_levels<false>(tile.x, line.levels, end, 1, tile);
        if (leaves && !lists_out) return leave_columns(out, line, tile);
        if (leaves) {
            with_radix(end->radix, [&](auto radix) FFTGC_INLINED {
                leave_listed<radix>(out_.listed(task, next, dropped), line, tile);
            });
            return;
        }
        if (sweep_.is_filter) {
            apply_response(sweep_, data_, tile, response(task), task.lanes);
            if (lists_out) return transform_back(out_.listed(task, next, dropped), line, tile);
            backward(tile);
        }
        store(task, next, tile);
    }

    FFTGC_INLINE void to_columns(const Columns& in, const Columns& out, const Tile& tile) const {
        const Line<T>& line = sweep_.line;
        const Level<T>* last = line.levels + line.count - 1;
        if (line.count == 1 && !in.turns && !out.turns) {
            with_radix(line.n, [&](auto radix) FFTGC_INLINED {
                (in.is_plain() && out.is_plain() ? pass_through<radix, true>
                                                 : pass_through<radix, false>)(in, out, tile.ahead);
            });
            return;
        }
        transform_columns(in, line, last, tile);
        leave_columns(out, line, tile);
    }

    void forward(const Tile& tile) const {
        sweep_.kind == Kind::complex ? transform<false>(sweep_.line, tile) : forward_real(sweep_, tile);
    }

    void backward(const Tile& tile) const {
        sweep_.kind == Kind::complex ? transform<true>(sweep_.line, tile) : backward_real(sweep_, tile);
    }

    FFTGC_INLINE void load(Task task, Task next, const Tile& tile) const {
        if (in_.points < in_.all_points) in_.pad(tile, sweep_.depth);
        if (data_.in.lane) return load_rows(in_.rows(task, sweep_.depth), tile);
        (in_.is_real ? load_real_columns : load_columns)(in_.columns(task, next), in_.points, in_.slots,
                                                         tile);
    }

    FFTGC_INLINE void store(Task task, Task next, const Tile& tile) const {
        if (data_.block > 1)
            return store_blocks(data_.block, out_.rows(task, 1), tile, out_.re_scale, out_.im_scale);
        if (data_.out.lane)
            return store_rows(out_.rows(task, sweep_.depth), tile, out_.re_scale, out_.im_scale, stream_);
        const bool stream = stream_ && task.first >= shift_;
        const auto move = out_.is_real ? (stream ? store_real_columns<true> : store_real_columns<false>)
                                       : (stream ? store_columns<true> : store_columns<false>);
        move(destination(task, next), out_.points, out_.slots, tile);
    }

    const Sweep<T>& sweep_;
    const Operands<T>& data_;
    bool from_columns_;  // complex ones, as in columns.h
    bool backward_;      // the levels run backward
    Side in_, out_;
    size_t shift_;  // the first lane of a slab's first task
    bool stream_;
};

void sweep_tasks(const Sweep<T>& sweep, const Operands<T>& data, size_t begin, size_t end, void* scratch) {
    Sweeping(sweep, data).run(begin, end, static_cast<C*>(scratch));
}

}  // namespace
}  // namespace fftgc::kernels
