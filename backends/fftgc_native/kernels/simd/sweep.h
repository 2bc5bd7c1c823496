// A sweep over an array: each task loads lines into a tile, transforms them there and stores them.
#pragma once

#include "real_columns.h"
#include "response.h"
#include "side.h"

namespace fftgc::kernels {
namespace {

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
          may_stream_(sweep.stream && data.src != data.dst && data.block == 1),
          stream_(may_stream_ && out_.can_stream(shift_)) {
        in_.im_scale = data.backward && from_columns_ ? -1 : 1;
        out_.re_scale = data.scale;
        out_.im_scale = data.scale * in_.im_scale;
        if (stream_ || (sweep.is_filter && data.src == data.dst)) out_.prefetches = false;
        out_.claims = sweep.is_shared || sweep.claims_own;
        in_.claims = sweep.is_shared && data.src == data.dst;
    }

    void run(size_t begin, size_t end, C* scratch) {
        const Line<T>& line = sweep_.line;
        const size_t most = sweep_.panel * W, per_slab = ceil_div(data_.lanes, most);
        auto task_at = [&](size_t slab, size_t first) {
            if (first >= data_.lanes) ++slab, first = shift_;
            return Task{slab, first, lesser(most, data_.lanes - first)};
        };
        Lookahead ahead;
        Upcoming upcoming;
        const bool looks_ahead = sweep_.look_ahead && !data_.upcoming;
        const size_t work = looks_ahead || data_.upcoming ? steps_for_each_group() : 0;
        if (data_.upcoming) ahead.start(*data_.upcoming, work * data_.slabs * ceil_div(data_.lanes, W));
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
            const size_t groups = ceil_div(task.lanes, W);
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

    // Complex columns of which a side has a listing. A partial group without masks and a streamed result are
    // moved by its slots instead of its rows. The two ways may round differently, so which one a column takes
    // must not depend on an address.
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
        const bool lists_out = sweep_.dst.rows && !rest && !may_stream_;
        const bool leaves = !sweep_.is_filter && !may_stream_ && line.count && out.suits(end[-1]) &&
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
    size_t shift_;              // the first lane of a slab's first task
    bool may_stream_, stream_;  // the latter also depends on where the destination starts
};

void sweep_tasks(const Sweep<T>& sweep, const Operands<T>& data, size_t begin, size_t end, void* scratch) {
    Sweeping(sweep, data).run(begin, end, static_cast<C*>(scratch));
}

}  // namespace
}  // namespace fftgc::kernels
