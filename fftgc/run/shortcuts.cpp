// Takes a call of a plan or of a one-shot to its bound call in no Python frame. shortcuts.py describes it.
#include <sched.h>

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "executor/field.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#define NPY_TARGET_VERSION NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

namespace fftgc {
namespace {

struct Names {
    Field plans_operator{"_operator"}, inplace{"inplace"}, calls{"calls"}, scale{"scale"}, owner{"owner"},
        operands{"operands"};
    Field limit{"limit"}, variable{"variable"}, quota{"quota"}, valid_until{"valid_until"};
    Name out{"out"}, dtype{"dtype"}, call{"__call__"}, carefully{"_carefully"}, times{"_times_carefully"},
        reflected_times{"__rmul__"};
};
Names* names;

template <typename Function>
PyObject* or_error(const Function& function) {
    try {
        return function().release().ptr();
    } catch (...) {
        set_python_error();
        return nullptr;
    }
}

// As `Operator.quickly`. Null if no bound call takes it.
nb::object quickly(nb::handle operator_, PyObject* x, PyObject* out) {
    if (names->inplace.of(operator_).is(Py_True)) {
        if (out != Py_None && out != x) return {};
        out = x;
    }
    const nb::object calls = names->calls.of(operator_), scale = names->scale.of(operator_),
                     owner = names->owner.of(operator_), operands = names->operands.of(operator_);
    if (!PyList_CheckExact(calls.ptr())) return {};
    for (Py_ssize_t k = 0; k < PyList_GET_SIZE(calls.ptr()); ++k) {  // which any call may change
        const nb::object call = nb::borrow(PyList_GET_ITEM(calls.ptr(), k));
        nb::object result = call_python(call, {x, out, scale.ptr(), owner.ptr(), operands.ptr()});
        if (!result.is_none()) return result;
    }
    return {};
}

// Plans

PyObject* call_with_tuple(PyObject* plan, PyObject* args, PyObject* keywords);

PyObject* call_plan(PyObject* plan, PyObject* const* args, size_t flagged_count, PyObject* keywords) {
    return or_error([&] {
        const Py_ssize_t count = PyVectorcall_NARGS(flagged_count);
        const bool is_usual = keywords ? count == 1 && PyTuple_GET_SIZE(keywords) == 1 &&
                                             PyTuple_GET_ITEM(keywords, 0) == names->out.name
                                       : count == 1 || count == 2;
        // Python 3.11 still comes here after `__call__` has been replaced.
        if (!is_usual || Py_TYPE(plan)->tp_call != call_with_tuple) {
            const nb::object method = names->call.of(plan);
            return from_python([&] { return PyObject_Vectorcall(method.ptr(), args, count, keywords); });
        }
        PyObject* const out = keywords || count == 2 ? args[1] : Py_None;
        if (nb::object result = quickly(names->plans_operator.of(plan), args[0], out)) return result;
        return call_python(names->carefully.of(plan), {args[0], out});
    });
}

// A new plan's pointer is null, so Python comes here the first time.
PyObject* call_with_tuple(PyObject* plan, PyObject* args, PyObject* keywords) {
    char* const pointer = reinterpret_cast<char*>(plan) + Py_TYPE(plan)->tp_vectorcall_offset;
    *reinterpret_cast<vectorcallfunc*>(pointer) = call_plan;
    return PyVectorcall_Call(plan, args, keywords);
}

PyObject* multiply(PyObject* left, PyObject* right) {
    return or_error([&] {
        const PyNumberMethods* const methods = Py_TYPE(left)->tp_as_number;
        if (!methods || methods->nb_multiply != multiply)
            return call_python(names->reflected_times.of(right), {left});
        if (nb::object result = quickly(names->plans_operator.of(left), right, Py_None)) return result;
        return call_python(names->times.of(left), {right});
    });
}

// Python looks for the function that takes arguments without a tuple in each instance, so they get room.
void take_over(nb::type_object plan_class) {
    auto* const type = reinterpret_cast<PyTypeObject*>(plan_class.ptr());
    type->tp_vectorcall_offset = type->tp_basicsize;
    type->tp_basicsize += sizeof(vectorcallfunc);
    type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
    type->tp_call = call_with_tuple;
    type->tp_as_number->nb_multiply = multiply;
    PyType_Modified(type);
}

// One-shots

// The arguments of a call as plain numbers. Each goes in with its class, since 1, 1.0 and True must differ.
class Key {
public:
    // False for anything that may change, or that only Python can compare.
    bool add(PyObject* value) {
        if (value == Py_None || PyBool_Check(value) || PyUnicode_CheckExact(value) || PyFunction_Check(value))
            return add_word(value);
        if (!add_word(Py_TYPE(value))) return false;
        if (PyLong_CheckExact(value)) {
            int overflow;
            return add_word(PyLong_AsLongAndOverflow(value, &overflow)) && !overflow;
        }
        const bool is_list = PyList_CheckExact(value);
        if (!(is_list || PyTuple_Check(value)) || !add_word(Py_SIZE(value))) return false;
        PyObject** const items = PySequence_Fast_ITEMS(value);
        return std::all_of(items, items + Py_SIZE(value), [&](PyObject* item) {
            return (!is_list || PyLong_CheckExact(item)) && add(item);
        });
    }

