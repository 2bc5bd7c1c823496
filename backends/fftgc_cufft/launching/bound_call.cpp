// The bound call on a GPU: checks the arrays, the context and the stream, pins the handle and launches, in
// no Python frame. fftgc/run/bound.py has its twin, to which this passes whatever takes more than that.
#include <nanobind/stl/pair.h>
#include <pthread.h>

#include "executor/field.h"
#include "python.h"

namespace fftgc::cuda {
namespace {

constexpr Address kPerThreadStream = 2;

bool forked = false;  // a child cannot use the driver, and the twin says so

struct Names {
    Field shape{"shape"}, ndim{"ndim"}, size{"size"}, strides{"strides"}, dtype{"dtype"},
        c_contiguous{"_c_contiguous"}, data{"data"}, ptr{"ptr"}, device_id{"device_id"}, stream_ptr{"ptr"},
        routine{"routine"}, execute{"execute"}, reserves{"reserves"}, work{"work"}, is_light{"is_light"},
        handle{"handle"}, pins{"pins"}, owners{"owners"}, live{"live"}, handle_scope{"scope"}, used{"used"};
    Name stream{"stream"}, scope{"scope"}, arrays{"arrays"}, planned_shape{"shape"}, cache_hits{"cache_hits"},
        out_of_memory{"out_of_memory"}, ready{"ready"}, result{"new_result"}, run_on{"run_on"},
        drain{"drain"};
};
Names* names;

bool equal(nb::handle a, nb::handle b) { return a.is(b) || a.equal(b); }

int64_t item(nb::handle tuple, size_t index) {
    const int64_t value = PyLong_AsLongLong(PyTuple_GET_ITEM(tuple.ptr(), index));
    if (value == -1 && PyErr_Occurred()) throw nb::python_error();
    return value;
}

// A range of distances from one address to another.
struct Distances {
    explicit Distances(nb::handle range)
        : start(nb::cast<int64_t>(range.attr("start"))), stop(nb::cast<int64_t>(range.attr("stop"))) {}
    bool contain(Address from, Address to) const {
        const auto distance = int64_t(to - from);
        return start <= distance && distance < stop;
    }
    int64_t start, stop;
};

// An `Expected` of fftgc/run/bound.py. CuPy's headers are not needed, since an array is read by its
// attributes. Another library's arrays are left to the adapter's finder.
class Expected {
public:
    Expected(nb::handle expected, nb::handle array_type, nb::handle device)
        : shape(expected[0][0]),
          clashes(expected[2]),
          finders_(expected[3]),
          array_type_(nb::borrow(array_type)),
          device_(nb::borrow(device)),
          dtype_(expected[0][2]),
          alignment_(nb::cast<Address>(expected[1])) {
        const auto itemsize = nb::cast<int64_t>(dtype_.attr("itemsize"));
        if (!PyTuple_Check(shape.ptr())) throw nb::value_error("a layout's shape must be a tuple");
        for (size_t axis = nb::len(shape); axis-- > 0;) {
            const Axis each{nb::cast<int64_t>(shape[axis]), nb::cast<int64_t>(expected[0][1][axis])};
            if (each.length == 1) continue;
            axes_.insert(axes_.begin(), each);
            is_dense_ = is_dense_ && each.stride == size_ * itemsize;
            size_ *= each.length;
        }
    }

    // The address of an aligned array on the device with this layout, but for axes of length 1. Its shape
    // must also be `exact_shape`, unless that is null.
    std::optional<Address> find(nb::handle array, nb::handle exact_shape) const {
        if (!finders_.is_none()) {
            const nb::object address = found_by(
                finders_, exact_shape ? nb::borrow(exact_shape) : names->planned_shape.of(array), array);
            if (address.is_none()) return {};
            return as_address(address);
        }
        if (!array.type().is(array_type_)) return {};
        if (!equal(names->dtype.of(array), dtype_)) return {};
        if (!(exact_shape.is(shape) && is_plain_matrix(array))) {
            const nb::object found = names->shape.of(array);
            if (!PyTuple_CheckExact(found.ptr()) || !has_lengths(found, exact_shape) ||
                !has_strides(array, found))
                return {};
        }
        const nb::object data = names->data.of(array);
        const Address address = as_address(names->ptr.of(data));
        if (address & (alignment_ - 1) || !equal(names->device_id.of(data), device_)) return {};
        return address;
    }

