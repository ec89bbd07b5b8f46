#include <plait/onnx/model.h>

#include <algorithm>
#include <random>

#include "frame.h"
#include "refusal.h"
#include "workspace.h"

namespace plait::onnx {
namespace {

/// An error from `work` gains the operation and `subject`, unless it comes from one of plait's
/// readers, which name both.
template <class Work>
auto naming(const char* operation, const std::string& subject, const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    fail(ErrorCode::OutOfMemory, operation, subject, "ran out of memory");
  } catch (const std::length_error&) {
    fail(ErrorCode::OutOfMemory, operation, subject, "ran out of memory");
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with("load: ")) throw;
    fail(error.code(), operation, subject, error.what());
  }
}

Program load_program(Source& source, const LoadOptions& options, const Context& given) {
  Context context = given;
  context.allocator = nullptr;
  const Device device = empty(0, {.device = options.device, .stream = context.stream}).device();
  Program program = link(source, true, context);
  if (!program.summary.unsupported.empty()) {
    throw_cause(ErrorCode::Unsupported,
                join_text("needs what is not supported: ", listed(program.summary.unsupported)));
  }
  source.release_pages();
  program.device = device;
  take_apart(program);
  remove_unused(program);
  if (options.optimize) {
    simplify(program, context);
    remove_unused(program);
    source.release_pages();
    fuse_formulas(program, context);
    remove_unused(program);
    fuse_epilogues(program);
    remove_unused(program);
    source.release_pages();
    prepare(program, context);
  }
  place(program, context);
  source.release_pages();
  // A run may use any stream.
  if (device.is_cuda()) zeros({}, {.device = device, .stream = context.stream}).item(context);
  return program;
}

std::string described(const std::vector<ValueInfo>& infos) {
  std::vector<std::string> entries;
  entries.reserve(infos.size());
  for (const ValueInfo& info : infos) entries.push_back(join_text(quote(info.name), " ", info));
  return listed(entries);
}

bool suits(const Tensor& x, const ValueInfo& info) {
  if (x.is_sparse() || info.dtype.value_or(x.dtype()) != x.dtype()) return false;
  return !info.shape ||
         std::ranges::equal(*info.shape, x.sizes(), [](const Extent& extent, std::int64_t size) {
           return extent.size.value_or(size) == size;
         });
}

/// In the graph's order.
std::vector<Tensor> checked_inputs(const std::vector<ValueInfo>& infos,
                                   const std::vector<NamedTensor>& given) {
  std::vector<Tensor> inputs(infos.size());
  for (const auto& [name, x] : given) {
    const auto info = std::ranges::find(infos, name, &ValueInfo::name);
    if (info == infos.end())
      refuse("there is no input ", quote(name), "; the graph takes ", described(infos));
    Tensor& input = inputs[info - infos.begin()];
    if (input.defined()) refuse("the input ", quote(name), " is given twice");
    if (x.defined() && !suits(x, *info)) {
      refuse("the input ", quote(name), " is ", x.is_sparse() ? "sparse " : "", x, " but must be ",
             *info);
    }
    input = x;
  }
  for (std::size_t i = 0; i < infos.size(); ++i) {
    if (!inputs[i].defined())
      refuse("the input ", quote(infos[i].name), " is missing; the graph takes ", described(infos));
  }
  return inputs;
}

/// Exporters give one name to sizes that may differ, so this only helps to explain a failure.
std::string disagreement(const std::vector<ValueInfo>& infos, const std::vector<Tensor>& inputs) {
  std::map<std::string_view, std::pair<std::size_t, std::int64_t>> sizes;
  for (std::size_t i = 0; i < infos.size(); ++i) {
    const auto& shape = infos[i].shape;
    for (std::int64_t d = 0; shape && d < inputs[i].dim(); ++d) {
      const std::string& name = (*shape)[d].name;
      const auto [other, size] = sizes.try_emplace(name, i, inputs[i].size(d)).first->second;
      if (name.empty() || size == inputs[i].size(d)) continue;
      return join_text("; ", plain(name), " is ", size, " in the input ", quote(infos[other].name),
                       " but ", inputs[i].size(d), " in ", quote(infos[i].name));
    }
  }
  return {};
}

