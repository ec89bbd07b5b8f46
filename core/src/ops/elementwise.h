#pragma once

#include <initializer_list>

#include "core/src/ops/operation.h"

namespace plait::detail {

/// Checks the inputs, finds the dtypes by the operation's row of the table, and runs it. `dtype`,
/// if it is given, stands for their promoted one.
Tensor elementwise(const char* name, ElementwiseOp op, std::initializer_list<Operand> listed,
                   const OpOptions& options, std::optional<ScalarType> dtype = {});

}  // namespace plait::detail
