#include "trainer/text/data_files.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "store/base/text.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/text/records.hpp"
#include "trainer/text/stream_encoder.hpp"
#include "trainer/text/token_fields.hpp"

namespace waypost::trainer {
namespace {

constexpr std::size_t alphabet_size_max = 65'536;
/// How much of a text's end is kept, to see whether it has the closing token. No token is longer.
constexpr std::size_t tail_bytes = 1024;
constexpr std::size_t unused_fields_named_max = 20;

/// Refuses the tables that only `waypost prepare` reads.
void require_no_table(const DataSource& data, const Tokenizing& how) {
  for (const Path& file : data.files) {
    const std::string extension = data_extension(file);
    const bool is_csv = (extension == ".csv" || extension == ".tsv") && how.format == "auto";
    require(!is_csv && extension != ".parquet" && extension != ".arrow", file,
            " is a table; make JSON Lines of it with `waypost prepare` or with Dataset.to_json",
            is_csv ? ", or set data.format=text to train on it as it is" : "");
  }
}

/// Whether the file, whose text begins with `start`, is JSON records and not plain text.
bool holds_records(const Path& file, std::string_view start, const Tokenizing& how) {
  if (how.format != "auto") return how.format == "jsonl";
  const std::string extension = data_extension(file);
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return true;
  start = store::trim(start);
  if (how.version > 1 && start.starts_with('[')) {
    const std::string_view first = store::trim(start.substr(1));
    return first.starts_with('{') && store::trim(first.substr(1)).starts_with('"');
  }
  const std::string_view line = start.substr(0, start.find('\n'));
  return line.starts_with("{\"") || (line.starts_with('{') && Json::accept(line));
}

/// Encodes and writes one example after another, and counts those that did not fit.
class RecordEncoder {
 public:
  RecordEncoder(const Tokenizer& tokenizer, const Tokenizing& how, TokenWriter& writer)
      : tokenizer_(&tokenizer), how_(&how), writer_(&writer) {}

  /// Throws `invalid` for a record that cannot be used.
  void add(std::string_view json) {
    Json record = parse_record(json, how_->fields);
    if (how_->version > 1) clear_missing_values(record, json);
    for (const std::string& name : how_->fields.ignored) {
      if (!is_named(name)) record.erase(name);
    }
    const auto ids = record.find("input_ids");
    if (how_->version > 1 && ids != record.end() && !ids->is_null()) {
      conversation_ = std::move(record["conversation_id"]);
      record.erase("conversation_id");
      add_tokens(take_token_fields(record, how_->vocabulary_size));
    } else {
      conversation_ = nullptr;
      add_text(record);
    }
    for (const auto& [name, value] : record.items()) {
      const bool is_empty = value.empty() || value == Json("");
      if (!is_empty && unused_fields_.size() < unused_fields_named_max) unused_fields_.insert(name);
    }
  }

  [[nodiscard]] Json notes() const {
    return {{"has_records", true},
            {"longest", longest_},
            {"cut", cut_},
            {"left_out", left_out_},
            {"empty", empty_},
            {"unlabelled", unlabelled_},
            {"unused_fields", unused_fields_}};
  }

 private:
  [[nodiscard]] bool is_named(const std::string& field) const {
    const FieldNames& names = how_->fields;
    return field == names.prompt || field == names.completion ||
           std::ranges::count(names.inputs, field) > 0;
  }

  void add_tokens(TokenExample example) {
    // No prediction depends on the tokens after the last learned one, which are often padding.
    std::size_t length = example.tokens.size();
    while (length > 0 && example.is_learned[length - 1] == 0) --length;
    example.cut_to(length);
    if (example.tokens.empty()) {
      ++unlabelled_;
    } else {
      write(std::move(example));
    }
  }

  void add_text(Json& record) {
    const bool is_version_1 = how_->version == 1;
    const Tokens& opening = tokenizer_->opening();
    const auto [prompt, completion] = take_text_fields(
        record, how_->fields, is_version_1 ? OtherFields::ignored : OtherFields::used_or_refused,
        opening.empty() ? "" : tokenizer_->token_bytes(opening.front()));
    TokenExample example;
    example.append(is_version_1 ? opening : tokenizer_->opening_for(prompt + completion), false);
    example.append(tokenizer_->encode(prompt), /*are_learned=*/false);
    Tokens learned =
        tokenizer_->encode(completion, prompt.empty() ? PiecePlace::first : PiecePlace::continued);
    if (needs_end_token(completion, learned)) learned.push_back(how_->end_tokens.front());
    example.append(learned, /*are_learned=*/true);
    empty_ += completion.empty() ? 1 : 0;
    if (example.learned_count() > 0) {
      write(std::move(example));
    } else if (!is_version_1 && !(prompt.empty() && completion.empty())) {
      throw Error(ErrorKind::invalid, "the example has no token to predict; remove it");
    }
  }

  [[nodiscard]] bool needs_end_token(const std::string& completion, const Tokens& tokens) const {
    const Tokens& ends = how_->end_tokens;
    if (ends.empty() || (!tokens.empty() && tokens.back() == ends.front())) return false;
    return how_->version == 1 || std::ranges::none_of(ends, [&](Token end) {
             return tokenizer_->ends_in(completion, end);
           });
  }

