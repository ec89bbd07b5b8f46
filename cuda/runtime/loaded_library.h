#pragma once

#include <dlfcn.h>

#ifdef PLAIT_CUDA_SIMULATOR
#include "tests/cuda_sim/simulator.h"
#endif

namespace plait::detail::gpu {

/// One of NVIDIA's libraries, opened at run time and never closed.
class LoadedLibrary {
 public:
  explicit LoadedLibrary(const char* name) : handle_(open(name)) {}

  template <class Function>
  void find(Function& function, const char* name) {
    void* address = handle_ != nullptr ? address_of(name) : nullptr;
    function = reinterpret_cast<Function>(address);
    is_whole_ = is_whole_ && address != nullptr;
  }

  /// Whether it was there, with every function that has been looked for.
  bool is_whole() const { return is_whole_; }

 private:
#ifdef PLAIT_CUDA_SIMULATOR
  void* open(const char* /*name*/) { return this; }
  static void* address_of(const char* name) { return cuda_sim::find_function(name); }
#else
  static void* open(const char* name) { return dlopen(name, RTLD_LAZY); }
  void* address_of(const char* name) const { return dlsym(handle_, name); }
#endif

  void* handle_;
  bool is_whole_ = true;
};

}  // namespace plait::detail::gpu
