// The Python face of the executor. _executor.pyi describes it.
#include <nanobind/stl/complex.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "../kernels/kernels.h"
#include "process.h"
#include "python.h"
#include "team.h"
#include "vendor.h"

namespace fftgc {
namespace {

// Below this size a call takes less time than handing the GIL over and getting it back.
constexpr size_t kLongCallBytes = 32 * KiB;
constexpr size_t kLongDestroyBytes = 1 * MiB;

// The last reference to a program is always dropped with the GIL held.
void delete_program(Program* program) noexcept {
    const Needs& needs = program->needs();
    try {
        run_native(program->uses_vendor(), needs.held + needs.tables < kLongDestroyBytes,
                   [=] { delete program; });
    } catch (const std::bad_alloc&) {  // there was no memory for a larger stack
        delete program;
    }
}

template <class T>
T field(nb::handle record, const char* name) {
    return nb::cast<T>(record.attr(name));
}

Op parse_op(const std::string& name) {
    if (name == "c2c") return Op::complex;
    if (name == "r2c" || name == "c2r") return Op::real;
    if (name == "filter") return Op::filter;
    if (name == "rfilter") return Op::real_filter;
    if (name == "dct") return Op::cosine;
    if (name == "dst") return Op::sine;
    throw nb::value_error(("the executor has no core " + name).c_str());
}

// Those that this processor can run, in the order of Isa.
std::vector<std::string> instruction_sets() {
#define FFTGC_NAME(name) #name,
    std::vector<std::string> names{FFTGC_EACH_ISA(FFTGC_NAME)};
#undef FFTGC_NAME
    names.resize(size_t(best_isa()));
    return names;
}

// None for any other name.
Isa parse_isa(const std::string& name) {
    static const std::vector<std::string> names = instruction_sets();
    const auto found = std::find(names.begin(), names.end(), name);
    return found == names.end() ? Isa::none : Isa(found - names.begin() + 1);
}

std::optional<Placement> read_placement(nb::handle record) {
    if (record.is_none()) return {};
    Placement placement{field<size_t>(record, "slab_stride"), field<size_t>(record, "point_stride"), {}};
    for (nb::handle run : record.attr("runs"))
        placement.runs.push_back({field<size_t>(run, "start"), nb::len(run)});
    return placement;
}

// By position, as in fftgc.contract.Core. Looking up the names takes a tenth of a small commit.
Core read_core(nb::handle record) {
    const nb::tuple core = nb::cast<nb::tuple>(record);
    return {parse_op(nb::cast<std::string>(core[0])),
            nb::cast<size_t>(core[1]),
            nb::cast<std::vector<size_t>>(core[2]),
            nb::cast<size_t>(core[3]),
            nb::cast<std::vector<size_t>>(core[9]),
            nb::cast<bool>(core[4]),
            nb::cast<bool>(core[6]),
            nb::cast<int>(core[7]),
            nb::cast<bool>(core[11]),
            nb::cast<double>(core[12]),
            false,
            read_placement(core[13]),
            read_placement(core[14]),
            nb::cast<bool>(core[5])};
}

StagePtr make_solved(const Core& core, const std::string& solver, Isa isa) {
    StagePtr stage = vendor ? vendor->make_stage(core, solver) : nullptr;
    if (!stage && isa != Isa::none) stage = kernels::make_kernel(core, isa, solver);
    if (!stage) throw nb::value_error(("the solver \"" + solver + "\" cannot run this core").c_str());
    return stage;
}

std::shared_ptr<Program> read_program(nb::iterable cores, Isa isa) {
    std::vector<StagePtr> stages;
    for (nb::handle core : cores)
        stages.push_back(make_solved(read_core(core), field<std::string>(core, "solver"), isa));
    return {new Program(std::move(stages), isa), delete_program};
}

Box read_box(nb::handle box) {
    Box result{field<std::vector<size_t>>(box, "shape"),
               field<size_t>(box, "summed"),
               {},
               field<std::complex<double>>(box, "gain"),
               field<bool>(box, "scaled"),
               field<bool>(box, "square"),
               field<bool>(box, "add")};
    for (nb::handle term : box.attr("arrays")) {
        const nb::object view = term.attr("view"), dtype = view.attr("dtype");
        const Format format{field<char>(dtype, "kind"), field<int>(dtype, "itemsize"),
                            !field<bool>(dtype, "isnative")};
        result.arrays.push_back({format, field<std::vector<ptrdiff_t>>(view, "strides"),
                                 field<bool>(term, "conjugate"), field<bool>(term, "divide")});
    }
    return result;
}

Place read_place(nb::handle place) {
    return {nb::cast<int>(place[0]), nb::cast<ptrdiff_t>(place[1]),
            nb::cast<std::vector<ptrdiff_t>>(place[2])};
}

// `move` is (places, box) or (places, stage, outer, backward, scaled).
Move read_move(nb::handle move) {
    Move result;
    for (nb::handle place : move[0]) result.places.push_back(read_place(place));
    if (result.places.size() > Box::kMostArrays) throw nb::value_error("a box has too many factors");
    if (nb::len(move) == 2) {
        result.box = read_box(move[1]);
    } else {
        result.stage = nb::cast<size_t>(move[1]);
        result.outer = nb::cast<size_t>(move[2]);
        result.backward = nb::cast<bool>(move[3]);
        result.scaled = nb::cast<bool>(move[4]);
    }
    return result;
}

// `pass` is (moves, touched, counts, workers, threads, tile_bytes, worker_bytes).
Pass read_pass(nb::handle pass) {
    std::vector<Move> moves;
    for (nb::handle move : pass[0]) moves.push_back(read_move(move));
    std::vector<Touched> touched;
    for (nb::handle each : pass[1])
        touched.push_back({read_place(each[0]), nb::cast<size_t>(each[1]), nb::cast<size_t>(each[2]),
                           nb::cast<size_t>(each[3])});
    touched.resize(std::min(touched.size(), Upcoming::kMost));
    return {nb::cast<std::vector<size_t>>(pass[2]),
            std::move(moves),
            std::move(touched),
            nb::cast<int>(pass[3]),
            nb::cast<int>(pass[4]),
            nb::cast<size_t>(pass[5]),
            nb::cast<size_t>(pass[6])};
}

// (src, dst, scale, operands, work, queue), and last the rows if the schedule is ragged.
nb::object execute(PyObject* self, PyObject* const* args, Py_ssize_t count) {
    const BoundRoutine& bound = *nb::inst_ptr<BoundRoutine>(self);
    if (!PyTuple_Check(args[3]) || size_t(PyTuple_GET_SIZE(args[3])) < bound.operands)
        throw nb::value_error("the routine needs a tuple with the address of each operand");
    std::vector<char*> operands;
    for (size_t k = 0; k < bound.operands; ++k) operands.push_back(as_address(PyTuple_GET_ITEM(args[3], k)));
    const size_t rows = count > 6 ? nb::cast<size_t>(nb::handle(args[6])) : bound.routine.piece.rows;
    const TeamPreference team(bound.may_share() && has_openmp(args[5]));
    bound.run({as_address(args[0]), as_address(args[1]), as_address(args[4]), operands.data(),
               as_scale(args[2]), rows});
    return nb::none();
}

PyMethodDef execute_method = method("execute", fastcall<execute, 6>);

nb::object make_routine(const SharedProgram& shared, nb::iterable passes, size_t between_bytes,
                        size_t own_bytes, size_t data_bytes, nb::tuple piece) {
    BoundRoutine bound{{{}, between_bytes, own_bytes, data_bytes, {}}, shared.alive(), 0};
    if (piece.size())
        bound.routine.piece = {nb::cast<size_t>(piece[0]), nb::cast<size_t>(piece[1]),
                               nb::cast<size_t>(piece[2])};
    if (!shared.committed) throw nb::value_error("the program has not been committed");
    for (nb::handle pass : passes) bound.routine.passes.push_back(read_pass(pass));
    for (const Pass& pass : bound.routine.passes)
        for (const Move& move : pass.moves)
            for (const Place& place : move.places)
                bound.operands = std::max(bound.operands, size_t(std::max(0, place.buffer + 1 - kOperands)));
    return checked(PyCFunction_New(&execute_method, nb::cast(std::move(bound)).ptr()));
}

// One native call, so Ctrl-C cannot land between acquiring a descriptor and recording it.
size_t commit(SharedProgram& shared) {
    const std::shared_ptr<Program> program = shared.alive();
    if (shared.committed) throw nb::value_error("the program is already committed");
    size_t held = 0;
    without_gil(program->uses_vendor(), [&] { held = program->commit(); });
    shared.committed = true;
    return held;
}

nb::tuple bounds(const SharedProgram& shared) {
    const Needs total = shared.alive()->needs();
    return nb::make_tuple(total.tables + total.least, total.tables + total.held, total.passing);
}

nb::tuple stage_needs(const SharedProgram& shared, size_t stage, bool backward) {
    const Needs needs = shared.alive()->stage(stage).needs;
    return nb::make_tuple(needs.scratch_for(backward), needs.transient);
}

void raise_backend_error(const VendorError& error) {
    try {
        nb::object type = nb::module_::import_("fftgc.errors").attr("BackendError");
        PyErr_SetObject(type.ptr(), type(error.call, error.status, error.what()).ptr());
    } catch (nb::python_error& failure) {
        failure.restore();
    }
}

}  // namespace

bool BoundRoutine::may_share() const { return routine.data_bytes >= kLeastShared / 2; }

void BoundRoutine::run(const Arguments& arguments) const {
    const std::shared_ptr<Program> stages = program.lock();
    if (!stages) throw nb::value_error("the program has been destroyed");
    const size_t rows = routine.piece.rows;
    const size_t bytes = rows ? routine.data_bytes / rows * arguments.rows : routine.data_bytes;
    run_native(stages->uses_vendor(), bytes < kLongCallBytes, [&] { routine.run(*stages, arguments); });
}

const BoundRoutine* routine_of(PyObject* execute) {
    const bool ours =
        PyCFunction_Check(execute) && PyCFunction_GET_FUNCTION(execute) == execute_method.ml_meth;
    return ours ? nb::inst_ptr<BoundRoutine>(PyCFunction_GET_SELF(execute)) : nullptr;
}

void set_python_error() noexcept {
    try {
        throw;
    } catch (nb::python_error& error) {
        error.restore();
    } catch (const VendorError& error) {
        raise_backend_error(error);
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    } catch (const nb::builtin_exception& error) {
        PyErr_SetString(PyExc_ValueError, error.what());
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
    }
}

}  // namespace fftgc

