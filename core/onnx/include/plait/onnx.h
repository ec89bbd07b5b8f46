#pragma once

// All of `plait::onnx`, with the basics.

#include <plait/onnx/model.h>
#include <plait/plait.h>