Outputs run_program(const Program& program, const std::vector<Tensor>& inputs,
                    const RunOptions& options, const std::shared_ptr<Allocator>& workspace,
                    std::uint64_t seed) {
  Context context = options.context;
  context.allocator = workspace;
  context.non_blocking = false;
  std::map<std::string_view, OperatorCount> times;
  Frame frame(program, program.device, context);
  frame.generator = Generator(seed);
  if (options.profile != nullptr) frame.times = &times;
  std::vector<Value> values;
  for (const Tensor& x : inputs) {
    if (x.device() == program.device || (x.is_cpu() && x.numel() <= kMostOnHost)) {
      values.push_back({x});
    } else {
      values.push_back({x.to(program.device, context)});
    }
  }
  values = frame.run(program.graph, std::move(values));
  std::vector<NamedTensor> outputs;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::string& name = program.summary.outputs[i].name;
    const Tensor& x = values[i].tensor;
    if (!x.defined()) refuse("the output ", quote(name), " is no tensor");
    const Tensor out = empty(x.sizes(), {.dtype = x.dtype(),
                                         .device = program.device,
                                         .allocator = options.context.allocator,
                                         .stream = context.stream});
    outputs.emplace_back(name, out.copy_(x, context));
  }
  if (options.profile != nullptr) {
    options.profile->clear();
    for (const auto& [name, total] : times)
      options.profile->push_back({std::string(name), total.count, total.seconds});
    std::ranges::sort(*options.profile, std::greater(), &OperatorCount::seconds);
  }
  return Outputs(std::move(outputs));
}

}  // namespace

struct Model::State {
  State(Source source, const LoadOptions& options, const Context& context)
      : program(load_program(source, options, context)), external_files(source.external_files()) {}

  /// Null on a GPU, whose own allocator knows when a stream is done with a block.
  std::shared_ptr<Workspace> take_workspace() const {
    if (!program.device.is_cpu()) return nullptr;
    const std::lock_guard lock(mutex);
    if (idle.empty()) return std::make_shared<Workspace>();
    std::shared_ptr<Workspace> taken = std::move(idle.back());
    idle.pop_back();
    return taken;
  }

  void give_back(std::shared_ptr<Workspace> workspace) const {
    if (!workspace) return;
    const std::lock_guard lock(mutex);
    idle.push_back(std::move(workspace));
  }

  Program program;
  std::vector<std::string> external_files;
  mutable Generator seeds{0, std::random_device()()};
  mutable std::mutex mutex;
  mutable std::vector<std::shared_ptr<Workspace>> idle;
};

Model Model::load(const std::filesystem::path& path, const LoadOptions& options,
                  const Context& context) {
  return naming("load", quote(path.string()) + " ", [&] {
    return Model(std::make_shared<const State>(Source(path), options, context));
  });
}

Model Model::load(std::span<const std::byte> bytes, const LoadOptions& options,
                  const Context& context) {
  return naming("load", "the model ", [&] {
    const Bytes text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return Model(std::make_shared<const State>(Source(text), options, context));
  });
}

const Summary& Model::summary() const { return state_->program.summary; }
Device Model::device() const { return state_->program.device; }
const std::vector<std::string>& Model::external_files() const { return state_->external_files; }

Outputs Model::run(const std::vector<NamedTensor>& inputs, const RunOptions& options) const {
  return naming("run", "", [&] {
    const std::vector<Tensor> ordered = checked_inputs(this->inputs(), inputs);
    try {
      std::shared_ptr<Workspace> workspace = state_->take_workspace();
      Outputs outputs = run_program(state_->program, ordered, options, workspace,
                                    options.seed.value_or(state_->seeds.advance(1)));
      state_->give_back(std::move(workspace));
      return outputs;
    } catch (const Error& error) {
      throw_cause(error.code(), error.what() + disagreement(this->inputs(), ordered));
    }
  });
}

Tensor Outputs::operator[](std::string_view name) const {
  for (const auto& [known, tensor] : entries_) {
    if (known == name) return tensor;
  }
  std::vector<std::string> names;
  for (const auto& entry : entries_) names.push_back(quote(entry.first));
  fail(ErrorCode::OutOfRange, "outputs", "there is no ", quote(name), "; the graph gives ",
       listed(names));
}

Tensor Outputs::operator[](std::size_t index) const {
  if (index >= size())
    fail(ErrorCode::OutOfRange, "outputs", "there is no number ", index, " of ", size());
  return entries_[index].second;
}

Summary inspect(const std::filesystem::path& path) {
  return naming("inspect", quote(path.string()) + " ", [&] {
    Source source(path);
    return link(source, false, {}).summary;
  });
}

std::string to_string(const ValueInfo& info) {
  std::vector<std::string> sizes;
  for (const Extent& extent : info.shape.value_or(std::vector<Extent>())) {
    sizes.push_back(extent.size           ? std::to_string(*extent.size)
                    : extent.name.empty() ? "?"
                                          : plain(extent.name));
  }
  return join_text(info.dtype ? short_name(*info.dtype) : "?", "[",
                   !info.shape     ? ".."
                   : sizes.empty() ? ""
                                   : listed(sizes),
                   "]");
}

}  // namespace plait::onnx
