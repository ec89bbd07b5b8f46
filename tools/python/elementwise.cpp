// The element-wise functions, and the operators.

#include <plait/message.h>

#include <string>

#include "tools/python/operations.h"

namespace plait::python {
namespace {

using Unary = Tensor (*)(const Tensor&, const OpOptions&);
using Binary = Tensor (*)(const Operand&, const Operand&, const OpOptions&);

#define PLAIT_NAMED(function) \
  { #function, plait::function }

constexpr std::pair<const char*, Unary> kUnary[] = {
    PLAIT_NAMED(logical_not), PLAIT_NAMED(bitwise_not), PLAIT_NAMED(neg),   PLAIT_NAMED(abs),
    PLAIT_NAMED(sign),        PLAIT_NAMED(floor),       PLAIT_NAMED(ceil),  PLAIT_NAMED(round),
    PLAIT_NAMED(trunc),       PLAIT_NAMED(conj),        PLAIT_NAMED(sqrt),  PLAIT_NAMED(rsqrt),
    PLAIT_NAMED(reciprocal),  PLAIT_NAMED(exp),         PLAIT_NAMED(expm1), PLAIT_NAMED(log),
    PLAIT_NAMED(log1p),       PLAIT_NAMED(log2),        PLAIT_NAMED(sin),   PLAIT_NAMED(cos),
    PLAIT_NAMED(tan),         PLAIT_NAMED(asin),        PLAIT_NAMED(acos),  PLAIT_NAMED(atan),
    PLAIT_NAMED(sinh),        PLAIT_NAMED(cosh),        PLAIT_NAMED(tanh),  PLAIT_NAMED(erf),
    PLAIT_NAMED(sigmoid),     PLAIT_NAMED(angle),       PLAIT_NAMED(isnan), PLAIT_NAMED(isinf),
    PLAIT_NAMED(isfinite)};

constexpr std::pair<const char*, Binary> kBinary[] = {PLAIT_NAMED(add),
                                                      PLAIT_NAMED(sub),
                                                      PLAIT_NAMED(mul),
                                                      PLAIT_NAMED(floor_divide),
                                                      PLAIT_NAMED(trunc_divide),
                                                      PLAIT_NAMED(remainder),
                                                      PLAIT_NAMED(fmod),
                                                      PLAIT_NAMED(pow),
                                                      PLAIT_NAMED(maximum),
                                                      PLAIT_NAMED(minimum),
                                                      PLAIT_NAMED(atan2),
                                                      PLAIT_NAMED(eq),
                                                      PLAIT_NAMED(ne),
                                                      PLAIT_NAMED(lt),
                                                      PLAIT_NAMED(le),
                                                      PLAIT_NAMED(gt),
                                                      PLAIT_NAMED(ge),
                                                      PLAIT_NAMED(logical_and),
                                                      PLAIT_NAMED(logical_or),
                                                      PLAIT_NAMED(logical_xor),
                                                      PLAIT_NAMED(bitwise_and),
                                                      PLAIT_NAMED(bitwise_or),
                                                      PLAIT_NAMED(bitwise_xor),
                                                      PLAIT_NAMED(bitwise_left_shift),
                                                      PLAIT_NAMED(bitwise_right_shift)};

Tensor product(const Operand& a, const Operand& b, const OpOptions& options) {
  if (a.tensor() == nullptr || b.tensor() == nullptr) {
    fail(ErrorCode::InvalidArgument, "matmul", "a number has no axis; use *");
  }
  return matmul(*a.tensor(), *b.tensor(), options);
}

/// Each also has a reflected and an in-place form.
constexpr std::pair<const char*, Binary> kOperators[] = {{"add", add},
                                                         {"sub", sub},
                                                         {"mul", mul},
                                                         {"truediv", plait::div},
                                                         {"floordiv", floor_divide},
                                                         {"mod", plait::remainder},
                                                         {"pow", plait::pow},
                                                         {"and", bitwise_and},
                                                         {"or", bitwise_or},
                                                         {"xor", bitwise_xor},
                                                         {"lshift", bitwise_left_shift},
                                                         {"rshift", bitwise_right_shift},
                                                         {"matmul", product}};

enum class Form { Plain, Reflected, InPlace };

/// NotImplemented for what is neither a number nor an array.
TensorObject apply(Binary function, Form form, nb::handle self, Like<Operand> other) {
  if (!PyNumber_Check(other.object.ptr())) return nb::borrow<TensorObject>(nb::not_implemented());
  const auto& tensor = nb::cast<const Tensor&>(self);
  const HeldOperand held = read(other);
  Signals signals;
  const OpOptions options = {{.cancellation = &signals}, form == Form::InPlace ? tensor : Tensor()};
  Tensor result = without_gil([&] {
    return form == Form::Reflected ? function(held, tensor, options)
                                   : function(tensor, held, options);
  });
  return Output<Tensor>::give(std::move(result), form == Form::InPlace ? self : nb::handle());
}

template <class... Extra>
void def_operator(TensorClass& tensor, const std::string& name, Binary function, Form form,
                  const Extra&... extra) {
  tensor.def(
      name.c_str(),
      [=](nb::handle self, Like<Operand> other) { return apply(function, form, self, other); },
      "other"_a.none(), extra...);
}

void bind_operators(TensorClass& tensor) {
  for (const auto& [name, function] : kOperators) {
    def_operator(tensor, join_text("__", name, "__"), function, Form::Plain);
    def_operator(tensor, join_text("__r", name, "__"), function, Form::Reflected);
    if (function != product) {
      def_operator(tensor, join_text("__i", name, "__"), function, Form::InPlace);
    }
  }
  for (const auto& [name, function] : {std::pair<const char*, Binary>("__lt__", lt),
                                       {"__le__", le},
                                       {"__gt__", gt},
                                       {"__ge__", ge}}) {
    def_operator(tensor, name, function, Form::Plain);
  }
  def_operator(tensor, "__eq__", eq, Form::Plain,
               nb::sig("def __eq__(self, other: object, /) -> typing.Any"));
  def_operator(tensor, "__ne__", ne, Form::Plain,
               nb::sig("def __ne__(self, other: object, /) -> typing.Any"));
  tensor.attr("__hash__") =
      nb::handle(reinterpret_cast<PyObject*>(&PyBaseObject_Type)).attr("__hash__");
  for (const auto& [name, function] : {std::pair<const char*, Unary>("__neg__", neg),
                                       {"__abs__", plait::abs},
                                       {"__invert__", bitwise_not}}) {
    tensor.def(
        name, [function = function](const Tensor& self) { return function(self, {}); },
        WithoutGil());
  }
  // Above NumPy's scalars, which then leave `np.sqrt(2) * x` to plait, and below its arrays.
  tensor.attr("__array_priority__") = -1.0;
  tensor.def(
      "__contains__",
      [](const Tensor& self, Like<Operand> value) {
        const HeldOperand held = read(value);
        return without_gil([&] { return any(eq(self, held)).item<bool>(); });
      },
      "value"_a);
  tensor.def("__pos__", [](const Tensor& self) { return self; });
}

Tensor divide(const Operand& a, const Operand& b, const std::optional<std::string>& rounding,
              const OpOptions& options) {
  if (!rounding) return div(a, b, options);
  if (*rounding == "floor") return floor_divide(a, b, options);
  if (*rounding == "trunc") return trunc_divide(a, b, options);
  fail(ErrorCode::InvalidArgument, "div", "rounding_mode is ", quote(*rounding),
       ", not floor, trunc or None");
}

Tensor where_method(const Operand& self, const Tensor& condition, const Operand& other,
                    const OpOptions& options) {
  return where(condition, self, other, options);
}

}  // namespace

void bind_elementwise(nb::module_& module, TensorClass& tensor) {
  Operations ops = {module, tensor};
  for (const auto& [name, function] : kUnary) ops.def(name, function, "input"_a);
  for (const auto& [name, function] : kBinary) ops.def(name, function, "input"_a, "other"_a);
  ops.def("div", divide, "input"_a, "other"_a, "rounding_mode"_a = nb::none());
  ops.def("clamp", clamp, "input"_a, "min"_a = nb::none(), "max"_a = nb::none());
  ops.def("masked_fill", masked_fill, "input"_a, "mask"_a, "value"_a);
  ops.def("nan_to_num", nan_to_num, "input"_a, "nan"_a = 0.0, "posinf"_a = nb::none(),
          "neginf"_a = nb::none());
  ops.def("tril", tril, "input"_a, "diagonal"_a = 0);
  ops.def("triu", triu, "input"_a, "diagonal"_a = 0);
  ops.def("matmul", matmul, "input"_a, "other"_a);
  ops.def_method("where", where_method, "condition"_a, "other"_a);
  ops.def_function("where", where, "condition"_a, "input"_a, "other"_a);
  ops.def_function("real", real, "input"_a);
  ops.def_function("imag", imag, "input"_a);
  tensor.def_prop_ro("real", [](const Tensor& self) { return real(self); })
      .def_prop_ro("imag", [](const Tensor& self) { return imag(self); });
  module.def(
      "result_type", [](Like<Operand> a, Like<Operand> b) { return result_type(read(a), read(b)); },
      "a"_a, "b"_a, "The dtype of a + b.");
  bind_operators(tensor);
}

}  // namespace plait::python
