// The stages that run a schedule's cores. They own every table and descriptor.
#pragma once

#include "stage.h"

namespace fftgc {

class Program {
public:
    Program(std::vector<StagePtr> stages, Isa isa);

    Isa isa() const { return isa_; }
    const Needs& needs() const { return needs_; }
    const Stage& stage(size_t index) const { return *stages_.at(index); }
    bool uses_vendor() const { return needs_.held > 0; }

    // Returns the bytes now held.
    size_t commit();

private:
    std::vector<StagePtr> stages_;
    Isa isa_;
    Needs needs_;
};

}  // namespace fftgc
