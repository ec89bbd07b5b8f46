#pragma once

// Arithmetic, with PyTorch's names, broadcasting and type promotion. plait.h does not include this
// header, as a program may have a `matmul` or an `operator+` of its own. What holds throughout:
//
// - Any view will do. The tensors of one call are on one device.
// - A function returns a new tensor, or writes to an existing one: `add(a, b, {.out = y})`.
// - Floats of 8 and 16 bits compute as float32 and are rounded once. Integers wrap.
// - Results do not depend on the number of threads.
// - A bad index or an integer divisor of 0 is found before anything is written, which on a GPU
//   means waiting for the stream. With `non_blocking`, and in a graph capture, there is no error:
//   such a quotient is 0, and such an index reads 0 and writes nothing.

#include <plait/ops/elementwise.h>
#include <plait/ops/generate.h>
#include <plait/ops/index.h>
#include <plait/ops/matmul.h>
#include <plait/ops/operand.h>
#include <plait/ops/operators.h>
#include <plait/ops/reduce.h>
#include <plait/ops/sort.h>
#include <plait/plait.h>
