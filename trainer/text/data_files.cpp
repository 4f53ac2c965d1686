#include "trainer/text/data_files.hpp"

#include <algorithm>
#include <unordered_map>

#include "store/hash.hpp"
#include "store/limits.hpp"
#include "store/text.hpp"
#include "store/text_file.hpp"
#include "trainer/text/stream_encoder.hpp"

namespace waypost::trainer {
namespace {

using store::concat;
using store::Json;
using store::Path;

constexpr std::size_t alphabet_size_max = 65'536;
constexpr std::size_t line_bytes_max = 64 * store::mebibyte;

/// Returns the text's hash.
std::string read_blocks(const Path& file, const KeepGoing& keep_going,
                        const std::function<void(std::string_view)>& on_block) {
  const std::string ending = store::lower_case(file.extension().native());
  if (ending == ".gz" || ending == ".zst" || ending == ".xz" || ending == ".bz2" ||
      ending == ".zip")
    throw Error(ErrorKind::invalid, concat(file, " is compressed; unpack it first"));
  store::Hasher hasher;
  store::for_each_text_block(file, [&](std::string_view block) {
    keep_going();
    hasher.add(block);
    on_block(block);
  });
  return hasher.digest().hash;
}

bool is_json_lines(const Path& file, std::string_view start, const std::string& format) {
  if (format != "auto") return format == "jsonl";
  const std::string ending = store::lower_case(file.extension().native());
  if (ending == ".jsonl" || ending == ".ndjson" || ending == ".json") return true;
  if (ending == ".csv" || ending == ".tsv") {
    throw Error(ErrorKind::invalid,
                concat(file, " is a table; save its prompts and completions as JSON Lines, or ",
                       "set data.format=text to train on it as it is"));
  }
  start = store::trim(start);
  const std::string_view line = start.substr(0, start.find('\n'));
  return line.starts_with("{\"") || (line.starts_with('{') && Json::accept(line));
}

class RecordReader {
 public:
  RecordReader(const Path& file, const Tokenizer& tokenizer, const Tokenizing& how,
               TokenWriter& writer)
      : file_(&file), tokenizer_(&tokenizer), how_(&how), writer_(&writer) {}

  void add(std::string_view text) {
    for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos; ++number_) {
      line_ += text.substr(0, end);
      text.remove_prefix(end + 1);
      read_line();
      line_.clear();
    }
    line_ += text;
    if (line_.size() > line_bytes_max)
      refuse(concat("the line is longer than the limit of ", store::format_bytes(line_bytes_max)));
  }

  Json finish() {
    read_line();
    return {{"has_records", true}, {"cut", cut_}, {"left_out", left_out_}};
  }

 private:
  [[noreturn]] void refuse(const std::string& fault) const {
    throw Error(ErrorKind::invalid, concat(*file_, ":", number_, ": ", fault));
  }

  [[nodiscard]] std::string field(const Json& record, const std::string& name,
                                  const char* setting) const {
    if (name.empty()) return {};
    const auto found = record.find(name);
    if (found != record.end() && found->is_string()) return *found;
    if (record.contains("messages") || (found != record.end() && found->is_array()))
      refuse(
          "chat messages are not read; write each as a prompt and a completion, with the model's "
          "own markers");
    if (found != record.end())
      refuse(concat(store::in_quotes(name), " is not text; put it in quotes"));
    if (record.contains("text") && name != "text" && !record.contains(how_->completion_field))
      refuse("for lines that have only a text, set data.prompt_field= data.completion_field=text");
    std::string names;
    for (const auto& one : record.items())
      names += concat(names.empty() ? ", only " : ", ", store::in_quotes(one.key()));
    refuse(concat("there is no ", store::in_quotes(name), names.substr(0, 300), "; ", setting,
                  "=NAME names the field"));
  }

  void read_line() {
    std::string_view line = store::trim(line_);
    // Files that were joined with `cat` keep their byte-order marks.
    if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
    if (line.empty()) return;
    const std::string form = concat(R"(each line needs one object, as in {")", how_->prompt_field,
                                    R"(": "...", ")", how_->completion_field, R"(": "..."})");
    if (line.starts_with('['))
      refuse(concat("this is a list, but ", form, "; `jq -c '.[]'` does that"));
    Json record;
    try {
      record = store::parse_json(line);
    } catch (const Error& error) {
      refuse(concat(error.what(), "; ", form));
    }
    if (!record.is_object()) refuse(form);
    Tokens given = tokenizer_->opening();
    std::ranges::copy(tokenizer_->encode(field(record, how_->prompt_field, "data.prompt_field")),
                      std::back_inserter(given));
    write(given,
          tokenizer_->encode(field(record, how_->completion_field, "data.completion_field")));
  }

  void write(const Tokens& given, Tokens learned) {
    if (how_->end_token && (learned.empty() || learned.back() != how_->end_token))
      learned.push_back(*how_->end_token);
    const std::int64_t room = std::max<std::int64_t>(how_->context - std::ssize(given), 0);
    const bool is_too_long = std::ssize(learned) > room;
    if (is_too_long) learned.resize(static_cast<std::size_t>(room));
    // The first token of all has nothing to be predicted from.
    if (learned.empty() || given.size() + learned.size() < 2) {
      ++left_out_;
      return;
    }
    cut_ += is_too_long ? 1 : 0;
    writer_->add_record(given, learned);
  }

  const Path* file_;
  const Tokenizer* tokenizer_;
  const Tokenizing* how_;
  TokenWriter* writer_;
  std::string line_;
  std::size_t number_ = 1;
  std::size_t cut_ = 0;
  std::size_t left_out_ = 0;
};

}  // namespace

void write_characters(const Path& file, const Path& folder, const KeepGoing& keep_going) {
  TokenWriter writer(folder, alphabet_size_max);
  std::unordered_map<std::string, Token> numbers;
  std::string alphabet;
  const std::string hash = read_blocks(file, keep_going, [&](std::string_view block) {
    Tokens tokens;
    for_each_character(block, [&](std::string_view character) {
      const auto [entry, is_new] =
          numbers.try_emplace(std::string(character), static_cast<Token>(numbers.size()));
      if (is_new) alphabet += character;
      tokens.push_back(entry->second);
    });
    if (numbers.size() > alphabet_size_max)
      throw Error(ErrorKind::invalid, concat(file, " has more than 65,536 different characters"));
    writer.add(tokens);
  });
  writer.finish({{"hash", hash}, {"alphabet", alphabet}});
}

void write_tokens(const Path& file, const Path& folder, const Tokenizer& tokenizer,
                  const Tokenizing& how, const KeepGoing& keep_going) {
  TokenWriter writer(folder, tokenizer.size());
  RecordReader records(file, tokenizer, how, writer);
  StreamEncoder text(tokenizer);
  std::optional<bool> has_records;
  const std::string hash = read_blocks(file, keep_going, [&](std::string_view block) {
    if (!has_records) {
      has_records = is_json_lines(file, block, how.format);
      if (!*has_records) writer.add(tokenizer.opening());
    }
    *has_records ? records.add(block) : writer.add(text.add(block));
  });
  Json notes = *has_records ? records.finish() : Json{{"has_records", false}};
  if (!*has_records) {
    writer.add(text.finish());
    writer.add(tokenizer.closing());
  }
  notes["hash"] = hash;
  writer.finish(notes);
}

}  // namespace waypost::trainer
