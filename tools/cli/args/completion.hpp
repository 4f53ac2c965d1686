#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <CLI/CLI.hpp>

namespace waypost::cli {

/// The first argument with which a shell's script asks. The words so far follow it.
inline constexpr std::string_view completion_request = "--complete";

int print_completion_script(const std::string& shell);

/// A line for each thing that the last word may become. With none, the shell offers files.
int print_completions(const CLI::App& app, std::vector<std::string> words);

}  // namespace waypost::cli
