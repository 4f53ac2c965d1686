#include "uploader/archive/archive_reader.hpp"

#include <set>

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "uploader/archive/archive_messages.hpp"
#include "uploader/comet/encoding.hpp"

namespace waypost::uploader {
namespace {

constexpr std::size_t line_bytes_max = 16 * store::mebibyte;
constexpr std::size_t problems_named_max = 10;

/// Gives each line of `messages.json` to a `MessageReader`. A bad line costs no other.
class Lines {
 public:
  Lines(MessageReader& reader, ConvertedArchive& result, Path file)
      : reader_(&reader), result_(&result), file_(std::move(file)) {}

  void feed(std::string_view bytes) {
    for (std::size_t end = 0; end != std::string_view::npos; bytes.remove_prefix(end + 1)) {
      end = bytes.find('\n');
      if (line_.size() <= line_bytes_max) line_ += bytes.substr(0, end);
      if (end != std::string_view::npos) take_line();
    }
  }

  void finish() {
    take_line();
    if (unreadable_) {
      result_->warnings.push_back(
          concat(file_, ": its last line is incomplete, as when a run is killed, and is left out"));
    }
    if (problems_ > problems_named_max) {
      result_->problems.push_back(
          concat(file_, ": ", problems_ - problems_named_max, " more lines are left out"));
    }
  }

 private:
  void take_line() {
    ++number_;
    if (!store::trim(line_).empty()) read_message(line_);
    line_.clear();
  }

  void read_message(std::string_view line) {
    if (unreadable_) note_problem(*std::exchange(unreadable_, std::nullopt));
    bool is_json = false;
    try {
      if (line.size() > line_bytes_max)
        throw Error(ErrorKind::invalid, "longer than the limit of 16 MiB");
      const Json message = store::parse_json(line, 3);
      is_json = true;
      reader_->add(message);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::invalid) throw;
      const std::string problem =
          concat(file_, ": line ", number_, " of its messages is left out: ", error.what());
      if (is_json || !std::string_view(error.what()).starts_with("not JSON")) {
        note_problem(problem);
      } else {
        unreadable_ = problem;
      }
    }
  }

  void note_problem(const std::string& problem) {
    if (++problems_ <= problems_named_max) result_->problems.push_back(problem);
  }

  MessageReader* reader_;
  ConvertedArchive* result_;
  Path file_;
  std::string line_;
  std::uint64_t number_ = 0;
  std::uint64_t problems_ = 0;
  /// A line that is not JSON is a problem only if another follows.
  std::optional<std::string> unreadable_;
};

Mode mode_of(const Json& about) {
  const std::string strategy = text_field(about, "resume_strategy");
  const bool has_own_key = field_of(about, "user_provided_experiment_key") == true;
  // The SDK ignores the strategy of a run that it gave a random key.
  if (field_of(about, "comet_start_sourced") == true && !has_own_key) return Mode::get_or_create;
  if (strategy == "get" || (strategy.empty() && text_field(about, "mode") == "append"))
    return Mode::get;
  // If Comet has a random key, it is from an earlier upload of this archive that broke off.
  return strategy == "create" && has_own_key ? Mode::create : Mode::get_or_create;
}

std::string read_about(ZipReader& zip, const Path& file) {
  if (zip.is_empty()) {
    throw Error(ErrorKind::invalid,
                concat(file,
                       " is empty: its run is still going, or was killed before Comet's SDK wrote "
                       "anything to it"));
  }
  const std::optional<ZipReader::Entry> entry = zip.find("experiment.json");
  if (!entry || !zip.find("messages.json") || entry->bytes > store::mebibyte) {
    throw Error(
        ErrorKind::invalid,
        concat(file,
               " is a zip file, but not one of Comet's archives: it needs messages.json, and an "
               "experiment.json of 1 MiB at most"));
  }
  std::string text;
  zip.read(*entry, [&](std::string_view block) { text += block; });
  return store::decode_text_file(std::move(text));
}

Json parse_about(const std::string& text, const Path& file) {
  try {
    Json about = store::parse_json(text);
    if (!about.is_object()) throw Error(ErrorKind::invalid, "not a JSON object");
    return about;
  } catch (const Error& error) {
    throw Error(ErrorKind::invalid, concat(file, " has an experiment.json that is ", error.what()));
  }
}

void record_tags(const Json& about, store::BulkWriter& writer, std::int64_t time_ms) {
  Json tags = Json::array();
  for (const Json& tag : field_of(about, "tags"))
    tags.push_back(tag.is_string() ? tag : Json(store::dump(tag)));
  if (!tags.empty()) writer.add_event(time_ms, store::EventKind::tags, {{"tags", tags}});
}

}  // namespace

ConvertedArchive convert_archive(const Path& file, const store::TempFolder& scratch) {
  ZipReader zip(file);
  const std::string about_text = read_about(zip, file);
  const Json about = parse_about(about_text, file);
  const ZipReader::Entry messages = zip.find("messages.json").value();
  const std::string identity =
      store::content_hash(concat(store::dump(about), messages.bytes, " ", messages.crc));
  std::string key = text_field(about, "offline_id");
  if (key.empty()) key = identity;
  if (!store::is_key(key)) {
    throw Error(ErrorKind::invalid, concat(file, " has the key ", store::in_quotes(key),
                                           ", and a key is 32 to 50 letters and digits"));
  }

  const Path folder = scratch.make(key);
  ConvertedArchive result;
  const Mode mode = mode_of(about);
  const std::string attempt =
      concat(mode == Mode::get ? "000002" : "000001", "-t0-", identity.substr(0, 12));
  const store::AttemptStart start{.launch = attempt,
                                  .project = text_field(about, "project_name"),
                                  .workspace = text_field(about, "workspace"),
                                  .source = store::archive_source};
  const std::int64_t start_ms = time_field(about, "start_time", 0);
  // Every archive of one key has the same token, so their uploads recognize each other's stamps.
  store::write_creation_record(folder, {.token = store::content_hash("archive " + key),
                                        .created_ms = start_ms,
                                        .mode = mode,
                                        .creator = start});
  store::BulkWriter writer(folder, attempt, start, start_ms);
  record_tags(about, writer, start_ms);

  MessageReader reader(zip, writer, start_ms);
  Lines lines(reader, result, file);
  zip.read(messages, [&](std::string_view block) { lines.feed(block); });
  lines.finish();
  reader.finish();
  if (reader.cut_steps() > 0) {
    result.warnings.push_back(concat(file, ": the step of ",
                                     store::pluralize(reader.cut_steps(), "point"),
                                     " is not a whole number, so its fraction is cut off"));
  }
  // Only Waypost writes a message without reporting an error, and it does so for `unknown`.
  const std::string error = text_field(about, "customer_error_message");
  State state = error.empty() ? State::finished : State::unknown;
  if (field_of(about, "customer_error_reported") == true) state = State::failed;
  writer.end(time_field(about, "stop_time", reader.time_ms()), state, error);
  result.package = store::package_of(folder);
  std::set<std::string> paths;
  for (const store::PackageEntry& entry : result.package.entries) paths.insert(entry.path);
  for (const store::PackageEntry& entry : reader.files_in_place()) {
    if (paths.insert(entry.path).second) result.package.entries.push_back(entry);
  }
  return result;
}

}  // namespace waypost::uploader