    nb::object shape;
    Distances clashes;  // from this array to the result, at which the two may overlap

private:
    struct Axis {
        int64_t length, stride;
    };

    // A quicker way to accept a dense array of one or two axes. CuPy is slow to build a tuple of lengths.
    bool is_plain_matrix(nb::handle array) const {
        const Py_ssize_t rank = PyTuple_GET_SIZE(shape.ptr());
        return is_dense_ && (rank == 1 || rank == 2) && size_ > 0 &&
               names->c_contiguous.of(array).is(Py_True) &&
               as_address(names->ndim.of(array)) == Address(rank) &&
               int64_t(nb::len(array)) == item(shape, 0) &&
               (rank == 1 || as_address(names->size.of(array)) == Address(size_));
    }

    bool has_lengths(nb::handle found, nb::handle exact) const {
        if (exact && !equal(found, exact)) return false;
        if (exact.is(shape)) return true;
        size_t next = 0;
        for (size_t axis = 0; axis < size_t(PyTuple_GET_SIZE(found.ptr())); ++axis) {
            const int64_t length = item(found, axis);
            if (length != 1 && (next == axes_.size() || axes_[next++].length != length)) return false;
        }
        return next == axes_.size();
    }

    bool has_strides(nb::handle array, nb::handle found_shape) const {
        if (is_dense_ && names->c_contiguous.of(array).is(Py_True)) return true;
        const nb::object strides = names->strides.of(array);
        const Py_ssize_t count = PyTuple_GET_SIZE(found_shape.ptr());
        if (!PyTuple_CheckExact(strides.ptr()) || PyTuple_GET_SIZE(strides.ptr()) != count) return false;
        for (size_t axis = 0, next = 0; axis < size_t(count); ++axis)
            if (item(found_shape, axis) != 1 && item(strides, axis) != axes_[next++].stride) return false;
        return true;
    }

    nb::object finders_, array_type_, device_, dtype_;
    Address alignment_;       // a power of two
    std::vector<Axis> axes_;  // but those of length 1
    int64_t size_ = 1;
    bool is_dense_ = true;
};

struct Operand {
    size_t index;    // among the plan's operands
    nb::object key;  // of the array among that operand's
    Expected expected;
};

// A fftgc.contract.Queue, with its stream and the id of its context.
struct Queue {
    nb::object object, scope;
    Address stream = 0;
    unsigned long long context = 0;
};

// From the input and from the result, to where the routine runs a second time.
using Again = std::optional<std::pair<int64_t, int64_t>>;

struct BoundCall {
    Functions functions;
    nb::object current_stream, device;  // the library's function, and the number to give it
    nb::object address, claim, make;    // `Adapter.address_of_new` and `claim`, and `Bound.make`; or None
    nb::object work_maker;              // gives the maker for a work area of so many bytes
    nb::set streams;                    // that have had one
    Expected src, dst;
    std::vector<Operand> operands;
    bool same_start;  // the result begins where the input does; otherwise they do not overlap
    bool in_place;    // and it is laid out alike
    bool allocates;   // it may be called without `out`
    Again again;
    Queue last;  // that the twin found ready

    // Whether the queue's context is current, and its stream is not being captured.
    bool is_ready(const Queue& queue) const {
        unsigned long long context;
        if (functions.context_id(0, &context) || context != queue.context) return false;
        if (!queue.stream) return true;  // the default stream cannot be captured
        const WithoutGil released;
        int capture = 0;
        return !functions.is_capturing(queue.stream, &capture) && !capture;
    }

    // As `Bound.result`.
    nb::object result(nb::handle twin, PyObject* x, const Queue& queue) const {
        const nb::object made = made_by(make);
        return made.is_none() ? call_python(names->result.of(twin), {x, queue.object.ptr()}) : made;
    }

    Address address_of(nb::handle array) const {
        return as_address(address.is_none() ? names->ptr.of(names->data.of(array))
                                            : call_python(address, {array.ptr()}));
    }

