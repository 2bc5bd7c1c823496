// The bound call on the host: checks the arrays, pins the handle and runs its routine, in no Python frame.
// fftgc/run/bound.py has its twin, to which this passes whatever takes more than that.
#include <nanobind/stl/vector.h>

#include "field.h"
#include "python.h"
#include "team.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

namespace fftgc {
namespace {

struct Names {
    Field routine{"routine"}, execute{"execute"}, reserves{"reserves"}, handle{"handle"}, pins{"pins"},
        owners{"owners"}, live{"live"}, used{"used"};
    Name cache_hits{"cache_hits"}, arrays{"arrays"}, out_of_memory{"out_of_memory"}, new_result{"new_result"},
        ready{"ready"}, run_on{"run_on"}, shape{"shape"}, drain{"drain"};
};
Names* names;

// An `Expected` of fftgc/run/bound.py. Where `rows` is not 0, it stands for the length of the first axis.
class Expected {
public:
    explicit Expected(nb::handle expected)
        : shape_(nb::cast<std::vector<npy_intp>>(expected[0][0])),
          strides_(nb::cast<std::vector<npy_intp>>(expected[0][1])),
          lengths_(expected[0][0]),
          dtype_(expected[0][2]),
          finders_(expected[3]),
          high_(PyDataType_ELSIZE(descr())) {
        for (size_t axis = 0; axis < shape_.size(); ++axis)
            (strides_[axis] < 0 ? low_ : high_) += (shape_[axis] - 1) * strides_[axis];
        // A layout has stride 0 on an axis of length 1, where NumPy's own arrays have that of a dense one.
        for (size_t axis = shape_.size(); axis-- > 0;)
            if (shape_[axis] == 1)
                strides_[axis] = axis + 1 < shape_.size() ? strides_[axis + 1] * shape_[axis + 1]
                                                          : PyDataType_ELSIZE(descr());
    }

    // The address of the array, if it is a plain and aligned one with this layout; otherwise null.
    char* find(PyObject* object, npy_intp rows) const {
        return finders_.is_none() ? find_numpys(object, rows) : find_other(object, lengths_);
    }

    // Likewise for the adapter's library if that is not NumPy. The shape may differ in axes of length 1.
    char* find_other(nb::handle array, nb::handle shape) const {
        const nb::object address = found_by(finders_, shape, array);
        return address.is_none() ? nullptr : as_address(address.ptr());
    }

    char* find_numpys(PyObject* object, npy_intp rows = 0) const {
        if (!PyArray_CheckExact(object)) return nullptr;
        auto* array = reinterpret_cast<PyArrayObject*>(object);
        if (size_t(PyArray_NDIM(array)) != shape_.size() || !PyArray_ISALIGNED(array)) return nullptr;
        for (size_t axis = 0; axis < shape_.size(); ++axis) {
            if (PyArray_DIM(array, axis) != (rows && !axis ? rows : shape_[axis])) return nullptr;
            if (shape_[axis] > 1 && PyArray_STRIDE(array, axis) != strides_[axis]) return nullptr;
        }
        // An array that has been unpickled has a dtype object of its own.
        PyArray_Descr* const dtype = PyArray_DESCR(array);
        const bool same = dtype->type_num == descr()->type_num &&
                          PyDataType_ISNOTSWAPPED(dtype) == PyDataType_ISNOTSWAPPED(descr());
        return same ? PyArray_BYTES(array) : nullptr;
    }

    // From the first element to the end of the one that lies highest in memory.
    npy_intp reach(npy_intp rows) const { return rows ? rows * strides_[0] : high_; }

    bool overlaps(const char* at, const Expected& other, const char* other_at, npy_intp rows = 0) const {
        return at + low_ < other_at + other.reach(rows) && other_at + other.low_ < at + reach(rows);
    }

    // Null, with Python's error set, if there is no memory.
    nb::object allocate(npy_intp rows) const {
        npy_intp shape[NPY_MAXDIMS];
        std::copy(shape_.begin(), shape_.end(), shape);
        if (rows) shape[0] = rows;
        Py_INCREF(descr());  // which the array takes over
        return nb::steal(PyArray_NewFromDescr(&PyArray_Type, descr(), int(shape_.size()), shape,
                                              strides_.data(), nullptr, 0, nullptr));
    }

private:
    PyArray_Descr* descr() const { return reinterpret_cast<PyArray_Descr*>(dtype_.ptr()); }

