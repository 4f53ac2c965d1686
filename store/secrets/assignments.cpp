#include "store/secrets/assignments.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "store/base/text.hpp"
#include "store/secrets/names.hpp"

namespace waypost::store {
namespace {

/// Of what follows a name. It bounds the work on a line with many names.
constexpr std::size_t assignment_bytes_max = 8192;

using Found = std::vector<std::string_view>;

bool is_name_letter(char letter) {
  return is_letter_or_digit(letter) || letter == '_' || letter == '-';
}

bool is_shouted(std::string_view name) {
  return name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == std::string_view::npos;
}

/// Reads what follows a secret's name on its line.
class AssignmentReader {
 public:
  /// `before` and `rest` are what its line has on either side, in part if it is long.
  AssignmentReader(std::string_view before, std::string_view name, std::string_view rest,
                   TextKind kind)
      : before_(before), name_(name), rest_(rest), kind_(kind) {}

  /// Empty if nothing is given to it.
  std::string_view value(SecretLikelihood likelihood) {
    // There a bare value may have blanks, as in YAML.
    const bool begins_line = likelihood == SecretLikelihood::certain &&
                             before_.find_first_not_of(" \t+-") == std::string_view::npos;
    const bool is_option = name_.starts_with("--");
    const bool is_quoted = take("\"") || take("'") || take("\\\"");
    take("]");
    const bool has_blank = skip_blanks();
    const bool is_first_argument = before_.ends_with("(\"") || before_.ends_with("('");
    if (is_quoted && (is_option || (is_shouted(name_) && is_first_argument)) && take(","))
      return default_value();
    // As in `${oc.env:HF_TOKEN,default}`.
    if (before_.ends_with("env:") && take(",")) return trim(rest_.substr(0, rest_.find('}')));
    if (take(":")) return value_after_colon(begins_line, is_quoted);
    if (take("=")) return rest_.starts_with('=') ? "" : next_value(begins_line && has_blank);
    return is_option && has_blank && !is_quoted && !rest_.starts_with('-') ? next_value(false) : "";
  }

 private:
  bool take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  bool skip_blanks() {
    const std::size_t count = std::min(rest_.find_first_not_of(" \t"), rest_.size());
    rest_.remove_prefix(count);
    return count > 0;
  }

  std::string_view value_after_colon(bool begins_line, bool is_quoted) {
    const std::string name = lower_case(name_);
    const bool has_blank = skip_blanks();
    if (kind_ == TextKind::code || rest_.starts_with("str ")) skip_type();
    const bool is_header = name == "authorization" || name == "cookie";
    const bool is_bare = rest_.find_first_of("\"'") != 0;
    const std::string_view given = next_value(begins_line || is_header);
    // As in "Invalid credentials: see the log".
    const bool is_sentence = !begins_line && !is_quoted && !is_header && has_blank && is_bare &&
                             given.size() < 20 && !name.ends_with("password") &&
                             given.find_first_of("0123456789-_!@#$%+/=") == std::string_view::npos;
    return is_sentence ? "" : given;
  }

  /// As in `password: str | None = "..."`.
  void skip_type() {
    const std::size_t end = rest_.find_first_of("=\"',)");
    if (end != std::string_view::npos && rest_[end] == '=') rest_.remove_prefix(end + 1);
  }

  /// After `"--token",` in a list of arguments or `add_argument`, or `"API_KEY",` in `getenv`.
  std::string_view default_value() {
    const std::size_t keyword = rest_.substr(0, rest_.find("\"--")).find("default=");
    if (keyword != std::string_view::npos)
      rest_.remove_prefix(keyword + std::string_view("default=").size());
    kind_ = TextKind::code;
    const std::string_view given = next_value(false);
    return given.starts_with('-') || is_shouted(given) ? "" : given;
  }

  std::string_view next_value(bool takes_line) {
    skip_blanks();
    if (rest_.find_first_of("\"'") == 1 && rest_.find_first_of("brf\\") == 0)
      rest_.remove_prefix(1);
    if (rest_.find_first_of("\"'") == 0) {
      // The quote that ends a prompt, as in `getpass("Password: ")`.
      if (rest_.substr(1).starts_with(')') || rest_.substr(1).starts_with(", ")) return {};
      std::size_t end = 1;
      while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2U : 1U;
      return rest_.substr(1, end - 1);
    }
    if (kind_ == TextKind::code || rest_.find_first_of("[{(!#") == 0) return {};
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" \t,;&)}\"'"));
    if (word.find_first_of("([") != std::string_view::npos && !takes_line) return {};
    return takes_line
               ? trim(rest_.substr(0, std::min(rest_.find(" #"), rest_.find_first_of("\"'"))))
               : word;
  }

  std::string_view before_;
  std::string_view name_;
  std::string_view rest_;
  TextKind kind_;
};

