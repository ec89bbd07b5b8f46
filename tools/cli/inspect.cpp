#include <plait/io/file_format.h>
#include <plait/io/gguf.h>
#include <plait/io/npy.h>
#include <plait/io/safetensors.h>
#include <plait/utf8.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <iostream>
#include <map>
#include <utility>

#include "tools/cli/commands.h"
#include "tools/cli/statistics.h"
#include "tools/cli/text.h"

namespace plait::cli {
namespace {

// A chat template or a thumbnail would fill the screen; --json has all of it.
constexpr std::size_t kMaxValueBytes = 200;
// So would a vocabulary.
constexpr std::size_t kMaxElements = 8;

/// A tensor as it is listed.
struct Row {
  std::string name;
  std::string dtype;
  Dims sizes;
  std::int64_t nbytes;
  std::size_t shard;
};

/// What is listed of a file.
struct Listing {
  explicit Listing(const std::filesystem::path& path) {
    const io::FileFormat format = io::format_from_contents(path);
    if (format == io::FileFormat::Gguf) {
      add(io::GgufFile(path));
      return;
    }
    if (format == io::FileFormat::Npy) {
      const TensorSpec spec = npy.emplace(path).spec();
      const auto nbytes = static_cast<std::int64_t>(spec.nbytes());
      rows.push_back({path.stem(), to_string(spec.dtype), spec.sizes, nbytes, 0});
      return;
    }
    add(io::SafetensorsFile(path));
  }

  void add(const io::GgufFile& file) {
    gguf_parts = std::ssize(file.parts());
    metadata = file.metadata();
    for (const io::GgufEntry& entry : file.entries()) {
      std::string type = entry.type;
      for (char& c : type) c = static_cast<char>(std::tolower(c));
      const std::optional<ScalarType> dtype = entry.scalar_type();
      rows.push_back({entry.name, dtype ? to_string(*dtype) : type, entry.sizes, entry.nbytes, 0});
    }
  }

  void add(const io::SafetensorsFile& file) {
    metadata.insert(file.metadata().begin(), file.metadata().end());
    index = file.index();
    rows.reserve(file.entries().size());
    for (const io::SafetensorsEntry& entry : file.entries()) {
      const std::optional<ScalarType> dtype = entry.scalar_type();
      rows.push_back({entry.name, dtype ? to_string(*dtype) : entry.dtype, entry.sizes,
                      entry.nbytes, entry.shard});
    }
  }

  std::optional<io::NpyFile> npy;
  std::optional<io::SafetensorsIndex> index;
  std::int64_t gguf_parts = 0;
  io::GgufMetadata metadata;  // only strings, unless it is a GGUF file
  std::vector<Row> rows;
  std::optional<std::map<std::string, Statistics>> statistics;
};

struct Total {
  void add(const Row& row) {
    ++tensors;
    bytes += row.nbytes;
    std::int64_t numel = 1;
    for (const std::int64_t size : row.sizes) numel *= size;
    // Only a dtype of unknown width can claim more elements than its file has bits.
    if (__builtin_add_overflow(elements, numel, &elements)) elements = INT64_MAX;
  }

  std::vector<std::string> cells(const std::string& label) const {
    return {label, format_count(tensors, "tensor"), format_count(elements, "element"),
            format_bytes(static_cast<double>(bytes))};
  }