    // Where a call on `x` can be launched at once. Without an object if there is no such queue.
    Queue ready_queue(nb::handle twin, PyObject* x) {
        const nb::object current = call_python(current_stream, {device.ptr()});
        const Address stream =
            as_address(PyLong_Check(current.ptr()) ? current : names->stream_ptr.of(current));
        Queue queue = last;  // which another thread may replace
        if (queue.object && queue.stream == stream && is_ready(queue)) return queue;
        queue.object = call_python(names->ready.of(twin), {x});
        if (queue.object.is_none()) return {};
        queue.scope = names->scope.of(queue.object);
        queue.stream = as_address(names->stream.of(queue.object));
        queue.context = as_address(queue.scope);
        Queue old = queue;
        std::swap(last, old);  // releasing the old one may run Python code, so `last` is whole by then
        return queue;
    }
};

struct Factors {
    std::vector<Address> addresses;
    std::vector<nb::object> arrays;  // another thread may close the plan

    // False unless each operand has an array that is as expected, and needs no keeping for this stream.
    bool find(const BoundCall& bound, nb::handle operands, std::optional<Address> dst, Address stream) {
        for (const Operand& each : bound.operands) {
            const nb::object operand = operands[each.index];
            const nb::object placed =
                nb::borrow(PyDict_GetItem(names->arrays.of(operand).ptr(), each.key.ptr()));
            if (!placed) return false;
            const nb::object array = placed[0], home = placed[2];
            // The user's own array has no home, and may have been reshaped since it was planned.
            const nb::object planned = home.is_none() ? names->planned_shape.of(operand) : nb::object();
            const std::optional<Address> address = each.expected.find(array, planned);
            if (!address || (dst && each.expected.clashes.contain(*address, *dst))) return false;
            if (!home.is_none() &&
                (stream == kPerThreadStream || as_address(names->stream.of(home)) != stream))
                return false;
            addresses.push_back(*address);
            arrays.push_back(array);
        }
        return true;
    }

