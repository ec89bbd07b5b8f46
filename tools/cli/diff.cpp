#include <plait/io/file_format.h>

#include <algorithm>
#include <cstring>
#include <iostream>
#include <list>
#include <map>
#include <utility>

#include "tools/cli/commands.h"
#include "tools/cli/errors.h"
#include "tools/cli/text.h"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;

/// sentence-transformers keeps the weights of its steps in subfolders.
bool lists_steps(const fs::path& folder) {
  std::error_code absent;
  return fs::exists(folder / "modules.json", absent);
}

/// One of the two checkpoints. Scales are part of their weights' values, and no tensors.
class Side {
 public:
  explicit Side(const fs::path& path) {
    if (lists_steps(path)) add_steps(path);
    if (!readers_.empty() && !io::find_weights(path)) return;
    const fs::path file = checkpoint_file(path);
    is_npy = io::format_from_contents(file) == io::FileFormat::Npy;
    add(file, "");
  }

  std::map<std::string, StoredTensor> tensors;
  bool is_npy = false;

 private:
  /// They may have any name and depth. A checkpoint from training is another model.
  void add_steps(const fs::path& model) {
    for (fs::recursive_directory_iterator at(model), end; at != end; ++at) {
      const fs::path& folder = at->path();
      if (folder.filename().native().starts_with('.') || lists_steps(folder)) {
        at.disable_recursion_pending();
      } else if (const std::optional<fs::path> file = io::find_weights(folder)) {
        add(*file, folder.lexically_relative(model) / "");
      }
    }
  }

  void add(const fs::path& file, const std::string& prefix) {
    io::ValueReader& reader = readers_.emplace_back(file);
    for (const io::ValueEntry& entry : reader.entries()) {
      if (!entry.is_scale) tensors[prefix + entry.name] = {&reader, &entry};
    }
  }

  std::list<io::ValueReader> readers_;
};

enum class Verdict { Same, Close, Values, Dtype, Shape, Incomparable, OnlyInA, OnlyInB };

struct VerdictNames {
  const char* json;
  const char* words;
};

constexpr VerdictNames kVerdicts[] = {{"same", "the same"},
                                      {"close", "within the tolerance"},
                                      {"values", "with other values"},
                                      {"dtype", "with only another dtype"},
                                      {"shape", "with another shape"},
                                      {"incomparable", "whose values cannot be compared"},
                                      {"only_in_a", "only in A"},
                                      {"only_in_b", "only in B"}};

const VerdictNames& names_of(Verdict verdict) { return kVerdicts[static_cast<int>(verdict)]; }

struct Pair {
  bool differs() const { return verdict > Verdict::Close; }

  StoredTensor a = {}, b = {};
  Verdict verdict = Verdict::Same;
  std::optional<Errors> errors = {};
};

using Pairs = std::map<std::string, Pair>;

Pairs pair_up(const Side& a, const Side& b) {
  // A .npy file's array has no name of its own.
  if ((a.is_npy || b.is_npy) && a.tensors.size() == 1 && b.tensors.size() == 1) {
    return {{(b.is_npy ? a : b).tensors.begin()->first,
             {a.tensors.begin()->second, b.tensors.begin()->second}}};
  }
  Pairs pairs;
  for (const auto& [name, tensor] : a.tensors) pairs[name].a = tensor;
  for (const auto& [name, tensor] : b.tensors) pairs[name].b = tensor;
  return pairs;
}

/// Empty if it takes their values to tell.
std::optional<Verdict> judge_by_headers(const io::ValueEntry* a, const io::ValueEntry* b) {
  if (b == nullptr) return Verdict::OnlyInA;
  if (a == nullptr) return Verdict::OnlyInB;
  if (a->sizes != b->sizes) return Verdict::Shape;
  const bool are_alike = a->dtype && b->dtype
                             ? is_complex_type(*a->dtype) == is_complex_type(*b->dtype)
                             : a->type == b->type && a->nbytes == b->nbytes;
  return are_alike ? std::nullopt : std::optional(Verdict::Incomparable);
}

bool have_same_bits(std::span<const Tensor> pieces) {
  return pieces[0].dtype() == pieces[1].dtype() &&
         std::memcmp(pieces[0].data_ptr(), pieces[1].data_ptr(), pieces[0].nbytes()) == 0;
}

Verdict judge_by_values(Pair& pair, const std::optional<Tolerance>& tolerance, Walk& walk) {
  const io::ValueEntry& a = *pair.a.entry;
  const io::ValueEntry& b = *pair.b.entry;
  Errors errors;
  // Most tensors that differ do so at once, and the others need no arithmetic.
  if (!walk.visit({pair.a, pair.b}, have_same_bits)) {
    if (!a.dtype) return Verdict::Incomparable;
    walk.visit({pair.a, pair.b}, [&](std::span<const Tensor> pieces) {
      errors.add(Errors::between(pieces[0], pieces[1], tolerance.value_or(Tolerance())));
      return true;
    });
  }
  pair.errors = errors;
  if (errors.beyond_tolerance > 0) return Verdict::Values;
  if (errors.differing == 0 && a.type == b.type && a.is_scaled == b.is_scaled) return Verdict::Same;
  return tolerance ? Verdict::Close : Verdict::Dtype;
}

