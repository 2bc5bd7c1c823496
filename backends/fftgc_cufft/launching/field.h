// Reads an attribute in half the time of a lookup. A bound call reads two dozen.
#pragma once

#include "executor/calling.h"

namespace fftgc::cuda {

// If the attribute is a slot or is computed by C code, as in a Cython class, no instance can hide it. So for
// the first class of that kind that it meets, this goes straight to the descriptor. It keeps both for good.
class Field {
public:
    explicit Field(const char* text) : name_(text) {}

    nb::object of(nb::handle object) {
        PyObject* const type = object.type().ptr();
        if (!type_) learn(type);
        if (type != type_) return name_.of(object);
        return checked(Py_TYPE(descriptor_)->tp_descr_get(descriptor_, object.ptr(), type));
    }

private:
    void learn(PyObject* type) {
        if (reinterpret_cast<PyTypeObject*>(type)->tp_getattro != PyObject_GenericGetAttr) return;
        nb::object found = nb::getattr(type, name_.name, nb::none());
        if (!Py_IS_TYPE(found.ptr(), &PyGetSetDescr_Type) && !Py_IS_TYPE(found.ptr(), &PyMemberDescr_Type))
            return;
        descriptor_ = found.release().ptr();
        type_ = Py_NewRef(type);
    }

    Name name_;
    PyObject *type_ = nullptr, *descriptor_ = nullptr;
};

}  // namespace fftgc::cuda
