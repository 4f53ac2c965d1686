// Turns the messages of one of Comet's offline archives into the records of an attempt. To take
// another type of message, add a branch to `add_payload`.
//
// A ledger knows records by number, so the same archive must give the same records in every
// release. Otherwise a second upload of it would repeat or skip points.
#pragma once

#include <map>
#include <string>

#include "store/bundle/experiment_package.hpp"
#include "store/write/bulk_writer.hpp"
#include "uploader/comet/zip.hpp"

namespace waypost::uploader {

class MessageReader {
 public:
  MessageReader(ZipReader& zip, store::BulkWriter& writer, std::int64_t start_ms);

  /// Throws `invalid` for a message that cannot be kept, and has then recorded nothing of it.
  void add(const Json& message);
  /// Records the parameters and the output that are still buffered. Call it once, at the end.
  void finish();

  /// Returns the time of the last message that had one.
  [[nodiscard]] std::int64_t time_ms() const { return time_ms_; }
  /// How many points had a step that is no whole number.
  [[nodiscard]] std::uint64_t cut_steps() const { return cut_steps_; }
  /// The large files that are not compressed. They are not copied into the experiment's folder.
  [[nodiscard]] const std::vector<store::PackageEntry>& files_in_place() const {
    return files_in_place_;
  }

 private:
  void add_payload(const std::string& type, const Json& payload);
  void add_old_form(const Json& payload);
  void add_metric(const Json& payload);
  void add_parameter(const Json& payload);
  void add_other(const Json& name, const Json& value);
  void add_output(const Json& payload, const Json& text);
  void add_file(const Json& payload);
  void add_remote_model(const Json& payload);
  void add_event(store::EventKind kind, const Json& body, std::string_view data = {});
  void flush_output();

  ZipReader* zip_;
  store::BulkWriter* writer_;
  std::int64_t time_ms_;
  std::uint64_t cut_steps_ = 0;
  std::vector<store::PackageEntry> files_in_place_;
  /// The SDK logs `curr_step` at every step, and Comet keeps only the last value of a parameter.
  std::map<std::string, std::pair<std::int64_t, Json>> parameters_;
  /// Writes that follow each other within a second share a record.
  struct {
    store::OutputEvent body;
    std::string text;
    std::int64_t time_ms = 0;
  } output_;
};

}  // namespace waypost::uploader
