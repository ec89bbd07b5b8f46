#include "tests/support/fault_sweep.h"

#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <fstream>
#include <map>
#include <sstream>

#include "tests/support/fault_operations.h"
#include "tests/support/heap_counter.h"

namespace plait::test {
namespace {

namespace fs = std::filesystem;

enum class Outcome { kNoFault, kSurvived, kOutOfMemory, kOtherException };

template <class Action>
Outcome with_fault(int first, bool lasting, const Action& action) {
  const FailingAllocations faults(first, lasting ? INT_MAX - 1 : first);
  try {
    action();
    return faults.have_struck() ? Outcome::kSurvived : Outcome::kNoFault;
  } catch (const Error& error) {
    const bool expected = faults.have_struck() && error.code() == ErrorCode::OutOfMemory;
    return expected ? Outcome::kOutOfMemory : Outcome::kOtherException;
  } catch (const std::exception&) {
    return Outcome::kOtherException;
  }
}

using Files = std::map<fs::path, std::string>;

Files files_in(const fs::path& folder) {
  Files files;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    files[entry.path()] = (std::ostringstream() << std::ifstream(entry.path()).rdbuf()).str();
  }
  return files;
}

class Sweep {
 public:
  explicit Sweep(Device device)
      : on_gpu_(device.is_cuda()),
        folder_(fs::temp_directory_path() / ("plait-faults-" + std::to_string(getpid()))),
        allocators_{cpu_allocator()} {
    fs::create_directory(folder_);
    TensorOptions own = {.device = device};
    TensorOptions pinned;
    TensorOptions other_gpu;
    if (on_gpu_) {
      context_.stream = Stream::create(CudaDevice(0));
      // On streams of their own, so that the operations find no room in these segments.
      own.stream = Stream::create(CudaDevice(0));
      other_gpu = {.device = CudaDevice(1), .stream = Stream::create(CudaDevice(1))};
      pinned.allocator = cu::pinned_allocator();
      allocators_.insert(allocators_.end(), {cu::pinned_allocator(), cu::allocator(CudaDevice(0)),
                                             cu::allocator(CudaDevice(1))});
    }
    const Dims sizes = {Scene::kFloats};
    memory_ = {empty(sizes, own), empty(sizes), empty(sizes, pinned), empty(sizes, other_gpu)};
    for (int i = 0; i < Scene::kFloats; ++i) initial_.push_back(static_cast<float>(i * 7 % 23) / 4);
  }
  ~Sweep() { fs::remove_all(folder_); }

  /// Stops at the first thing that goes wrong, and returns it.
  std::string check(const FaultOperation& operation) {
    if (operation.kind == FaultOperation::kOnGpu && !on_gpu_) return "";
    // Opening a file is the same whatever the device.
    if (operation.kind == FaultOperation::kWithFiles && on_gpu_ &&
        operation.name != std::string("save_npy"))
      return "";
    ++operations;
    initial_files_ = files_in(folder_);
    {
      Scene scene = fresh_scene();
      expected_ = state_with(operation.run(scene));
    }
    const Files saved = files_in(folder_);
    const auto held = resources();
    for (const bool lasting : {false, true}) {
      for (int first = 0;; ++first) {
        const auto [outcome, mistake] = attempt(operation, first, lasting);
        const char* found = mistake == nullptr && resources() != held ? "leaks" : mistake;
        if (found != nullptr) {
          restore(saved);
          return std::string(operation.name) + " " + found + " when allocation " +
                 std::to_string(first) + (lasting ? " and all after it fail\n" : " fails\n");
        }
        if (outcome == Outcome::kNoFault) break;
        ++faults;
        errors += outcome == Outcome::kOutOfMemory ? 1 : 0;
      }
    }
    return "";
  }

  int operations = 0;
  int faults = 0;
  int errors = 0;

