#pragma once

#include <dlfcn.h>

#ifdef PLAIT_CUDA_SIMULATOR
#include "tests/cuda_sim/simulator.h"
#endif

namespace plait::detail::gpu {

/// One of NVIDIA's libraries, opened at run time and never closed.
class LoadedLibrary {
 public:
  explicit LoadedLibrary([[maybe_unused]] const char* name) {
#ifndef PLAIT_CUDA_SIMULATOR
    handle_ = dlopen(name, RTLD_LAZY);
#endif
  }

  template <class Function>
  void find(Function& function, const char* name) {
#ifdef PLAIT_CUDA_SIMULATOR
    void* address = cuda_sim::find_function(name);
#else
    void* address = handle_ != nullptr ? dlsym(handle_, name) : nullptr;
#endif
    function = reinterpret_cast<Function>(address);
    is_whole_ = is_whole_ && address != nullptr;
  }

  /// Whether it was there, with every function that has been looked for.
  bool is_whole() const { return is_whole_; }

 private:
  void* handle_ = nullptr;
  bool is_whole_ = true;
};

}  // namespace plait::detail::gpu
