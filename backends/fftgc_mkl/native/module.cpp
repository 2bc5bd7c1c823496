// The Python face of the executor. _native.pyi describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "../kernels/kernels.h"
#include "arrays.h"
#include "dfti.h"
#include "process.h"
#include "program.h"

namespace nb = nanobind;

namespace fftgc {
namespace {

// Below this size a call takes less time than handing the GIL over and getting it back.
constexpr size_t kLongCallBytes = 32 * KiB;
constexpr size_t kLongDestroyBytes = 1 * MiB;

// The last reference to a program is always dropped with the GIL held.
void delete_program(Program* program) noexcept {
    const Needs& needs = program->needs();
    try {
        run_native(program->uses_vendor(), needs.held + needs.tables < kLongDestroyBytes,
                   [=] { delete program; });
    } catch (const std::bad_alloc&) {  // there was no memory for a larger stack
        delete program;
    }
}

// A running call shares the program, so that destroy() can never pull it away.
struct Executor {
    std::shared_ptr<Program> program;
    bool committed = false;

    std::shared_ptr<Program> alive() const {
        if (!program) throw nb::value_error("the program has been destroyed");
        return program;
    }
};

template <class T>
T field(nb::handle record, const char* name) {
    return nb::cast<T>(record.attr(name));
}

Op parse_op(const std::string& name) {
    if (name == "c2c") return Op::complex;
    if (name == "r2c" || name == "c2r") return Op::real;
    if (name == "filter") return Op::filter;
    if (name == "rfilter") return Op::real_filter;
    if (name == "multiply") return Op::multiply;
    if (name == "copy") return Op::copy;
    throw nb::value_error(("the mkl backend has no pass " + name).c_str());
}

Buffer parse_buffer(const std::string& name) {
    return name == "src" ? Buffer::src : name == "dst" ? Buffer::dst : Buffer::work;
}

// Never one that the processor lacks, whatever is asked for.
kernels::Isa parse_isa(const std::string& name) {
    using kernels::Isa;
    return std::min(name == "avx512" ? Isa::avx512
                    : name == "avx2" ? Isa::avx2
                                     : Isa::none,
                    kernels::best_isa());
}

StagePtr make_routed(const Pass& pass, const std::string& route, kernels::Isa isa) {
    if (pass.op == Op::multiply || pass.op == Op::copy) return make_elementwise(pass);
    if (route == "vendor") return make_vendor(pass);
    if (route == "tiled") return make_tiled(pass, make_vendor);
    if (route == "kernel" && isa != kernels::Isa::none) return kernels::make_kernel(pass, isa);
    throw nb::value_error(("the mkl backend has no route " + route).c_str());
}

// Reads a fftgc.backend.Schedule. Passes that differ only in direction and buffers share a stage.
class ScheduleReader {
public:
    ScheduleReader(nb::handle schedule, kernels::Isa isa)
        : schedule_(schedule), problem_(schedule.attr("problem")), isa_(isa) {}

    std::shared_ptr<Program> read(size_t signal, size_t result, size_t response) {
        std::array<Direction, 2> directions{
            Direction{steps("forward"), signal, result, response, buffer_bytes(false)},
            Direction{steps("backward"), result, signal, response, buffer_bytes(true)}};
        return {new Program(std::move(stages_), std::move(directions)), delete_program};
    }

private:
    size_t buffer_bytes(bool backward) { return nb::cast<size_t>(schedule_.attr("work_bytes")(backward)); }

    std::vector<Step> steps(const char* direction) {
        std::vector<Step> result;
        for (nb::handle step : schedule_.attr(direction)) {
            const Buffer src = parse_buffer(field<std::string>(step, "src"));
            const Buffer dst = parse_buffer(field<std::string>(step, "dst"));
            const bool ends = src != Buffer::work && dst != Buffer::work;
            const Pass pass{parse_op(field<std::string>(step, "op")),
                            field<size_t>(step, "outer"),
                            field<std::vector<size_t>>(step, "lengths"),
                            field<size_t>(step, "inner"),
                            field<std::vector<size_t>>(step, "response"),
                            field<bool>(problem_, "double"),
                            src == dst || (ends && field<bool>(problem_, "inplace")),
                            field<int>(problem_, "threads")};
            result.push_back({stage_for(pass, field<std::string>(step, "route")), src, dst,
                              field<bool>(step, "backward"), field<bool>(step, "scaled")});
        }
        return result;
    }

