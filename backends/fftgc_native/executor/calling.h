// What a compiled bound call needs of Python, on the host or on a GPU. Each module includes its own copy.
#pragma once

#include <nanobind/nanobind.h>
#include <time.h>
#include <unistd.h>

#include <complex>
#include <initializer_list>
#include <utility>

namespace fftgc {

namespace nb = nanobind;

// Sets Python's error to the exception that is being handled. Each module defines it.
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

inline std::complex<double> as_scale(PyObject* number) {
    if (PyFloat_CheckExact(number)) return PyFloat_AS_DOUBLE(number);
    const Py_complex value = PyComplex_AsCComplex(number);
    if (value.real == -1 && PyErr_Occurred()) throw nb::python_error();
    return {value.real, value.imag};
}

// Python code may let go of the GIL. If Python is exiting by then, it ends this daemon thread by unwinding
// it. That would run destructors without the GIL, or abort, so the thread sleeps instead.
template <typename Function>
nb::object from_python(const Function& function) {
    PyObject* result;
    try {
        result = function();
    } catch (...) {
        for (;;) pause();
    }
    return checked(result);
}

inline nb::object call_python(nb::handle function, std::initializer_list<PyObject*> args) {
    return from_python(
        [&] { return PyObject_Vectorcall(function.ptr(), args.begin(), args.size(), nullptr); });
}

// What an `Adapter.maker` gives, or None if that is left to Python.
inline nb::object made_by(nb::handle make) {
    try {
        return make.is_none() ? nb::none() : call_python(make, {});
    } catch (const nb::python_error& error) {
        if (!error.matches(PyExc_MemoryError) && !error.matches(PyExc_RuntimeError)) throw;
        return nb::none();
    }
}

// The address of an array of that shape, or None. `finders` are the `Finders` of fftgc/run/bound.py.
inline nb::object found_by(nb::handle finders, nb::handle shape, nb::handle array) {
    return call_python(from_python([&] { return PyObject_GetItem(finders.ptr(), shape.ptr()); }),
                       {array.ptr()});
}

struct Name {
    explicit Name(const char* text) : name(PyUnicode_InternFromString(text)) {}
    nb::object of(nb::handle object) const {
        return from_python([&] { return PyObject_GetAttr(object.ptr(), name); });
    }
    void set(nb::handle object, nb::handle value) const {
        if (PyObject_SetAttr(object.ptr(), name, value.ptr()) != 0) throw nb::python_error();
    }
    PyObject* name;
};

// What `time.monotonic()` returns.
inline nb::object monotonic_time() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return checked(PyFloat_FromDouble(double(int64_t(now.tv_sec) * 1'000'000'000 + now.tv_nsec) / 1e9));
}

class WithoutGil {
public:
    WithoutGil() = default;
    WithoutGil(const WithoutGil&) = delete;
    ~WithoutGil() {
        try {
            PyEval_RestoreThread(state_);
        } catch (...) {
            // Python is exiting and ends this daemon thread by unwinding it. That would run destructors
            // without the GIL, or abort, so the thread sleeps instead.
            for (;;) pause();
        }
    }

private:
    PyThreadState* state_ = PyEval_SaveThread();
};

// Puts this thread among a handle's `pins`.
class Pin {
public:
    explicit Pin(nb::object pins) : pins_(std::move(pins)), thread_(this_thread()) {
        if (PyList_Append(pins_.ptr(), thread_.ptr()) != 0) throw nb::python_error();
    }
    Pin(const Pin&) = delete;
    // Removes an equal number, as the twin does: its calls on this thread may have removed this very one.
    ~Pin() {
        PyObject* const pins = pins_.ptr();
        Py_ssize_t index = PyList_GET_SIZE(pins) - 1;
        if (index >= 0 && PyList_GET_ITEM(pins, index) == thread_.ptr()) {
            Py_SET_SIZE(pins, index);  // so the list keeps its memory for the next call
            thread_.dec_ref();
        } else {
            index = PySequence_Index(pins, thread_.ptr());
            if (index < 0 || PyList_SetSlice(pins, index, index + 1, nullptr) != 0) PyErr_Clear();
        }
    }

private:
    static nb::object this_thread() {
        static unsigned long last;  // the GIL guards both
        static PyObject* number;
        const unsigned long ident = PyThread_get_thread_ident();
        if (!number || ident != last) {
            Py_XDECREF(std::exchange(number, checked(PyLong_FromUnsignedLong(ident)).release().ptr()));
            last = ident;
        }
        return nb::borrow(number);
    }

    nb::object pins_, thread_;
};

}  // namespace fftgc
