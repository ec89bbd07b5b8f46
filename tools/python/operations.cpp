#include "tools/python/operations.h"

namespace plait::python {
namespace {

Tensor read_output(nb::handle out) {
  if (!nb::isinstance<Tensor>(out)) refuse_type("a plait.Tensor for out", out);
  return nb::cast<Tensor>(out);
}

}  // namespace

HeldOperand read(Like<Operand> operand, const Stream& stream) {
  const nb::handle object = operand.object;
  if (object.is_none()) return {};
  const bool is_plain = PyFloat_CheckExact(object.ptr()) || PyLong_CheckExact(object.ptr());
  // NumPy's scalars have no length, and count as numbers.
  if (is_plain || !(nb::isinstance<Tensor>(object) || nb::hasattr(object, "__len__"))) {
    return {.number = read(Like<Scalar>{object})};
  }
  return {.tensor = read(Like<Tensor>{object}, stream)};
}

void Output<Tensor>::read(nb::handle out, OpOptions& options) { options.out = read_output(out); }

TensorObject Output<Tensor>::give(Tensor result, nb::handle out) {
  return nb::borrow<TensorObject>(out ? nb::borrow(out) : nb::cast(std::move(result)));
}

void Output<ValuesAndIndices>::read(nb::handle out, OpOptions& options) {
  if (nb::len(out) != 2) refuse_type("a pair of tensors for out", out);
  options.out = read_output(nb::object(out[0]));
  options.indices = read_output(nb::object(out[1]));
}

PairObject Output<ValuesAndIndices>::give(const ValuesAndIndices& result, nb::handle out) {
  const nb::object pair = out ? nb::borrow(out) : nb::make_tuple(result.values, result.indices);
  return {nb::module_::import_("plait.typing").attr("ValuesAndIndices")(*pair).release()};
}

}  // namespace plait::python
