// Reads an attribute in a fraction of the time of a lookup. A bound call reads two dozen.
#pragma once

#include "calling.h"

#if PY_VERSION_HEX < 0x030C0000
#include <structmember.h>
#define Py_T_OBJECT_EX T_OBJECT_EX
#define Py_T_PYSSIZET T_PYSSIZET
#define Py_READONLY READONLY
#endif

namespace fftgc {

// If the attribute is a slot or is computed by C code, as in a Cython class, no instance can hide it. So for
// the first class that it meets, this goes straight to the slot or to that code. It keeps the class for good.
class Field {
public:
    explicit Field(const char* text) : name_(text) {}

    nb::object of(nb::handle object) {
        if (knows(object)) {
            if (getter_) return checked(getter_->get(object.ptr(), getter_->closure));
            if (offset_ && slot(object)) return nb::borrow(slot(object));
        }
        return name_.of(object);
    }

    void set(nb::handle object, nb::object value) {
        if (knows(object) && offset_)
            Py_XDECREF(std::exchange(slot(object), value.release().ptr()));
        else
            name_.set(object, value);
    }

private:
    bool knows(nb::handle object) {
        if (!type_) learn(Py_TYPE(object.ptr()));
        return Py_IS_TYPE(object.ptr(), type_);
    }

    [[gnu::noinline]] void learn(PyTypeObject* type) {
        const nb::object found = nb::getattr(reinterpret_cast<PyObject*>(type), name_.name, nb::none());
        if (type_) return;  // another thread came first
        type_ = reinterpret_cast<PyTypeObject*>(Py_NewRef(type));
        if (type->tp_getattro != PyObject_GenericGetAttr) return;
        if (Py_IS_TYPE(found.ptr(), &PyGetSetDescr_Type)) {
            const PyGetSetDef* const definition =
                reinterpret_cast<PyGetSetDescrObject*>(found.ptr())->d_getset;
            if (definition->get) getter_ = definition;
        } else if (Py_IS_TYPE(found.ptr(), &PyMemberDescr_Type)) {
            const PyMemberDef* const member = reinterpret_cast<PyMemberDescrObject*>(found.ptr())->d_member;
            if (member->type == Py_T_OBJECT_EX) offset_ = member->offset;
        }
    }

    PyObject*& slot(nb::handle object) const {
        return *reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object.ptr()) + offset_);
    }

    Name name_;
    PyTypeObject* type_ = nullptr;
    const PyGetSetDef* getter_ = nullptr;
    Py_ssize_t offset_ = 0;
};

}  // namespace fftgc