/// The strings that look random in what code gives to a name: `args.key or "..."`, or a list. It
/// may go on over lines inside brackets.
void find_random_literals(std::string_view rest, Found& found) {
  const std::size_t sign = rest.find_first_not_of(" \"']");
  if (sign == std::string_view::npos || (rest[sign] != '=' && rest[sign] != ':')) return;
  int depth = 0;
  for (std::size_t at = sign + 1; at < rest.size() && depth >= 0; ++at) {
    const char letter = rest[at];
    if (depth == 0 && (letter == ',' || letter == '\n' || letter == ';')) return;
    depth += static_cast<int>(letter == '(' || letter == '[') -
             static_cast<int>(letter == ')' || letter == ']');
    if (letter != '"' && letter != '\'') continue;
    const std::string_view literal = rest.substr(at + 1, rest.find(letter, at + 1) - at - 1);
    if (looks_random(literal)) found.push_back(literal);
    at += literal.size() + 1;
  }
}

/// As in `wandb login KEY` and `wandb.login(key="KEY")`.
void find_login_keys(std::string_view text, Found& found) {
  for (std::size_t at = 0; (at = text.find("login", at)) != std::string_view::npos;) {
    at += std::string_view("login").size();
    std::string_view rest = text.substr(at, 200);
    if (rest.find_first_of(" (") != 0) continue;
    rest = rest.substr(0, rest.find_first_of(")\n"));
    for (int words = 0; words < 6 && !rest.empty(); ++words) {
      rest = {std::ranges::find_if(rest, is_name_letter), rest.end()};
      const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, is_name_letter));
      if (word.size() >= 20 && looks_random(word)) found.push_back(word);
      rest.remove_prefix(word.size());
    }
  }
}

/// The width of a line's indentation. The signs that begin a patch's lines count as blanks.
std::size_t indentation_of(std::string_view line) {
  return line.find_first_not_of(" \t\r", line.find_first_of("+-") == 0 ? 1 : 0);
}

std::string_view unquoted(std::string_view value) {
  return value.find_first_of("\"'") == 0 ? value.substr(1, value.find(value[0], 1) - 1) : value;
}

/// YAML's block scalars and lists, and any value that is indented below its name. `before` is the
/// name's line up to the name, and `rest` is all that follows the name.
void find_indented_values(std::string_view before, std::string_view rest, TextKind kind,
                          SecretLikelihood likelihood, Found& found) {
  std::size_t end = rest.find('\n');
  const std::string_view opening = trim(rest.substr(0, std::min(end, rest.find(" #"))));
  if (opening.find_first_of(":=") == std::string_view::npos ||
      opening.find_first_not_of("\"' :=|>+-0123456789[\\") != std::string_view::npos) {
    return;
  }
  const bool is_block = opening.find_first_of("|>") != std::string_view::npos;
  const std::size_t depth = std::min(indentation_of(before), before.size());
  while (end != std::string_view::npos) {
    rest.remove_prefix(end + 1);
    end = rest.find('\n');
    const std::string_view line = rest.substr(0, end);
    if (indentation_of(line) == std::string_view::npos) continue;
    if (indentation_of(line) <= depth) return;
    std::string_view value = trim(line.substr(indentation_of(line)));
    if (!is_block && value.starts_with("- ")) value = trim(value.substr(2));
    // A nested map has names of its own to go by, and in code only a string is a value.
    const bool is_map = value.ends_with(':') || value.find(": ") != std::string_view::npos;
    const bool is_code = kind == TextKind::code && value == unquoted(value);
    if (!is_block && (is_map || is_code || value.starts_with('#'))) return;
    if (is_secret_value(unquoted(value), likelihood)) found.push_back(unquoted(value));
  }
}

/// The text of the element whose opening tag `rest` continues after the name.
std::string_view element_text(std::string_view rest) {
  const std::size_t tag_end = rest.find_first_of("<>");
  if (tag_end == std::string_view::npos || rest[tag_end] != '>') return {};
  rest.remove_prefix(tag_end + 1);
  constexpr std::string_view raw = "<![CDATA[";
  if (rest.starts_with(raw)) return rest.substr(0, rest.find("]]>")).substr(raw.size());
  const std::size_t end = rest.find('<');
  if (end == std::string_view::npos || !rest.substr(end).starts_with("</")) return {};
  // In a patch, a text on lines of its own has a sign before it and another before the closing tag.
  rest = rest.substr(0, end);
  constexpr std::string_view margin = " \t\r\n+-";
  if (rest.find('\n') == std::string_view::npos) return trim(rest);
  rest = rest.substr(0, rest.find_last_not_of(margin) + 1);
  return rest.substr(std::min(rest.find_first_not_of(margin), rest.size()));
}

