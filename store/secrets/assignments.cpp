#include "store/secrets/assignments.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "store/base/regex.hpp"
#include "store/base/text.hpp"
#include "store/secrets/names.hpp"

namespace waypost::store {
namespace {

/// How much is read on each side of a name. This bounds the work on a line with many names.
constexpr std::size_t bytes_before_name_max = 200;
constexpr std::size_t bytes_after_name_max = 8192;

using Found = std::vector<std::string_view>;

/// A name that may be a secret's, in its surroundings.
struct Assignment {
  /// These three lie side by side in one text. `before` starts on the name's line.
  std::string_view before;
  std::string_view name;
  std::string_view rest;
  TextKind kind;
  SecretLikelihood likelihood;

  /// Matches a pattern that begins with `\G` at the name, seeing `rest_bytes` of what follows it.
  [[nodiscard]] RegexMatch match(const Regex& pattern, std::size_t rest_bytes) const {
    return pattern.find({before.data(), before.size() + name.size() + rest_bytes}, before.size());
  }
  /// After a name that begins its line, a bare value may have spaces, as in YAML.
  [[nodiscard]] bool begins_line() const {
    return likelihood == SecretLikelihood::certain &&
           before.find_first_not_of(" \t+-") == std::string_view::npos;
  }
};

/// One way to give a value to a name. The pattern starts at the name, which is `[\w-]++`. After a
/// match, `value` returns the value, or empty text if there is none after all.
struct Notation {
  Regex pattern;
  std::string_view (*value)(const Assignment& given, const RegexMatch& match);
};

/// Group 1 is the text of a string, which may have a prefix and may lack its closing quote. A quote
/// before `)` or `, ` is the end of a prompt, as in `getpass("Password: ")`, and has no value.
constinit const Regex quoted_value = R"((?x) \G [ \t]*+ [brf\\]? (?|
    ["'] (?: \) | ,[ ] ) () | " ((?: [^"\\]++ | \\.? )*+) | ' ((?: [^'\\]++ | \\.? )*+) ))";
/// Group 1 is a word that is no call, index, collection, YAML tag or comment.
constinit const Regex word_value = R"(\G[ \t]*+(?![\[{(!#])([^ \t,;&)}"'(\[]*+)(?![(\[]))";
/// Group 1 is the rest of the line, up to a comment or a quote.
constinit const Regex line_value = R"(\G[ \t]*+(?![\[{(!#])((?:[^ "']++| (?!#))*+))";
/// The type in `password: str | None = "..."`.
constinit const Regex type_annotation = R"(\G[^="',)]*+=)";
/// Group 1 is the text of the XML element whose opening tag is being read. In a patch, a text on
/// lines of its own has a sign before it, and another before the closing tag.
constinit const Regex element_text = R"((?x) \G [^<>]*+ > (?|
    <!\[CDATA\[ ((?: [^\]]++ | \] (?!\]>) )*+)
  | (?= [^<\n]*+ </ ) [ \t\r]*+ ([^<]* [^< \t\r])
  | (?= [^<]*+ </ ) [ \t\r\n+-]*+ ([^<]* [^< \t\r\n+-]) ))";

std::string_view first_group(const RegexMatch& match) { return match ? match[1] : ""; }

std::string_view unquoted(std::string_view value) {
  return value.find_first_of("\"'") == 0 ? value.substr(1, value.find(value[0], 1) - 1) : value;
}

/// Returns the value that `rest` starts with.
std::string_view leading_value(std::string_view rest, TextKind kind, bool takes_line) {
  if (const RegexMatch quoted = quoted_value.find(rest)) return quoted[1];
  if (kind == TextKind::code) return {};
  return trim(first_group((takes_line ? line_value : word_value).find(rest)));
}

std::string_view value_after_colon(const Assignment& given, const RegexMatch& match) {
  std::string_view rest = match.rest();
  if (given.kind == TextKind::code || rest.starts_with("str ")) {
    if (const RegexMatch type = type_annotation.find(rest)) rest = type.rest();
  }
  const std::string name = lower_case(given.name);
  const bool takes_line = given.begins_line() || name == "authorization" || name == "cookie";
  const std::string_view value = leading_value(rest, given.kind, takes_line);
  // As in "Invalid credentials: see the log".
  const bool is_sentence = !takes_line && match[1].empty() && !match[2].empty() &&
                           rest.find_first_of("\"'") != 0 && value.size() < 20 &&
                           !name.ends_with("password") &&
                           value.find_first_of("0123456789-_!@#$%+/=") == std::string_view::npos;
  return is_sentence ? "" : value;
}

/// The next argument is no value if it is another option, or the name of a variable.
std::string_view default_argument(const Assignment& /*given*/, const RegexMatch& match) {
  const std::string_view value = first_group(quoted_value.find(match.rest()));
  const bool is_variable =
      value.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == std::string_view::npos;
  return value.starts_with('-') || is_variable ? "" : value;
}

/// The notations that stay on the name's line. The first that matches decides. In each, the name
/// may be followed by its closing quote and bracket, as in `env["API_KEY"] = ...`.
// clang-format off
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it is initialized at compile time.
constinit const std::array<Notation, 5> line_notations{{
    // `"--token", "VALUE"`, `add_argument("--token", default="VALUE")`, `getenv("TOKEN", "VALUE")`
    {R"((?x) \G (?: --[\w-]*+ | (?<=\(["']) [A-Z_]++ ) (?:["']|\\") \]?+ [ \t]*+ ,
        (?: (?: (?!"--|default=) . )*+ default= )?)",
     default_argument},
    // `${oc.env:HF_TOKEN,VALUE}`
    {R"(\G(?<=env:)[\w-]++(?:["']|\\")?+\]?+[ \t]*+,([^}]*+))",
     [](const Assignment&, const RegexMatch& match) { return trim(match[1]); }},
    // `name: VALUE`
    {R"(\G[\w-]++(["']|\\")?+\]?+[ \t]*+:([ \t]*+))", value_after_colon},
    // `name=VALUE`, but not `name == other`
    {R"(\G[\w-]++(?:["']|\\")?+\]?+([ \t]*+)=(?!=))",
     [](const Assignment& given, const RegexMatch& match) {
       return leading_value(match.rest(), given.kind, given.begins_line() && !match[1].empty());
     }},
    // `--name VALUE`
    {R"(\G--[\w-]*+\]?+[ \t]++(?![-=]))",
     [](const Assignment& given, const RegexMatch& match) {
       return leading_value(match.rest(), given.kind, false);
     }},
}};
// clang-format on

std::string_view value_on_line(const Assignment& given) {
  const std::size_t line_bytes = given.rest.substr(0, given.rest.find('\n')).size();
  const std::size_t rest_bytes = std::min(line_bytes, given.rest.substr(0, line_bytes).find('\r'));
  for (const Notation& notation : line_notations) {
    if (const RegexMatch match = given.match(notation.pattern, rest_bytes))
      return notation.value(given, match);
  }
  return {};
}

/// Group 1 of the match is the word `value`, which then counts as a secret's name.
std::string_view paired_value(const Assignment& given, const RegexMatch& match) {
  if (match.rest().starts_with('>')) return first_group(element_text.find(match.rest()));
  return value_on_line(
      {match[1].substr(0, 0), match[1], match.rest(), given.kind, SecretLikelihood::certain});
}

/// Returns the next word, in a Dockerfile's `ENV` line or in an entry of a `.netrc`.
std::string_view value_after_space(const Assignment& given, const RegexMatch& match) {
  const bool is_netrc = given.before.find("login ") != std::string_view::npos &&
                        given.before.find("machine ") != std::string_view::npos;
  const std::string_view line = trim(match[1]);
  return is_netrc || given.before.ends_with("ENV ") ? unquoted(line.substr(0, line.find(' '))) : "";
}

/// The notations that may go on past the name's line. Each that matches counts.
// clang-format off
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): it is initialized at compile time.
constinit const std::array<Notation, 3> block_notations{{
    // `<password>VALUE</password>`, `<ns:password>VALUE</ns:password>`
    {R"(\G(?:(?<=<)[\w-]++|(?<=:)[\w-]++(?=>)))",
     [](const Assignment&, const RegexMatch& match) {
       return first_group(element_text.find(match.rest()));
     }},
    // `name: DB_PASSWORD` above `value: VALUE`, `key="password" value="VALUE"`, and
    // `<name>password</name><value>VALUE</value>`
    {R"(\G[\w-]++(?:</[^>]*+)?+[ \t\r\n"',+<>-]*+(value)(?![\w-]))", paired_value},
    // `ENV NAME VALUE`, `machine HOST login USER password VALUE`
    {R"(\G(?:(?<=ENV )[\w-]++|password) ([^\n]*+))", value_after_space},
}};
// clang-format on

/// Adds the strings that look random in an expression that code assigns to a name, such as
/// `args.key or "..."` or a list. Brackets nest and may span lines, so this is no pattern.
void find_random_literals(std::string_view rest, Found& found) {
  const std::size_t sign = rest.find_first_not_of(" \"']");
  if (sign == std::string_view::npos || (rest[sign] != '=' && rest[sign] != ':')) return;
  int depth = 0;
  for (std::size_t at = sign + 1; at < rest.size() && depth >= 0; ++at) {
    const char character = rest[at];
    if (depth == 0 && (character == ',' || character == '\n' || character == ';')) return;
    depth += static_cast<int>(character == '(' || character == '[') -
             static_cast<int>(character == ')' || character == ']');
    if (character != '"' && character != '\'') continue;
    const std::string_view literal = unquoted(rest.substr(at));
    if (looks_random(literal)) found.push_back(literal);
    at += literal.size() + 1;
  }
}

/// Returns the width of a line's indentation, or `npos` for an empty line. The sign that begins a
/// line of a patch counts as a space.
std::size_t indentation_of(std::string_view line) {
  return line.find_first_not_of(" \t\r", line.find_first_of("+-") == 0 ? 1 : 0);
}

/// Matches the rest of a name's line if the value comes below it. Group 1 is the line without its
/// comment, and has `|` or `>` if a YAML block scalar follows.
constinit const Regex opening_of_block = R"((?x) \G [ \t\r]*+
    ( ["' |>+\d\[\\-]*+ [:=] ["' :=|>+\d\[\\-]*+ ) [ \t\r]*+ (?: (?<=[ ]) \# [^\n]*+ )? (?=\n))";

/// Adds the lines of YAML's block scalars and lists, and any value indented below its name.
void find_indented_values(const Assignment& given, Found& found) {
  const RegexMatch opening = opening_of_block.find(given.rest);
  if (!opening) return;
  const bool is_block = opening[1].find_first_of("|>") != std::string_view::npos;
  const std::size_t depth = std::min(indentation_of(given.before), given.before.size());
  for (std::string_view rest = opening.rest(); !rest.empty();) {
    const std::string_view line = rest.substr(1, rest.find('\n', 1) - 1);
    rest.remove_prefix(1 + line.size());
    if (indentation_of(line) == std::string_view::npos) continue;
    if (indentation_of(line) <= depth) return;
    std::string_view value = trim(line.substr(indentation_of(line)));
    if (!is_block && value.starts_with("- ")) value = trim(value.substr(2));
    // A nested map has names of its own to go by, and in code only a string is a value.
    const bool is_map = value.ends_with(':') || value.find(": ") != std::string_view::npos;
    const bool is_code = given.kind == TextKind::code && value == unquoted(value);
    if (!is_block && (is_map || is_code || value.starts_with('#'))) return;
    if (is_secret_value(unquoted(value), given.likelihood)) found.push_back(unquoted(value));
  }
}

/// Adds what is assigned to the name, in whichever notation.
void find_values_of(const Assignment& given, Found& found, Found& doubtful) {
  const std::size_t earlier = found.size();
  const auto add = [&](std::string_view value) {
    if (is_secret_value(value, given.likelihood)) found.push_back(value);
  };
  const std::string_view assigned = value_on_line(given);
  add(assigned);
  for (const Notation& notation : block_notations) {
    if (const RegexMatch match = given.match(notation.pattern, given.rest.size()))
      add(notation.value(given, match));
  }
  if (assigned.empty()) find_random_literals(given.rest.substr(0, 1024), found);
  find_indented_values(given, found);
  for (const std::string_view value : std::span(found).subspan(earlier)) {
    if (is_doubtful(value, given.likelihood)) doubtful.push_back(value);
  }
}

/// Group 1 is the arguments of `wandb login KEY` or `wandb.login(key="KEY")`.
constinit const Regex login_call = R"(login(?=([ (][^)\n]{0,199}+)))";
constinit const Regex login_argument = R"([\w-]++)";

void find_login_keys(std::string_view text, Found& found) {
  login_call.for_each(text, [&](const RegexMatch& call) {
    int count = 0;
    login_argument.for_each(call[1], [&](const RegexMatch& word) {
      if (++count <= 6 && word[0].size() >= 20 && looks_random(word[0])) found.push_back(word[0]);
    });
  });
}

// These two patterns spare nearly all words a closer look.
/// Every name that names.cpp takes for a secret's has one of these parts. A match starts at the
/// part, and ends where the name does.
constinit const Regex end_of_secret_name =
    R"((?i)(?:key|pass|pw|pat|secret|cred|token|auth|cookie|sig)[\w-]*+)";
/// In every notation, one of these stands around the name.
constinit const Regex assigned_name = R"((?x) \G (?: -- | password (?![\w-])
  | (?<= < | ENV[ ] | name:[ ] ) | [\w-]++ [ \t"'\\\]]{0,15}+ (?: [:=,<>] | value ) ))";

}  // namespace

bool is_config_or_code(std::string_view file_name) {
  static constinit const Regex config =
      R"(\.(ya?ml|toml|ini|cfg|conf|properties|sh|sbatch|slurm)\z)";
  return text_kind_of(file_name) == TextKind::code || config.find(file_name);
}

TextKind text_kind_of(std::string_view file_name) {
  static constinit const Regex code = R"(\.(pyi?|ipynb|c|cc|cpp|cu|h|hpp|rs|go|js|ts|jl|java)\z)";
  return code.find(file_name) ? TextKind::code : TextKind::plain;
}

void find_secret_assignments(std::string_view text, TextKind kind, Found& found, Found& doubtful) {
  const auto is_in_name = [](char character) {
    return is_letter_or_digit(character) || character == '_' || character == '-';
  };
  find_login_keys(text, found);
  end_of_secret_name.for_each(text, [&](const RegexMatch& match) {
    std::size_t at = match.start();
    while (at > 0 && is_in_name(text[at - 1])) --at;
    if (!assigned_name.find(text, at)) return;
    const std::string_view name = text.substr(at, match.end() - at);
    const SecretLikelihood likelihood = secret_likelihood_of(name);
    if (likelihood == SecretLikelihood::none) return;
    std::string_view before = text.substr(0, at).substr(at - std::min(at, bytes_before_name_max));
    before.remove_prefix(before.rfind('\n') + 1);
    find_values_of({before, name, match.rest().substr(0, bytes_after_name_max), kind, likelihood},
                   found, doubtful);
  });
}

}  // namespace waypost::store
