#include <plait/io/file_format.h>
#include <plait/io/npy.h>
#include <plait/io/safetensors.h>
#include <plait/message.h>
#include <plait/onnx/model.h>

#include <algorithm>
#include <iostream>
#include <map>

#include "tools/cli/onnx_commands.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"

namespace plait::cli {
namespace {

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(ErrorCode::InvalidArgument, "run", parts...);
}

std::string names_of(const std::vector<onnx::ValueInfo>& infos) {
  std::string names;
  for (const onnx::ValueInfo& info : infos) names += (names.empty() ? "" : ", ") + quote(info.name);
  return names;
}

std::vector<onnx::NamedTensor> read_inputs(const onnx::Model& model,
                                           const std::vector<std::string>& arguments) {
  std::vector<onnx::NamedTensor> inputs;
  for (const std::string& argument : arguments) {
    const std::size_t equals = argument.find('=');
    std::error_code ignored;
    if (equals != std::string::npos && !std::filesystem::exists(argument, ignored)) {
      inputs.emplace_back(argument.substr(0, equals), io::load_npy(argument.substr(equals + 1)));
    } else if (!io::is_npy(argument)) {
      for (const auto& entry : io::load_safetensors(argument)) inputs.emplace_back(entry);
    } else if (model.inputs().size() == 1) {
      inputs.emplace_back(model.inputs()[0].name, io::load_npy(argument));
    } else {
      refuse("say which input ", quote(argument), " is, as NAME=FILE; the graph takes ",
             names_of(model.inputs()));
    }
  }
  return inputs;
}

/// Finds what is wrong with them before the model runs.
std::vector<std::string> chosen_outputs(const onnx::Model& model, const GraphRun& job) {
  std::vector<std::string> names = job.tensors;
  for (const std::string& name : names) {
    if (std::ranges::count(model.outputs(), name, &onnx::ValueInfo::name) > 0) continue;
    refuse("there is no output ", quote(name), "; the graph gives ", names_of(model.outputs()));
  }
  if (names.empty()) {
    for (const onnx::ValueInfo& info : model.outputs()) names.push_back(info.name);
  }
  if (!job.output) return names;
  const std::optional<io::FileFormat> format = io::format_from_name(*job.output);
  if (format != io::FileFormat::Npy && format != io::FileFormat::Safetensors) {
    refuse(quote(job.output->native()), " must end in .safetensors or .npy");
  }
  if (format == io::FileFormat::Npy && names.size() != 1) {
    refuse("a .npy file holds one tensor; write a .safetensors, or choose with --tensor from ",
           names_of(model.outputs()));
  }
  return names;
}

void print_profile(const std::vector<onnx::OperatorCount>& times) {
  onnx::OperatorCount total = {"total"};
  for (const onnx::OperatorCount& op : times) {
    total.count += op.count;
    total.seconds += op.seconds;
  }
  Table rows = {{"operator", "calls", "ms", "share"}};
  const auto add = [&](const onnx::OperatorCount& op) {
    rows.push_back(
        {op.name, format_count(op.count), format_fixed(op.seconds * 1e3, 3),
         format_fixed(total.seconds > 0 ? 100 * op.seconds / total.seconds : 0, 1) + '%'});
  };
  std::ranges::for_each(times, add);
  add(total);
  print_table(rows, "lrrr");
}

}  // namespace

void run_graph(const GraphRun& job) {
  const Progress catches_signals;
  const Context context = interruptible();
  const onnx::Model model = onnx::Model::load(job.model, {job.device}, context);
  const std::vector<std::string> names = chosen_outputs(model, job);
  const std::vector<onnx::NamedTensor> inputs = read_inputs(model, job.inputs);
  std::map<std::string, Tensor> outputs;
  for (const auto& entry : model.run(inputs, {context, job.seed})) outputs.insert(entry);
  if (!job.output) {
    for (const std::string& name : names) {
      if (!job.profiles) std::cout << printable(name) << " =\n" << outputs[name] << '\n';
    }
  } else if (io::format_from_name(*job.output) == io::FileFormat::Npy) {
    io::save_npy(outputs[names[0]], *job.output, context);
  } else {
    io::TensorMap tensors;
    for (const std::string& name : names) tensors[name] = outputs[name];
    io::save_safetensors(tensors, *job.output, {}, context);
  }
  if (!job.profiles) return;
  // Of a second run, as the first also pays for memory that is touched for the first time.
  std::vector<onnx::OperatorCount> times;
  model.run(inputs, {context, job.seed, &times});
  print_profile(times);
}

}  // namespace plait::cli
