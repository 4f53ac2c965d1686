#include "tools/cli/args/help.hpp"

#include <algorithm>
#include <set>
#include <sstream>

#include <fmt/ranges.h>

#include "store/base/text.hpp"

namespace waypost::cli {
namespace {

/// Appends the words of `text` to `line`, and continues on lines with the same indentation.
std::string wrapped_after(std::string line, const std::string& text) {
  constexpr std::size_t columns = 80;
  const std::size_t indentation = line.size();
  std::string lines;
  std::istringstream words(text);
  for (std::string word; words >> word; line += word) {
    if (line.size() == indentation) continue;
    if (line.size() + word.size() < columns) {
      line += ' ';
    } else {
      lines += std::exchange(line, std::string(indentation, ' ')) + "\n";
    }
  }
  return lines + line + "\n";
}

/// Returns one entry of a list. If the term reaches into `column`, its text starts a line lower.
std::string help_entry(const std::string& term, const std::string& text, std::size_t column) {
  std::string start = "  " + term;
  const std::string own_line = start.size() + 2 > column ? std::exchange(start, "") + "\n" : "";
  start.resize(column, ' ');
  return own_line + wrapped_after(start, text);
}

/// Returns a term such as `-o, --output FILE`, `--decimal point|comma` or `KEY...`.
std::string term_of(const CLI::Option& option) {
  std::string value = option.get_type_name();
  if (const std::size_t brace = value.find('{'); brace != std::string::npos) {
    value = value.substr(brace + 1, value.size() - brace - 2);
    std::ranges::replace(value, ',', '|');
  }
  if (option.get_positional()) return value + (option.get_items_expected_max() > 1 ? "..." : "");
  return concat(option.get_snames().empty() ? "" : "-" + option.get_snames()[0] + ", ",
                option.get_name(), option.get_items_expected_max() > 0 ? " " + value : "");
}

std::string option_entry(const CLI::Option& option) {
  std::set<std::string> excluded;
  for (const CLI::Option* other : option.get_excludes())
    excluded.insert(other->get_positional() ? term_of(*other) : "`" + other->get_name() + "`");
  std::string text = option.get_description();
  if (!excluded.empty()) text += fmt::format(" It does not go with {}.", fmt::join(excluded, ", "));
  if (excluded.size() > 1) text.replace(text.rfind(", "), 1, " or");
  return help_entry(term_of(option), text, 24);
}

std::string command_list(const CLI::App& app) {
  std::string text;
  std::string group;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (std::exchange(group, command->get_group()) != command->get_group())
      text += concat("\n", group, ":\n");
    const std::string description = command->get_description();
    text += help_entry(command->get_name(), description.substr(0, description.find('\n')), 14);
  }
  return text;
}

}  // namespace

std::string full_name_of(const CLI::App& command) {
  const CLI::App* const parent = command.get_parent();
  return parent == nullptr ? "waypost" : concat(full_name_of(*parent), " ", command.get_name());
}

std::string HelpFormatter::make_help(const CLI::App* app, std::string /*name*/,
                                     CLI::AppFormatMode /*mode*/) const {
  std::string text = concat("Example:\n  ", app->get_footer(), "\n\n");
  std::istringstream description(app->get_description());
  for (std::string line; std::getline(description, line);)
    text += line.starts_with(' ') ? line + "\n" : wrapped_after("", line);
  std::string usage = full_name_of(*app) + (app->get_subcommands({}).empty() ? "" : " COMMAND");
  usage += " [OPTIONS]";
  std::string arguments;
  std::string options;
  for (const CLI::Option* option : app->get_options()) {
    if (option->get_group().empty() || option == app->get_help_ptr()) continue;
    (option->get_positional() ? arguments : options) += option_entry(*option);
    if (option->get_positional())
      usage += option->get_required() ? " " + term_of(*option) : " [" + term_of(*option) + "]";
  }
  if (app->get_name() == "run") usage += " -- PROGRAM [ARGUMENT...]";
  return concat(text, "\nUsage: ", usage, "\n", command_list(*app),
                arguments.empty() ? "" : "\nArguments:\n", arguments, "\nOptions:\n", options);
}

std::string describe_mistake(const CLI::App& command, const CLI::ParseError& error) {
  if (const std::vector<std::string> extra = command.remaining(); !extra.empty()) {
    return extra[0].starts_with('-') ? "there is no option " + store::in_quotes(extra[0])
                                     : store::in_quotes(extra[0]) + " is one argument too many";
  }
  const bool lacks_one = dynamic_cast<const CLI::RequiredError*>(&error) != nullptr;
  for (const CLI::Option* option : command.get_options()) {
    if (!lacks_one || option->count() > 0) continue;
    if (option->get_required() && option->get_name() == "key") return lacks_experiment;
    if (option->get_required()) return term_of(*option) + " is missing";
  }
  return error.what();
}

}  // namespace waypost::cli
