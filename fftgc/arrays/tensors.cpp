// Recognises torch's tensors in no Python frame, and without torch's headers. It is a part of the module
// fftgc._shortcuts, and torch_guards.py describes it.
#include <algorithm>

#include "executor/field.h"

namespace fftgc {
namespace {

struct Names {
    Field is_nested{"is_nested"}, layout{"layout"};
    Name level{"_current_level"};
};
Names* names;

bool is_true(nb::handle value) { return PyObject_IsTrue(value.ptr()) == 1; }

// torch.compile watches by replacing the interpreter's evaluator of frames.
bool compiler_may_be_watching() {
    return _PyInterpreterState_GetEvalFrameFunc(PyInterpreterState_Get()) != _PyEval_EvalFrameDefault;
}

// A `Kind` of torch_guards.py.
class Kind {
public:
    explicit Kind(nb::handle kind)
        : types_{kind.attr("types")[0], kind.attr("types")[1]},
          guards_{kind.attr("guards")[0], kind.attr("guards")[1]},
          watchers_(kind.attr("watchers")),
          strided_(kind.attr("strided")),
          forward_mode_(kind.attr("forward_mode")),
          is_grad_enabled_(kind.attr("is_grad_enabled")) {}

    bool has_class_of(nb::handle x) const { return x.type().is(types_[0]) || x.type().is(types_[1]); }

    bool includes(PyObject* x) const {
        if (!has_class_of(x) || !is_unwatched()) return false;
        // A guard does not survive the C++ exception of a tensor that has no sizes or no strides.
        if (is_true(names->is_nested.of(x)) || !names->layout.of(x).is(strided_)) return false;
        const nb::list& guards = guards_[is_true(call_python(is_grad_enabled_, {}))];
        for (size_t k = 0; k < guards.size(); ++k)  // which only grows
            if (is_true(call_python(PyList_GET_ITEM(guards.ptr(), k), {x}))) return true;
        return false;
    }

private:
    bool is_unwatched() const {
        if (compiler_may_be_watching()) return false;
        for (nb::handle watcher : watchers_)
            if (is_true(call_python(watcher, {}))) return false;
        return nb::cast<int>(names->level.of(forward_mode_)) < 0;
    }

    nb::object types_[2];
    nb::list guards_[2];
    nb::tuple watchers_;
    nb::object strided_, forward_mode_, is_grad_enabled_;
};

struct Finder {
    Kind kind;
    nb::object data_ptr, storage_offset, otherwise;
    size_t itemsize, alignment;

    // For a tensor without memory, torch raises an error or adds its offset to a null pointer.
    nb::object address_of(PyObject* x) const {
        nb::object address;
        try {
            address = call_python(data_ptr, {x});
        } catch (const nb::python_error& error) {
            if (!error.matches(PyExc_RuntimeError)) throw;
            return nb::none();
        }
        const auto at = nb::cast<size_t>(address),
                   offset = nb::cast<size_t>(call_python(storage_offset, {x}));
        return at && at != offset * itemsize && at % alignment == 0 ? address : nb::none();
    }
};

// (x), bound to a Finder.
nb::object find(PyObject* self, PyObject* const* args, Py_ssize_t) {
    const Finder& finder = *nb::inst_ptr<Finder>(self);
    if (finder.kind.includes(args[0])) return finder.address_of(args[0]);
    return finder.kind.has_class_of(args[0]) ? call_python(finder.otherwise, {args[0]}) : nb::none();
}

PyMethodDef find_method = method("find", fastcall<find, 1>);

nb::object make_finder(nb::handle kind, size_t itemsize, size_t alignment, nb::object otherwise) {
    const nb::object tensor = kind.attr("types")[0];
    Finder finder{Kind(kind), tensor.attr("data_ptr"), tensor.attr("storage_offset"), otherwise, itemsize,
                  alignment};
    return checked(PyCFunction_New(&find_method, nb::cast(std::move(finder)).ptr()));
}

// The front of the interceptor in fftgc/interop/torch/interceptor.py, for the tensors that it has admitted.
// It takes a bound call's five arguments, and is bound to the tuple (Kind, torch's functions by scale,
// record, op, otherwise).
nb::object intercept(PyObject* self, PyObject* const* args, Py_ssize_t) {
    const auto item = [&](int k) { return PyTuple_GET_ITEM(self, k); };
    PyObject *const x = args[0], *const scale = args[2];
    const Kind& kind = *nb::inst_ptr<Kind>(item(0));
    if (args[1] != Py_None || !kind.has_class_of(x)) return nb::none();
    if (kind.includes(x)) {
        if (!is_true(item(1))) {
            if (nb::object y = call_python(item(2), {x, item(3), scale, args[3]}); !y.is_none()) return y;
        } else if (const nb::handle theirs = PyDict_GetItem(item(1), scale)) {
            const nb::object function = theirs[0], further = theirs[1];
            PyObject* given[4] = {x};
            const size_t count = std::min<size_t>(3, nb::len(further));
            std::copy_n(PySequence_Fast_ITEMS(further.ptr()), count, given + 1);
            return from_python(
                [&] { return PyObject_Vectorcall(function.ptr(), given, 1 + count, nullptr); });
        }
    }
    return call_python(item(4), {x, args[1], scale, args[3], args[4]});
}

PyMethodDef intercept_method = method("intercept", fastcall<intercept, 5>);

nb::object make_interceptor(nb::handle kind, nb::dict theirs, nb::object record, nb::object op,
                            nb::object otherwise) {
    const nb::tuple self = nb::make_tuple(Kind(kind), theirs, record, op, otherwise);
    return checked(PyCFunction_New(&intercept_method, self.ptr()));
}

}  // namespace

void define_tensors(nb::module_& module) {
    names = new Names;
    nb::class_<Kind>(module, "TensorKind");
    nb::class_<Finder>(module, "TensorFinder");
    module.def("tensor_finder", &make_finder).def("tensor_interceptor", &make_interceptor);
}

}  // namespace fftgc
