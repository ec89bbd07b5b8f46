// From the inputs of an element-wise operation to its plan, and the functions that need no more.

#include "core/src/ops/elementwise.h"

#include <plait/ops/elementwise.h>

#include <cmath>
#include <cstring>

#include "core/src/ops/promotion.h"

namespace plait {
namespace detail {
namespace {

using Inputs = std::span<const Operand>;
using enum ElementwiseOp;

/// The kinds of dtype that the operation is defined for, once its inputs are promoted.
DtypeSet domain_of(const ElementwiseInfo& info) {
  const Typing typing = info.typing;
  if (typing == Typing::Logical) return kNumbers;
  const bool takes_exact_as_floats = typing == Typing::Floating ||
                                     typing == Typing::FloatingMeasuring ||
                                     typing == Typing::Testing;
  DtypeSet domain = takes_exact_as_floats ? kReals : DtypeSet{};
  for (const DtypeSet kind : {kBools, kIntegers, kFloats, kComplexes}) {
    if (info.types.meets(kind)) domain = domain | kind;
  }
  return domain;
}

[[noreturn]] void refuse_dtype(const Operation& call, Inputs inputs, ScalarType dtype) {
  std::string listed;
  for (const Operand& input : inputs) {
    listed += listed.empty() ? "" : " and ";
    listed += input.tensor() != nullptr ? join_text(*input.tensor()) : to_string(input.number());
  }
  fail(ErrorCode::Unsupported, call.name(), "is not defined for ", dtype, ", the dtype of ", listed,
       dtype == kBool ? "; use the logical functions, or to()" : "; convert with to()");
}

bool are_exact(Inputs inputs) {
  return std::ranges::all_of(inputs, [](const Operand& input) {
    return is_exact(input.tensor() != nullptr ? input.tensor()->scalar_type()
                                              : input.number().scalar_type());
  });
}

/// For uint64 beside a signed integer. Where that is negative, the answer is known.
void compare_across_signs(const Operation& call, ElementwiseOp op, const Tensor& out,
                          Inputs inputs) {
  const bool first_is_signed = ExactRange(inputs[0]).low < 0;
  const bool answer = op == Ne || (first_is_signed ? op == Lt || op == Le : op == Gt || op == Ge);
  const Temporary negative(call, kBool, out.sizes(), &out);
  call.map(Lt, kInt64, *negative, {inputs[first_is_signed ? 0 : 1], 0});
  call.map(op, kUInt64, out, inputs);
  call.map(Where, kBool, out, {*negative, answer, out});
}

/// As in PyTorch, so that a float16 tensor of 0.1 equals 0.1.
Operand rounded_to(ScalarType dtype, const Operand& input) {
  if (input.tensor() != nullptr ||
      !(std::abs(input.number().to<double>()) <= largest_finite(dtype))) {
    return input;
  }
  double element = 0;
  input.number().store(dtype, &element);
  return Scalar::load(dtype, &element);
}

void check_values(const Operation& call, Typing typing, Inputs values, ScalarType dtype) {
  if (typing == Typing::Choosing || typing == Typing::Selecting) {
    for (const Operand& value : values) {
      std::int64_t element = 0;
      if (value.tensor() == nullptr) value.number().store(dtype, &element, call.name());
    }
  } else if (typing == Typing::Dividing) {
    const Tensor* const divisor = values[1].tensor();
    if (divisor == nullptr && values[1].number() == 0) call.refuse("integer division by zero");
    if (divisor != nullptr && call.can_wait() &&
        call.total(Reduction::Smallest, kBool, *divisor) == 0) {
      call.refuse("integer division by zero: the divisor ", *divisor, " holds a 0");
    }
  }
}

void run_exact(const Operation& call, ElementwiseOp op, const Tensor& out, Inputs inputs,
               Inputs values, ScalarType dtype) {
  const ElementwiseInfo& info = op_info(op);
  check_values(call, info.typing, values, dtype);
  const bool can_grow = info.typing == Typing::ByValue || info.typing == Typing::Dividing;
  if (const auto type = narrowest_holding(can_grow ? dtype : kBool, values, info.types))
    return call.map(op, *type, out, inputs);
  if (info.typing == Typing::Comparing) return compare_across_signs(call, op, out, inputs);
  fail(ErrorCode::Unsupported, call.name(),
       "no integer dtype holds both uint64 and negative values; convert one of the two with to()");
}

}  // namespace

Tensor elementwise(const char* name, ElementwiseOp op, std::initializer_list<Operand> listed,
                   const OpOptions& options, std::optional<ScalarType> dtype) {
  const Inputs inputs(listed.begin(), listed.size());
  const ElementwiseInfo& info = op_info(op);
  const Typing typing = info.typing;
  const Inputs values = inputs.subspan(typing == Typing::Selecting ? 1 : 0);
  Operation call(name, options.context);
  const Tensor* like = nullptr;
  Dims sizes;
  bool are_alike = true;  // whether the values are tensors of one dtype
  for (const Operand& input : inputs) {
    const Tensor* const tensor = input.tensor();
    const bool is_value = &input >= values.data();
    if (tensor == nullptr) {
      if (!input.is_given()) call.refuse("an input is left out; pass a tensor or a number");
      are_alike = false;
      continue;
    }
    call.input(is_value ? "an input" : "the condition", *tensor, is_value ? kNumbers : kBools);
    if (like == nullptr || tensor->numel() > like->numel()) like = tensor;
    call.broadcast(sizes, *tensor);
    if (is_value && are_alike)
      are_alike = tensor->scalar_type() == values[0].tensor()->scalar_type();
  }

  ScalarType common = kBool;
  if (dtype || are_alike) {
    common = dtype ? *dtype : values[0].tensor()->scalar_type();
  } else if (typing != Typing::Logical && !(typing == Typing::Comparing && are_exact(values))) {
    const bool is_floating = typing == Typing::Floating && are_exact(values);
    common = is_floating ? kFloat32 : common_dtype(name, values);
  }
  if (typing == Typing::Logical) common = kBool;
  if (!info.types.has(common)) {
    if (!domain_of(info).has(common)) refuse_dtype(call, values, common);
    if (!info.types.meets(kIntegers)) common = floating(common);
  }

  const ResultSpec spec = {formula_type(typing, common), sizes, like, ResultSpec::kConverted,
                           info.inputs};
  return call.produce(options.out, spec, [&](const Tensor& out) {
    const ScalarType type = compute_type(common, info.types);
    if (is_exact(common) && typing != Typing::Wrapping && typing != Typing::Logical) {
      run_exact(call, op, out, inputs, values, common);
    } else if (typing == Typing::Comparing && is_floating_type(common) && type != common) {
      call.map(op, type, out, {rounded_to(common, inputs[0]), rounded_to(common, inputs[1])});
    } else {
      call.map(op, type, out, inputs);
    }
  });
}

namespace {

/// Two tensors that are alike, and of a compute type, need neither broadcasting nor promotion. For
/// small ones that is a third of the cost.
Tensor binary(ElementwiseOp op, const Operand& a, const Operand& b, const OpOptions& options) {
  const ElementwiseInfo& info = op_info(op);
  const Tensor* const x = a.tensor();
  const Tensor* const y = b.tensor();
  const bool are_alike = x != nullptr && y != nullptr && x->defined() && y->defined() &&
                         x->dtype() == y->dtype() &&
                         TensorAccess::sizes(*x) == TensorAccess::sizes(*y);
  if (!are_alike || !info.types.has(x->dtype()) || info.typing == Typing::Dividing) {
    return elementwise(info.name, op, {a, b}, options);
  }
  Operation call(info.name, options.context);
  call.input("an input", *x);
  call.input("an input", *y);
  const ResultSpec spec = {formula_type(info.typing, x->dtype()), TensorAccess::sizes(*x), x,
                           ResultSpec::kConverted, 2};
  return call.produce(options.out, spec, [&](const Tensor& out) {
    const Tensor* const none = &no_tensor();
    call.run(ElementwisePlan(op, x->dtype(), spec.sizes, {&out, x, y, none, none}), {&out, x, y});
  });
}

}  // namespace

void Operation::map(ElementwiseOp op, ScalarType type, const Tensor& out, Inputs inputs) const {
  static_assert(ElementwisePlan::kOperands == 5);
  const Tensor* const none = &no_tensor();
  const Tensor* tensors[] = {&out, none, none, none, none};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].tensor() != nullptr) tensors[i + 1] = inputs[i].tensor();
  }
  ElementwisePlan plan(op, type, TensorAccess::sizes(out), tensors);
  if (plan.loop.numel == 0) return;
  for (int i = 1; i <= std::ssize(inputs); ++i) {
    if (tensors[i] != none) continue;
    const ScalarType own = plan.loop.dtypes[i] = plan.type_of(i);
    if (!kIntegers.has(own)) {
      inputs[i - 1].number().store(own, plan.constants[i].bytes, name_);
      continue;
    }
    static_assert(std::endian::native == std::endian::little);
    const auto bits = static_cast<std::uint64_t>(ExactRange(inputs[i - 1]).low);
    std::memcpy(plan.constants[i].bytes, &bits, sizeof(bits));
  }
  run(plan, {tensors[0], tensors[1], tensors[2], tensors[3], tensors[4]});
}

}  // namespace detail

#define PLAIT_Public1(op, name)                                         \
  Tensor name(const Tensor& x, const OpOptions& options) {              \
    return elementwise(#name, detail::ElementwiseOp::op, {x}, options); \
  }
#define PLAIT_Public2(op, name)                                               \
  Tensor name(const Operand& a, const Operand& b, const OpOptions& options) { \
    return detail::binary(detail::ElementwiseOp::op, a, b, options);          \
  }
#define PLAIT_Public(op, name, inputs) PLAIT_Public##inputs(op, name)
#define PLAIT_Private(op, name, inputs)
#define PLAIT_ROW(op, name, inputs, typing, types, entry, ...) PLAIT_##entry(op, name, inputs)
PLAIT_FOR_EACH_ELEMENTWISE_OP(PLAIT_ROW)

}  // namespace plait
