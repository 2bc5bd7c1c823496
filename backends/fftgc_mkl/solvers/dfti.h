// oneMKL's DFTI, loaded at run time so that the build needs none of its files.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "executor/vendor.h"

namespace fftgc::dfti {

// Loads libmkl_rt and the layers behind it, and tries them out. Throws std::runtime_error, also where oneMKL
// would end the process.
void load(const std::string& path);
std::string version();
long long allocated_bytes();  // by oneMKL, in the whole process
void free_buffers();          // no other thread may be inside oneMKL
void expire_buffers();        // has each thread free its own before it next computes
void note_fork();             // called in the child

// `count` transforms. Real ones are of rank 1, contiguous and out of place.
struct Layout {
    std::vector<size_t> lengths;
    size_t count;
    size_t stride;  // 1 for rows that follow each other; otherwise the transforms are adjacent columns
    bool is_real, is_double, in_place;
    int threads;
};

// How many of oneMKL's own descriptors a Descriptor takes for this layout.
size_t handles_for(const Layout& layout);

// Unscaled and good for both directions. A descriptor's own scale is never used: some are applied twice.
class Descriptor {
public:
    Descriptor() = default;
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();

    void commit(const Layout& layout);
    void compute(const void* src, void* dst, bool backward) const;

private:
    void* handles_[2] = {};  // by direction; without a second, the first serves both
    bool in_place_ = false;
    int threads_ = 1;
};

}  // namespace fftgc::dfti
