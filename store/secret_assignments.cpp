#include "store/secret_assignments.hpp"

#include <algorithm>
#include <array>

#include "store/secret_names.hpp"
#include "store/text.hpp"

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
  std::string_view value(Secrecy secrecy) {
    // There a bare value may have blanks, as in YAML.
    const bool begins_line =
        secrecy == Secrecy::certain && before_.find_first_not_of(" \t+-") == std::string_view::npos;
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

/// Spares most names a closer look: every secret's has one of these.
bool has_telling_letters(std::string_view name) {
  constexpr std::array<std::string_view, 10> parts{"key",  "pass",  "pwd",  "pat",    "secret",
                                                   "cred", "token", "auth", "cookie", "sig"};
  const std::string lower = lower_case(name);
  return std::ranges::any_of(
      parts, [&](std::string_view part) { return lower.find(part) != std::string::npos; });
}

}  // namespace

TextKind text_kind_of(std::string_view file_name) {
  constexpr std::array<std::string_view, 15> endings{".py",  ".pyi", ".ipynb", ".c",   ".cc",
                                                     ".cpp", ".cu",  ".h",     ".hpp", ".rs",
                                                     ".go",  ".js",  ".ts",    ".jl",  ".java"};
  return std::ranges::any_of(endings,
                             [&](std::string_view ending) { return file_name.ends_with(ending); })
             ? TextKind::code
             : TextKind::plain;
}

void find_secret_assignments(std::string_view text, TextKind kind,
                             std::vector<std::string_view>& found) {
  find_login_keys(text, found);
  for (std::size_t at = 0, end = 0; at < text.size(); at = end + 1) {
    for (end = at; end < text.size() && is_name_letter(text[end]);) ++end;
    const std::string_view name = text.substr(at, end - at);
    const std::size_t next = text.substr(end, 16).find_first_not_of(" \t\"'\\]");
    const bool may_assign =
        name.starts_with("--") ||
        (next != std::string_view::npos &&
         std::string_view(":=,").find(text[end + next]) != std::string_view::npos);
    if (name.size() < 3 || !may_assign || !has_telling_letters(name)) continue;
    const Secrecy secrecy = secrecy_of(name);
    if (secrecy == Secrecy::none) continue;
    const std::string_view rest = text.substr(end, assignment_bytes_max);
    std::string_view before = text.substr(0, at).substr(at - std::min<std::size_t>(at, 200));
    before.remove_prefix(before.rfind('\n') + 1);
    const std::string_view value =
        AssignmentReader(before, name, rest.substr(0, rest.find_first_of("\r\n")), kind)
            .value(secrecy);
    if (is_secret_value(value, secrecy)) found.push_back(value);
    if (value.empty()) find_random_literals(rest.substr(0, 1024), found);
  }
}

}  // namespace waypost::store
