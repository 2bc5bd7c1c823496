// A C face for oneMKL's SYCL DFT, whose descriptors are C++ and throw on ordinary bad input.
//
// There is no device code here, so an ordinary C++17 compiler will do: data is moved and scaled by
// oneMKL's BLAS. Every command is waited for before the next is submitted. On the CPU device that is
// faster than chaining events, and it leaves nothing in flight when a call throws.

#include <malloc.h>
#include <mkl_service.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <complex>
#include <memory>
#include <mutex>
#include <oneapi/mkl/blas.hpp>
#include <oneapi/mkl/dft.hpp>
#include <oneapi/mkl/exceptions.hpp>
#include <stdexcept>
#include <thread>
#include <vector>

namespace {

namespace mkl = oneapi::mkl;
namespace dft = oneapi::mkl::dft;
using Int = std::int64_t;
using Param = dft::config_param;

// These mirror the definitions in shim.py, layout.py and stages.py, which describe the fields.
enum Status { OK, OUT_OF_MEMORY, INVALID_ARGUMENT, UNIMPLEMENTED, FAILED };

struct Dft {
    Int double_precision, real, inplace, batch, stride, rank, lengths[3];
};

struct Stage {
    Int tiled, outer, inner, src_length, dst_length;
    Int transform, backward, real, calls, tile_outer, tile_inner, src_tile, dst_tile, clear_edges,
        large_scratch;
};

thread_local const char* last_call = "";
thread_local char last_message[512];

// ---- Descriptors

struct Transform {
    bool double_precision;
    virtual ~Transform() = default;
    virtual void commit(sycl::queue& queue) = 0;
    virtual Int query(Param what) const = 0;
    virtual void compute(void* src, void* dst, bool backward) = 0;
};

template <class Real, dft::domain domain>
class Descriptor final : public Transform {
    using Complex = std::complex<Real>;
    using Signal = std::conditional_t<domain == dft::domain::REAL, Real, Complex>;
    static constexpr auto precision = sizeof(Real) == 8 ? dft::precision::DOUBLE : dft::precision::SINGLE;

    dft::descriptor<precision, domain> native;
    bool inplace;

    void set_side(const Dft& layout, Int last_length, Param strides_name, Param distance_name) {
        std::vector<Int> strides(layout.rank + 1, 0);  // the first entry is an offset
        Int span = layout.stride;
        for (Int axis = layout.rank; axis > 0; --axis) {
            strides[axis] = span;
            span *= axis == layout.rank ? last_length : layout.lengths[axis - 1];
        }
        native.set_value(strides_name, strides);
        native.set_value(distance_name, layout.stride == 1 ? span : Int{1});
    }

public:
    explicit Descriptor(const Dft& layout)
        : native(std::vector<Int>(layout.lengths, layout.lengths + layout.rank)), inplace(layout.inplace) {
        double_precision = sizeof(Real) == 8;
        last_call = "dft::descriptor::set_value";
        const Int last = layout.lengths[layout.rank - 1];
        native.set_value(Param::PLACEMENT,
                         inplace ? dft::config_value::INPLACE : dft::config_value::NOT_INPLACE);
        native.set_value(Param::NUMBER_OF_TRANSFORMS, layout.batch);
        set_side(layout, last, Param::FWD_STRIDES, Param::FWD_DISTANCE);
        set_side(layout, layout.real ? last / 2 + 1 : last, Param::BWD_STRIDES, Param::BWD_DISTANCE);
    }

    void commit(sycl::queue& queue) override {
        last_call = "dft::descriptor::commit";
        native.commit(queue);
    }

    Int query(Param what) const override {
        last_call = "dft::descriptor::get_value";
        Int value = 0;
        native.get_value(what, &value);
        return value;
    }

    void compute(void* src, void* dst, bool backward) override {
        last_call = backward ? "dft::compute_backward" : "dft::compute_forward";
        auto* signal = static_cast<Signal*>(backward ? dst : src);
        auto* spectrum = static_cast<Complex*>(backward ? src : dst);
        if (inplace) {
            (backward ? dft::compute_backward(native, signal) : dft::compute_forward(native, signal))
                .wait_and_throw();
        } else if (backward) {
            dft::compute_backward(native, spectrum, signal).wait_and_throw();
        } else {
            dft::compute_forward(native, signal, spectrum).wait_and_throw();
        }
    }
};

template <class Real>
std::unique_ptr<Transform> describe_as(const Dft& layout) {
    if (layout.real) return std::make_unique<Descriptor<Real, dft::domain::REAL>>(layout);
    return std::make_unique<Descriptor<Real, dft::domain::COMPLEX>>(layout);
}

std::unique_ptr<Transform> describe(const Dft& layout) {
    last_call = "dft::descriptor";
    return layout.double_precision ? describe_as<double>(layout) : describe_as<float>(layout);
}

struct Program {
    sycl::queue queue;  // first, so that it outlives the descriptors
    std::vector<std::unique_ptr<Transform>> transforms;
    Int host_bytes = 0;
    std::mutex running;  // two threads that compute on one descriptor hang

