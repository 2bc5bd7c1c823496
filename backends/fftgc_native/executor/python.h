// What the parts of the module that face Python share.
#pragma once

#include <nanobind/nanobind.h>

#include "routine.h"

namespace fftgc {

namespace nb = nanobind;

// Python's Program. A running call shares the stages, so that destroy() can never pull them away.
struct SharedProgram {
    std::shared_ptr<Program> program;
    bool committed = false;

    std::shared_ptr<Program> alive() const {
        if (!program) throw nb::value_error("the program has been destroyed");
        return program;
    }
};

// What a routine's `execute` function is bound to. It keeps no stage alive.
struct BoundRoutine {
    Routine routine;
    std::weak_ptr<Program> program;
    size_t operands;

    void run(const Arguments& arguments) const;
};

constexpr size_t kMostOperands = 64;

// The routine behind `execute`, or null if that is some other function.
const BoundRoutine* routine_of(PyObject* execute);

std::complex<double> as_scale(PyObject* number);

// Sets Python's error to the exception that is being handled.
void set_python_error() noexcept;

// Functions on the hot path are bound by hand: on the shortest transforms, nanobind's dispatch would cost as
// much as the arithmetic.
template <nb::object (*Function)(PyObject*, PyObject* const*, Py_ssize_t), Py_ssize_t Least>
PyObject* fastcall(PyObject* self, PyObject* const* args, Py_ssize_t count) {
    if (count < Least) return PyErr_Format(PyExc_TypeError, "expected %zd arguments, not %zd", Least, count);
    try {
        return Function(self, args, count).release().ptr();
    } catch (...) {
        set_python_error();
        return nullptr;
    }
}

inline PyMethodDef method(const char* name, PyObject* (*function)(PyObject*, PyObject* const*, Py_ssize_t)) {
    return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function)), METH_FASTCALL,
            nullptr};
}

inline nb::object checked(PyObject* result) {
    if (!result) throw nb::python_error();
    return nb::steal(result);
}

void define_bound_call(nb::module_& module);
void define_vendor(nb::module_& module);  // in the vendor's sources, if the build has any

}  // namespace fftgc