/// As in `name: DB_PASSWORD` with `value: ...` on the next line, `key="password" value="..."`, and
/// `<name>password</name><value>...</value>`.
std::string_view paired_value(std::string_view rest, TextKind kind) {
  if (rest.starts_with("</")) rest.remove_prefix(std::min(rest.find('>'), rest.size()));
  rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n\"',+-<>"), rest.size()));
  constexpr std::string_view name = "value";
  if (!rest.starts_with(name)) return {};
  rest.remove_prefix(name.size());
  if (rest.starts_with('>')) return element_text(rest);
  return AssignmentReader("", name, rest.substr(0, rest.find_first_of("\r\n")), kind)
      .value(SecretLikelihood::certain);
}

/// As in `machine HOST login USER password VALUE`, and a Dockerfile's `ENV NAME VALUE`.
std::string_view value_after_blank(std::string_view before, std::string_view name,
                                   std::string_view rest) {
  const bool is_netrc = name == "password" && before.find("login ") != std::string_view::npos &&
                        before.find("machine ") != std::string_view::npos;
  if (!rest.starts_with(' ') || !(is_netrc || before.ends_with("ENV "))) return {};
  rest = trim(rest.substr(0, rest.find('\n')));
  return unquoted(rest.substr(0, rest.find(' ')));
}

/// Adds what is given to the name that lies at `at` in `text`, in whichever notation.
void find_values_of(std::string_view name, std::string_view text, std::size_t at, TextKind kind,
                    Found& found, Found& doubtful) {
  const SecretLikelihood likelihood = secret_likelihood_of(name);
  if (likelihood == SecretLikelihood::none) return;
  const std::size_t earlier = found.size();
  const std::string_view rest = text.substr(at + name.size(), assignment_bytes_max);
  std::string_view before = text.substr(0, at).substr(at - std::min<std::size_t>(at, 200));
  before.remove_prefix(before.rfind('\n') + 1);
  const std::string_view assigned =
      AssignmentReader(before, name, rest.substr(0, rest.find_first_of("\r\n")), kind)
          .value(likelihood);
  const bool is_tag = before.ends_with('<') || (before.ends_with(':') && rest.starts_with('>'));
  for (const std::string_view value :
       {assigned, is_tag ? element_text(rest) : std::string_view(), paired_value(rest, kind),
        value_after_blank(before, name, rest)}) {
    if (is_secret_value(value, likelihood)) found.push_back(value);
  }
  if (assigned.empty()) find_random_literals(rest.substr(0, 1024), found);
  find_indented_values(before, rest, kind, likelihood, found);
  for (const std::string_view value : std::span(found).subspan(earlier)) {
    if (is_doubtful(value, likelihood)) doubtful.push_back(value);
  }
}

/// Spares most names a closer look: every secret's has one of these.
bool has_telling_letters(std::string_view name) {
  constexpr std::array<std::string_view, 10> parts{"key",  "pass",  "pw",   "pat",    "secret",
                                                   "cred", "token", "auth", "cookie", "sig"};
  const std::string lower = lower_case(name);
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return lower.find(part) != std::string::npos; });
}

/// Spares most words a closer look: a name that is given a value has one of these around it.
bool may_be_assigned(std::string_view before, std::string_view name, std::string_view rest) {
  const std::size_t next = rest.substr(0, 16).find_first_not_of(" \t\"'\\]");
  return name.starts_with("--") || name == "password" || before.ends_with('<') ||
         before.ends_with("ENV ") || before.ends_with("name: ") ||
         (next != std::string_view::npos && (rest.substr(next, 1).find_first_of(":=,<>") == 0 ||
                                             rest.substr(next).starts_with("value")));
}

}  // namespace

bool is_config_or_code(std::string_view file_name) {
  constexpr std::array<std::string_view, 10> endings{
      ".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".properties", ".sh", ".sbatch", ".slurm"};
  return text_kind_of(file_name) == TextKind::code ||
         std::ranges::any_of(endings,
                             [&](std::string_view ending) { return file_name.ends_with(ending); });
}

TextKind text_kind_of(std::string_view file_name) {
  constexpr std::array<std::string_view, 15> endings{".py",  ".pyi", ".ipynb", ".c",   ".cc",
                                                     ".cpp", ".cu",  ".h",     ".hpp", ".rs",
                                                     ".go",  ".js",  ".ts",    ".jl",  ".java"};
  return std::ranges::any_of(endings,
                             [&](std::string_view ending) { return file_name.ends_with(ending); })
             ? TextKind::code
             : TextKind::plain;
}

void find_secret_assignments(std::string_view text, TextKind kind, Found& found, Found& doubtful) {
  find_login_keys(text, found);
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    for (end = at; end < text.size() && is_name_letter(text[end]);) ++end;
    const std::string_view name = text.substr(at, end - at);
    if (name.size() >= 2 && may_be_assigned(text.substr(0, at), name, text.substr(end)) &&
        has_telling_letters(name)) {
      find_values_of(name, text, at, kind, found, doubtful);
    }
  }
}

}  // namespace waypost::store