 private:
  std::pair<Outcome, const char*> attempt(const FaultOperation& operation, int first,
                                          bool lasting) {
    Scene scene = fresh_scene();
    const std::string before = state_with({});
    trim();
    Tensor result;
    const Outcome outcome = with_fault(first, lasting, [&] { result = operation.run(scene); });
    if (outcome == Outcome::kOtherException) return {outcome, "throws something else"};
    if (outcome == Outcome::kOutOfMemory) {
      if (state_with({}) != before) return {outcome, "throws after it has written"};
      Scene again(memory_, context_, folder_);
      again.request = scene.request;  // on whose storage a loan may have stayed
      result = operation.run(again);
    }
    return {outcome, state_with(result) == expected_ ? nullptr : "gives another result"};
  }

  Scene fresh_scene() const {
    for (const Tensor& memory :
         {memory_.own, memory_.pageable, memory_.pinned, memory_.other_gpu}) {
      memory.copy_(from_blob(initial_.data(), {Scene::kFloats}));
    }
    restore(initial_files_);
    return {memory_, context_, folder_};
  }

  void restore(const Files& files) const {
    if (files_in(folder_) == files) return;
    fs::remove_all(folder_);
    fs::create_directory(folder_);
    for (const auto& [path, contents] : files) std::ofstream(path) << contents;
  }

  /// All that an operation could have changed, and its result.
  std::string state_with(const Tensor& result) const {
    std::string state;
    for (int i = 0; on_gpu_ && i < 2; ++i) cu::synchronize(CudaDevice(i));
    for (const Tensor& tensor :
         {memory_.own, memory_.pageable, memory_.pinned, memory_.other_gpu, result}) {
      if (!tensor.defined()) continue;
      const Tensor host = tensor.cpu().to_dense().contiguous();
      state.append(static_cast<const char*>(host.data_ptr()), host.nbytes());
    }
    for (const auto& [path, contents] : files_in(folder_)) state += path.string() + contents;
    return state;
  }

  void trim() const {
    for (const auto& allocator : allocators_) allocator->trim();
  }

  /// Blocks on the heap, bytes in the allocators, and open files.
  std::array<std::int64_t, 3> resources() const {
    trim();
    std::size_t reserved = 0;
    for (const auto& allocator : allocators_) {
      reserved += allocator->stats().reserved_bytes + allocator->stats().allocated_bytes;
    }
    const auto open_files = std::distance(fs::directory_iterator("/proc/self/fd"), {});
    return {live_heap_blocks(), static_cast<std::int64_t>(reserved), open_files};
  }

  bool on_gpu_;
  fs::path folder_;
  std::vector<std::shared_ptr<CachingAllocator>> allocators_;
  Context context_;
  Scene::Memory memory_;
  std::vector<float> initial_;
  Files initial_files_;
  std::string expected_;
};

}  // namespace

std::string fail_each_allocation(Device device) {
  Sweep sweep(device);
  std::string mistakes;
  for (const FaultOperation& operation : fault_operations()) mistakes += sweep.check(operation);
  std::printf("%s: %d faults in %d operations, of which %d ended in OutOfMemory\n",
              to_string(device).c_str(), sweep.faults, sweep.operations, sweep.errors);
  return sweep.errors > sweep.operations ? mistakes : mistakes + "too few allocations failed";
}

void fail_each_first_allocation(const std::function<bool()>& calls) {
  constexpr int kDone = 100;
  int faults = 0;
  for (const bool lasting : {false, true}) {
    for (int first = 0;; ++first, ++faults) {
      const pid_t child = fork();
      if (child == 0) {
        bool right = true;
        const Outcome outcome = with_fault(first, lasting, [&] { right = calls(); });
        if (outcome == Outcome::kOtherException || !right || !calls()) _exit(1);
        _exit(outcome == Outcome::kNoFault ? kDone : 0);
      }
      int status = 0;
      waitpid(child, &status, 0);
      if (WIFEXITED(status) && WEXITSTATUS(status) == kDone) break;
      if (status == 0) continue;
      std::fprintf(stderr, "status %d when allocation %d fails\n", status, first);
      _exit(1);
    }
  }
  std::printf("%d faults at first use\n", faults);
  std::fflush(stdout);
  _exit(faults > 0 ? 0 : 1);
}

}  // namespace plait::test