    std::vector<npy_intp> shape_, strides_;
    nb::object lengths_, dtype_, finders_;
    npy_intp low_ = 0, high_;
};

struct Operand {
    size_t index;    // among the plan's operands
    nb::object key;  // of the array among that operand's
    Expected expected;
};

struct BoundCall {
    Expected src, dst;
    std::vector<Operand> operands;
    bool same_start;                  // the result begins where the input does; otherwise they do not overlap
    bool allocates;                   // it may be called without `out`
    npy_intp large;                   // a new result of so many bytes must be counted
    npy_intp fewest_rows, most_rows;  // of a ragged call; otherwise 0
    // `Adapter.address_of_new` and `claim`, and `Bound.make`. They are null for NumPy.
    nb::object address, claim, make;

    bool is_numpys() const { return !address; }

    // As `piece_rows` in fftgc/planner/ragged.py, so that the rows of an array alone decide how it is run.
    bool takes(npy_intp rows) const {
        return fewest_rows <= rows && rows <= most_rows && (rows & (rows - 1));
    }

    // As `Bound.result`.
    nb::object result(nb::handle twin, PyObject* x, npy_intp rows) const {
        if (!is_numpys()) {
            if (nb::object made = made_by(make); !made.is_none()) return made;
        } else if (dst.reach(rows) < large) {
            if (nb::object made = dst.allocate(rows)) return made;
            PyErr_Clear();
        }
        return call_python(names->new_result.of(twin), {x});
    }

    char* address_of(nb::handle array) const {
        return !is_numpys() ? as_address(call_python(address, {array.ptr()}).ptr())
                            : PyArray_BYTES(reinterpret_cast<PyArrayObject*>(array.ptr()));
    }

