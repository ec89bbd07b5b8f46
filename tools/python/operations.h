#pragma once

// Defines a C++ function of <plait/ops.h> or <plait/functional.h> for Python, from its signature.

#include <nanobind/stl/vector.h>
#include <plait/ops.h>

#include <tuple>

#include "tools/python/binding.h"

namespace plait::python {

/// A tensor, a number or None, in a form that outlives the GIL.
struct HeldOperand {
  operator Operand() const {
    return number ? Operand(*number) : tensor.defined() ? Operand(tensor) : Operand();
  }

  Tensor tensor = {};
  std::optional<Scalar> number = {};
};

HeldOperand read(Like<Operand> operand, const Stream& stream = {});

/// A tensor that may be None, as an undefined one.
struct MaybeTensor : Tensor {};

/// How Python passes a parameter of type `T`, and what is held of it while the GIL is released.
template <class T>
struct Parameter {
  using Passed = T;
  static T hold(T value, const Stream& /*stream*/) { return value; }
};
template <>
struct Parameter<const Operand&> {
  using Passed = Like<Operand>;
  static HeldOperand hold(Passed value, const Stream& stream) { return read(value, stream); }
};
template <>
struct Parameter<const Scalar&> {
  using Passed = std::optional<Like<Scalar>>;
  static Scalar hold(Passed value, const Stream& /*stream*/) { return read(value).value_or(0); }
};
template <>
struct Parameter<const Dims&> {
  using Passed = std::optional<Like<Dims>>;
  static Dims hold(Passed value, const Stream& /*stream*/) { return read(value).value_or(Dims()); }
};
template <>
struct Parameter<std::optional<ScalarType>> {
  using Passed = std::optional<Like<ScalarType>>;
  static std::optional<ScalarType> hold(Passed value, const Stream& /*stream*/) {
    return read(value);
  }
};
template <>
struct Parameter<const MaybeTensor&> {
  using Passed = const std::optional<Tensor>&;
  static MaybeTensor hold(Passed value, const Stream& /*stream*/) {
    return {value.value_or(Tensor())};
  }
};

using TensorObject = nb::typed<nb::object, Tensor>;
using PairObject = Like<ValuesAndIndices>;

/// What `out=` is for a function that gives `Result`, and how that goes back to Python.
template <class Result>
struct Output;
template <>
struct Output<Tensor> {
  using Passed = TensorObject;
  static void read(nb::handle out, OpOptions& options);
  static TensorObject give(Tensor result, nb::handle out);
};
template <>
struct Output<ValuesAndIndices> {
  using Passed = nb::typed<nb::tuple, Tensor, Tensor>;
  static void read(nb::handle out, OpOptions& options);
  static PairObject give(const ValuesAndIndices& result, nb::handle out);
};

/// Reads the arguments, and calls `function(them.., last)` without the GIL.
template <class... Args, class Function, class Last>
auto call_released(Function function, const Last& last, const Stream& stream,
                   typename Parameter<Args>::Passed... args) {
  const std::tuple<decltype(Parameter<Args>::hold(args, stream))...> held = {
      Parameter<Args>::hold(args, stream)...};
  return without_gil(
      [&] { return std::apply([&](auto&... each) { return function(each..., last); }, held); });
}

/// Defines functions that end with `OpOptions`, which come from the keywords.
class Operations {
 public:
  Operations(nb::module_& module, TensorClass& tensor) : module_(module), tensor_(tensor) {}

  template <class Function, class... Extra>
  void def_function(const char* name, Function function, const Extra&... extra) {
    add(module_, name, bind(function), extra...);
  }
  template <class Function, class... Extra>
  void def_method(const char* name, Function function, const Extra&... extra) {
    add(tensor_, name, bind(function), extra...);
  }
  /// Both.
  template <class Function, class... Extra>
  void def(const char* name, Function function, const nb::arg& first, const Extra&... extra) {
    def_function(name, function, first, extra...);
    def_method(name, function, extra...);
  }

 private:
  template <class Result, class... Args>
  static auto bind(Result (*function)(Args...)) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return bind_leading<Result, std::tuple_element_t<I, std::tuple<Args...>>...>(function);
    }
    (std::make_index_sequence<sizeof...(Args) - 1>());
  }

  template <class Result, class... Args, class Function>
  static auto bind_leading(Function function) {
    return [function](typename Parameter<Args>::Passed... args,
                      std::optional<typename Output<Result>::Passed> out,
                      const std::optional<Stream>& stream,
                      std::optional<std::shared_ptr<Allocator>> allocator, bool non_blocking) {
      Signals signals;
      OpOptions options = {context_of(stream, std::move(allocator), non_blocking, signals)};
      if (out) Output<Result>::read(*out, options);
      return Output<Result>::give(
          call_released<Args...>(function, options, options.context.stream, args...),
          out ? nb::handle(*out) : nb::handle());
    };
  }

  template <class Scope, class Bound, class... Extra>
  static void add(Scope& scope, const char* name, Bound bound, const Extra&... extra) {
    scope.def(name, std::move(bound), extra..., nb::kw_only(), "out"_a = nb::none(),
              "stream"_a = nb::none(), "allocator"_a = nb::none(), "non_blocking"_a = false);
  }

  nb::module_& module_;
  TensorClass& tensor_;
};

}  // namespace plait::python

template <>
struct nanobind::detail::type_caster<plait::python::PairObject> {
  NB_TYPE_CASTER(plait::python::PairObject, const_name("plait.typing.ValuesAndIndices"))

  /// It takes over the reference.
  static handle from_cpp(Value pair, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return pair.object;
  }
};
