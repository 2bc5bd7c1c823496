// What the parts of the module that face Python share.
#pragma once

#include "executor/calling.h"
#include "launch_list.h"

namespace fftgc::cuda {

struct Launcher {
    Functions functions;
    nb::object failure;  // (function, status) -> the exception for that

    nb::object error(const Outcome& outcome) const {
        return call_python(failure, {nb::str(outcome.function).ptr(), nb::int_(outcome.status).ptr()});
    }
};

// What a routine's `execute` function is bound to.
struct BoundList {
    LaunchList list;
    Launcher launcher;
};

// The list behind `execute`, or null if that is some other function.
const BoundList* list_of(PyObject* execute);

inline Address as_address(nb::handle number) {
    static_assert(sizeof(unsigned long) == sizeof(Address));
    const Address address = PyLong_AsUnsignedLong(number.ptr());
    if (address == Address(-1) && PyErr_Occurred()) throw nb::python_error();
    return address;
}

[[noreturn]] inline void raise_error(nb::handle error) {
    PyErr_SetObject(error.type().ptr(), error.ptr());
    throw nb::python_error();
}

void define_bound_call(nb::class_<Launcher>& launcher, nb::module_& module);

}  // namespace fftgc::cuda
