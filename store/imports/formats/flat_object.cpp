#include "store/imports/formats/flat_object.hpp"

#include <algorithm>
#include <array>

#include "store/base/text.hpp"
#include "store/imports/source/cell_parsing.hpp"

namespace waypost::store::imports {
namespace {

bool holds_params(std::string_view name, const Json& row, const TableHints& hints) {
  constexpr std::array<std::string_view, 6> always{"config",      "cfg",  "hparams",
                                                   "hyperparams", "args", "hyperparameters"};
  const std::string word = lower_case(name);
  if (std::ranges::count(always, word) > 0) return true;
  if (word != "params" && word != "parameters") return false;
  // At a step, these may be statistics of the model's parameters.
  std::vector<std::string> names;
  for (const auto& [other, value] : row.items()) names.push_back(other);
  const Columns columns(std::move(names), hints);
  return !columns.find(ColumnRole::step) && !columns.find(ColumnRole::epoch);
}

}  // namespace

FlatObject::FlatObject(const Json& object, const TableHints& hints) {
  if (!object.is_object())
    throw invalid_input(R"(this is not an object like {"step":1,"loss":0.5})");
  for (const auto& [name, value] : object.items()) {
    if (value.is_object() && !hints.is_version_1 && holds_params(name, object, hints)) {
      names.push_back(name);
      entries.push_back({.text = texts_.emplace_back(dump(value)), .params = &value});
    } else {
      add_field(name, value);
    }
  }
}

void FlatObject::add_field(const std::string& name, const Json& value) {
  if (value.is_object()) {
    for (const auto& [inner, item] : value.items()) add_field(concat(name, "/", inner), item);
    return;
  }
  const std::string_view text = value.is_string()
                                    ? strip_whitespace(value.get_ref<const std::string&>())
                                    : texts_.emplace_back(dump(value));
  names.push_back(name);
  entries.push_back(is_missing(text) ? Entry{} : Entry{text, read_number(text, '.')});
}

}  // namespace waypost::store::imports
