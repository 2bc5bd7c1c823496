#include "dfti.h"

#include <dlfcn.h>

#include <new>

namespace fftgc::dfti {
namespace {

// From mkl_dfti.h. MKL_LONG is long in both of oneMKL's interface layers.
enum Parameter {
    kNumberOfTransforms = 7,
    kConjugateEvenStorage = 10,
    kPlacement = 11,
    kThreadLimit = 27,
    kForwardDistance = 58,
    kBackwardDistance = 59,
    kForwardStrides = 60,
    kBackwardStrides = 61,
};
enum Value {
    kComplex = 32,
    kReal = 33,
    kSingle = 35,
    kDouble = 36,
    kComplexComplex = 39,
    kInPlace = 43,
    kNotInPlace = 44,
};
constexpr long kMemoryError = 1;

struct {
    long (*create)(void**, int, int, long, ...);
    long (*set)(void*, int, ...);
    long (*commit)(void*);
    long (*forward)(void*, void*, ...);
    long (*backward)(void*, void*, ...);
    long (*free)(void**);
    char* (*message)(long);
    void (*version)(char*, int);
    long long (*mem_stat)(int*);
    void (*free_buffers)();
    int (*set_local_threads)(int);
} api;

bool forked = false;

template <class Function>
void bind(void* library, const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (!function) throw std::runtime_error(std::string("the library has no ") + name);
}

void check(const char* call, long status) {
    if (status == kMemoryError) throw std::bad_alloc();
    if (status == 0) return;
    const char* detail = api.message(status);
    throw Error(call, status, detail ? detail : "");
}

// GNU OpenMP, which oneMKL uses once torch is imported, hangs in a forked child if asked for threads.
// The setting is per thread and is put back, since it is not ours.
class NoThreadsAfterFork {
public:
    explicit NoThreadsAfterFork(bool threaded)
        : before_(forked && threaded ? api.set_local_threads(1) : -1) {}
    ~NoThreadsAfterFork() {
        if (before_ >= 0) api.set_local_threads(before_);
    }

private:
    int before_;
};

}  // namespace

void load(const std::string& path) {
    // Only libmkl_rt picks the layers that agree with whatever torch or dpnp have loaded.
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) throw std::runtime_error(dlerror());
    bind(library, "DftiCreateDescriptor", api.create);
    bind(library, "DftiSetValue", api.set);
    bind(library, "DftiCommitDescriptor", api.commit);
    bind(library, "DftiComputeForward", api.forward);
    bind(library, "DftiComputeBackward", api.backward);
    bind(library, "DftiFreeDescriptor", api.free);
    bind(library, "DftiErrorMessage", api.message);
    bind(library, "MKL_Get_Version_String", api.version);
    bind(library, "MKL_Mem_Stat", api.mem_stat);
    bind(library, "MKL_Free_Buffers", api.free_buffers);
    bind(library, "MKL_Set_Num_Threads_Local", api.set_local_threads);
}

std::string version() {
    char text[256] = {};
    api.version(text, sizeof text - 1);
    return text;
}

long long allocated_bytes() {
    int buffers;
    return api.mem_stat(&buffers);
}

void free_buffers() { api.free_buffers(); }

void note_fork() { forked = true; }

Descriptor::~Descriptor() {
    if (handle_) api.free(&handle_);
}

void Descriptor::commit(const Layout& layout) {
    in_place_ = layout.in_place;
    threaded_ = layout.threads > 1;
    const std::vector<long> lengths(layout.lengths.begin(), layout.lengths.end());
    const long rank = long(lengths.size());
    const int precision = layout.is_double ? kDouble : kSingle, domain = layout.is_real ? kReal : kComplex;
    check("DftiCreateDescriptor", rank == 1 ? api.create(&handle_, precision, domain, rank, lengths[0])
                                            : api.create(&handle_, precision, domain, rank, lengths.data()));

    auto set = [&](Parameter parameter, auto value) {
        check("DftiSetValue", api.set(handle_, parameter, value));
    };
    std::vector<long> strides(lengths.size() + 1);  // the first entry is an offset
    long extent = long(layout.stride);
    for (size_t axis = lengths.size(); axis > 0; --axis) {
        strides[axis] = extent;
        extent *= lengths[axis - 1];
    }
    set(kPlacement, in_place_ ? kInPlace : kNotInPlace);
    if (layout.is_real) set(kConjugateEvenStorage, kComplexComplex);
    set(kForwardStrides, strides.data());
    set(kBackwardStrides, strides.data());
    if (layout.count > 1) {
        const long distance = layout.stride == 1 ? extent : 1;
        set(kNumberOfTransforms, long(layout.count));
        set(kForwardDistance, distance);
        set(kBackwardDistance, layout.is_real ? distance / 2 + 1 : distance);
    }
    set(kThreadLimit, long(forked ? 1 : layout.threads));
    NoThreadsAfterFork guard(true);
    check("DftiCommitDescriptor", api.commit(handle_));
}

void Descriptor::compute(const void* src, void* dst, bool backward) const {
    NoThreadsAfterFork guard(threaded_);
    const auto function = backward ? api.backward : api.forward;
    const long status = in_place_ ? function(handle_, dst) : function(handle_, const_cast<void*>(src), dst);
    check(backward ? "DftiComputeBackward" : "DftiComputeForward", status);
}

}  // namespace fftgc::dfti
