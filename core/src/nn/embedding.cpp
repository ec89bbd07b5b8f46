#include <plait/nn/weight.h>

#include <algorithm>

#include "core/src/backend/backend.h"
#include "core/src/nn/call.h"
#include "core/src/nn/plan.h"
#include "core/src/tensor/make_tensor.h"

namespace plait::nn {
namespace {

constexpr const char* kOperation = "embedding";

/// `ids` has a last axis of size 1.
void check_ids(const Tensor& ids, const detail::WeightState& table, const Context& context) {
  const Tensor on_host = ids.is_cpu() ? ids : ids.cpu(detail::host_context(context));
  const auto is_bad = [&](std::int64_t id) { return id < 0 || id >= table.sizes[0]; };
  const detail::RowLoop<1> all({&on_host});
  for (std::int64_t i = 0; i < all.numel; ++i) {
    if (!is_bad(all.row(0, i).integer())) continue;
    // The loop goes in the order of memory, but users count in that of the indices.
    const Tensor listed = detail::staged(kOperation, on_host, kInt64, Device::cpu(), context);
    const std::int64_t* const first = listed.data_ptr<std::int64_t>();
    const std::int64_t* const bad = std::find_if(first, first + listed.numel(), is_bad);
    detail::fail(ErrorCode::OutOfRange, kOperation, "id ", *bad, " at position ", bad - first,
                 " is not a row of the table ", table, "; ids must be at least 0 and below ",
                 table.sizes[0]);
  }
}

void look_up(const detail::Call& call, const Tensor& out, const detail::WeightState& table,
             const Tensor& ids, const Context& context) {
  call.input("ids", ids, detail::DtypeRule::Indices);
  call.matrix("table", table, "[V, D]");
  Dims sizes = ids.sizes();
  sizes.push_back(table.sizes[1]);
  call.output_sizes(sizes);
  if (out.numel() == 0) return;
  const Tensor column = ids.unsqueeze(-1);
  const detail::Launch launch = {
      kOperation, {&out, &table.data, &table.scales, &table.zero_points, &ids}, context};
  if (with_backend(launch, [&](auto backend) { return backend.can_wait(launch); })) {
    check_ids(column, table, context);
  }
  execute(detail::EmbeddingPlan{detail::RowLoop<2>({&out, &column}), table.sizes[1], table.view(),
                                table.sizes[0]},
          launch);
}

}  // namespace

void embedding(const Tensor& out, const Tensor& table, const Tensor& ids, const Context& context) {
  const detail::Call call(kOperation, out);
  look_up(call, out, call.dense("table", table), ids, context);
}

void embedding(const Tensor& out, const Weight& table, const Tensor& ids, const Context& context) {
  const detail::Call call(kOperation, out);
  look_up(call, out, detail::WeightState::of(kOperation, table), ids, context);
}

}  // namespace plait::nn
