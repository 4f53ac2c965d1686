// Shell completion. A small script for bash or zsh calls `waypost --complete ARGUMENTS...` at each
// Tab, and the answer comes from the parser's own commands and options and from the store's index.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <CLI/CLI.hpp>

namespace waypost::cli {

/// The first argument with which the shell's script asks. The arguments typed so far follow it.
inline constexpr std::string_view completion_request = "--complete";

/// Prints the script for `shell`, which is "bash" or "zsh".
int print_completion_script(const std::string& shell);

/// Prints a line for each completion of the last of `words`. If there is none, the shell offers
/// files.
int print_completions(const CLI::App& app, std::vector<std::string> words);

}  // namespace waypost::cli
