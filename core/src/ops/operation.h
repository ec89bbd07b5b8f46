#pragma once

// What the functions of <plait/ops.h> and <plait/functional.h> are written with.

#include <plait/ops/operand.h>

#include <bitset>
#include <initializer_list>
#include <span>

#include "core/src/backend/backend.h"
#include "core/src/base/message.h"
#include "core/src/ops/plan.h"
#include "core/src/ops/temporary.h"

namespace plait::detail {

using AxisSet = std::bitset<kMaxRank>;

struct ResultSpec {
  enum Dtypes {
    kConverted,  // the kernel writes any dtype
    kStaged,     // it writes only `dtype`, so any other takes a temporary
    kRequired,   // any other is refused
  };

  ScalarType dtype;
  const Dims& sizes;
  /// What a new result lies like; row-major if null.
  const Tensor* like = nullptr;
  Dtypes dtypes = kConverted;
  /// How many of the first inputs may be the very same view as the output.
  int in_place = 0;
};

/// One call: its checks, each of which throws in its name, and the steps that it is made of.
class Operation {
 public:
  Operation(const char* name, const Context& context) : name_(name), context_(context) {}

  const char* name() const { return name_; }
  const Context& context() const { return context_; }
  /// That of the inputs, or else of the output.
  Device device() const { return device_; }

  // Checks

  /// `tensor` must outlive this object.
  void input(const char* name, const Tensor& tensor, DtypeSet accepted = kNumbers) {
    const bool suits = tensor.defined() && tensor.layout() == Layout::Strided &&
                       accepted.has(tensor.scalar_type()) &&
                       (input_count_ == 0 || tensor.device() == device_);
    if (!suits) refuse_input(name, tensor, accepted);
    device_ = tensor.device();
    inputs_[input_count_++] = &tensor;
  }
  /// An input that is undefined, or has these sizes.
  void optional_input(const char* name, const Tensor& tensor, const Dims& sizes,
                      DtypeSet accepted = kReals);
  /// `axes` is how the documentation writes its sizes.
  void rank(const char* name, const Tensor& tensor, std::int64_t least, std::int64_t most,
            const char* axes) const;
  /// From 0. A tensor of rank 0 counts as having one axis.
  std::int64_t axis(const Tensor& x, std::int64_t dim) const;
  /// All of them if `dims` is empty.
  AxisSet axes(const Tensor& x, const Dims& dims) const;
  /// Grows `sizes`, which are those of the inputs so far, to what `tensor` broadcasts with them to.
  void broadcast(Dims& sizes, const Tensor& tensor) const;

  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorCode::InvalidArgument, name_, parts...);
  }

  /// Whether the host may look at values before it goes on.
  bool can_wait() const;

  /// Calls `write(tensor)`, unless the result is empty, and returns the result: `out`, or a new
  /// tensor if that is undefined. What `write` gets overlaps no input, except as `spec` allows.
  template <class Write>
  Tensor produce(const Tensor& out, const ResultSpec& spec, const Write& write) {
    const bool is_direct = !out.defined() || check_output(out, spec);
    Tensor result = out.defined() ? out : make_result(spec);
    if (result.numel() == 0) return result;
    is_direct ? write(result) : write_staged(out, spec.dtype, &out, write);
    return result;
  }

  /// Calls `write(dense)` with a row-major tensor of `dtype` whose values go to `out`.
  template <class Write>
  void write_dense(const Tensor& out, ScalarType dtype, const Write& write) const {
    out.dtype() == dtype&& out.is_contiguous() ? write(out)
                                               : write_staged(out, dtype, nullptr, write);
  }

  // Steps. They check nothing, and do nothing if the output is empty.

  void copy(const Tensor& out, const Tensor& x) const { out.copy_(x, context_); }
  /// The inputs broadcast to `out`, and any may be it.
  void map(ElementwiseOp op, ScalarType type, const Tensor& out,
           std::span<const Operand> inputs) const;
  void map(ElementwiseOp op, ScalarType type, const Tensor& out,
           std::initializer_list<Operand> inputs) const {
    map(op, type, out, std::span(inputs.begin(), inputs.size()));
  }
  /// `out` has the sizes of `x`, but 1 along `axes`, and so has `centre`, which is float64.
  void reduce(Reduction op, ScalarType type, const Tensor& out, const Tensor& x, AxisSet axes,
              const Tensor& centre = {}) const;
  /// Of all the elements, read as `type`. It waits for a GPU.
  Scalar total(Reduction op, ScalarType type, const Tensor& x) const;
  /// `IndexPlan` along the axis `dim`, for tensors of one rank. `index` may have sizes of 1.
  void move(Indexing op, const Tensor& values, const Tensor& table, std::int64_t dim,
            const Tensor& index) const;
  /// Writes to int64 `indices` where the first entries of each row of `x` lie, in sorted order.
  void sort(const Tensor& indices, const Tensor& x, std::int64_t dim, bool descending) const;
  /// [.., M, N] from [.., M, K] and [.., K, N], of one rank, whose leading sizes may be 1.
  void multiply(ScalarType type, const Tensor& out, const Tensor& a, const Tensor& b) const;

  template <class Plan>
  void run(const Plan& plan, std::initializer_list<const Tensor*> tensors) const {
    execute(plan, {name_, tensors, context_});
  }

 private:
  template <class Write>
  [[gnu::noinline]] void write_staged(const Tensor& out, ScalarType dtype, const Tensor* like,
                                      const Write& write) const {
    const Temporary staged(*this, dtype, out.sizes(), like);
    write(*staged);
    copy(out, *staged);
  }

  [[noreturn]] void refuse_input(const char* name, const Tensor& tensor, DtypeSet accepted) const;
  /// Returns whether it can be written directly.
  bool check_output(const Tensor& out, const ResultSpec& spec);
  Tensor make_result(const ResultSpec& spec) const;

  const char* name_;
  const Context& context_;
  Device device_ = Device::cpu();
  int input_count_ = 0;
  const Tensor* inputs_[kMaxRank + 2];  // an index for each axis, and two more
};

/// A tensor that is not `defined()`, to point at.
const Tensor& no_tensor();

/// Whether they have the same elements at the same indices.
bool same_view(const Tensor& a, const Tensor& b);

/// `x`, or a view of rank 1 if its rank is 0.
inline Tensor with_an_axis(const Tensor& x) { return x.dim() == 0 ? x.unsqueeze(0) : x; }

/// A view with axes of size 1 in front, up to `rank`.
Tensor with_rank(Tensor x, std::int64_t rank);

/// `sizes` with another entry at `dim`, which may be negative, if it has any.
Dims with_size(Dims sizes, std::int64_t dim, std::int64_t size);

/// A view of a complex tensor with a last axis of 2, for its parts.
inline Tensor as_parts(const Tensor& x) {
  return x.unsqueeze(-1).reinterpret(to_real_type(x.scalar_type()));
}

}  // namespace plait::detail
