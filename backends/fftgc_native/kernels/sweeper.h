// One sweep of an array through a tile: its tables, and its division into tasks.
#pragma once

#include "line_tables.h"
#include "listing_tables.h"

namespace fftgc::kernels {

// What a sweep transforms.
struct Batch {
    Op op;
    std::vector<size_t> lengths;  // only a complex transform has several
    size_t slabs, lanes;          // the most that a run will have
    size_t depth;                 // lines interleaved in a row; 1 for columns
    bool has_columns;
    size_t bytes;  // of the whole array, which says how far away it lives
    int threads;
    size_t deal = 1;  // the bins of a line are dealt out in turn to that many consecutive runs
    double edge = 1;
    bool to_rows = false;     // the columns are stored as rows
    Runs src = {}, dst = {};  // the points that those arrays have; none if they have all, in order
    bool backward = false;    // the direction that they are for
    bool in_place = false;
};

template <class T>
class Sweeper {
public:
    Sweeper(const Batch& batch, Isa isa);

    void commit();
    void run(const Operands<T>& operands, char* scratch) const;

    Needs needs;

private:
    void plan_listings(const Batch& batch);
    void commit_slots();
    size_t tasks(size_t slabs, size_t lanes) const {
        return slabs * ceil_div(lanes, sweep_.panel * simd_.width);
    }

    const Simd<T>& simd_;
    LineTables<T> tables_;
    Sweep<T> sweep_{};
    int threads_;
    size_t deal_;
    size_t slots_width_;  // of the tile, as far as the slots know it
    Table<T> fold_, cosine_;
    Table<uint32_t> signal_slots_, spectrum_slots_, signal_rows_;
    ListingTables src_, dst_;
    bool is_reversed_ = false;  // the source has the slots of the spectrum
};

// The bytes of a tile that is one element wide.
size_t tile_bytes(const Core& core, Isa isa);

}  // namespace fftgc::kernels
