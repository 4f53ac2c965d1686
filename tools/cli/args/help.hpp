// Lays out `--help`, and words the parser's errors. tools/reference/generate.py reads this layout
// to write docs/reference/commands.md, so it does not depend on the version of CLI11.
#pragma once

#include <string>

#include <CLI/CLI.hpp>

namespace waypost::cli {

inline constexpr const char* lacks_experiment = "name an experiment, by its name or its key";

/// Prints a command's example, which is kept as its footer, and then its description, usage and
/// options. The list of commands has the first line of each description. Lines of a description
/// that are indented stay as they are, and the others are wrapped.
class HelpFormatter : public CLI::FormatterBase {
 public:
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override;
};

/// Returns the words that choose a command, such as `waypost artifact add`.
std::string full_name_of(const CLI::App& command);

/// Returns what is wrong with the arguments of `command`, for an error that parsing has thrown.
std::string describe_mistake(const CLI::App& command, const CLI::ParseError& error);

}  // namespace waypost::cli
