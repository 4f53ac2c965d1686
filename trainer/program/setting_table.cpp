#include "trainer/program/setting_table.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <waypost/error.hpp>
#include <yaml-cpp/yaml.h>

#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "trainer/base/argument_table.hpp"
#include "trainer/base/messages.hpp"

namespace waypost::trainer {
namespace {

using store::in_quotes;

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

/// Returns the edit distance, except that the right name in the wrong group, a part of the name,
/// and its initials all count as near.
std::size_t distance_between(const std::string& typed, const std::string& name) {
  const std::string_view part = last_part(name);
  const std::string_view typed_part = last_part(typed);
  std::string initials(1, part.front());
  for (std::size_t at = 1; at < part.size(); ++at) {
    if (part[at - 1] == '_') initials += part[at];
  }
  if (initials.size() > 1 && typed_part == initials) return 1;
  const bool is_related = typed_part == initials || typed_part.find(part) != std::string::npos ||
                          name.starts_with(typed);
  return std::min({store::edit_distance(typed, name), store::edit_distance(typed_part, part) + 2,
                   is_related ? std::size_t{3} : std::string::npos});
}

std::string without_underscores(std::string text) {
  std::erase(text, '_');
  return text;
}

std::optional<std::int64_t> parse_integer(const std::string& text) {
  if (const auto whole = store::parse_number<std::int64_t>(without_underscores(text))) return whole;
  const auto real = store::parse_number<double>(text);
  if (!real || *real != std::floor(*real) || std::abs(*real) > 1e15) return std::nullopt;
  return static_cast<std::int64_t>(*real);
}

std::vector<std::string> split_list(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  const std::vector<std::string_view> items = store::split(text);
  return {items.begin(), items.end()};
}

}  // namespace

SettingTable::Kind<std::int64_t> SettingTable::whole_number(std::int64_t least, std::int64_t most) {
  return {concat("a whole number from ", least, " to ", most), [=](const std::string& text) {
            const std::optional<std::int64_t> number = parse_integer(text);
            return number >= least && number <= most ? number : std::nullopt;
          }};
}

SettingTable::Kind<double> SettingTable::real_number(double least, double limit) {
  const std::string below =
      std::isinf(limit) ? "" : " and less than " + store::format_double(limit);
  return {concat("a number of at least ", store::format_double(least), below),
          [=](const std::string& text) {
            const std::optional<double> number = store::parse_number<double>(text);
            return number >= least && number < limit ? number : std::nullopt;
          }};
}

SettingTable::Kind<bool> SettingTable::flag() {
  return {"true or false", [](const std::string& text) -> std::optional<bool> {
            try {
              return store::parse_flag("", text);
            } catch (const Error&) {
              return std::nullopt;
            }
          }};
}

SettingTable::Kind<std::string> SettingTable::one_of(const std::vector<std::string>& choices) {
  std::string expected = choices.empty() ? "text" : "one of ";
  for (const std::string& choice : choices)
    expected += (&choice == choices.data() ? "" : ", ") + choice;
  return {expected, [choices](const std::string& text) -> std::optional<std::string> {
            if (choices.empty()) return text;
            const auto found = std::ranges::find(choices, store::lower_case(text));
            return found == choices.end() ? std::nullopt : std::optional(*found);
          }};
}

void SettingTable::add_list(std::string name, std::vector<std::string>& variable) {
  const auto parse = [&variable](const std::string& text) {
    variable = split_list(text);
    return true;
  };
  settings_.push_back({std::move(name), "a list of words", parse,
                       [&variable] { return Json(variable); }, &variable});
}

bool SettingTable::is_group(const std::string& name) const {
  return std::ranges::any_of(settings_,
                             [&](const Setting& one) { return one.name.starts_with(name + "."); });
}

const SettingTable::Setting& SettingTable::find(const std::string& name,
                                                const std::string& location) const {
  const auto found = std::ranges::find(settings_, name, &Setting::name);
  if (found != settings_.end()) return *found;
  const std::string typed = store::lower_case(name.substr(0, 100));
  const auto nearest = std::ranges::min_element(settings_, {}, [&](const Setting& one) {
    return std::pair(distance_between(typed, one.name), store::edit_distance(typed, one.name));
  });
  const std::string cure =
      hints_.contains(name) ? hints_.at(name) : concat("did you mean ", nearest->name, "?");
  throw Error(ErrorKind::invalid,
              concat(location, "there is no setting ", in_quotes(name), "; ", cure));
}

void SettingTable::refuse(const Setting& setting, const std::string& given,
                          const std::string& location) {
  throw Error(ErrorKind::invalid,
              concat(location, setting.name, " must be ", setting.expected, ", not ", given));
}

class SettingTable::YamlReader {
 public:
  YamlReader(const SettingTable& table, std::string file_name)
      : table_(&table), file_name_(std::move(file_name)) {}

