#include "trainer/text/example_fields.hpp"

#include <algorithm>
#include <array>

#include <waypost/error.hpp>

#include "store/base/json.hpp"
#include "store/base/text.hpp"

namespace waypost::trainer {
namespace {

using store::in_quotes;

constexpr std::array fields_before_prompt{"system", "system_prompt", "instruction"};
constexpr std::array fields_after_prompt{"input", "context"};
/// A field whose name ends in one of these words describes the example, and is no part of it.
constexpr std::array metadata_words{
    "id",       "idx",    "index", "uid",       "uuid",    "hash",    "source",  "origin",
    "dataset",  "subset", "split", "url",       "file",    "license", "author",  "category",
    "class",    "label",  "tag",   "tags",      "type",    "topic",   "domain",  "lang",
    "language", "date",   "at",    "timestamp", "version", "meta",    "metadata"};

[[noreturn]] void refuse_record(const std::string& fault) {
  throw Error(ErrorKind::invalid, fault);
}

bool is_listed(const auto& names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

bool holds_text(const Json& value) {
  if (value.is_string()) return !store::trim(value.get_ref<const std::string&>()).empty();
  return value.is_structured() && std::ranges::any_of(value, holds_text);
}

bool has_part(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

std::string required_text(const Json& record, const std::string& name, const char* setting,
                          const FieldNames& names) {
  if (name.empty()) return {};
  const auto found = record.find(name);
  if (found != record.end() && found->is_string()) return *found;
  if (record.contains("messages") || record.contains("conversations") ||
      (found != record.end() && found->is_array())) {
    refuse_record(
        "chat messages need the model's template; run `waypost prepare MODEL DATA -o "
        "tokens.jsonl`, and train with data.path=tokens.jsonl");
  }
  if (found != record.end()) refuse_record(in_quotes(name) + " is not text; put it in quotes");
  if (record.contains("text") && name != "text" && !record.contains(names.completion))
    refuse_record(
        "for lines that have only a text, set data.prompt_field= data.completion_field=text");
  std::string present;
  for (const auto& one : record.items())
    present += concat(present.empty() ? ", only " : ", ", in_quotes(one.key()));
  refuse_record(concat("there is no ", in_quotes(name), present.substr(0, 300), "; ", setting,
                       "=NAME names the field"));
}

using Parts = std::vector<std::string>;

/// Adds a field's text to the prompt's parts, and removes the field from the record.
void move_to_prompt(Json& record, const std::string& name, Parts& prompt) {
  const Json value = record.value(name, Json());
  record.erase(name);
  if (!value.empty() && !value.is_string()) {
    refuse_record(concat(in_quotes(name), " is not text; write it as one text, or leave it out ",
                         "with data.ignored_fields=", store::escape_controls(name)));
  }
  if (holds_text(value)) prompt.push_back(value);
}

/// Moves the fields that have these names, in any letter case.
void move_usual_to_prompt(Json& record, const auto& usual_names, Parts& prompt) {
  for (const char* const usual : usual_names) {
    std::vector<std::string> found;
    for (const auto& one : record.items()) {
      if (store::lower_case(one.key()) == usual) found.push_back(one.key());
    }
    for (const std::string& name : found) move_to_prompt(record, name, prompt);
  }
}

/// Whether a field only repeats the example. Many data sets hold both the parts of an example and
/// the text that a template made of them.
bool repeats_example(const std::string& name, const Json& value, const ExampleText& example,
                     bool is_one_text) {
  if (!value.is_string()) return false;
  const auto& text = value.get_ref<const std::string&>();
  if (is_one_text) return has_part(example.completion, text);
  // A short input, such as one word, may occur in the prompt by chance.
  if (is_listed(fields_after_prompt, store::lower_case(name))) return false;
  return has_part(example.prompt, text) || text == example.completion ||
         (!example.prompt.empty() && has_part(text, example.prompt) &&
          has_part(text, example.completion));
}

void require_no_text_left(const Json& record) {
  for (const auto& [name, value] : record.items()) {
    const std::string last_word = store::lower_case(name.substr(name.find_last_of("_-. ") + 1));
    if (!holds_text(value) || is_listed(metadata_words, last_word)) continue;
    const std::string shown = store::escape_controls(name.substr(0, 100));
    refuse_record(concat(in_quotes(name), " has text that the model would never see; add it to ",
                         "the prompt with data.input_fields=", shown,
                         ", or leave it out with data.ignored_fields=", shown));
  }
}

std::string_view without_start(std::string_view text, std::string_view start) {
  if (start.empty() || !store::trim(text).starts_with(start)) return text;
  return text.substr(text.find(start) + start.size());
}

ExampleText joined(const Parts& parts, std::string_view completion, std::string_view start) {
  std::string prompt;
  for (const std::string& part : parts) {
    if (!part.empty()) prompt += prompt.empty() ? part : concat("\n\n", without_start(part, start));
  }
  return {prompt, std::string(prompt.empty() ? completion : without_start(completion, start))};
}

}  // namespace

Json parse_record(std::string_view json, const FieldNames& names) {
  std::string fault;
  try {
    Json record = store::parse_json(json);
    if (record.is_object()) return record;
  } catch (const Error& error) {
    fault = concat(error.what(), "; ");
  }
  refuse_record(concat(fault, R"(each example needs one object, as in {")", names.prompt,
                       R"(": "...", ")", names.completion, R"(": "..."})"));
}

void clear_missing_values(Json& record, std::string_view json) {
  for (Json& value : record) {
    if (value == "NaN" && !Json::accept(json)) value = nullptr;
  }
}

ExampleText take_text_fields(Json& record, const FieldNames& names, OtherFields others,
                             std::string_view start) {
  ExampleText named{required_text(record, names.prompt, "data.prompt_field", names),
                    required_text(record, names.completion, "data.completion_field", names)};
  Parts inputs;
  for (const std::string& name : names.inputs) move_to_prompt(record, name, inputs);
  record.erase(names.prompt);
  record.erase(names.completion);
  if (others == OtherFields::ignored) return named;

  Json rest = Json::object();
  Json repeats = Json::object();
  for (const auto& [name, value] : record.items())
    (repeats_example(name, value, named, names.prompt.empty()) ? repeats : rest)[name] = value;
  Parts prompt;
  move_usual_to_prompt(rest, fields_before_prompt, prompt);
  prompt.push_back(named.prompt);
  move_usual_to_prompt(rest, fields_after_prompt, prompt);
  prompt.insert(prompt.end(), inputs.begin(), inputs.end());
  require_no_text_left(rest);
  rest.update(repeats);
  record = std::move(rest);
  return joined(prompt, named.completion, start);
}

}  // namespace waypost::trainer