    nb::object as_tuple() const {
        nb::object tuple = checked(PyTuple_New(Py_ssize_t(addresses.size())));
        for (size_t k = 0; k < addresses.size(); ++k)
            PyTuple_SET_ITEM(tuple.ptr(), k,
                             checked(PyLong_FromUnsignedLongLong(addresses[k])).release().ptr());
        return tuple;
    }
};

// As `Job.run_if_ready`, for a routine that is one launch list. It also brings a light work area.
bool run_if_ready(const BoundCall& call, nb::handle twin, nb::handle job, nb::handle store, nb::handle owner,
                  const Queue& queue, Arguments arguments, size_t operands) {
    const nb::object routine = names->routine.of(job);
    if (routine.is_none()) return false;
    const nb::object handle = names->handle.of(routine), execute = names->execute.of(routine);
    const BoundList* const bound = list_of(execute.ptr());
    if (!bound || bound->list.operands > operands) return false;
    nb::object work;  // its pool reuses it only for later work on the same stream
    if (!names->reserves.of(routine).is(Py_False)) {
        if (!names->is_light.of(routine).is(Py_True)) return false;
        // A new stream takes new memory from the pool, which the trimmer has to hear of.
        if (PySet_Contains(call.streams.ptr(), nb::int_(queue.stream).ptr()) != 1) return false;
        work = made_by(call_python(call.work_maker, {names->work.of(routine).ptr()}));
        if (work.is_none()) return false;
        arguments.work = call.address_of(work);
    }
    const Again& again = call.again;
    std::optional<Outcome> outcome;
    {
        const Pin pin(names->pins.of(handle));
        if (names->live.of(handle).is(Py_True) && equal(names->handle_scope.of(handle), queue.scope) &&
            (owner.is_none() || PySet_Contains(names->owners.of(handle).ptr(), owner.ptr()) == 1)) {
            names->used.set(handle, monotonic_time());
            const WithoutGil released;
            outcome = bound->list.run(arguments);
            if (again && !outcome->status) {
                arguments.src += again->first;
                arguments.dst += again->second;
                outcome = bound->list.run(arguments);
            }
        }
    }
    // If it was evicted meanwhile, another thread may be asleep until it is destroyed.
    if (!names->live.of(handle).is(Py_True)) call_python(names->drain.of(twin), {});
    if (!outcome) return false;
    if (outcome->status) {
        const nb::object error = bound->launcher.error(*outcome);
        if (!PyErr_GivenExceptionMatches(error.ptr(), PyExc_MemoryError)) raise_error(error);
        call_python(names->out_of_memory.of(job), {error.ptr()});
        return false;
    }
    if (owner.is_none())
        names->cache_hits.set(store, nb::int_(nb::cast<long long>(names->cache_hits.of(store)) + 1));
    return true;
}

// (x, out, scale, owner, operands), bound to the tuple (BoundCall, its Bound, the job, the store).
nb::object call(PyObject* self, PyObject* const* args, Py_ssize_t) {
    BoundCall& bound = *nb::inst_ptr<BoundCall>(PyTuple_GET_ITEM(self, 0));
    PyObject *const twin = PyTuple_GET_ITEM(self, 1), *const job = PyTuple_GET_ITEM(self, 2);
    PyObject *const x = args[0], *const given_out = args[1], *const scale = args[2], *const owner = args[3];
    if (forked || (given_out == Py_None && !bound.allocates)) return nb::none();

    const std::optional<Address> src = bound.src.find(x, bound.src.shape);
    if (!src) return nb::none();
    std::optional<Address> dst;
    if (given_out == x) {
        if (!bound.in_place) return nb::none();
        dst = src;
    } else if (given_out != Py_None) {
        dst = bound.dst.find(given_out, bound.dst.shape);
        if (!dst || (bound.same_start ? dst != src : bound.src.clashes.contain(*src, *dst)))
            return nb::none();
    }

    const Queue queue = bound.ready_queue(twin, x);
    if (!queue.object) return nb::none();
    Factors factors;
    if (!factors.find(bound, args[4], dst, queue.stream))
        return call_python(twin, {x, given_out, scale, owner, args[4]});

    nb::object out = nb::borrow(given_out);
    if (!dst) {
        out = bound.result(twin, x, queue);
        dst = bound.address_of(out);
    } else if (!bound.claim.is_none() && !call_python(bound.claim, {x, given_out}).is(Py_True)) {
        return nb::none();
    }
    const Arguments arguments{*src, *dst, 0, factors.addresses.data(), as_scale(scale), queue.stream};
    if (!run_if_ready(bound, twin, job, PyTuple_GET_ITEM(self, 3), owner, queue, arguments,
                      factors.addresses.size()))
        call_python(names->run_on.of(twin), {queue.object.ptr(), nb::int_(*src).ptr(), nb::int_(*dst).ptr(),
                                             scale, owner, factors.as_tuple().ptr()});
    return out;
}

PyMethodDef call_method = method("call", fastcall<call, 5>);

nb::object bound_call(const Launcher& launcher, nb::handle twin, nb::handle job, nb::handle store,
                      nb::handle array_type, nb::object current_stream, nb::object device,
                      nb::object work_maker, nb::set streams, nb::handle src, nb::handle dst,
                      nb::iterable operands, bool same_start, bool in_place, bool allocates, nb::args again) {
    auto expected = [&](nb::handle each) { return Expected(each, array_type, device); };
    const nb::object adapter = twin.attr("adapter");
    const nb::object address = src[3].is_none() ? nb::none() : nb::object(adapter.attr("address_of_new"));
    BoundCall bound{launcher.functions,
                    current_stream,
                    device,
                    address,
                    adapter.attr("claim"),
                    twin.attr("make"),
                    work_maker,
                    streams,
                    expected(src),
                    expected(dst),
                    {},
                    same_start,
                    in_place,
                    allocates,
                    again.size() ? Again(nb::cast<Again::value_type>(again[0])) : Again(),
                    {}};
    for (nb::handle operand : operands)
        bound.operands.push_back({nb::cast<size_t>(operand[0]), operand[1], expected(operand[2])});
    const nb::tuple self = nb::make_tuple(nb::cast(std::move(bound)), twin, job, store);
    return checked(PyCFunction_New(&call_method, self.ptr()));
}

}  // namespace

void define_bound_call(nb::class_<Launcher>& launcher, nb::module_& module) {
    names = new Names;
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    nb::class_<BoundCall>(module, "BoundCall");
    launcher.def("bound_call", &bound_call);
}

}  // namespace fftgc::cuda
