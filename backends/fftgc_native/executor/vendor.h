// How a vendor's library adds its solvers to the executor. The executor works without one.
#pragma once

#include <stdexcept>
#include <string>

#include "stage.h"

namespace fftgc {

struct Vendor {
    StagePtr (*make_stage)(const Core& core, const std::string& solver);  // null for a solver not its own
    long long (*allocated_bytes)();                                       // in the whole process
    void (*free_buffers)();                                               // no other thread is inside it
    void (*expire_buffers)();  // has each thread free its own before it next computes
    void (*note_fork)();       // called in the child
};

inline const Vendor* vendor = nullptr;

// Becomes fftgc.BackendError.
struct VendorError : std::runtime_error {
    VendorError(const char* function, long code, const char* detail)
        : std::runtime_error(detail), call(function), status(code) {}
    const char* call;
    long status;
};

}  // namespace fftgc