  std::int64_t tensors = 0;
  std::int64_t elements = 0;
  std::int64_t bytes = 0;
};

std::string describe_format(const Listing& listing) {
  if (const auto& npy = listing.npy) {
    return std::string(".npy")
        .append(npy->is_fortran_order() ? ", Fortran order" : "")
        .append(npy->is_big_endian() ? ", big-endian" : "");
  }
  if (listing.gguf_parts == 1) return "GGUF";
  if (listing.gguf_parts > 1) return "GGUF in " + format_count(listing.gguf_parts, "part");
  if (!listing.index) return "safetensors";
  const auto shards = static_cast<std::int64_t>(listing.index->shards.size());
  return "safetensors in " + format_count(shards, "shard");
}

std::string shortened(const std::string& value) {
  if (value.size() <= kMaxValueBytes) return printable(value);
  std::size_t end = kMaxValueBytes;
  while (end > 0 && is_continuation(value[end])) --end;
  return printable(value.substr(0, end)) + "... (" +
         format_bytes(static_cast<double>(value.size())) + ")";
}

/// The first `most` elements of an array, with commas between them.
std::string list(const io::GgufValue& array, std::size_t most,
                 std::string (*format)(const io::GgufValue&)) {
  std::string text;
  for (std::size_t i = 0; i < std::min(array.size(), most); ++i) {
    text.append(i > 0 ? ", " : "").append(format(array.at(i)));
  }
  return text;
}

std::string summary(const io::GgufValue& value) {
  if (const std::string* text = value.text()) return shortened(*text);
  if (value.size() == 0) return printable(to_string(value));
  return shortened(to_string(value) + " " + list(value, kMaxElements, io::to_string) +
                   (value.size() > kMaxElements ? ", ..." : ""));
}

std::string to_json(const io::GgufValue& value) {
  if (const std::string* text = value.text()) return quote(*text);
  if (value.element_type()) return '[' + list(value, value.size(), to_json) + ']';
  return std::isfinite(value.number().value_or(0)) ? to_string(value) : "null";
}

std::vector<std::string> statistics_cells(const std::map<std::string, Statistics>& all,
                                          const std::string& name) {
  const auto found = all.find(name);
  if (found == all.end()) return {"-", "-", "-", "-", "-"};
  const Statistics& own = found->second;
  const auto cell = [&](Exact value, bool is_integer) {
    return own.finite > 0 ? format_value(value, is_integer) : "-";
  };
  return {cell(own.min, own.is_integer), cell(own.max, own.is_integer), cell(own.mean(), false),
          format_count(own.nans), format_count(own.infinities)};
}

std::string statistics_json(const std::map<std::string, Statistics>& all, const std::string& name) {
  const auto found = all.find(name);
  if (found == all.end()) return "null";
  const Statistics& own = found->second;
  return "{\"min\": " + json_number(own.min) + ", \"max\": " + json_number(own.max) +
         ", \"mean\": " + json_number(own.mean()) + ", \"nan\": " + std::to_string(own.nans) +
         ", \"inf\": " + std::to_string(own.infinities) +
         (own.is_scaled ? ", \"scaled\": true}" : "}");
}

void print_text(const std::filesystem::path& path, const Listing& listing) {
  std::cout << printable(path.native()) << ": " << describe_format(listing) << '\n';
  for (const auto& [key, value] : listing.metadata) {
    std::cout << "  " << shortened(key) << ": " << summary(value) << '\n';
  }
  // The name comes last, where neither its length nor its script can upset the columns.
  Table tensors = {{"dtype", "shape", "size", "name"}};
  if (listing.statistics)
    tensors[0].insert(tensors[0].end() - 1, {"min", "max", "mean", "NaN", "inf"});
  std::map<std::string, Total> by_dtype;
  Total total;
  for (const Row& row : listing.rows) {
    tensors.push_back({printable(row.dtype), to_string(row.sizes),
                       format_bytes(static_cast<double>(row.nbytes)), printable(row.name)});
    if (listing.statistics) {
      const std::vector<std::string> cells = statistics_cells(*listing.statistics, row.name);
      tensors.back().insert(tensors.back().end() - 1, cells.begin(), cells.end());
    }
    by_dtype[row.dtype].add(row);
    total.add(row);
  }
  std::cout << '\n';
  print_table(tensors, listing.statistics ? "llrrrrrrl" : "llrl");

  Table totals;
  if (by_dtype.size() > 1) {
    for (const auto& [dtype, part] : by_dtype) totals.push_back(part.cells(printable(dtype)));
  }
  totals.push_back(total.cells("total"));
  std::cout << '\n';
  print_table(totals, "lrrr");
}

void print_json(const Listing& listing) {
  std::cout << std::boolalpha << "{\n  \"format\": ";
  if (const auto& npy = listing.npy) {
    std::cout << "\"npy\",\n  \"fortran_order\": " << npy->is_fortran_order()
              << ",\n  \"big_endian\": " << npy->is_big_endian();
  } else {
    std::cout << (listing.gguf_parts > 0 ? "\"gguf\"" : "\"safetensors\"");
  }
  std::cout << ",\n  \"metadata\": {";
  const char* separator = "";
  for (const auto& [key, value] : listing.metadata) {
    std::cout << std::exchange(separator, ", ") << quote(key) << ": " << to_json(value);
  }
  std::cout << "},\n  \"tensors\": [";
  Total total;
  for (const Row& row : listing.rows) {
    std::cout << (total.tensors > 0 ? "," : "") << "\n    {\"name\": " << quote(row.name)
              << ", \"dtype\": " << quote(row.dtype) << ", \"shape\": " << row.sizes
              << ", \"bytes\": " << row.nbytes;
    if (const auto& index = listing.index) {
      std::cout << ", \"shard\": " << quote(index->shards[row.shard].path.native());
    }
    if (listing.statistics) {
      std::cout << ", \"stats\": " << statistics_json(*listing.statistics, row.name);
    }
    std::cout << '}';
    total.add(row);
  }
  std::cout << "\n  ],\n  \"elements\": " << total.elements << ",\n  \"bytes\": " << total.bytes
            << "\n}\n";
}

}  // namespace

void inspect(const std::filesystem::path& path, bool as_json, bool with_statistics) {
  const std::filesystem::path file = checkpoint_file(path);
  Listing listing(file);
  if (with_statistics) listing.statistics = gather_statistics(file);
  if (as_json) {
    print_json(listing);
  } else {
    print_text(file, listing);
  }
}

}  // namespace plait::cli