NB_MODULE(_executor, m) {
    using namespace fftgc;
    nb::set_leak_warnings(false);  // plans that are alive at exit are left alone on purpose
    watch_process_events();
    nb::module_::import_("os").attr("register_at_fork")(
        nb::arg("before") = nb::cpp_function(&before_fork),
        nb::arg("after_in_parent") = nb::cpp_function(&after_fork));
    nb::register_exception_translator([](const std::exception_ptr& thrown, void*) {
        try {
            std::rethrow_exception(thrown);
        } catch (const VendorError& error) {
            raise_backend_error(error);
        }
    });

    m.def("instruction_sets", &instruction_sets);
    m.attr("L2_BYTES") = l2_bytes();
    m.def("threads_worth_waking", &threads_worth_waking);
    m.def("scratch_of_threads", &scratch_of_threads);
    m.def("kernels_for", [](nb::handle core, const std::string& isa) {
        return kernels::kernels_for(read_core(core), parse_isa(isa));
    });

    nb::class_<BoundRoutine>(m, "BoundRoutine");
    nb::class_<SharedProgram>(m, "Program")
        .def("__init__",
             [](SharedProgram* self, nb::iterable cores, const std::string& isa) {
                 new (self) SharedProgram{read_program(cores, parse_isa(isa))};
             })
        .def("bounds", &bounds)
        .def("stage_needs", &stage_needs)
        .def("commit", &commit)
        .def("routine", &make_routine)
        .def("destroy", [](SharedProgram& self) { self.program.reset(); });

    define_bound_call(m);
#ifdef FFTGC_WITH_VENDOR
    define_vendor(m);
#endif
}