    size_t stage_for(const Pass& pass, const std::string& route) {
        auto key = [](const Pass& p) {
            return std::tie(p.op, p.outer, p.lengths, p.inner, p.response, p.in_place);
        };
        for (size_t i = 0; i < made_.size(); ++i)
            if (key(made_[i].first) == key(pass) && made_[i].second == route) return i;
        stages_.push_back(make_routed(pass, route, isa_));
        made_.emplace_back(pass, route);
        return made_.size() - 1;
    }

    nb::handle schedule_;
    nb::object problem_;
    kernels::Isa isa_;
    std::vector<std::pair<Pass, std::string>> made_;
    std::vector<StagePtr> stages_;
};

void raise_backend_error(const dfti::Error& error) {
    try {
        nb::object type = nb::module_::import_("fftgc.errors").attr("BackendError");
        PyErr_SetObject(type.ptr(), type(error.call, error.status, error.what()).ptr());
    } catch (nb::python_error& failure) {
        failure.restore();
    }
}

// The memory of an array for the length of a call.
class View {
public:
    View(PyObject* array, const char* name, size_t bytes, int flags, size_t alignment = 1) {
        if (bytes == 0) return;
        if (PyObject_GetBuffer(array, &view_, flags) != 0) throw nb::python_error();
        if (size_t(view_.len) >= bytes && reinterpret_cast<uintptr_t>(view_.buf) % alignment == 0) return;
        PyErr_Format(PyExc_ValueError, "%s must have %zu bytes, aligned to %zu; it has %zd", name, bytes,
                     alignment, view_.len);
        PyBuffer_Release(&view_);
        throw nb::python_error();
    }
    View(const View&) = delete;
    ~View() {
        if (view_.obj) PyBuffer_Release(&view_);
    }
    char* data() const { return static_cast<char*>(view_.buf); }

private:
    Py_buffer view_{};
};

// One direction of a committed program, kept alive for the length of a call.
struct Run {
    Run(PyObject* executor, PyObject* is_backward, PyObject* factor) : scale(PyFloat_AsDouble(factor)) {
        const int backward = PyObject_IsTrue(is_backward);
        if (backward < 0 || (scale == -1 && PyErr_Occurred())) throw nb::python_error();
        const Executor& self = *nb::inst_ptr<Executor>(executor);
        program = self.alive();
        direction = &program->direction(backward);
        if (!self.committed) throw nb::value_error("the program has not been committed");
        if (direction->steps.empty()) throw nb::value_error("a filter runs only forward");
    }

    void operator()(const char* src, char* dst, const char* response, char* work) const {
        run_native(program->uses_vendor(), direction->src_bytes < kLongCallBytes,
                   [&] { program->run(*direction, src, dst, scale, response, work); });
    }

    double scale;
    std::shared_ptr<Program> program;
    const Direction* direction;
};

// (src, dst, backward, scale, response, work, queue)
nb::object execute(PyObject* executor, PyObject* const* args) {
    const Run run(executor, args[2], args[3]);
    const View src(args[0], "src", run.direction->src_bytes, PyBUF_SIMPLE);
    const View dst(args[1], "dst", run.direction->dst_bytes, PyBUF_WRITABLE);
    const View response(args[4], "response", run.direction->response_bytes, PyBUF_SIMPLE);
    const View work(args[5], "work", run.direction->work_bytes, PyBUF_WRITABLE, kCacheLine);
    run(src.data(), dst.data(), response.data(), work.data());
    return nb::none();
}

nb::object try_numpy(PyObject*, PyObject* const* args);

// Bound by hand: on the shortest transforms, nanobind's dispatch would cost as much as the arithmetic.
template <nb::object (*Function)(PyObject*, PyObject* const*), Py_ssize_t Count>
PyObject* fastcall(PyObject* self, PyObject* const* args, Py_ssize_t count) {
    if (count != Count) return PyErr_Format(PyExc_TypeError, "expected %zd arguments, not %zd", Count, count);
    try {
        return Function(self, args).release().ptr();
    } catch (nb::python_error& error) {
        error.restore();
    } catch (const dfti::Error& error) {
        raise_backend_error(error);
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    } catch (const nb::builtin_exception& error) {
        PyErr_SetString(PyExc_ValueError, error.what());
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return nullptr;
}

PyMethodDef method(const char* name, PyObject* (*function)(PyObject*, PyObject* const*, Py_ssize_t)) {
    return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)), METH_FASTCALL,
            nullptr};
}

PyMethodDef execute_method = method("execute", fastcall<execute, 7>);
PyMethodDef try_numpy_method = method("try_numpy", fastcall<try_numpy, 4>);

