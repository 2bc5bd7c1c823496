#include "dfti.h"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <new>
#include <utility>

#include "executor/team.h"
#include "openmp.h"

namespace fftgc::dfti {
namespace {

// From mkl_dfti.h. MKL_LONG is long in both of oneMKL's interface layers.
enum Parameter {
    kNumberOfTransforms = 7,
    kConjugateEvenStorage = 10,
    kPlacement = 11,
    kInputStrides = 12,
    kOutputStrides = 13,
    kInputDistance = 14,
    kOutputDistance = 15,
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
    void (*free_own_buffers)();
    int (*set_local_threads)(int);
    void (*set_exit_handler)(void (*)(int));
} api;

// From 2026.2, a layout is given for the signal and the spectrum, and the older form is deprecated. That
// form gives it for the input and the output, which trade places with the direction.
bool layout_by_domain = false;
bool forked = false;
std::atomic<unsigned> buffer_generation{0};
thread_local bool loading = false;

template <class Function>
void bind(void* library, const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (!function) throw std::runtime_error(std::string("the library has no ") + name);
}

void check(const char* call, long status) {
    if (status == kMemoryError) throw std::bad_alloc();
    if (status == 0) return;
    const char* detail = api.message(status);
    throw VendorError(call, status, detail ? detail : "");
}

// Keeps oneMKL to the calling thread where more are unsafe. GNU OpenMP, which oneMKL uses once torch is
// imported, hangs in a forked child. The setting is per thread and is put back, since it is not ours.
class SafeThreads {
public:
    explicit SafeThreads(int threads)
        : before_(threads > 1 && (forked || !has_room_for_team(threads)) ? api.set_local_threads(1) : -1) {}
    ~SafeThreads() {
        if (before_ >= 0) api.set_local_threads(before_);
    }
    bool keeps_to_one() const { return before_ >= 0; }

private:
    int before_;
};

void on_fatal_error(int reason) {
    if (loading) throw std::runtime_error("one of its libraries is missing or does not fit in memory");
    std::exit(reason);  // as oneMKL does without a handler
}

// The function of this name creates every descriptor as for several dimensions. Intel's header hides it
// behind a macro that calls DftiCreateDescriptor_s_1d and the like, whose descriptors give wrong results
// for some lengths; see may_be_wrong_in_1d in fftgc/toolkit/onemkl_lengths.py.
void create(void** handle, const Layout& layout) {
    const std::vector<long> lengths(layout.lengths.begin(), layout.lengths.end());
    const long rank = long(lengths.size());
    const int precision = layout.is_double ? kDouble : kSingle, domain = layout.is_real ? kReal : kComplex;
    check("DftiCreateDescriptor", rank == 1 ? api.create(handle, precision, domain, rank, lengths[0])
                                            : api.create(handle, precision, domain, rank, lengths.data()));
}

void configure(void* handle, const Layout& layout, bool backward) {
    auto set = [&](Parameter parameter, auto value) {
        check("DftiSetValue", api.set(handle, parameter, value));
    };
    std::vector<long> strides(layout.lengths.size() + 1);  // the first entry is an offset
    long extent = long(layout.stride);
    for (size_t axis = layout.lengths.size(); axis > 0; --axis) {
        strides[axis] = extent;
        extent *= long(layout.lengths[axis - 1]);
    }
    set(kPlacement, layout.in_place ? kInPlace : kNotInPlace);
    if (layout.is_real) set(kConjugateEvenStorage, kComplexComplex);
    set(layout_by_domain ? kForwardStrides : kInputStrides, strides.data());
    set(layout_by_domain ? kBackwardStrides : kOutputStrides, strides.data());
    if (layout.count > 1) {
        const long signal = layout.stride == 1 ? extent : 1;
        const long spectrum = layout.is_real ? signal / 2 + 1 : signal;
        set(kNumberOfTransforms, long(layout.count));
        set(layout_by_domain ? kForwardDistance : backward ? kOutputDistance : kInputDistance, signal);
        set(layout_by_domain ? kBackwardDistance : backward ? kInputDistance : kOutputDistance, spectrum);
    }
    set(kThreadLimit, long(forked ? 1 : layout.threads));
}

bool takes_layout_by_domain() {
    void* handle = nullptr;
    create(&handle, {{8}, 1, 1, false, true, false, 1});
    const long strides[] = {0, 1};
    const bool taken = api.set(handle, kForwardStrides, strides) == 0;
    api.free(&handle);
    return taken;
}

// A round trip of real rows depends on every setting that differs between versions.
void try_out() {
    const double rows[] = {1, 2, 3, 4, 5, 6, 7, 8};
    double spectra[32] = {}, back[32] = {};
    Descriptor descriptor;
    descriptor.commit({{4}, 2, 1, true, true, false, 1});
    descriptor.compute(rows, spectra, false);
    const bool sums = std::abs(spectra[0] - 10) + std::abs(spectra[6] - 26) < 1e-9;
    descriptor.compute(spectra, back, true);
    if (!sums ||
        !std::equal(rows, rows + 8, back, [](double x, double y) { return std::abs(4 * x - y) < 1e-9; }))
        throw std::runtime_error("it gave a wrong result for a trial transform");
}

// Whether the library of that name, beside the libmkl_rt at `path`, is loaded.
bool has_layer(std::string path, const char* name) {
    const std::string runtime = "libmkl_rt";
    path.replace(path.rfind(runtime), runtime.size(), name);
    return dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
}

void bind_and_try(const std::string& path) {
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
    bind(library, "MKL_Thread_Free_Buffers", api.free_own_buffers);
    bind(library, "MKL_Set_Num_Threads_Local", api.set_local_threads);
    bind(library, "MKL_Set_Exit_Handler", api.set_exit_handler);
    api.set_exit_handler(on_fatal_error);  // the first call, which loads the layers
    // oneMKL loads its threading layer even if Intel's OpenMP is missing, and the dynamic linker then ends
    // the process at the first call that needs it.
    if (has_layer(path, "libmkl_intel_thread") && !dlsym(RTLD_DEFAULT, "__kmpc_fork_call"))
        throw std::runtime_error("Intel's OpenMP runtime, libiomp5, is missing");
    if (has_layer(path, "libmkl_gnu_thread")) openmp::note_gnu_runtime();
    layout_by_domain = takes_layout_by_domain();
    try_out();
}

}  // namespace

void load(const std::string& path) {
    // Only the first attempt counts: one that failed may have left oneMKL's own locks held.
    static std::mutex turn;
    static bool tried = false;
    static std::string failure;
    const std::lock_guard lock(turn);
    if (!std::exchange(tried, true)) {
        loading = true;
        try {
            bind_and_try(path);
        } catch (const std::exception& error) {
            failure = error.what();
        }
        loading = false;
    }
    if (!failure.empty()) throw std::runtime_error(failure);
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

void expire_buffers() { ++buffer_generation; }

void note_fork() { forked = true; }

size_t handles_for(const Layout& layout) {
    return !layout_by_domain && layout.is_real && layout.count > 1 ? 2 : 1;
}

Descriptor::~Descriptor() {
    for (void*& handle : handles_)
        if (handle) api.free(&handle);
}

void Descriptor::commit(const Layout& layout) {
    in_place_ = layout.in_place;
    threads_ = layout.threads;
    const SafeThreads guard(std::max(threads_, 2));  // a commit may look past the descriptor's own limit
    for (size_t backward = 0; backward < handles_for(layout); ++backward) {
        create(&handles_[backward], layout);
        configure(handles_[backward], layout, backward);
        check("DftiCommitDescriptor", api.commit(handles_[backward]));
    }
}

void Descriptor::compute(const void* src, void* dst, bool backward) const {
    thread_local unsigned generation = 0;
    if (const unsigned now = buffer_generation; std::exchange(generation, now) != now) api.free_own_buffers();
    const SafeThreads guard(threads_);
    const openmp::StandardTeam team(guard.keeps_to_one() ? 1 : threads_);
    void* const handle = handles_[backward && handles_[1]];
    const auto function = backward ? api.backward : api.forward;
    const long status = in_place_ ? function(handle, dst) : function(handle, const_cast<void*>(src), dst);
    check(backward ? "DftiComputeBackward" : "DftiComputeForward", status);
}

}  // namespace fftgc::dfti
