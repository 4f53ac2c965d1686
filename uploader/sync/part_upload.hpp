// Sends one large file in parts to addresses that a server has signed, as S3 takes it, and
// remembers each part that has arrived. After a broken connection or a kill, the next upload
// carries on from there. A destination asks its server for the addresses, and tells it when all
// parts are in.
//
// Whoever has the addresses can replace the parts, so the progress is kept in the user's private
// state folder, and not in the ledger. It is only a cache: if it cannot be written or is lost, the
// file starts again.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "uploader/destination/destination.hpp"

namespace waypost::uploader {

class PartUpload {
 public:
  /// Reads the progress of an earlier upload of the file. `place` names the server and the run. The
  /// file must have `content`, and must outlive this object.
  PartUpload(const std::string& place, const OutgoingFile& file);

  [[nodiscard]] std::size_t part_count() const { return etags_.size(); }
  [[nodiscard]] bool has_begun() const { return !parts_.empty(); }
  /// Starts anew, with the server's id for the upload and one request for each part. Only their
  /// addresses and headers count.
  void begin(Json id, std::vector<HttpRequest> parts);
  [[nodiscard]] const Json& id() const { return id_; }

  /// Sends the parts that have not arrived, and returns the result of one that failed, if any did.
  /// An abort of `storage` is such a failure, and is not thrown.
  Task<std::optional<RequestResult>> send(Client& storage, const FileObserver& observer);
  /// A part that has not arrived has an empty one.
  [[nodiscard]] const std::vector<std::string>& etags() const { return etags_; }
  [[nodiscard]] std::size_t parts_sent() const;

  /// Call this before asking the server to complete the upload.
  void note_completing() { append({{"completing", true}}); }
  /// Whether an earlier process had come that far, so that the server may be at work on it.
  [[nodiscard]] bool was_completing() const { return was_completing_; }
  /// Call this when the server has the file, or the upload is given up.
  void forget();

 private:
  void apply(const Json& line);
  void append(const Json& line);

  const store::FileExtents* content_;
  std::uint64_t part_bytes_;
  /// A file of JSON lines: the id and the addresses, and then a line for each part.
  std::string journal_name_;
  Json id_;
  std::vector<HttpRequest> parts_;
  std::vector<std::string> etags_;
  bool was_completing_ = false;
};

}  // namespace waypost::uploader