    template <typename T>
    bool add_word(T value) {
        if (count_ == kMostWords) return false;
        hash = ((hash << 5 | hash >> 59) ^ (words_[count_++] = uintptr_t(value))) * 0x9E3779B97F4A7C15;
        return true;
    }

    const uintptr_t* begin() const { return words_; }
    const uintptr_t* end() const { return words_ + count_; }

    uint64_t hash = 0;

private:
    static constexpr size_t kMostWords = 96;
    uintptr_t words_[kMostWords];
    size_t count_ = 0;
};

struct Entry {
    std::vector<uintptr_t> words;
    nb::object operator_;
    nb::list kept;  // the objects whose addresses are among the words
};

bool is_c_ordered(PyObject* array) {
    return PyArray_IS_C_CONTIGUOUS(reinterpret_cast<PyArrayObject*>(array));
}

struct Shortcut {
    nb::object function;
    size_t count, x_at, out_at, most;
    std::unordered_map<uint64_t, Entry> entries;

    // `dtype` is set if the key has its address.
    bool describe(PyObject* const* args, Key& key, nb::object& dtype) const {
        PyObject *const x = args[x_at], *const out = args[out_at];
        key.add_word(Py_TYPE(x));
        if (PyArray_CheckExact(x)) {  // one that has been unpickled has a dtype object of its own
            const PyArray_Descr* const found = PyArray_DESCR(reinterpret_cast<PyArrayObject*>(x));
            key.add_word(4 * found->type_num + 2 * PyDataType_ISNOTSWAPPED(found) + is_c_ordered(x));
        } else {
            if (PyList_Check(x) || PyTuple_Check(x)) return false;
            try {
                dtype = names->dtype.of(x);
            } catch (const nb::python_error& error) {
                if (!error.matches(PyExc_Exception)) throw;
                return false;
            }
            key.add_word(dtype.ptr());
        }
        key.add_word(out == Py_None ? 0 : PyArray_CheckExact(out) && !is_c_ordered(out) ? 1 : 2);
        for (size_t k = 0; k < count; ++k)
            if (k != x_at && k != out_at && !key.add(args[k])) return false;
        return true;
    }

    // Releasing an entry may run Python code, so that waits until the table is whole again.
    void remember(PyObject* const* args, const Key& key, nb::handle dtype, nb::object operator_) {
        Entry entry{{key.begin(), key.end()}, std::move(operator_), {}};
        for (size_t k = 0; k < count; ++k)
            if (k != x_at && k != out_at) entry.kept.append(nb::handle(args[k]));
        entry.kept.append(nb::handle(args[x_at]).type());
        if (dtype) entry.kept.append(dtype);
        decltype(entries) dropped;
        if (entries.size() >= most) dropped.swap(entries);
        const auto found = entries.find(key.hash);
        if (found == entries.end())
            entries.emplace(key.hash, std::move(entry));
        else
            std::swap(found->second, entry);
    }

