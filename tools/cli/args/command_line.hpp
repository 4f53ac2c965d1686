// The grammar and the help of the `waypost` command. This folder is the only user of CLI11, and
// does no work but parsing and completion. Each group of commands has a file here that declares
// their options, and binds them to the structs and functions of tools/cli/commands.hpp.
//
// To add an option, add a member to the command's struct and a line to its `add_` function. Shell
// completion picks it up by itself, and tools/reference/generate.py puts it on the reference page.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "store/base/text.hpp"
#include "tools/cli/commands.hpp"

namespace waypost::cli {

inline constexpr const char* key_help = "An experiment's name, its key, or the start of its key.";
inline constexpr const char* keys_help =
    "The experiments, by name, key or the start of a key. The default is all in the store.";

inline constexpr const char* where_help =
    "Choose the experiments that meet all of these conditions, such as `'state=finished lr<0.01 "
    "tag=sweep'`. Each names a column of `ls`, a parameter or a metric.";

struct Chooser;

/// The parser for all commands, and the owner of the values that it fills in.
class CommandLine {
 public:
  CommandLine();
  /// Runs the command that the arguments name, and returns its status. Throws `UsageError`.
  int run(int argc, char** argv);

  /// Adds a subcommand with a `--store` option, and returns it so that the caller can add more. Its
  /// help opens with `example`. `action` is called after parsing, if the user chose this command.
  CLI::App& add_command(const std::string& name, const std::string& description,
                        const std::string& example, std::function<int()> action,
                        CLI::App* parent = nullptr);

  /// Adds `--where` to a command, and `--tag` unless it has one. Before the action is called,
  /// `keys` is replaced by what they choose. With `needs_some`, it is wrong usage to choose in
  /// neither way.
  Chooser& add_filter(CLI::App& command, std::vector<std::string>& keys, bool needs_some);
  /// Does the same for a command that takes exactly one experiment.
  void add_filter(CLI::App& command, std::string& key);

  /// Returns a new value for the parser to fill in, which lives as long as this object.
  template <typename Value>
  Value& keep() {
    const auto value = std::make_shared<Value>();
    kept_.push_back(value);
    return *value;
  }

  /// The value of `--store`, given before or after the subcommand. It is set only after parsing.
  [[nodiscard]] const std::string& store() const { return store_; }
  RunArguments& run_arguments() { return run_; }

 private:
  /// Sets aside what follows `run --`, which is another program's and must not be parsed. Returns
  /// how many arguments are left for the parser.
  int take_wrapped_command(const std::vector<std::string>& args);
  /// Returns the innermost subcommand that the arguments name.
  [[nodiscard]] const CLI::App& chosen_command() const;
  void add_store_option(CLI::App& command);
  /// Throws `UsageError` if there is no such command.
  const CLI::App& command_named(const std::string& name) const;  // NOLINT(*-use-nodiscard)

  CLI::App app_{
      "Waypost records training runs offline, and uploads them to Comet or MLflow "
      "later.\n\n`waypost help "
      "COMMAND` or `waypost COMMAND --help` explains a command.",
      "waypost"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  std::vector<std::shared_ptr<void>> kept_;
  /// The heading under which the help lists the commands that are added next.
  std::string group_;
  std::string store_;
  RunArguments run_;
};

/// Adds an option or an argument that takes text. The help calls its value `type`.
template <typename Text>
CLI::Option* add_text(CLI::App& command, const std::string& name, const std::string& type,
                      Text& value, const std::string& help) {
  return command.add_option(name, value, help)->type_name(type);
}

/// Adds an option that takes a decimal integer. CLI11 itself would read 010 as 8, and -1 as a huge
/// unsigned number.
template <typename Integer>
CLI::Option* add_integer(CLI::App& command, const std::string& name, std::optional<Integer>& value,
                         const std::string& help) {
  const auto read = [&value, name](const std::string& text) {
    value = store::parse_number<Integer>(text);
    if (!value)
      throw CLI::ValidationError(name + " takes a whole number, not " + store::in_quotes(text));
  };
  return command.add_option_function<std::string>(name, read, help)->type_name("INT");
}

/// Adds an option that takes one value each time it is given, so that it cannot swallow a key.
inline CLI::Option* add_repeatable(CLI::App& command, const std::string& name,
                                   const std::string& type, std::vector<std::string>& values,
                                   const std::string& help) {
  const auto add = [&values](const std::string& value) { values.push_back(value); };
  return command.add_option_function<std::string>(name, add, help)
      ->type_name(type)
      ->trigger_on_parse();
}

void add_recording_commands(CommandLine& line);
void add_artifact_commands(CommandLine& line);
void add_viewing_commands(CommandLine& line);
void add_exchange_commands(CommandLine& line);
void add_maintenance_commands(CommandLine& line);

}  // namespace waypost::cli
