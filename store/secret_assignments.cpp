#include "store/secret_assignments.hpp"

#include <algorithm>
#include <array>

#include "store/secret_names.hpp"
#include "store/text.hpp"

namespace waypost::store {
namespace {

/// Of what follows a name. It bounds the work on a line with many names.
constexpr std::size_t assignment_bytes_max = 8192;

bool is_name_letter(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || letter == '_' || letter == '-';
}

bool is_shouted(std::string_view name) {
  return name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == std::string_view::npos;
}

/// Reads what follows a secret's name on its line.
class AssignmentReader {
 public:
  AssignmentReader(std::string_view name, std::string_view rest, TextKind kind)
      : name_(name), rest_(rest), kind_(kind) {}

  /// Empty if nothing is given to it. `begins_line` allows a bare value with blanks, as in YAML.
  std::string_view value(bool begins_line) {
    const bool is_option = name_.starts_with("--");
    const bool is_quoted = take("\"") || take("'") || take("\\\"");
    take("]");
    const bool has_blank = skip_blanks();
    if (is_quoted && (is_option || is_shouted(name_)) && take(",")) return default_value();
    if (take(":")) {
      skip_blanks();
      if (kind_ == TextKind::code || rest_.starts_with("str ")) skip_type();
      return next_value(begins_line || lower_case(name_) == "authorization" ||
                        lower_case(name_) == "cookie");
    }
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

  std::string_view name_;
  std::string_view rest_;
  TextKind kind_;
};

bool begins_its_line(std::string_view text, std::size_t at) {
  const std::size_t before =
      at == 0 ? std::string_view::npos : text.find_last_not_of(" \t+-", at - 1);
  return before == std::string_view::npos || text[before] == '\n';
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
    const std::string_view value =
        AssignmentReader(name, rest.substr(0, rest.find_first_of("\r\n")), kind)
            .value(secrecy == Secrecy::certain && begins_its_line(text, at));
    if (is_secret_value(value, secrecy)) found.push_back(value);
  }
}

}  // namespace waypost::store
