#include "table.h"

namespace plait::onnx {
namespace {

const Attribute* single(const Node& node, std::string_view name, bool is_required) {
  const Attribute* const attribute = node.find(name);
  if (attribute == nullptr && is_required) refuse("needs the attribute ", name);
  return attribute;
}

template <class List>
const auto& only(std::string_view name, const List& list) {
  if (list.size() != 1) refuse("the attribute ", name, " has the wrong type");
  return list[0];
}

}  // namespace

Call::Call(Frame& frame, const Node& node)
    : frame(frame), node(node), options(frame.options), context(frame.options.context) {
  if (frame.device.is_cpu()) return;
  if (node.prepared.has_value()) device_ = frame.device;
  const auto consider = [&](const Tensor& x) {
    if (x.defined() && (!x.is_cpu() || x.numel() > kMostOnHost)) device_ = frame.device;
  };
  for (std::size_t i = 0; i < count(); ++i) consider(value(i).tensor);
}

void Call::run() {
  if ((node.op->traits & kAlike) != 0) expect_alike();
  missing_ = outputs() - std::ranges::count(node.outputs, kAbsent);
  Tensor first = node.op->run(*this);
  if (first.defined()) set(0, Value{std::move(first)});
  if (missing_ != 0) unsupported("this form with ", outputs(), " outputs");
}

std::any Call::prepare() {
  device_ = frame.device;
  is_loading_ = true;
  return node.op->prepare(*this);
}

const std::any& Call::prepared_state() {
  if (node.prepared.has_value()) return node.prepared;
  if (!prepared_.has_value()) prepared_ = node.op->prepare(*this);
  return prepared_;
}

const Tensor& Call::placed(std::size_t i) const {
  const Tensor& x = value(i).tensor;
  if (!x.defined()) refuse("input ", i, " must be a tensor");
  return x;
}

Term Call::operator[](std::size_t i) const {
  const Constant* const constant =
      device_.is_cpu() ? nullptr : frame.program.constant(node.input(i));
  return here(constant != nullptr && constant->on_device.defined() ? constant->on_device
                                                                   : placed(i));
}

Term Call::optional(std::size_t i) const { return has(i) ? (*this)[i] : (*this)({}); }

Ints Call::ints(std::size_t i, std::string_view name) const {
  if (!has(i)) return ints(name);
  if (!is_integral_type(placed(i).dtype()) || std::cmp_greater(placed(i).numel(), kMostEntries)) {
    refuse("input ", i, " is ", placed(i), " but must be a short list of integers");
  }
  return placed(i).to_vector<std::int64_t>(context);
}

std::vector<double> Call::reals(std::size_t i) const {
  if (!has(i)) return {};
  if (std::cmp_greater(placed(i).numel(), kMostEntries))
    refuse("input ", i, " is ", placed(i), " but must be a short list");
  return placed(i).to_vector<double>(context);
}

std::int64_t Call::integer(std::size_t i) const { return placed(i).item<std::int64_t>(context); }

const std::vector<Tensor>& Call::sequence(std::size_t i) const {
  if (!value(i).sequence) refuse("input ", i, " must be a sequence");
  return *value(i).sequence;
}

void Call::expect_alike(std::size_t first) const {
  std::optional<ScalarType> common = node.prepared_dtype;
  for (std::size_t i = first; i < count(); ++i) {
    const Tensor& x = value(i).tensor;
    if (!x.defined()) continue;
    if (common && *common != x.dtype())
      refuse("its inputs must have one dtype, but have ", *common, " and ", x.dtype());
    common = x.dtype();
  }
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> otherwise) const {
  const Attribute* const attribute = single(node, name, !otherwise);
  return attribute != nullptr ? only(name, attribute->ints) : otherwise.value_or(0);
}

std::int64_t Call::positive(std::string_view name, std::optional<std::int64_t> otherwise) const {
  return checked_count(name, integer(name, otherwise));
}

double Call::real(std::string_view name, float otherwise) const {
  const Attribute* const attribute = node.find(name);
  return attribute != nullptr ? only(name, attribute->floats) : otherwise;
}

Ints Call::ints(std::string_view name) const {
  const Attribute* const attribute = node.find(name);
  return attribute != nullptr ? attribute->ints : Ints();
}

std::string_view Call::text(std::string_view name, std::string_view otherwise) const {
  const Attribute* const attribute = node.find(name);
  return attribute != nullptr ? std::string_view(only(name, attribute->strings)) : otherwise;
}

int Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const std::string_view chosen = text(name, *choices.begin());
  const auto* const found = std::ranges::find(choices, chosen);
  if (found == choices.end()) unsupported("the ", name, " ", quote(chosen));
  return static_cast<int>(found - choices.begin());
}

