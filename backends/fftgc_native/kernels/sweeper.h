// One sweep of an array through tiles: its tables, and its division into tasks.
#pragma once

#include "jobs.h"
#include "kernels.h"
#include "tables.h"

namespace fftgc::kernels {

// What a sweep transforms.
struct Batch {
    Op op;
    size_t n;
    size_t slabs, lanes;  // the most that a run will have
    size_t depth;         // lines interleaved in a row; 1 for columns
    bool has_columns;
    size_t bytes;  // of the whole array, which says how far away it lives
    int threads;
    size_t deal = 1;  // the bins of a line are dealt out in turn to that many consecutive runs
};

template <class T>
class Sweeper {
public:
    Sweeper(const Batch& batch, Isa isa);

    // `coarse` and `fine` are as in Sweep, and outlive this object.
    void commit(const T* coarse = nullptr, const T* fine = nullptr);
    void run(const Operands<T>& operands, char* scratch) const;

    Needs needs;

private:
    void commit_levels();
    void commit_bluestein();
    void commit_slots();
    size_t tasks(size_t slabs, size_t lanes) const {
        return slabs * ceil_div(lanes, sweep_.panel * simd_.width);
    }

    Isa isa_;
    const Simd<T>& simd_;
    Sweep<T> sweep_{};
    int threads_;
    size_t deal_;
    Table<T> twiddles_, chirp_, kernel_, fold_;
    Table<uint32_t> place_, signal_slots_, spectrum_slots_;
};

// The bytes of one tile for a line of `n` points.
size_t tile_bytes(size_t n, bool is_real, Isa isa);

}  // namespace fftgc::kernels
