// The tables of a Fold.
#pragma once

#include "jobs.h"
#include "tables.h"

namespace fftgc::kernels {

template <class T>
class FoldTables {
public:
    FoldTables(size_t half, size_t width, Needs& needs)
        : fold{half, nullptr, nullptr, nullptr}, fine_count_(std::min(kBlock, half / 2) + width) {
        table_.plan(2 * (fine_count_ + blocks()), needs);
    }

    size_t blocks() const { return ceil_div(fold.half / 2, kBlock); }

    void commit() {
        const size_t half = fold.half;
        const Roots<T> roots(4 * half);
        T *const fine = table_.allocate(), *const coarse = fine + 2 * fine_count_;
        for (size_t i = 0; i < blocks(); ++i) roots.write(2 * i * kBlock, coarse + 2 * i);
        for (size_t k = 0; k < fine_count_; ++k)
            roots.write((2 * (k + 1) + half) % (4 * half), fine + k, fine_count_);
        fold = {half, coarse, fine, fine + fine_count_};
    }

    Fold<T> fold;

private:
    static constexpr size_t kBlock = Fold<T>::kBlock;
    size_t fine_count_;
    Table<T> table_;
};

}  // namespace fftgc::kernels
