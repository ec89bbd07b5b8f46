#include "tools/python/binding.h"

NB_MODULE(_core, module) {
  using namespace plait::python;
  // Types and submodules take their names from this, in messages and in pickles.
  module.attr("__name__") = "plait";
  // Tensors that a daemon thread or another library still holds at exit are not the user's fault.
  nb::set_leak_warnings(false);

  bind_errors(module);
  bind_vocabulary(module);
  bind_runtime(module);
  TensorClass tensor(module, "Tensor", nb::is_weak_referenceable(),
                     "A view of shared storage: a dtype, sizes, strides and an offset.");
  bind_streams(module);
  bind_tensor(module, tensor);
  bind_indexing(tensor);
  bind_values(tensor);
  bind_pickling(module, tensor);
  bind_factories(module);
  bind_elementwise(module, tensor);
  bind_reductions(module, tensor);
  bind_gathering(module, tensor);
  bind_generate(module, tensor);
  bind_quantize(module);
  bind_nn(module);
  bind_functional(module);
  bind_sparse(module, tensor);
  bind_borrow(module);
  bind_files(module);
  bind_dlpack(module, tensor);
#ifdef PLAIT_WITH_MODELS
  bind_models(module);
#endif
#ifdef PLAIT_WITH_ONNX
  bind_onnx(module);
#endif
#ifdef PLAIT_WITH_COMMAND
  bind_command(module);
#endif
}