    explicit Program(const sycl::queue& queue) : queue(queue) {}
};

// ---- Stages

// On the CPU device a computation runs on any thread of a pool, and oneMKL keeps each thread's scratch
// for the next time. Left alone, that grows to several times what any one computation needs.
void limit_kept_scratch() {
    constexpr Int allowance = 16 << 20;
    static std::atomic<Int> baseline{0};
    int buffers;
    const Int now = MKL_Mem_Stat(&buffers);
    if (now > baseline + allowance) {
        MKL_Free_Buffers();
        baseline = MKL_Mem_Stat(&buffers);
    } else if (now < baseline) {
        baseline = now;
    }
}

template <class Real>
class Runner {
    using Complex = std::complex<Real>;

    Program& program;
    const Stage& stage;
    void *source, *target, *scratch;
    Real scale;

    void compute(void* src, void* dst) {
        program.transforms[stage.transform]->compute(src, dst, stage.backward);
        if (stage.large_scratch) limit_kept_scratch();
    }

    // A descriptor's own scale is fixed at commit, and is sometimes applied twice.
    template <class T>
    void rescale(T* data, Int count) {
        if (scale == 1) return;
        last_call = "blas::scal";
        const Int reals = count * Int(sizeof(T) / sizeof(Real));
        mkl::blas::scal(program.queue, reals, scale, reinterpret_cast<Real*>(data), 1).wait_and_throw();
    }

    // Transposes `count` matrices of `rows` by `columns`, whose rows are a pitch apart.
    template <class T>
    void transpose(Int count, Int rows, Int columns, Real factor, const T* src, Int src_pitch, T* dst,
                   Int dst_pitch) {
        namespace blas = mkl::blas::row_major;
        last_call = "blas::omatcopy_batch";
        if (stage.inner == 1) {  // the matrices are contiguous vectors, so this is one plain copy
            const Int length = rows * columns;
            blas::omatcopy(program.queue, mkl::transpose::nontrans, count, length, T(factor), src, length,
                           dst, length)
                .wait_and_throw();
            return;
        }
        blas::omatcopy_batch(program.queue, mkl::transpose::trans, rows, columns, T(factor), src, src_pitch,
                             rows * src_pitch, dst, dst_pitch, columns * dst_pitch, count)
            .wait_and_throw();
    }

    // Zeroes the imaginary parts of bin 0 and of the Nyquist bin in each half spectrum.
    void clear_edges(Real* spectra, Int count) {
        last_call = "blas::scal";
        const Int pitch = 2 * stage.src_length;
        mkl::blas::scal(program.queue, count, Real(0), spectra + 1, pitch).wait_and_throw();
        if (stage.dst_length % 2 == 0) {
            mkl::blas::scal(program.queue, count, Real(0), spectra + pitch - 1, pitch).wait_and_throw();
        }
    }

    template <class In, class Out>
    void direct(In* src, Out* dst) {
        const Int src_slab = stage.src_length * stage.inner, dst_slab = stage.dst_length * stage.inner;
        for (Int slab = 0; slab < stage.calls; ++slab) compute(src + slab * src_slab, dst + slab * dst_slab);
        rescale(dst, stage.outer * dst_slab);
    }

    // A last, partial tile is transformed whole, with rows left from the one before: one descriptor serves.
    template <class In, class Out>
    void tiled(In* src, Out* dst) {
        auto* work = static_cast<char*>(scratch);
        auto* src_tile = reinterpret_cast<In*>(work + stage.src_tile);
        auto* dst_tile = reinterpret_cast<Out*>(work + stage.dst_tile);
        for (Int slab = 0; slab < stage.outer; slab += stage.tile_outer) {
            const Int slabs = std::min(stage.tile_outer, stage.outer - slab);
            for (Int column = 0; column < stage.inner; column += stage.tile_inner) {
                const Int columns = std::min(stage.tile_inner, stage.inner - column);
                const In* from = src + slab * stage.src_length * stage.inner + column;
                Out* to = dst + slab * stage.dst_length * stage.inner + column;
                transpose(slabs, stage.src_length, columns, 1, from, stage.inner, src_tile, stage.src_length);
                if (stage.clear_edges) clear_edges(reinterpret_cast<Real*>(src_tile), slabs * columns);
                compute(src_tile, dst_tile);
                transpose(slabs, columns, stage.dst_length, scale, dst_tile, stage.dst_length, to,
                          stage.inner);
            }
        }
    }

    template <class In, class Out>
    void transform() {
        auto* src = static_cast<In*>(source);
        auto* dst = static_cast<Out*>(target);
        stage.tiled ? tiled(src, dst) : direct(src, dst);
    }

public:
    Runner(Program& program, const Stage& stage, void* source, void* target, void* scratch, double scale)
        : program(program),
          stage(stage),
          source(source),
          target(target),
          scratch(scratch),
          scale(Real(scale)) {}