// (execute, x, out, scale), bound to the tuple (shape, dtype, output shape, output dtype, backward).
nb::object try_numpy(PyObject* expected, PyObject* const* args) {
    auto field = [&](int i) { return PyTuple_GET_ITEM(expected, i); };
    PyArrayObject* src = as_dense(args[1], field(0), field(1));
    if (!src || !PyCFunction_Check(args[0]) || PyCFunction_GET_FUNCTION(args[0]) != execute_method.ml_meth)
        return nb::none();
    const Run run(PyCFunction_GET_SELF(args[0]), field(4), args[3]);
    if (run.direction->work_bytes || run.direction->response_bytes) return nb::none();
    nb::object out = args[2] == Py_None ? nb::steal(new_array(field(2), field(3))) : nb::borrow(args[2]);
    if (!out) throw nb::python_error();
    PyArrayObject* dst = as_dense(out.ptr(), field(2), field(3));
    if (!dst || !PyArray_ISWRITEABLE(dst) || (dst != src && overlap(src, dst))) return nb::none();
    if (bytes_of(src) != run.direction->src_bytes || bytes_of(dst) != run.direction->dst_bytes)
        throw nb::value_error("the program was not made for these arrays");
    run(PyArray_BYTES(src), PyArray_BYTES(dst), nullptr, nullptr);
    return out;
}

nb::object bound(PyMethodDef& definition, nb::handle self) {
    PyObject* function = PyCFunction_New(&definition, self.ptr());
    if (!function) throw nb::python_error();
    return nb::steal(function);
}

// One native call, so Ctrl-C cannot land between acquiring a descriptor and recording it.
size_t commit(Executor& executor) {
    const std::shared_ptr<Program> program = executor.alive();
    if (executor.committed) throw nb::value_error("the program is already committed");
    size_t held = 0;
    without_gil(program->uses_vendor(), [&] { held = program->commit(); });
    executor.committed = true;
    return held;
}

nb::tuple needs(const Executor& executor) {
    const std::shared_ptr<Program> program = executor.alive();
    const Needs& total = program->needs();
    const Direction &forward = program->direction(false), &backward = program->direction(true);
    return nb::make_tuple(total.tables + total.least, total.tables + total.passing + total.held,
                          nb::make_tuple(forward.work_bytes, backward.work_bytes),
                          nb::make_tuple(forward.transient_bytes, backward.transient_bytes));
}

}  // namespace
}  // namespace fftgc

NB_MODULE(_native, m) {
    using namespace fftgc;
    nb::set_leak_warnings(false);  // plans that are alive at exit are left alone on purpose
    watch_process_events();
    nb::module_::import_("os").attr("register_at_fork")(
        nb::arg("before") = nb::cpp_function(&before_fork),
        nb::arg("after_in_parent") = nb::cpp_function(&after_fork));
    nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
        try {
            std::rethrow_exception(thrown);
        } catch (const dfti::Error& error) {
            raise_backend_error(error);
        }
    });

    if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
    m.def("numpy_entry", [](nb::tuple shape, nb::handle dtype, nb::tuple output_shape,
                            nb::handle output_dtype, bool backward) {
        if (!PyArray_DescrCheck(output_dtype.ptr()) || output_shape.size() > NPY_MAXDIMS)
            throw nb::type_error("no array has that shape and dtype");
        return bound(try_numpy_method, nb::make_tuple(shape, dtype, output_shape, output_dtype, backward));
    });
    m.def("load", [](const std::string& path) { without_gil(true, [&] { dfti::load(path); }); });
    m.def("version", &dfti::version);
    m.def("instruction_sets", [] {
        std::vector<std::string> names{"avx2", "avx512"};
        names.resize(size_t(kernels::best_isa()));
        return names;
    });
    m.def("is_intel", [] { return bool(__builtin_cpu_is("intel")); });
    m.def("free_buffers", &free_vendor_buffers);

    nb::class_<Executor>(m, "Executor")
        .def("__init__",
             [](Executor* self, nb::handle schedule, const std::string& isa, size_t signal, size_t result,
                size_t response) {
                 new (self) Executor{ScheduleReader(schedule, parse_isa(isa)).read(signal, result, response)};
             })
        .def("needs", &needs)
        .def("algorithm", [](const Executor& self) { return self.alive()->stage(0).algorithm(); })
        .def("commit", &commit)
        .def("destroy", [](Executor& self) { self.program.reset(); })
        .def("entry", [](nb::pointer_and_handle<Executor> self) { return bound(execute_method, self.h); });
}
