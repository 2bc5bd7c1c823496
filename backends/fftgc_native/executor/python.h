// What the parts of the module that face Python share.
#pragma once

#include "calling.h"
#include "routine.h"

namespace fftgc {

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

    bool may_share() const;  // its work may go to several threads
    void run(const Arguments& arguments) const;
};

inline char* as_address(PyObject* number) {
    void* address = PyLong_AsVoidPtr(number);
    if (!address && PyErr_Occurred()) throw nb::python_error();
    return static_cast<char*>(address);
}

inline bool has_openmp(nb::handle queue) {
    return !queue.is_none() && call_python(queue.attr("has_openmp"), {}).is(Py_True);
}

constexpr size_t kMostOperands = 64;

// The routine behind `execute`, or null if that is some other function.
const BoundRoutine* routine_of(PyObject* execute);

void define_bound_call(nb::module_& module);
void define_vendor(nb::module_& module);  // in the vendor's sources, if the build has any

}  // namespace fftgc