  /// Descends only into known groups, so that YAML's aliases cannot make it run long.
  void read_group(const YAML::Node& group, const std::string& prefix) {
    for (const auto& entry : group) {
      const std::string name = prefix + entry.first.Scalar();
      const std::string location = concat(file_name_, ":", entry.first.Mark().line + 1, ": ");
      const YAML::Node& value = entry.second;
      if (table_->is_group(name) && (value.IsMap() || value.IsNull())) {
        read_group(value, name + ".");
        continue;
      }
      const Setting& setting = table_->find(name, location);
      require(seen_.insert(name).second, location, name, " is given twice; remove one");
      if (!value.IsNull()) read_value(setting, value, location);
    }
  }

 private:
  static void read_value(const Setting& setting, const YAML::Node& value,
                         const std::string& location) {
    if (value.IsScalar()) {
      if (!setting.parse(value.Scalar())) refuse(setting, in_quotes(value.Scalar()), location);
      return;
    }
    if (value.IsMap() || setting.list == nullptr)
      refuse(setting, value.IsMap() ? "a map" : "a list", location);
    for (const YAML::Node& item : value) {
      if (!item.IsScalar()) refuse(setting, "a list of other things", location);
      setting.list->push_back(item.Scalar());
    }
  }

  const SettingTable* table_;
  std::string file_name_;
  std::set<std::string> seen_;
};

std::string SettingTable::peek_yaml(const std::string& text, const std::string& name) {
  try {
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      if (document.IsMap() && document[name]) return document[name].Scalar();
    }
  } catch (const YAML::Exception&) {
    return {};  // `read_yaml` says what is wrong.
  }
  return {};
}

void SettingTable::read_yaml(const std::string& text, const std::string& file_name) {
  for (const char* const misplaced : {":\xC2\xA0", "\n\xC2\xA0"}) {
    const std::size_t at = text.find(misplaced);
    if (at == std::string::npos) continue;
    const auto line = 1 + std::ranges::count(text.substr(0, at + 1), '\n');
    throw Error(ErrorKind::invalid, concat(file_name, ":", line, ": this has a no-break space, ",
                                           "which YAML takes for a letter; type a plain space"));
  }
  std::vector<YAML::Node> documents;
  try {
    documents = YAML::LoadAll(text);
  } catch (const YAML::Exception& error) {
    throw Error(ErrorKind::invalid,
                concat(file_name, ":", error.mark.line + 1, ": this is not YAML (", error.msg,
                       "); check the indentation, which takes spaces, and the quotes"));
  }
  YamlReader reader(*this, file_name);
  bool has_settings = false;
  for (const YAML::Node& document : documents) {
    if (document.IsNull()) continue;
    has_settings = document.IsMap();
    if (!has_settings) break;
    reader.read_group(document, "");
  }
  require(has_settings, file_name, " is not a recipe, which has lines like `steps: 2000`");
}

void SettingTable::read_override(const std::string& assignment) {
  const std::size_t equals = assignment.find('=');
  require(equals != std::string::npos, in_quotes(assignment), " is not a setting; write it as ",
          "name=value, with no spaces around the =");
  const Setting& setting = find(assignment.substr(0, equals), "");
  const std::string text = assignment.substr(equals + 1);
  if (!setting.parse(text)) refuse(setting, in_quotes(text), "");
}

std::vector<std::string> SettingTable::overrides() const {
  std::vector<std::string> assignments;
  for (const Setting& setting : settings_) {
    std::string text;
    // A single value counts as a list of one, and null as none.
    const Json value = setting.value();
    for (const Json& item : value)
      text += (text.empty() ? "" : ",") +
              (item.is_string() ? item.get<std::string>() : store::dump(item));
    if (!value.empty()) assignments.push_back(concat(setting.name, "=", text));
  }
  return assignments;
}

Json SettingTable::describe() const {
  Json rows = Json::array();
  for (const Setting& one : settings_)
    rows.push_back({{"name", one.name}, {"value", one.value()}, {"takes", one.expected}});
  return rows;
}

Json SettingTable::values() const {
  Json map = Json::object();
  for (const Setting& setting : settings_) at_dotted_name(map, setting.name) = setting.value();
  return map;
}

}  // namespace waypost::trainer
