#pragma once

// Turning names and numbers into text that is safe to print.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace plait::cli {

/// Replaces whatever could break a line or drive a terminal with its JSON escape.
std::string printable(std::string_view text);

/// Drops the control characters but tab and newline, so that a model's text cannot drive a
/// terminal.
std::string without_controls(std::string_view text);

/// In double quotes, as a JSON string that is also `printable`.
std::string quote(std::string_view text);

/// `1,234,567`
std::string format_count(std::int64_t count);
/// `1 tensor`, `2 tensors`
std::string format_count(std::int64_t count, std::string_view noun);
/// `512 B`, `90.9 MB`: powers of 1000, as in GB/s.
std::string format_bytes(double bytes);
/// From `512`, `1.5GB` or `2 MiB`, in either case; empty for what is no size, or is past int64.
std::optional<std::int64_t> parse_bytes(std::string_view text);
std::string format_fixed(double value, int decimals);

using Table = std::vector<std::vector<std::string>>;

/// Prints to standard output. `alignment` has an `l` or an `r` for each column.
void print_table(const Table& rows, std::string_view alignment);

/// Prints `plait: message` on standard error.
void print_message(std::string_view message);

}  // namespace plait::cli
