#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <CLI/CLI.hpp>

#include "store/base/text.hpp"
#include "tools/cli/commands.hpp"

// The `waypost` command's grammar and help.
namespace waypost::cli {

inline constexpr const char* key_help = "A key, the start of one, or an experiment's name";

class CommandLine {
 public:
  CommandLine();
  int run(int argc, char** argv);

  CLI::App& add_command(const std::string& name, const std::string& purpose,
                        const std::string& example, std::function<int()> action);

  /// A new value for the parser to fill in, which lasts as long as this does.
  template <typename Value>
  Value& keep() {
    const auto value = std::make_shared<Value>();
    kept_.push_back(value);
    return *value;
  }

  [[nodiscard]] const std::string& store() const { return store_; }
  RunArguments& run_arguments() { return run_; }

 private:
  /// What follows `run --` is another program's, and no parser may touch it. Returns how many
  /// words are left.
  int take_wrapped_command(const std::vector<std::string>& words);
  void add_store_option(CLI::App& command);

  CLI::App app_{"Records training runs offline, and delivers them to Comet later.", "waypost"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  std::vector<std::shared_ptr<void>> kept_;
  std::string store_;
  RunArguments run_;
};

/// CLI11 would read 010 as 8, and -1 as a huge number.
template <typename Whole>
CLI::Option* add_whole(CLI::App& command, const std::string& name, std::optional<Whole>& value,
                       const std::string& help) {
  const auto read = [&value, name](const std::string& text) {
    value = store::parse_number<Whole>(text);
    if (!value)
      throw CLI::ValidationError(name + " takes a whole number, not " + store::in_quotes(text));
  };
  return command.add_option_function<std::string>(name, read, help)->type_name("INT");
}

void add_recording_commands(CommandLine& line);
void add_viewing_commands(CommandLine& line);
void add_exchange_commands(CommandLine& line);
void add_upkeep_commands(CommandLine& line);

}  // namespace waypost::cli
