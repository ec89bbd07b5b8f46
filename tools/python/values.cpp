// A tensor's elements as Python's numbers, lists and pickles, and as NumPy's arrays.

#include <plait/factories.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "core/src/base/message.h"
#include "tools/python/binding.h"
#include "tools/python/errors.h"

namespace plait::python {
namespace {

using detail::fail;

constexpr const char* kFromValues = "from_values";

bool is_nested(nb::handle object) {
  return PySequence_Check(object.ptr()) && !PyUnicode_Check(object.ptr()) &&
         !nb::int_(0).equal(nb::getattr(object, "ndim", nb::none()));
}

/// The lengths along the first entries.
Dims apparent_sizes(nb::handle values) {
  Dims sizes;
  for (nb::object level = nb::borrow(values); is_nested(level); level = level[0]) {
    if (sizes.size() == kMaxRank) {
      fail(ErrorCode::InvalidArgument, kFromValues, "the values nest deeper than the limit of ",
           kMaxRank, " axes");
    }
    sizes.push_back(static_cast<std::int64_t>(nb::len(level)));
    if (sizes.back() == 0) break;
  }
  return sizes;
}

template <class Visitor>
void for_each_value(nb::handle values, const Dims& sizes, std::size_t depth, Visitor& visit) {
  const bool nested = is_nested(values);
  if (nested != (depth < sizes.size()) ||
      (nested && static_cast<std::int64_t>(nb::len(values)) != sizes[depth])) {
    fail(ErrorCode::InvalidArgument, kFromValues, "the values are ragged at depth ", depth,
         ": their first entries have sizes ", sizes);
  }
  if (!nested) return visit(read(Like<Scalar>{values}));
  for (std::int64_t i = 0; i < sizes[depth]; ++i)
    for_each_value(nb::object(values[i]), sizes, depth + 1, visit);
}

/// As `torch.tensor`: the first of bool, int64, float32 and complex64 that suits every value.
ScalarType inferred_dtype(nb::handle values, const Dims& sizes) {
  std::optional<ScalarType> dtype;
  auto widen = [&](const Scalar& value) {
    ScalarType kind = value.scalar_type();
    if (kind != kBool)
      kind = kind == kFloat64 ? kFloat32 : kind == kComplex128 ? kComplex64 : kInt64;
    dtype = promote_types(dtype.value_or(kind), kind);
  };
  for_each_value(values, sizes, 0, widen);
  return dtype.value_or(kFloat32);
}

/// Takes the elements from `next` on, and moves it past them.
nb::object nested_lists(ScalarType dtype, const Dims& sizes, std::size_t depth,
                        const std::byte*& next) {
  if (depth == sizes.size()) {
    return to_number(Scalar::load(dtype, std::exchange(next, next + element_size(dtype))));
  }
  nb::list entries;
  for (std::int64_t i = 0; i < sizes[depth]; ++i)
    entries.append(nested_lists(dtype, sizes, depth + 1, next));
  return entries;
}

Tensor row_major_on_host(const Context& context, const Tensor& tensor) {
  const Context blocking = {.stream = context.stream};
  return without_gil([&] { return tensor.cpu(blocking).contiguous(blocking); });
}

nb::any to_list(const Context& context, const Tensor& self) {
  const Tensor host = row_major_on_host(context, self);
  const auto* next = static_cast<const std::byte*>(host.data_ptr());
  return nb::borrow<nb::any>(nested_lists(host.scalar_type(), host.sizes(), 0, next));
}

nb::any to_item(const Context& context, const Tensor& self) {
  return nb::borrow<nb::any>(to_number(without_gil([&] { return self.item(context); })));
}

/// NumPy's letter for the dtype's family.
char numpy_kind(const Tensor& tensor) {
  const ScalarType dtype = tensor.scalar_type();
  if (dtype == kBool) return 'b';
  if (is_integral_type(dtype)) return is_signed_type(dtype) ? 'i' : 'u';
  if (dtype == kFloat16 || dtype == kFloat32 || dtype == kFloat64) return 'f';
  if (dtype == kComplex64 || dtype == kComplex128) return 'c';
  fail(ErrorCode::Unsupported, "numpy", "NumPy has no dtype for ", tensor,
       "; widen it with to(), or see its bits with reinterpret()");
}

/// Unlike DLPack, this carries the read-only flag to every version of NumPy.
nb::dict array_interface(const Tensor& self) {
  if (self.is_cuda()) {
    fail(ErrorCode::InvalidArgument, "numpy", self, " is on ", self.device(), "; call cpu() first");
  }
  Dims byte_strides = self.strides();
  for (std::int64_t& stride : byte_strides) {
    // Only a stride that is never stepped along can overflow.
    if (__builtin_mul_overflow(stride, self.element_size(), &stride)) stride = 0;
  }
  // NumPy takes a null pointer to mean that it should allocate.
  static const std::max_align_t kNoElements = {};
  const void* data = self.numel() > 0 ? self.data_ptr() : &kNoElements;
  nb::dict interface;
  interface["version"] = 3;
  interface["shape"] = to_tuple(self.sizes());
  interface["strides"] = to_tuple(byte_strides);
  interface["typestr"] =
      std::string{std::endian::native == std::endian::little ? '<' : '>', numpy_kind(self)} +
      std::to_string(self.element_size());
  interface["data"] = nb::make_tuple(reinterpret_cast<std::uintptr_t>(data), self.is_read_only());
  return interface;
}

nb::object pickled(const Tensor& self) {
  const Tensor host = row_major_on_host({}, self);
  return nb::make_tuple(to_string(self.spec()), to_string(self.device()),
                        nb::bytes(host.data_ptr(), host.nbytes()));
}

void unpickle(Tensor* self, nb::handle state) {
  const TensorSpec spec = parse_tensor_spec(nb::cast<std::string>(state[0]));
  const Device device = parse_device(nb::cast<std::string>(state[1]));
  const auto bytes = nb::cast<nb::bytes>(state[2]);
  if (bytes.size() != spec.nbytes()) {
    fail(ErrorCode::InvalidArgument, "pickle", spec, " needs ", spec.nbytes(), " bytes, not ",
         bytes.size());
  }
  const Tensor host = empty(spec.sizes, {.dtype = spec.dtype});
  std::copy_n(bytes.c_str(), bytes.size(), static_cast<char*>(host.mutable_data_ptr()));
  new (self) Tensor(host.to(device));
}

}  // namespace

Tensor tensor_of_values(nb::handle values, std::optional<ScalarType> dtype) {
  const Dims sizes = apparent_sizes(values);
  if (!dtype) dtype = inferred_dtype(values, sizes);
  Tensor result = empty(sizes, {.dtype = dtype});
  auto* next = static_cast<std::byte*>(result.mutable_data_ptr());
  auto store = [&](const Scalar& value) {
    value.store(*dtype, std::exchange(next, next + element_size(*dtype)), kFromValues);
  };
  for_each_value(values, sizes, 0, store);
  return result;
}

void bind_values(TensorClass& tensor) {
  def_with_context(tensor, "item", to_item, "The only element, as a bool, int, float or complex.");
  def_with_context(tensor, "tolist", to_list, "The elements as nested lists.");
  tensor.def("__bool__", [](const Tensor& self) { return nb::bool_(to_item({}, self)); })
      .def("__int__", [](const Tensor& self) { return nb::int_(to_item({}, self)); })
      .def("__float__", [](const Tensor& self) { return nb::float_(to_item({}, self)); })
      .def("__complex__",
           [](const Tensor& self) {
             const auto value = without_gil([&] { return self.item<ComplexDouble>(); });
             return nb::borrow<nb::any>(to_number(value));
           })
      .def_prop_ro("__array_interface__",
                   [](const Tensor& self) {
                     return nb::borrow<nb::typed<nb::dict, nb::str, nb::any>>(
                         throwing_as<ExchangeError>([&] { return array_interface(self); }));
                   })
      .def(
          "numpy",
          [](nb::pointer_and_handle<Tensor> self) {
            return nb::borrow<nb::any>(nb::module_::import_("numpy").attr("asarray")(self.h));
          },
          "A NumPy array over the same memory, as numpy.asarray gives.")
      .def("__copy__", [](const Tensor& self) { return self; })
      .def("__deepcopy__",
           [](const Tensor& self, nb::handle /*memo*/) {
             return without_gil([&] { return self.clone(); });
           })
      .def("__getstate__", pickled)
      .def("__setstate__", unpickle);
}

}  // namespace plait::python