  void write(TokenExample example) {
    const std::int64_t length = std::ssize(example.tokens);
    if (length > how_->context && !how_->cuts) {
      throw Error(ErrorKind::invalid,
                  concat("the example has ", length, " tokens, and the model takes ", how_->context,
                         " at most; shorten it, or set model.context=", how_->context,
                         " to cut what is too long"));
    }
    example.cut_to(static_cast<std::size_t>(how_->context));
    if (example.learned_count() == 0) {
      ++left_out_;
      return;
    }
    cut_ += length > how_->context ? 1 : 0;
    longest_ = std::max(longest_, example.tokens.size());
    writer_->add_record(example, !conversation_.is_null() && conversation_ == last_conversation_);
    last_conversation_ = conversation_;
  }

  const Tokenizer* tokenizer_;
  const Tokenizing* how_;
  TokenWriter* writer_;
  /// The `conversation_id` of the current record, and of the last that was written.
  Json conversation_;
  Json last_conversation_;
  std::size_t longest_ = 0;
  std::size_t cut_ = 0;
  std::size_t left_out_ = 0;
  std::size_t empty_ = 0;
  std::size_t unlabelled_ = 0;
  std::set<std::string> unused_fields_;
};

/// Encodes and writes one file's plain text, between the tokens that the tokenizer puts around a
/// text.
class TextEncoder {
 public:
  TextEncoder(const Tokenizer& tokenizer, const Tokenizing& how, TokenWriter& writer)
      : tokenizer_(&tokenizer), how_(&how), writer_(&writer), stream_(tokenizer) {}

  void add(std::string_view block) {
    if (!std::exchange(has_begun_, true))
      writer_->add(how_->version == 1 ? tokenizer_->opening() : tokenizer_->opening_for(block));
    writer_->add(stream_.add(block));
    tail_ = std::string(store::trim(concat(tail_, block)));
    tail_.erase(0, tail_.size() - std::min(tail_.size(), tail_bytes));
  }

  /// If another file follows, an end token keeps the model from taking the two for one text.
  void finish(bool is_followed) {
    writer_->add(stream_.finish());
    Tokens closing = how_->version == 1 ? tokenizer_->closing() : tokenizer_->closing_for(tail_);
    const Tokens& ends = how_->end_tokens;
    const auto is_written = [this](Token end) { return tokenizer_->ends_in(tail_, end); };
    if (is_followed && closing.empty() && !ends.empty() && std::ranges::none_of(ends, is_written))
      closing = {ends.front()};
    writer_->add(closing);
  }

 private:
  const Tokenizer* tokenizer_;
  const Tokenizing* how_;
  TokenWriter* writer_;
  StreamEncoder stream_;
  bool has_begun_ = false;
  std::string tail_;
};

/// Hands each file to the encoder of its kind, which must be the same for all.
class DataEncoder {
 public:
  DataEncoder(const Tokenizer& tokenizer, const Tokenizing& how, TokenWriter& writer)
      : tokenizer_(&tokenizer), how_(&how), writer_(&writer), records_(tokenizer, how, writer) {}

  void add(const Path& file, std::string_view block, bool is_last) {
    if (!std::exchange(is_in_file_, !is_last)) {
      if (has_records_ && block.empty()) return;
      begin(file, block);
    }
    if (text_) text_->add(block);
    if (splitter_) splitter_->add(block);
    if (splitter_ && is_last) splitter_->finish();
  }

  /// Returns the metadata.
  Json finish() {
    if (!text_) return records_.notes();
    text_->finish(/*is_followed=*/false);
    return {{"has_records", false}};
  }

 private:
  void begin(const Path& file, std::string_view start) {
    const bool has_records = holds_records(file, start, *how_);
    require(has_records_.value_or(has_records) == has_records, file, " is ",
            has_records ? "JSON" : "plain text",
            ", and the files before it are not; name files of one kind with a pattern");
    has_records_ = has_records;
    if (text_) text_->finish(/*is_followed=*/true);
    if (!has_records) {
      text_.emplace(*tokenizer_, *how_, *writer_);
      return;
    }
    splitter_.emplace(file, [this, file](std::string_view record, std::size_t line) {
      try {
        records_.add(record);
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::invalid) throw;
        refuse_line(file, line, error.what());
      }
    });
  }

  const Tokenizer* tokenizer_;
  const Tokenizing* how_;
  TokenWriter* writer_;
  RecordEncoder records_;
  std::optional<bool> has_records_;
  bool is_in_file_ = false;
  /// One of these two reads the current file.
  std::optional<RecordSplitter> splitter_;
  std::optional<TextEncoder> text_;
};

}  // namespace

void write_characters(const DataSource& data, const Path& folder,
                      const CancelCheck& check_cancelled) {
  TokenWriter writer(folder, alphabet_size_max);
  std::unordered_map<std::string, Token> numbers;
  std::string alphabet;
  const auto add = [&](const Path& file, std::string_view block, bool /*is_last*/) {
    check_cancelled();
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
  };
  const std::string hash = read_data(data, add);
  writer.finish({{"hash", hash}, {"alphabet", alphabet}});
}

void write_tokens(const DataSource& data, const Path& folder, const Tokenizer& tokenizer,
                  const Tokenizing& how, const CancelCheck& check_cancelled) {
  require_no_table(data, how);
  TokenWriter writer(folder, std::max(tokenizer.size(), how.vocabulary_size));
  DataEncoder encoder(tokenizer, how, writer);
  const std::string hash =
      read_data(data, [&](const Path& file, std::string_view block, bool is_last) {
        check_cancelled();
        encoder.add(file, block, is_last);
      });
  Json notes = encoder.finish();
  notes["hash"] = hash;
  writer.finish(notes);
}

}  // namespace waypost::trainer