    void run() {
        if (!stage.real) return transform<Complex, Complex>();
        stage.backward ? transform<Complex, Real>() : transform<Real, Complex>();
    }
};

// ---- Calls from Python

std::atomic<Int> calls_running{0}, calls_started{0};
std::atomic<bool> exiting{false};
const int forget_calls_in_child = pthread_atfork(nullptr, nullptr, [] { calls_running = 0; });

int fail(Status status, const char* message) {
    std::snprintf(last_message, sizeof last_message, "%s", message);
    return status;
}

template <class Body>
int status_of(Body body) noexcept {
    try {
        body();
        return OK;
    } catch (const mkl::host_bad_alloc& error) {
        return fail(OUT_OF_MEMORY, error.what());
    } catch (const mkl::device_bad_alloc& error) {
        return fail(OUT_OF_MEMORY, error.what());
    } catch (const std::bad_alloc& error) {
        return fail(OUT_OF_MEMORY, error.what());
    } catch (const mkl::invalid_argument& error) {
        return fail(INVALID_ARGUMENT, error.what());
    } catch (const mkl::unimplemented& error) {
        return fail(UNIMPLEMENTED, error.what());
    } catch (const sycl::exception& error) {
        return fail(error.code() == sycl::errc::memory_allocation ? OUT_OF_MEMORY : FAILED, error.what());
    } catch (const std::exception& error) {
        return fail(FAILED, error.what());
    } catch (...) {
        return fail(FAILED, "an unknown exception");
    }
}

template <class Body>
int guarded(Body body) noexcept {
    ++calls_started;
    ++calls_running;
    const int status = exiting ? fail(FAILED, "the process is exiting") : status_of(body);
    --calls_running;
    return status;
}

// MKL_Mem_Stat counts the whole process, so a reading beside another call is worthless: that gives -1.
Int commit_on_cpu(Transform& transform, sycl::queue& queue) {
    int buffers;
    const Int started = calls_started;
    const bool alone = calls_running == 1;
    const Int before = MKL_Mem_Stat(&buffers);
    transform.commit(queue);
    const Int grown = MKL_Mem_Stat(&buffers) - before;
    return alone && calls_started == started ? grown : -1;
}

// Commits also run on any thread of the pool. Each thread has its own malloc arena, so the next commit
// seldom reuses what a destroy has freed, and that has to go back to the system early.
void return_to_system(Int freed) {
    static std::atomic<Int> untrimmed{0};
    if ((untrimmed += freed) > 8 << 20) {
        untrimmed = 0;
        malloc_trim(0);
    }
}

}  // namespace

extern "C" {

const char* fftgc_last_call() { return last_call; }
const char* fftgc_last_message() { return last_message; }
void fftgc_version(char* text, int size) { MKL_Get_Version_String(text, size); }

int fftgc_estimate(const Dft* layout, Int* bytes) {
    return guarded([&] { *bytes = describe(*layout)->query(Param::WORKSPACE_ESTIMATE_BYTES); });
}

// The program is stored through `slot` before this returns, so that Ctrl-C in the caller cannot lose it.
int fftgc_create(Program** slot, const sycl::queue* queue) {
    return guarded([&] {
        last_call = "sycl::queue";
        if (!*slot) *slot = new Program(*queue);
    });
}

int fftgc_commit(Program* program, const Dft* layout, Int* bytes) {
    return guarded([&] {
        auto transform = describe(*layout);
        if (program->queue.get_device().is_cpu()) {  // where WORKSPACE_BYTES throws "unimplemented"
            *bytes = commit_on_cpu(*transform, program->queue);
            program->host_bytes += std::max<Int>(*bytes, 0);
        } else {
            transform->commit(program->queue);
            *bytes = transform->query(Param::WORKSPACE_BYTES);
        }
        program->transforms.push_back(std::move(transform));
    });
}

int fftgc_run(Program* program, const Stage* stage, void* src, void* dst, void* scratch, double scale) {
    return guarded([&] {
        last_call = "fftgc_run";
        if (!program) throw std::logic_error("the program is not committed");
        const std::lock_guard<std::mutex> lock(program->running);
        if (program->transforms.at(stage->transform)->double_precision)
            Runner<double>(*program, *stage, src, dst, scratch, scale).run();
        else
            Runner<float>(*program, *stage, src, dst, scratch, scale).run();
    });
}

int fftgc_destroy(Program** slot) {
    return guarded([&] {
        last_call = "dft::~descriptor";
        std::unique_ptr<Program> program(__atomic_exchange_n(slot, nullptr, __ATOMIC_ACQ_REL));
        const Int freed = program ? program->host_bytes : 0;
        program.reset();
        return_to_system(freed);
    });
}

int fftgc_free_buffers() { return guarded(MKL_Free_Buffers); }

// Runs after the interpreter has gone and before the SYCL runtime is torn down, which would crash a daemon
// thread that is still inside it. The wait is bounded, since a queue may be stuck behind the user's work.
void fftgc_at_exit() {
    exiting = true;
    for (int waited = 0; calls_running > 0 && waited < 60'000; ++waited) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

}  // extern "C"