    bool may_write(PyObject* x, PyObject* out) const {
        return !is_numpys() ? call_python(claim, {x, out}).is(Py_True)
                            : PyArray_ISWRITEABLE(reinterpret_cast<PyArrayObject*>(out));
    }
};

// (x, out, scale, owner, operands), bound to the tuple (BoundCall, its Bound, the job, the store).
nb::object call(PyObject* self, PyObject* const* args, Py_ssize_t) {
    const BoundCall& bound = *nb::inst_ptr<BoundCall>(PyTuple_GET_ITEM(self, 0));
    PyObject *const twin = PyTuple_GET_ITEM(self, 1), *const job = PyTuple_GET_ITEM(self, 2);
    PyObject *const given_out = args[1], *const owner = args[3];
    auto ask_twin = [&] { return call_python(twin, {args[0], args[1], args[2], args[3], args[4]}); };

    npy_intp rows = 0;
    if (bound.most_rows) {
        auto* const array = reinterpret_cast<PyArrayObject*>(args[0]);
        if (!PyArray_CheckExact(args[0]) || !PyArray_NDIM(array)) return nb::none();
        if (!bound.takes(rows = PyArray_DIM(array, 0))) return nb::none();
    }
    char* const src = bound.src.find(args[0], rows);
    if (!src) return nb::none();
    char* dst = nullptr;
    if (given_out != Py_None) {
        dst = bound.dst.find(given_out, rows);
        if (!dst) return nb::none();
        if (bound.same_start ? dst != src : bound.src.overlaps(src, bound.dst, dst, rows)) return nb::none();
    } else if (!bound.allocates) {
        return nb::none();
    }

    char* operands[kMostOperands];
    std::vector<nb::object> kept;  // another thread may close the plan
    for (const Operand& operand : bound.operands) {
        const nb::object given = nb::handle(args[4])[operand.index], arrays = names->arrays.of(given);
        PyObject* const placed = PyDict_GetItem(arrays.ptr(), operand.key.ptr());
        if (!placed) return ask_twin();
        const nb::object array = nb::handle(placed)[0];
        char*& at = operands[kept.size()] = operand.expected.find_numpys(array.ptr());
        // Only the original has the operand's shape. A held one may have been reshaped since it was planned.
        if (!at && !bound.is_numpys())
            at = operand.expected.find_other(array, names->shape.of(operand.key.is_none() ? given : array));
        if (!at || (dst && operand.expected.overlaps(at, bound.dst, dst))) return ask_twin();
        kept.push_back(array);
    }

    nb::object out = nb::borrow(given_out);
    if (!dst) {
        out = bound.result(twin, args[0], rows);
        dst = bound.address_of(out);
    } else if (!bound.may_write(args[0], given_out)) {
        return nb::none();
    }
    auto queue = [&] { return call_python(names->ready.of(twin), {args[0]}); };
    const nb::object routine = names->routine.of(job);
    const nb::object handle = routine.is_none() ? routine : names->handle.of(routine);
    if (routine.is_none() || PyObject_IsTrue(names->reserves.of(routine).ptr()) ||
        (owner != Py_None && PySet_Contains(names->owners.of(handle).ptr(), owner) != 1)) {
        if (rows) return nb::none();
        const nb::object factors = checked(PyTuple_New(Py_ssize_t(kept.size())));
        for (size_t k = 0; k < kept.size(); ++k)
            PyTuple_SET_ITEM(factors.ptr(), k, checked(PyLong_FromVoidPtr(operands[k])).release().ptr());
        const nb::object from = checked(PyLong_FromVoidPtr(src)), to = checked(PyLong_FromVoidPtr(dst));
        call_python(names->run_on.of(twin),
                    {queue().ptr(), from.ptr(), to.ptr(), args[2], owner, factors.ptr()});
        return out;
    }
    try {
        const Pin pin(names->pins.of(handle));
        const nb::object execute = names->execute.of(routine);
        const BoundRoutine* const compiled = routine_of(execute.ptr());
        if (!compiled || names->live.of(handle).ptr() != Py_True) return nb::none();
        names->used.set(handle, monotonic_time());
        const TeamPreference team(!bound.is_numpys() && compiled->may_share() && has_openmp(queue()));
        compiled->run({src, dst, nullptr, operands, as_scale(args[2]), size_t(rows)});
    } catch (const std::bad_alloc&) {
        return call_python(names->out_of_memory.of(job), {nb::handle(PyExc_MemoryError)().ptr()});
    }
    // If it was evicted meanwhile, another thread may be asleep until it is destroyed.
    if (names->live.of(handle).ptr() != Py_True) call_python(names->drain.of(twin), {});
    if (owner == Py_None) {
        const nb::handle store = PyTuple_GET_ITEM(self, 3);
        names->cache_hits.set(store, nb::int_(nb::cast<long long>(names->cache_hits.of(store)) + 1));
    }
    return out;
}

PyMethodDef call_method = method("call", fastcall<call, 5>);

nb::object bound_call(nb::handle twin, nb::handle job, nb::handle store, nb::handle src, nb::handle dst,
                      nb::iterable operands, bool same_start, bool allocates, npy_intp large,
                      npy_intp fewest_rows, npy_intp most_rows) {
    if (nb::len(operands) > kMostOperands) return nb::borrow(twin);
    BoundCall bound{Expected(src), Expected(dst), {}, same_start, allocates, large,
                    fewest_rows,   most_rows,     {}, {},         {}};
    if (const nb::object adapter = twin.attr("adapter"); !src[3].is_none()) {
        bound.address = adapter.attr("address_of_new");
        bound.claim = adapter.attr("claim");
        bound.make = twin.attr("make");
    }
    for (nb::handle operand : operands)
        bound.operands.push_back({nb::cast<size_t>(operand[0]), operand[1], Expected(operand[2])});
    const nb::tuple self = nb::make_tuple(nb::cast(std::move(bound)), twin, job, store);
    return checked(PyCFunction_New(&call_method, self.ptr()));
}

}  // namespace

void define_bound_call(nb::module_& module) {
    if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
    names = new Names;
    nb::class_<BoundCall>(module, "BoundCall");
    module.def("bound_call", &bound_call);
}

}  // namespace fftgc