void judge(Pairs& pairs, const std::optional<Tolerance>& tolerance) {
  std::vector<Pair*> undecided;
  std::int64_t total_bytes = 0;
  for (auto& [name, pair] : pairs) {
    if (const std::optional<Verdict> verdict = judge_by_headers(pair.a.entry, pair.b.entry)) {
      pair.verdict = *verdict;
    } else {
      undecided.push_back(&pair);
      total_bytes += pair.a.entry->nbytes;
    }
  }
  Walk walk(total_bytes);
  for (Pair* pair : undecided) pair->verdict = judge_by_values(*pair, tolerance, walk);
}

bool holds_integers(const io::ValueEntry& entry) {
  return entry.dtype && is_integral_type(*entry.dtype);
}

std::string describe(const io::ValueEntry* entry) {
  if (entry == nullptr) return "-";
  return (entry->is_scaled ? "scaled " : "") + printable(entry->type) + to_string(entry->sizes);
}

std::vector<std::string> cells(const std::string& name, const Pair& pair) {
  std::vector<std::string> row = {describe(pair.a.entry), describe(pair.b.entry)};
  if (const std::optional<Errors>& errors = pair.errors) {
    const bool are_integers = holds_integers(*pair.a.entry) && holds_integers(*pair.b.entry);
    const std::string note =
        errors->not_finite > 0 ? " (" + format_count(errors->not_finite) + " NaN or inf)" : "";
    row.insert(
        row.end(),
        {format_count(errors->differing) + note, format_value(errors->max_absolute, are_integers),
         format_value(errors->max_relative), format_value(errors->relative_rms())});
  }
  row.resize(6, "-");
  row.push_back(printable(name));
  return row;
}

void print_text(const Pairs& pairs) {
  Table table = {{"A", "B", "differing", "max abs", "max rel", "rel RMS", "name"}};
  std::map<Verdict, std::int64_t> counts;
  const Pairs::value_type* worst = nullptr;
  Exact highest = 0;
  for (const Pairs::value_type& named : pairs) {
    const auto& [name, pair] = named;
    ++counts[pair.verdict];
    if (pair.differs()) table.push_back(cells(name, pair));
    if (pair.errors && pair.errors->relative_rms() > highest) {
      highest = pair.errors->relative_rms();
      worst = &named;
    }
  }
  if (table.size() > 1) {
    print_table(table, "llrrrrl");
    std::cout << '\n';
  }
  std::cout << format_count(std::ssize(pairs), "tensor");
  const char* separator = ": ";
  for (const auto& [verdict, count] : counts) {
    std::cout << std::exchange(separator, ", ") << format_count(count) << ' '
              << names_of(verdict).words;
  }
  std::cout << '\n';
  if (worst == nullptr) return;
  std::cout << "largest relative RMS error " << format_value(highest) << ", in "
            << quote(worst->first) << '\n';
}

std::string to_json(const io::ValueEntry* entry) {
  if (entry == nullptr) return "null";
  return "{\"dtype\": " + quote(entry->type) + ", \"shape\": " + to_string(entry->sizes) +
         (entry->is_scaled ? ", \"scaled\": true}" : "}");
}

void print_json(const Pairs& pairs, bool are_same) {
  std::cout << std::boolalpha << "{\n  \"same\": " << are_same << ",\n  \"tensors\": [";
  const char* separator = "";
  for (const auto& [name, pair] : pairs) {
    std::cout << std::exchange(separator, ",") << "\n    {\"name\": " << quote(name)
              << ", \"status\": " << quote(names_of(pair.verdict).json)
              << ", \"a\": " << to_json(pair.a.entry) << ", \"b\": " << to_json(pair.b.entry);
    if (const std::optional<Errors>& errors = pair.errors) {
      std::cout << ", \"differing\": " << errors->differing
                << ", \"beyond_tolerance\": " << errors->beyond_tolerance
                << ", \"not_finite\": " << errors->not_finite
                << ", \"max_abs_error\": " << json_number(errors->max_absolute)
                << ", \"max_rel_error\": " << json_number(errors->max_relative)
                << ", \"relative_rms_error\": " << json_number(errors->relative_rms());
    }
    std::cout << '}';
  }
  std::cout << "\n  ]\n}\n";
}

}  // namespace

bool diff(const fs::path& a, const fs::path& b, const DiffOptions& options) {
  const Side first(a);
  const Side second(b);
  Pairs pairs = pair_up(first, second);
  const Tolerance tolerance = {options.absolute.value_or(0), options.relative.value_or(0)};
  judge(pairs, options.absolute || options.relative ? std::optional(tolerance) : std::nullopt);
  const bool are_same =
      std::ranges::none_of(pairs, [](const auto& named) { return named.second.differs(); });
  if (options.as_json) {
    print_json(pairs, are_same);
  } else {
    print_text(pairs);
  }
  return are_same;
}

}  // namespace plait::cli
