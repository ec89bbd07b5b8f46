#pragma once

// The basics. Arithmetic is in ops.h, layers are in functional.h and nn/, file formats in io/, and
// adapters for other libraries in interop/. The folder detail/ and the namespace `plait::detail`
// are private.

#include <plait/accessor.h>
#include <plait/allocator.h>
#include <plait/arena.h>
#include <plait/borrow.h>
#include <plait/build_info.h>
#include <plait/compare.h>
#include <plait/context.h>
#include <plait/convert.h>
#include <plait/cu.h>
#include <plait/describe.h>
#include <plait/device.h>
#include <plait/dims.h>
#include <plait/dispatch.h>
#include <plait/element_types.h>
#include <plait/error.h>
#include <plait/executor.h>
#include <plait/factories.h>
#include <plait/geometry.h>
#include <plait/join.h>
#include <plait/layout.h>
#include <plait/memory_format.h>
#include <plait/overlap.h>
#include <plait/quantize.h>
#include <plait/scalar.h>
#include <plait/scalar_type.h>
#include <plait/sparse.h>
#include <plait/stream.h>
#include <plait/tensor.h>
#include <plait/tensor_spec.h>
