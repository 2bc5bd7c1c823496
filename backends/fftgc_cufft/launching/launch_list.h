// The launches of a schedule, ready to be enqueued without the GIL. ../calls.py describes them, and has the
// twin of this.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

namespace fftgc::cuda {

using Address = uint64_t;

// The functions of the driver and of cuFFT that the process has loaded, with their handles as plain numbers.
struct Functions {
    int (*launch_kernel)(Address function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                         unsigned, unsigned shared, Address stream, void** parameters, void** extra);
    int (*context_id)(Address context, unsigned long long* id);
    int (*is_capturing)(Address stream, int* status);
    int (*set_stream)(int plan, Address stream);
    int (*set_work_area)(int plan, Address area);
    int (*execute)(int plan, Address src, Address dst, int direction);
};

// A function's name and its status, which is 0 for success.
struct Outcome {
    const char* function = nullptr;
    int status = 0;
};

// A cuFFT plan, with the stream and the work area that it has now. Its lock is only ever held without the
// GIL, and around no Python code. So no finalizer or signal handler can come upon a plan that is half set.
class VendorPlan {
public:
    VendorPlan(int id, bool takes_work) : id_(id), takes_work_(takes_work) {}
    Outcome execute(const Functions& functions, Address src, Address dst, int direction, Address area,
                    Address stream);
    void close();  // before the plan is destroyed, since cuFFT gives its number to another

private:
    std::mutex lock_;
    std::optional<int> id_;
    const bool takes_work_;
    std::optional<Address> stream_, area_;
};

struct Place {
    size_t buffer;
    int64_t offset;
};

struct Arguments {
    static constexpr size_t kFirstOperand = 4;  // as in fftgc/contract/schedules.py

    Address src, dst, work;
    const Address* operands;
    std::complex<double> scale;
    Address stream;

    Address at(const Place& place) const {
        const Address bases[kFirstOperand] = {src, dst, work, 0};
        const size_t buffer = place.buffer;
        return (buffer < kFirstOperand ? bases[buffer] : operands[buffer - kFirstOperand]) + place.offset;
    }
};

// A KernelCall, with the fields of the AdjustedCall around it.
struct KernelCall {
    Address function;
    unsigned blocks, threads, shared;
    std::vector<char> arguments;
    std::vector<std::pair<size_t, Place>> places;
    std::optional<size_t> scale_at;
    std::complex<double> gain = 1;
    bool only_scales = false;
    Address alignment = 1, unaligned_function = 0;
};

struct VendorCall {
    std::shared_ptr<VendorPlan> plan;
    Place src, dst, work;
    int direction;
};

struct LaunchList {
    Functions functions;
    std::vector<std::variant<KernelCall, VendorCall>> calls;
    size_t operands = 0;  // that the calls read

    // Stops at the first failure. Call it without the GIL: a launch blocks while its stream's queue is full,
    // and while another thread destroys a plan.
    Outcome run(const Arguments& arguments) const;
};

}  // namespace fftgc::cuda
