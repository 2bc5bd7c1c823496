// Recognises and makes the NumPy arrays that a call can use as they are.
#pragma once

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

namespace fftgc {

// `object` if it is a plain, aligned, C-contiguous array of that shape (a tuple) and dtype; otherwise null.
inline PyArrayObject* as_dense(PyObject* object, PyObject* shape, PyObject* dtype) {
    if (!PyArray_CheckExact(object)) return nullptr;
    auto* array = reinterpret_cast<PyArrayObject*>(object);
    if (reinterpret_cast<PyObject*>(PyArray_DESCR(array)) != dtype) return nullptr;
    if (!PyArray_CHKFLAGS(array, NPY_ARRAY_CARRAY_RO) || PyArray_NDIM(array) != PyTuple_GET_SIZE(shape))
        return nullptr;
    for (int axis = 0; axis < PyArray_NDIM(array); ++axis)
        if (PyArray_DIM(array, axis) != PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, axis))) return nullptr;
    return array;
}

inline PyObject* new_array(PyObject* shape, PyObject* dtype) {
    npy_intp lengths[NPY_MAXDIMS];
    const int rank = int(PyTuple_GET_SIZE(shape));
    for (int axis = 0; axis < rank; ++axis) lengths[axis] = PyLong_AsSsize_t(PyTuple_GET_ITEM(shape, axis));
    Py_INCREF(dtype);  // which the array takes over
    return PyArray_NewFromDescr(&PyArray_Type, reinterpret_cast<PyArray_Descr*>(dtype), rank, lengths,
                                nullptr, nullptr, 0, nullptr);
}

inline size_t bytes_of(PyArrayObject* array) {
    size_t bytes = PyArray_ITEMSIZE(array);
    for (int axis = 0; axis < PyArray_NDIM(array); ++axis) bytes *= PyArray_DIM(array, axis);
    return bytes;
}

inline bool overlap(PyArrayObject* a, PyArrayObject* b) {
    return PyArray_BYTES(a) < PyArray_BYTES(b) + bytes_of(b) &&
           PyArray_BYTES(b) < PyArray_BYTES(a) + bytes_of(a);
}

}  // namespace fftgc
