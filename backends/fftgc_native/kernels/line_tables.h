// The levels of a Line, and their tables.
#pragma once

#include "factor.h"
#include "kernels.h"
#include "tables.h"

namespace fftgc::kernels {

template <class T>
class LineTables {
public:
    // The line of a convolution has no convolutions of its own.
    LineTables(const std::vector<size_t>& lengths, Isa isa, Needs& needs, bool may_convolve = true);
    void commit();

    Line<T> line{};

private:
    struct ConvolutionTables;
    void commit_places();

    Isa isa_;
    std::vector<Level<T>> levels_;
    std::vector<Method> methods_;
    std::vector<std::shared_ptr<ConvolutionTables>> convolutions_;  // for each level, or null
    Table<T> twiddles_;
    Table<uint32_t> place_;
};

}  // namespace fftgc::kernels
