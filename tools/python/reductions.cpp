// Reductions and orderings.

#include <plait/message.h>

#include "tools/python/operations.h"

namespace plait::python {
namespace {

using Reduce = Tensor (*)(const Tensor&, const Dims&, bool, const OpOptions&);
using MaybeDtype = std::optional<ScalarType>;

/// PyTorch's `dtype=`: the input is converted to it, and so is the result.
template <auto kFunction, class... Args>
struct WithDtype {
  static Tensor call(const Tensor& x, Args... args, MaybeDtype dtype, const OpOptions& options) {
    if (!dtype) return kFunction(x, args..., options);
    if (options.out.defined() && options.out.dtype() != *dtype) {
      fail(ErrorCode::InvalidArgument, "dtype", "is ", *dtype, " but out is ", options.out);
    }
    const Tensor result = kFunction(x.to(*dtype, options.context), args..., options);
    if (is_floating_type(result.dtype()) && !is_floating_type(*dtype)) {
      fail(ErrorCode::InvalidArgument, "dtype", "is ", *dtype, " but the result is ", result);
    }
    return result.to(*dtype, options.context);
  }
};

template <bool kLargest>
ValuesAndIndices extreme_along(const Tensor& x, std::int64_t dim, bool keepdim,
                               const OpOptions& options) {
  Tensor indices = (kLargest ? argmax : argmin)(x, dim, keepdim, {options.context});
  const Tensor& given = options.indices;
  if (given.defined() &&
      (given.spec() != indices.spec() || given.is_read_only() || may_have_internal_overlap(given) ||
       overlap(given, options.out) != Overlap::No)) {
    fail(ErrorCode::InvalidArgument, kLargest ? "max" : "min", "the indices need a writable ",
         indices, " of their own, not ", given);
  }
  Tensor values = (kLargest ? amax : amin)(x, dim, keepdim, {options.context, options.out});
  return {std::move(values),
          options.indices.defined() ? options.indices.copy_(indices, options.context) : indices};
}

template <Reduce kFunction>
Tensor of_all(const Tensor& x, const OpOptions& options) {
  return kFunction(x, {}, false, options);
}

template <auto kFunction>
Tensor of_two(const Tensor& a, const Tensor& b, const OpOptions& options) {
  return kFunction(a, b, options);
}

template <auto kFunction>
Tensor spread(const Tensor& x, const Dims& dims, double correction, bool keepdim,
              std::optional<bool> unbiased, const OpOptions& options) {
  return kFunction(x, dims, unbiased ? double(*unbiased) : correction, keepdim, options);
}

}  // namespace

void bind_reductions(nb::module_& module, TensorClass& tensor) {
  Operations ops = {module, tensor};
  const auto input = "input"_a;
  const auto dims = "dim"_a = nb::none();
  const auto keepdim = "keepdim"_a = false;
  const auto dtype = "dtype"_a = nb::none();
  for (const auto& [name, function] : {std::pair<const char*, Reduce>("amax", amax),
                                       {"amin", amin},
                                       {"argmax", argmax},
                                       {"argmin", argmin},
                                       {"any", any},
                                       {"all", all},
                                       {"logsumexp", logsumexp}}) {
    ops.def(name, function, input, dims, keepdim);
  }
  ops.def("sum", WithDtype<sum, const Dims&, bool>::call, input, dims, keepdim, dtype);
  ops.def("prod", WithDtype<prod, const Dims&, bool>::call, input, dims, keepdim, dtype);
  ops.def("mean", WithDtype<mean, const Dims&, bool>::call, input, dims, keepdim, dtype);
  ops.def("var", spread<var>, input, dims, "correction"_a = 1.0, keepdim,
          "unbiased"_a = nb::none());
  ops.def("std", spread<stddev>, input, dims, "correction"_a = 1.0, keepdim,
          "unbiased"_a = nb::none());
  ops.def("norm", norm, input, "p"_a = 2.0, dims, keepdim, "The vector norm of order p.");
  ops.def("cumsum", WithDtype<cumsum, std::int64_t>::call, input, "dim"_a, dtype);
  ops.def("softmax", WithDtype<softmax, std::int64_t>::call, input, "dim"_a, dtype);
  ops.def("log_softmax", WithDtype<log_softmax, std::int64_t>::call, input, "dim"_a, dtype);
  ops.def("max", of_all<amax>, input);
  ops.def("max", of_two<maximum>, input, "other"_a);
  ops.def("max", extreme_along<true>, input, "dim"_a, keepdim);
  ops.def("min", of_all<amin>, input);
  ops.def("min", of_two<minimum>, input, "other"_a);
  ops.def("min", extreme_along<false>, input, "dim"_a, keepdim);

  // Every sort is stable, and every topk sorted.
  ops.def(
      "sort",
      +[](const Tensor& x, std::int64_t dim, bool descending, bool /*stable*/,
          const OpOptions& options) { return sort(x, dim, descending, options); },
      input, "dim"_a = -1, "descending"_a = false, "stable"_a = true);
  ops.def(
      "argsort",
      +[](const Tensor& x, std::int64_t dim, bool descending, bool /*stable*/,
          const OpOptions& options) { return argsort(x, dim, descending, options); },
      input, "dim"_a = -1, "descending"_a = false, "stable"_a = true);
  ops.def(
      "topk",
      +[](const Tensor& x, std::int64_t k, std::int64_t dim, bool largest, bool /*sorted*/,
          const OpOptions& options) { return topk(x, k, dim, largest, options); },
      input, "k"_a, "dim"_a = -1, "largest"_a = true, "sorted"_a = true);
}

}  // namespace plait::python