ScalarType Call::dtype(std::string_view name, std::optional<ScalarType> otherwise) const {
  const std::optional<ScalarType> named = dtype_of(integer(name, 0));
  if (named) return *named;
  if (!otherwise) refuse("needs the attribute ", name);
  return *otherwise;
}

const Graph& Call::graph(std::string_view name) const {
  const Attribute* const attribute = single(node, name, true);
  if (!attribute->graph) refuse("the attribute ", name, " must be a graph");
  return *attribute->graph;
}

std::int64_t Call::axis(std::int64_t rank, std::optional<std::int64_t> otherwise) const {
  return checked_axis(integer("axis", otherwise), rank);
}

void Call::set(std::size_t i, Value value) {
  if (!wants(i)) return;
  frame.set(node.outputs[i], std::move(value));
  --missing_;
}

Term Call::here(const Tensor& tensor) const {
  return (*this)(tensor.device() == device_ ? tensor : tensor.to(device_, context));
}

TensorOptions Call::on(ScalarType dtype) const {
  return {
      .dtype = dtype, .device = device_, .allocator = context.allocator, .stream = context.stream};
}

Term Call::empty(const Dims& sizes, ScalarType dtype) const {
  return (*this)(plait::empty(sizes, on(dtype)));
}

Term Call::empty(const Dims& sizes, ScalarType dtype, const Dims& order) const {
  Dims stored = sizes;
  Dims places = sizes;
  for (std::int64_t i = 0; i < std::ssize(sizes); ++i) {
    stored[i] = sizes[order[i]];
    places[order[i]] = i;
  }
  return empty(stored, dtype).permute(places);
}

Term Call::full(const Dims& sizes, const Scalar& value, ScalarType dtype) const {
  return (*this)(plait::full(sizes, value, on(dtype)));
}

Term Call::range(std::int64_t count, ScalarType dtype) const {
  return (*this)(arange(count, on(dtype)));
}

Term Call::list(const Ints& values) const { return (*this)(from_values(values, on(kInt64))); }

Term Call::join(const std::vector<Tensor>& parts, std::int64_t axis) const {
  if (parts.empty()) refuse("has nothing to join");
  const Tensor& largest = *std::ranges::max_element(parts, {}, &Tensor::numel);
  const Dims others = with_size(largest.sizes(), axis, 0);
  std::int64_t total = 0;
  for (const Tensor& x : parts) {
    // Exporters give an empty part any shape.
    if (x.numel() == 0 && largest.numel() > 0) continue;
    if (x.dtype() != largest.dtype() || with_size(x.sizes(), axis, 0) != others ||
        __builtin_add_overflow(total, x.size(axis), &total)) {
      refuse("cannot join ", x, " and ", largest, " along axis ", axis);
    }
  }
  const Dims sizes = with_size(others, axis, total);
  Term out = largest.is_contiguous() ? empty(sizes, largest.dtype())
                                     : empty(sizes, largest.dtype(), largest.dim_order());
  for (std::int64_t at = 0; const Tensor& x : parts) {
    if (x.numel() == 0) continue;
    out.Tensor::narrow(axis, at, x.size(axis)).copy_(x, context);
    at += x.size(axis);
  }
  return out;
}

std::int64_t checked_axis(std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank) refuse("there is no axis ", axis, " at rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

Dims checked_axes(const Ints& axes, std::int64_t rank) {
  if (rank > kMaxRank) unsupported("a rank of ", rank);
  Dims checked;
  for (const std::int64_t given : axes) {
    const std::int64_t axis = checked_axis(given, rank);
    if (std::ranges::count(checked, axis) > 0) refuse("the axis ", axis, " is listed twice");
    checked.push_back(axis);
  }
  return checked;
}

std::int64_t checked_count(std::string_view name, std::int64_t count, std::int64_t least) {
  if (count < least || count > INT32_MAX)
    refuse(name, " must be from ", least, " to below 2^31, but has ", count);
  return count;
}

void expect_rank(const Tensor& x, std::int64_t least, std::int64_t most) {
  if (x.dim() < least) refuse(x, " must have at least ", least, " axes");
  if (x.dim() > most) refuse(x, " must have at most ", most, " axes");
}

void expect_sizes(const Tensor& x, const Dims& sizes) {
  if (x.sizes() != sizes) refuse(x, " must have the sizes ", sizes);
}

}  // namespace plait::onnx
