// A tensor's elements as Python's numbers and lists, and as NumPy's arrays.

#include <plait/factories.h>
#include <plait/message.h>

#include <bit>
#include <vector>

#include "tools/python/binding.h"
#include "tools/python/errors.h"

namespace plait::python {
namespace {

constexpr const char* kFromValues = "from_values";

/// The lengths along the first entries.
Dims apparent_sizes(nb::handle values) {
  Dims sizes;
  for (nb::object level = nb::borrow(values); has_entries(level); level = level[0]) {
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
  const bool nested = has_entries(values);
  if (nested != (depth < sizes.size()) ||
      (nested && static_cast<std::int64_t>(nb::len(values)) != sizes[depth])) {
    fail(ErrorCode::InvalidArgument, kFromValues, "the values are ragged at depth ", depth,
         ": their first entries have sizes ", sizes);
  }
  if (!nested) return visit(values);
  for (std::int64_t i = 0; i < sizes[depth]; ++i)
    for_each_value(nb::object(values[i]), sizes, depth + 1, visit);
}

ScalarType widest_of_kind(ScalarType dtype) {
  return is_complex_type(dtype) ? kComplex128 : is_floating_type(dtype) ? kFloat64 : kInt64;
}

/// As `promote_types`, but uint64 and float8 too go with any other dtype.
ScalarType common_dtype(ScalarType a, ScalarType b) try {
  return promote_types(a, b);
} catch (const Error&) {
  return promote_types(widest_of_kind(a), widest_of_kind(b));
}

/// What Python's own numbers count as.
ScalarType default_of_kind(ScalarType dtype) {
  if (dtype == kBool) return kBool;
  return is_complex_type(dtype) ? kComplex64 : is_floating_type(dtype) ? kFloat32 : kInt64;
}

/// As `torch.tensor`: a value that has a dtype keeps it, and the dtypes are promoted.
ScalarType inferred_dtype(nb::handle values, const Dims& sizes) {
  std::optional<ScalarType> dtype;
  nb::object last_seen;  // NumPy is slow to name a dtype
  auto widen = [&](nb::handle value) {
    const nb::object own = nb::getattr(value, "dtype", nb::none());
    if (!own.is_none() && std::exchange(last_seen, own).is(own)) return;
    const ScalarType held = read(Like<Scalar>{value}).scalar_type();
    const ScalarType next = own.is_none() ? default_of_kind(held) : dtype_of(value).value_or(held);
    dtype = common_dtype(dtype.value_or(next), next);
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

nb::int_ to_index(const Tensor& self) {
  if (self.numel() != 1 || !(is_integral_type(self.scalar_type()) || self.scalar_type() == kBool)) {
    throw nb::type_error(join_text("expected a tensor of one integer, not ", self).c_str());
  }
  return nb::steal<nb::int_>(PyNumber_Long(to_item({}, self).ptr()));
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

}  // namespace

Tensor tensor_of_values(nb::handle values, std::optional<ScalarType> dtype) {
  const Dims sizes = apparent_sizes(values);
  if (!dtype) dtype = inferred_dtype(values, sizes);
  Tensor result = empty(sizes, {.dtype = dtype});
  auto* next = static_cast<std::byte*>(result.mutable_data_ptr());
  auto store = [&](nb::handle value) {
    read(Like<Scalar>{value})
        .store(*dtype, std::exchange(next, next + element_size(*dtype)), kFromValues);
  };
  for_each_value(values, sizes, 0, store);
  return result;
}

void bind_values(TensorClass& tensor) {
  def_with_context(tensor, "item", to_item, "The only element, as a bool, int, float or complex.");
  def_with_context(tensor, "tolist", to_list, "The elements as nested lists.");
  tensor.def("__bool__", [](const Tensor& self) { return nb::bool_(to_item({}, self)); })
      .def("__int__", [](const Tensor& self) { return nb::int_(to_item({}, self)); })
      .def("__index__", to_index)
      .def("__format__",
           [](nb::pointer_and_handle<Tensor> self, const nb::str& spec) {
             return nb::len(spec) == 0 ? nb::str(self.h)
                                       : nb::str(to_item({}, *self.p).attr("__format__")(spec));
           })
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
          "A NumPy array over the same memory, as numpy.asarray gives.");
}

}  // namespace plait::python