    nb::object call(PyObject* const* args) {
        Key key;
        nb::object dtype;
        const bool has_key = describe(args, key, dtype);
        if (const auto found = has_key ? entries.find(key.hash) : entries.end(); found != entries.end()) {
            const std::vector<uintptr_t>& words = found->second.words;
            if (std::equal(key.begin(), key.end(), words.begin(), words.end())) {
                const nb::object last = found->second.operator_;  // another thread may replace the entry
                if (nb::object result = quickly(last, args[x_at], args[out_at])) return result;
            }
        }
        const nb::object pair =
            from_python([&] { return PyObject_Vectorcall(function.ptr(), args, count, nullptr); });
        if (nb::object operator_ = pair[1]; has_key && !operator_.is_none())
            remember(args, key, dtype, std::move(operator_));
        return pair[0];
    }
};

// It is an object and no built-in function, which torch.compile would warn of. It lasts for good.
struct ShortcutObject {
    PyObject base;
    vectorcallfunc call;
    Shortcut* shortcut;
    PyObject* plainly;  // the same one-shot in Python
};
PyTypeObject* shortcut_type;

PyObject* call_shortcut(PyObject* self, PyObject* const* args, size_t flagged_count, PyObject* keywords) {
    Shortcut& shortcut = *reinterpret_cast<ShortcutObject*>(self)->shortcut;
    if (size_t(PyVectorcall_NARGS(flagged_count)) != shortcut.count || keywords)
        return PyErr_Format(PyExc_TypeError, "expected %zu arguments, by position", shortcut.count);
    return or_error([&] { return shortcut.call(args); });
}

nb::object make_shortcut(nb::object function, nb::object plainly, size_t count, size_t x_at, size_t out_at,
                         size_t most) {
    nb::object made = checked(PyType_GenericAlloc(shortcut_type, 0));
    auto* const self = reinterpret_cast<ShortcutObject*>(made.ptr());
    self->call = call_shortcut;
    self->plainly = plainly.release().ptr();
    self->shortcut = new Shortcut{std::move(function), count, x_at, out_at, most, {}};
    return made;
}

// Gives torch.compile a `__call__` to read. Setting it as an attribute would make Python call it too.
void show_shortcuts_as(nb::handle method) {
    if (PyDict_SetItem(shortcut_type->tp_dict, names->call.name, method.ptr())) throw nb::python_error();
    PyType_Modified(shortcut_type);
}

PyTypeObject* make_shortcut_type() {
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", Py_T_PYSSIZET, offsetof(ShortcutObject, call), Py_READONLY, nullptr},
        {"plainly", Py_T_OBJECT_EX, offsetof(ShortcutObject, plainly), Py_READONLY, nullptr},
        {}};
    PyType_Slot slots[] = {
        {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)}, {Py_tp_members, members}, {}};
    PyType_Spec spec{"fftgc._shortcuts.Shortcut", sizeof(ShortcutObject), 0,
                     Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    return reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release().ptr());
}

// The default number of threads

// In this thread's affinity mask, or 0 on a system that has none.
Py_ssize_t allowed_processors() {
#ifdef __linux__
    cpu_set_t sets[8];  // room for 8192, the most that Linux supports
    for (const size_t bytes : {sizeof *sets, sizeof sets})
        if (sched_getaffinity(0, bytes, sets) == 0) return CPU_COUNT_S(bytes, sets);
#endif
    return 0;
}

// As `DefaultThreads.count` in fftgc/devices/threads.py. Also false once that has to read its files again.
bool is_default(Py_ssize_t threads, nb::handle state, nb::handle setting) {
    if (nb::cast<double>(monotonic_time()) > nb::cast<double>(names->valid_until.of(state))) return false;
    const auto number = [](const nb::object& value) { return nb::cast<Py_ssize_t>(value); };
    const Py_ssize_t limit = number(names->limit.of(state));
    Py_ssize_t wanted = limit ? limit : number(names->variable.of(state));
    if (!setting.is_none()) wanted = number(call_python(setting, {}));
    Py_ssize_t count = number(names->quota.of(state));
    for (const Py_ssize_t bound : {wanted, limit, allowed_processors()})
        if (bound) count = std::min(count, bound);
    return count == threads;
}

// A bound call's five arguments, bound to the tuple (that call, its threads, the state, the setting).
nb::object call_if_default(PyObject* self, PyObject* const* args, Py_ssize_t) {
    const auto item = [&](int k) { return nb::handle(PyTuple_GET_ITEM(self, k)); };
    if (!is_default(nb::cast<Py_ssize_t>(item(1)), item(2), item(3))) return nb::none();
    return call_python(item(0), {args[0], args[1], args[2], args[3], args[4]});
}

PyMethodDef call_if_default_method = method("call_if_default", fastcall<call_if_default, 5>);

nb::object while_default(nb::object call, nb::int_ threads, nb::object state, nb::object setting) {
    const nb::tuple self = nb::make_tuple(call, threads, state, setting);
    return checked(PyCFunction_New(&call_if_default_method, self.ptr()));
}

}  // namespace

void define_tensors(nb::module_& module);  // in fftgc/arrays/tensors.cpp

void set_python_error() noexcept {
    try {
        throw;
    } catch (nb::python_error& error) {
        error.restore();
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
    }
}

}  // namespace fftgc

// threadpoolctl tells this library from others of its name by this; see fftgc/interop/thread_limits.py.
extern "C" NB_EXPORT void fftgc_shortcuts() {}

NB_MODULE(_shortcuts, m) {
    using namespace fftgc;
    if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
    nb::set_leak_warnings(false);
    names = new Names;
    shortcut_type = make_shortcut_type();
    m.def("show_shortcuts_as", &show_shortcuts_as);
    m.def("take_over", &take_over).def("shortcut", &make_shortcut);
    m.def("while_default", &while_default, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
    define_tensors(m);
}
