#include "tools/cli/output.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <iostream>

#include <fmt/format.h>

#include "store/files.hpp"
#include "store/text.hpp"

namespace waypost::cli {
namespace {

void note_output_failure() {
  if (errno != EPIPE) store::throw_system_error("write to", "stdout");
}

/// In a terminal's columns. fmt knows the widths, and shows them only by how much it pads.
std::size_t width_of(const std::string& text) {
  const std::size_t columns = text.size();
  return columns - (fmt::formatted_size("{:{}}", text, columns) - text.size());
}

}  // namespace

void print(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size()) note_output_failure();
}

void flush_output() {
  if (std::fflush(stdout) != 0) note_output_failure();
}

void print_line(std::string_view line) { print(store::printable(line) + "\n"); }

void complain(std::string_view line) noexcept {
  try {
    std::cerr << "waypost: " + store::printable(line) + "\n";
  } catch (const std::exception&) {
    return;  // There is nowhere left to report it.
  }
}

void print_table(const std::vector<Row>& rows) {
  constexpr std::size_t padding_max = 60;
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] =
          std::max(widths[column], std::min(padding_max, width_of(store::printable(row[column]))));
    }
  }
  for (const Row& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("{:{}}  ", store::printable(row[column]), widths[column]);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    print(line + "\n");
  }
}

}  // namespace waypost::cli
