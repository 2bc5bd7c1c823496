// The Python module. It reads the calls of ../calls.py, and _launcher.pyi describes it.
#include <nanobind/stl/complex.h>
#include <nanobind/stl/shared_ptr.h>

#include <algorithm>

#include "python.h"

namespace fftgc::cuda {
namespace {

constexpr size_t kMostArgumentBytes = 32764;  // that the driver takes

const Name* stream_name;

template <typename Function>
void find(Function*& function, const nb::dict& addresses, const char* name) {
    function = reinterpret_cast<Function*>(as_address(addresses[name]));
    if (!function) throw nb::value_error("a function of the driver or of cuFFT is missing");
}

void make_launcher(Launcher* self, const nb::dict& addresses, nb::object failure) {
    Functions functions;
    find(functions.launch_kernel, addresses, "cuLaunchKernel");
    find(functions.context_id, addresses, "cuCtxGetId");
    find(functions.is_capturing, addresses, "cuStreamIsCapturing");
    find(functions.set_stream, addresses, "cufftSetStream");
    find(functions.set_work_area, addresses, "cufftSetWorkArea");
    find(functions.execute, addresses, "cufftXtExec");
    new (self) Launcher{functions, std::move(failure)};
}

template <typename T>
T field(nb::handle call, const char* name) {
    return nb::cast<T>(call.attr(name));
}

Place read_place(nb::handle buffer, nb::handle offset, LaunchList& list) {
    const Place place{nb::cast<unsigned>(buffer), nb::cast<int64_t>(offset)};
    if (place.buffer >= Arguments::kFirstOperand)
        list.operands = std::max(list.operands, place.buffer - Arguments::kFirstOperand + 1);
    return place;
}

KernelCall read_kernel(nb::handle call, LaunchList& list) {
    const auto bytes = field<nb::bytes>(call, "arguments");
    if (!bytes.size() || bytes.size() > kMostArgumentBytes)
        throw nb::value_error("a kernel cannot take arguments of that size");
    auto position = [&](nb::handle number, size_t width) {
        const size_t found = nb::cast<unsigned>(number);
        if (found + width > bytes.size()) throw nb::value_error("a field lies outside a kernel's arguments");
        return found;
    };
    KernelCall kernel{};
    kernel.function = field<Address>(call, "function");
    kernel.blocks = field<unsigned>(call, "blocks");
    kernel.threads = field<unsigned>(call, "threads");
    kernel.shared = field<unsigned>(call, "shared");
    kernel.arguments.assign(bytes.c_str(), bytes.c_str() + bytes.size());
    for (nb::handle place : nb::object(call.attr("places")))
        kernel.places.emplace_back(position(place[0], sizeof(Address)), read_place(place[1], place[2], list));
    if (field<int64_t>(call, "scale_at") >= 0)
        kernel.scale_at = position(call.attr("scale_at"), sizeof(std::complex<double>));
    return kernel;
}

KernelCall read_adjusted(nb::handle call, LaunchList& list) {
    KernelCall kernel = read_kernel(call.attr("kernel"), list);
    kernel.gain = field<std::complex<double>>(call, "gain");
    kernel.only_scales = field<bool>(call, "only_scales");
    kernel.alignment = field<Address>(call, "alignment");
    kernel.unaligned_function = field<Address>(call, "unaligned_function");
    return kernel;
}

VendorCall read_vendor(nb::handle call, LaunchList& list) {
    if (call.attr("plan").attr("twin").is_none()) throw nb::value_error("the plan has not been committed");
    auto place = [&](const char* name) {
        const nb::object pair = call.attr(name);
        return read_place(pair[0], pair[1], list);
    };
    return {field<std::shared_ptr<VendorPlan>>(call.attr("plan"), "twin"), place("src"), place("dst"),
            place("work"), field<int>(call, "direction")};
}

// (src, dst, scale, operands, work, queue), as in fftgc/contract/backends.py.
nb::object execute(PyObject* self, PyObject* const* args, Py_ssize_t) {
    const BoundList& bound = *nb::inst_ptr<BoundList>(self);
    if (!PyTuple_Check(args[3]) || size_t(PyTuple_GET_SIZE(args[3])) < bound.list.operands)
        throw nb::value_error("a call needs a tuple with the address of each operand");
    std::vector<Address> operands(bound.list.operands);
    for (size_t k = 0; k < operands.size(); ++k) operands[k] = as_address(PyTuple_GET_ITEM(args[3], k));
    const Arguments arguments{as_address(args[0]), as_address(args[1]), as_address(args[4]),
                              operands.data(),     as_scale(args[2]),   as_address(stream_name->of(args[5]))};
    Outcome outcome;
    {
        const WithoutGil released;
        outcome = bound.list.run(arguments);
    }
    if (outcome.status) raise_error(bound.launcher.error(outcome));
    return nb::none();
}

PyMethodDef execute_method = method("execute", fastcall<execute, 6>);

nb::object prepare(const Launcher& launcher, nb::iterable calls) {
    LaunchList list{launcher.functions, {}};
    for (nb::handle call : calls) {
        if (nb::hasattr(call, "plan"))
            list.calls.emplace_back(read_vendor(call, list));
        else
            list.calls.emplace_back((nb::hasattr(call, "kernel") ? read_adjusted : read_kernel)(call, list));
    }
    const nb::object self = nb::cast(BoundList{std::move(list), launcher});
    return checked(PyCFunction_New(&execute_method, self.ptr()));
}

std::shared_ptr<VendorPlan> make_plan(const Launcher&, int id, bool takes_work) {
    return std::make_shared<VendorPlan>(id, takes_work);
}

void close_plan(VendorPlan& plan) {
    const WithoutGil released;
    plan.close();
}

}  // namespace

const BoundList* list_of(PyObject* function) {
    const bool is_ours =
        PyCFunction_CheckExact(function) && PyCFunction_GET_FUNCTION(function) == execute_method.ml_meth;
    return is_ours ? nb::inst_ptr<BoundList>(PyCFunction_GET_SELF(function)) : nullptr;
}

}  // namespace fftgc::cuda

void fftgc::set_python_error() noexcept {
    try {
        throw;
    } catch (nb::python_error& error) {
        error.restore();
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    } catch (const nb::builtin_exception& error) {
        PyErr_SetString(PyExc_ValueError, error.what());
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
    }
}

NB_MODULE(_launcher, m) {
    using namespace fftgc;
    using namespace fftgc::cuda;
    nb::set_leak_warnings(false);  // plans that are alive at exit are left alone on purpose
    stream_name = new Name("stream");
    nb::class_<VendorPlan>(m, "VendorPlan").def("close", &close_plan);
    nb::class_<BoundList>(m, "BoundList");
    nb::class_<Launcher> launcher(m, "Launcher");
    launcher.def("__init__", &make_launcher).def("plan", &make_plan).def("prepare", &prepare);
    define_bound_call(launcher, m);
}
