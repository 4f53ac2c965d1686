#include "trainer/text/data_files.hpp"

#include <algorithm>
#include <unordered_map>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "trainer/text/records.hpp"
#include "trainer/text/stream_encoder.hpp"

namespace waypost::trainer {
namespace {

constexpr std::size_t alphabet_size_max = 65'536;
/// How much of a text's end is kept, to see whether it has the closing token. No token is longer.
constexpr std::size_t tail_bytes = 1024;

/// Passes the file's text to `on_block`, and returns the hash of that text.
std::string read_blocks(const Path& file, const CancelCheck& check_cancelled,
                        const std::function<void(std::string_view)>& on_block) {
  const std::string extension = store::lower_case(file.extension().native());
  if (extension == ".gz" || extension == ".zst" || extension == ".xz" || extension == ".bz2" ||
      extension == ".zip")
    throw Error(ErrorKind::invalid, concat(file, " is compressed; unpack it first"));
  store::Hasher hasher;
  store::for_each_text_block(file, [&](std::string_view block) {
    check_cancelled();
    hasher.add(block);
    on_block(block);
  });
  return hasher.digest().hash;
}

/// Whether the file, whose text begins with `start`, is JSON records and not plain text.
bool holds_records(const Path& file, std::string_view start, const Tokenizing& how) {
  if (how.format != "auto") return how.format == "jsonl";
  const std::string extension = store::lower_case(file.extension().native());
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") return true;
  if (extension == ".csv" || extension == ".tsv") {
    throw Error(ErrorKind::invalid,
                concat(file, " is a table; save its prompts and completions as JSON Lines, or ",
                       "set data.format=text to train on it as it is"));
  }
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
    const bool is_version_1 = how_->version == 1;
    const auto [prompt, completion] = read_example(
        json, how_->fields, is_version_1 ? OtherFields::ignored : OtherFields::used_or_refused);
    Tokens given =
        is_version_1 ? tokenizer_->opening() : tokenizer_->opening_for(prompt + completion);
    std::ranges::copy(tokenizer_->encode(prompt), std::back_inserter(given));
    Tokens learned =
        tokenizer_->encode(completion, prompt.empty() ? PiecePlace::first : PiecePlace::continued);
    if (needs_end_token(completion, learned)) learned.push_back(how_->end_tokens.front());
    empty_ += completion.empty() ? 1 : 0;
    // The first token of all has nothing to be predicted from.
    if (!learned.empty() && given.size() + learned.size() >= 2) {
      write(given, std::move(learned));
    } else if (!is_version_1 && !(prompt.empty() && completion.empty())) {
      throw Error(ErrorKind::invalid, "the example has no token to predict; remove it");
    }
  }

  [[nodiscard]] Json notes() const {
    return {{"has_records", true},
            {"longest", longest_},
            {"cut", cut_},
            {"left_out", left_out_},
            {"empty", empty_}};
  }

 private:
  [[nodiscard]] bool needs_end_token(const std::string& completion, const Tokens& tokens) const {
    const Tokens& ends = how_->end_tokens;
    if (ends.empty() || (!tokens.empty() && tokens.back() == ends.front())) return false;
    return how_->version == 1 || std::ranges::none_of(ends, [&](Token end) {
             return tokenizer_->ends_in(completion, end);
           });
  }

  void write(const Tokens& given, Tokens learned) {
    const std::int64_t length = std::ssize(given) + std::ssize(learned);
    if (length > how_->context && !how_->cuts) {
      throw Error(ErrorKind::invalid,
                  concat("the example has ", length, " tokens, and the model takes ", how_->context,
                         " at most; shorten it, or set model.context=", how_->context,
                         " to cut what is too long"));
    }
    if (std::ssize(given) >= how_->context) {
      ++left_out_;
      return;
    }
    if (length > how_->context) {
      ++cut_;
      learned.resize(static_cast<std::size_t>(how_->context) - given.size());
    }
    longest_ = std::max(longest_, given.size() + learned.size());
    writer_->add_record(given, learned);
  }

  const Tokenizer* tokenizer_;
  const Tokenizing* how_;
  TokenWriter* writer_;
  std::size_t longest_ = 0;
  std::size_t cut_ = 0;
  std::size_t left_out_ = 0;
  std::size_t empty_ = 0;
};

/// Encodes and writes plain text, between the tokens that the tokenizer puts around a text.
class TextEncoder {
 public:
  TextEncoder(const Tokenizer& tokenizer, const Tokenizing& how, TokenWriter& writer)
      : tokenizer_(&tokenizer),
        is_version_1_(how.version == 1),
        writer_(&writer),
        stream_(tokenizer) {}

  void add(std::string_view block) {
    if (!std::exchange(has_begun_, true))
      writer_->add(is_version_1_ ? tokenizer_->opening() : tokenizer_->opening_for(block));
    writer_->add(stream_.add(block));
    tail_ = std::string(store::trim(concat(tail_, block)));
    tail_.erase(0, tail_.size() - std::min(tail_.size(), tail_bytes));
  }

  Json finish() {
    writer_->add(stream_.finish());
    writer_->add(is_version_1_ ? tokenizer_->closing() : tokenizer_->closing_for(tail_));
    return {{"has_records", false}};
  }

 private:
  const Tokenizer* tokenizer_;
  bool is_version_1_;
  TokenWriter* writer_;
  StreamEncoder stream_;
  bool has_begun_ = false;
  std::string tail_;
};

}  // namespace

void write_characters(const Path& file, const Path& folder, const CancelCheck& check_cancelled) {
  TokenWriter writer(folder, alphabet_size_max);
  std::unordered_map<std::string, Token> numbers;
  std::string alphabet;
  const std::string hash = read_blocks(file, check_cancelled, [&](std::string_view block) {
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
                  const Tokenizing& how, const CancelCheck& check_cancelled) {
  TokenWriter writer(folder, tokenizer.size());
  RecordEncoder records(tokenizer, how, writer);
  RecordSplitter splitter(file, [&](std::string_view record, std::size_t line) {
    try {
      records.add(record);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::invalid) throw;
      refuse_line(file, line, error.what());
    }
  });
  TextEncoder text(tokenizer, how, writer);
  std::optional<bool> has_records;
  const std::string hash = read_blocks(file, check_cancelled, [&](std::string_view block) {
    if (!has_records) has_records = holds_records(file, block, how);
    *has_records ? splitter.add(block) : text.add(block);
  });
  splitter.finish();
  Json notes = *has_records ? records.notes() : text.finish();
  notes["hash"] = hash;
  writer.finish(notes);
}

}  // namespace waypost::trainer
