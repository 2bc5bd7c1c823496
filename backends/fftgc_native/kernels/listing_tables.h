// The tables of a Listing.
#pragma once

#include <numeric>

#include "jobs.h"
#include "tables.h"

namespace fftgc::kernels {

using Runs = std::vector<Placement::Run>;

class ListingTables {
public:
    // A line has `n` points, and each has `each` slots. Without runs, the array has them all.
    void plan(const Runs& runs, size_t n, size_t each, bool has_rows, Needs& needs) {
        runs_ = runs, n_ = n, each_ = each;
        slots_.plan(runs.empty() ? 0 : n * each, needs);
        rows_.plan(has_rows ? n : 0, needs);
        needs.passing = std::max(needs.passing, runs.empty() ? 0 : n * sizeof(int32_t));
    }

    // `all` are the slots of the whole line.
    Listing commit(const uint32_t* all) {
        int32_t* const kept = rows_.allocate();
        if (runs_.empty()) {
            if (kept) std::iota(kept, kept + n_, 0);
            return {0, nullptr, kept};
        }
        std::vector<int32_t> rows(n_, Listing::kMissing);
        uint32_t* slots = slots_.allocate();
        int32_t points = 0;
        for (const auto [first, count] : runs_) {
            std::iota(&rows[first], &rows[first] + count, points);
            slots = std::copy_n(all + first * each_, count * each_, slots);
            points += int32_t(count);
        }
        for (size_t k = 0; k < n_; ++k)
            if (rows[k] == Listing::kMissing) slots = std::copy_n(all + k * each_, each_, slots);
        if (kept) std::copy(rows.begin(), rows.end(), kept);
        return {size_t(points), slots_.data(), kept};
    }

private:
    Runs runs_;
    size_t n_ = 0, each_ = 0;
    Table<uint32_t> slots_;
    Table<int32_t> rows_;
};

}  // namespace fftgc::kernels
