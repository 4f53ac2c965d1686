#include "tools/cli/args/completion.hpp"

#include <algorithm>
#include <set>

#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/index/index.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/query/field.hpp"

namespace waypost::cli {
namespace {

// Names are users' text, so they are quoted, and never given to `compgen -W`, which would run them.
constexpr std::string_view bash_script = R"sh(_waypost() {
  local line
  COMPREPLY=()
  while IFS= read -r line; do
    printf -v line %q "$line"
    COMPREPLY+=("$line")
  done < <("${COMP_WORDS[0]}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _waypost waypost
)sh";

constexpr std::string_view zsh_script = R"sh(#compdef waypost
_waypost() {
  local -a found
  found=(${(f)"$("${(Q)words[1]}" --complete "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -- "${found[@]}"; else _files; fi
}
if [[ $funcstack[1] == _waypost ]]; then
  _waypost "$@"
else
  (( $+functions[compdef] )) || { autoload -Uz compinit && compinit -i }
  compdef _waypost waypost
fi
)sh";

using Candidates = std::set<std::string>;

/// Returns the keys, names, tags or columns in the store that the option called `name` takes.
Candidates from_store(const std::string& name, const std::vector<std::string>& words) {
  auto path = std::ranges::find(words, "--store");
  // Bash cuts `--store=x` into three words.
  while (path != words.end() && (*path == "--store" || *path == "=")) ++path;
  Candidates found;
  const bool takes_keys = name == "key" || name == "keys" || name == "--key";
  const bool takes_columns = name == "--sort" || name == "--columns";
  if (takes_columns)
    std::ranges::copy(query::builtin_column_names(), std::inserter(found, found.end()));
  const store::Store store(path == words.end() ? "" : *path, store::Settings());
  store::for_each_summary(store, [&](const store::Summary& one) {
    if (takes_keys && (one.name.empty() || !words.back().empty())) found.insert(one.key);
    if (takes_keys || name == "--name") found.insert(one.name);
    if (name == "--project") found.insert(one.project);
    if (name == "--tag") found.insert(one.tags.begin(), one.tags.end());
    if (takes_columns || name == "--param")
      for (const store::Parameter& parameter : one.params) found.insert(parameter.name);
    if (takes_columns || name == "--metric")
      for (const store::MetricSummary& metric : one.metrics) found.insert(metric.name);
  });
  return found;
}

Candidates values_for(const CLI::Option& option, const std::vector<std::string>& words) {
  // An option's choices are in its type name, such as `TEXT:{bash,zsh}` or `running|dead,...`.
  std::string type = option.get_type_name();
  if (type == "PATH" || type == "FILE" || type == "FOLDER" || type == "INT") return {};
  if (type.find_first_of("{|") == std::string::npos) return from_store(option.get_name(), words);
  type.erase(0, type.find('{') + 1);
  std::ranges::replace_if(
      type,
      [](char character) {
        return std::string_view(",|}.").find(character) != std::string_view::npos;
      },
      ' ');
  std::istringstream choices(type);
  return {std::istream_iterator<std::string>(choices), {}};
}

Candidates candidates_for(const CLI::App& app, const std::vector<std::string>& words) {
  const auto typed = std::ranges::subrange(words.begin(), words.end() - 1);
  const CLI::App* chosen = &app;
  for (const std::string& word : typed) {
    const std::vector<const CLI::App*> commands = chosen->get_subcommands({});
    const auto named = std::ranges::find(commands, word, &CLI::App::get_name);
    if (named != commands.end()) chosen = *named;
  }
  const CLI::App& command = *chosen;
  if (std::ranges::count(typed, "--") > 0) return {};
  const bool follows_option = !typed.empty() && typed.back().starts_with('-');
  const CLI::Option* const before =
      follows_option ? command.get_option_no_throw(typed.back()) : nullptr;
  if (before != nullptr && before->get_items_expected_max() > 0) return values_for(*before, words);
  Candidates found;
  const bool wants_option = words.back().starts_with('-');
  for (const CLI::Option* option : command.get_options()) {
    if (!wants_option && option->get_positional()) return values_for(*option, words);
    if (wants_option && !option->get_group().empty()) found.insert(option->get_name());
  }
  for (const CLI::App* one : command.get_subcommands({})) found.insert(one->get_name());
  return found;
}

}  // namespace

int print_completion_script(const std::string& shell) {
  print(shell == "bash" ? bash_script : zsh_script);
  return exit_ok;
}

int print_completions(const CLI::App& app, std::vector<std::string> words) {
  if (words.empty()) words.emplace_back();
  std::erase(words.back(), '\\');
  for (const std::string& candidate : candidates_for(app, words)) {
    if (!candidate.empty() && candidate.starts_with(words.back()) &&
        store::escape_controls(candidate) == candidate)
      print_line(candidate);
  }
  return exit_ok;
}

}  // namespace waypost::cli
