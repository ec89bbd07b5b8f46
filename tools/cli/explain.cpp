#include <plait/describe.h>

#include <iostream>

#include "tools/cli/commands.h"
#include "tools/cli/text.h"

namespace plait::cli {
namespace {

/// A tensor with no memory behind it, since views and plans only compute addresses. The two slots
/// are far enough apart for any tensor that a machine could hold.
Tensor placeholder(const TensorSpec& spec, std::uintptr_t slot) {
  constexpr std::uintptr_t kSlotBytes = std::uintptr_t{1} << 60;
  if (spec.nbytes() > kSlotBytes) {
    throw std::runtime_error("explain: " + to_string(spec) + " is past the limit of 2^60 bytes");
  }
  return from_blob(reinterpret_cast<void*>(slot * kSlotBytes), spec.sizes, {.dtype = spec.dtype});
}

std::vector<std::string> geometry_row(const std::string& step, const Tensor& view) {
  return {step, to_string(view.spec()), to_string(view.strides()),
          std::to_string(view.storage_offset())};
}

std::string describe_contiguity(const Tensor& view) {
  if (view.is_contiguous()) return "yes";
  const auto format = view.dim() == 5 ? MemoryFormat::ChannelsLast3d : MemoryFormat::ChannelsLast;
  if (view.is_contiguous(format)) return "no, but it is " + to_string(format);
  if (!view.permute(view.dim_order()).is_contiguous()) return "no";
  return "no, but it is dense with its axes in the order " + to_string(view.dim_order());
}

std::string describe_overlap(const Tensor& view) {
  const Overlap answer = internal_overlap(view);
  if (answer == Overlap::No) return "no: each element has its own address";
  return std::string(answer == Overlap::Yes ? "yes: elements share" : "unknown: elements may share")
      .append(" an address, so copy_ refuses it as a destination");
}

}  // namespace

ScalarType destination_dtype(const Workload& workload) {
  const ScalarType from = workload.source.dtype;
  const ScalarType to = workload.dtype.value_or(from);
  if (from == to || (is_numeric_type(from) && is_numeric_type(to))) return to;
  // The library's own advice names functions, which are of no use on a command line.
  const ScalarType raw = is_numeric_type(to) ? from : to;
  throw std::runtime_error("a copy cannot convert " + to_string(from) + " to " + to_string(to) +
                           ", since " + to_string(raw) +
                           " holds raw codes; leave out --dtype, or use a plain integer dtype "
                           "such as int8 in place of " +
                           to_string(raw));
}

void explain(const Workload& workload) {
  Tensor view = placeholder(workload.source, 1);
  Table steps = {{"step", "spec", "strides", "offset"}, geometry_row("source", view)};
  for (const ViewStep& step : workload.steps) {
    view = apply_step(view, step);
    steps.push_back(geometry_row(format_step(step), view));
  }
  const Tensor target = placeholder({destination_dtype(workload), view.sizes()}, 2);
  const std::string plan = describe_copy(target, view);

  print_table(steps, "lllr");
  std::cout << '\n';
  const std::string size = format_bytes(static_cast<double>(view.nbytes()));
  print_table({{"size", format_count(view.numel(), "element") + ", " + size},
               {"contiguous", describe_contiguity(view)},
               {"overlap", describe_overlap(view)}},
              "ll");
  std::cout << "\nplan for a copy into a contiguous " << target.spec() << ":\n" << plan << '\n';
}

}  // namespace plait::cli
