// The seam between delivery and a tracking server. The code in plan/ and sync/ owns the ledger,
// batching, order and reconciliation, and reaches a server only through this interface. A
// destination owns names, encodings and requests, and never touches the ledger.
//
// To add a server, make a folder beside comet/ that implements `TrackingServer` and `Destination`,
// and choose it in servers/. tests/uploader/destination_test.cpp has a complete small example.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "store/config/settings.hpp"
#include "uploader/destination/artifact_registry.hpp"
#include "uploader/destination/outgoing_file.hpp"
#include "uploader/destination/remote_series.hpp"
#include "uploader/destination/server_traits.hpp"
#include "uploader/net/client.hpp"
#include "uploader/net/transport_options.hpp"

namespace waypost::uploader {

/// What a server says about an experiment's key.
struct RunLookup {
  /// It is accepted if the server has the run, and `says_absent` if it has none.
  RequestResult result;
  /// Where the server has the run, if it says.
  std::optional<Placement> placement{};
  /// The server's warning, if it has marked the run as throttled. It is fit for a message.
  std::optional<std::string> throttle_message{};
};

struct NewRun {
  Placement placement;
  bool is_offline = false;
  /// When the experiment was created.
  std::int64_t start_ms = 0;
};

struct RunCreation {
  /// It has `already_exists` if the key is taken. The caller aborts on its `abort_reason`.
  RequestResult result;
  /// The reply to an earlier try was lost, so a key that is taken may have been taken by that try.
  bool has_lost_reply = false;
};

/// What the server said of the run when it was created or joined.
struct RemoteRunInfo {
  std::string web_address{};
  std::uint64_t image_bytes_max = 0;
  std::uint64_t file_bytes_max = 0;
  /// The highest `OutputLine::offset` that the server has, from whichever sender.
  std::int64_t last_output_offset = 0;
  /// The run's id, if the server chooses one. A run with another id is another run, even if it has
  /// the same key.
  std::string id{};
  /// The server stores a point once however often it is sent, so a repeat does no harm.
  bool merges_repeats = false;
  /// If this is empty, a video may be as large as any file.
  std::optional<std::uint64_t> video_bytes_max{};
  /// The most characters in the name of an image, and of any other file.
  std::optional<std::size_t> image_name_max{};
  std::optional<std::size_t> file_name_max{};
  /// How often the server wants a heartbeat. The reply to one may change it.
  Duration heartbeat_interval = std::chrono::seconds(10);
  /// What the server asks to be shown to the user. It is fit for a message.
  std::string notice{};
};

/// Points by series, each series in the order in which it was logged. Names are already redacted.
using PointBatch = std::vector<std::pair<store::SeriesKey, std::vector<store::Point>>>;

struct OutputLine {
  std::string text;
  bool is_stderr = false;
  std::int64_t time_ms = 0;
  /// Rises with every line that is sent for the run, so that the server can order them.
  std::int64_t offset = 0;
};

struct RunEnd {
  State state = State::finished;
  /// The error to show. An empty string clears an earlier one, and no value leaves it alone.
  std::optional<std::string> error{};
  /// Empty if somebody else created the run, whose start must then stay.
  std::optional<std::int64_t> start_ms{};
  std::int64_t end_ms = 0;
};

/// Lets the caller follow a file that is sent in several requests.
struct FileObserver {
  /// Is called with the size of each part that was sent. It may throw to stop the transfer.
  std::function<void(std::uint64_t)> on_part;
  /// Is called with something that the user should know at once.
  std::function<void(const std::string&)> on_notice;
};

/// One experiment on one tracking server.
///
/// All calls come from the uploader's one thread, and several may be in flight. Nothing is sent
/// before `create` or `join` has been accepted. An argument that is passed by reference outlives
/// the task. Tasks throw `UploadAborted`, except where a comment says that they never throw.
///
/// `is_offline` says that the data was recorded earlier, which exempts it from the rate for live
/// runs.
class Destination {
 public:
  virtual ~Destination() = default;

  /// Finds the run by the experiment's key. A server that assigns its own ids finds it by a tag.
  virtual Task<RunLookup> look_up() = 0;
  /// Creates the run. It must never make two runs of one key, even if a reply is lost.
  virtual Task<RunCreation> create(NewRun run) = 0;
  /// Opens the existing run for writing.
  virtual Task<RequestResult> join() = 0;
  [[nodiscard]] virtual const RemoteRunInfo& info() const = 0;
  /// Returns a sentence for each thing that was sent in another form than it was logged in, such as
  /// under a new name. Each sentence is returned once.
  virtual std::vector<std::string> take_notes() { return {}; }

  // Points, output, metadata and files may come back as `is_deferred`, and are then sent later.
  //
  // Points and output are not safe to repeat. The caller has the batch as in doubt on disk before
  // it starts the task, which never throws. If the server may have stored a part of a batch, the
  // outcome must be `unknown`, and not `refused`.
  /// `experiment` has the values of points that are text. Nothing may be sent until the task is
  /// started.
  virtual Task<RequestResult> send_points(PointBatch batch,
                                          const store::Experiment& experiment) = 0;
  virtual Task<RequestResult> send_output(const std::vector<OutputLine>& lines,
                                          std::string context) = 0;

  // The remaining sends are safe to repeat.
  /// Takes one item of any kind, or up to `ServerLimits::batch_parameters` parameters.
  virtual Task<RequestResult> send_metadata(std::span<const MetadataItem> items) = 0;
  /// The result has `already_exists` if the server will not replace a file of that id or name.
  virtual Task<RequestResult> send_file(const OutgoingFile& file, const FileObserver& observer) = 0;
  /// Makes the server show the run as running.
  virtual Task<RequestResult> send_heartbeat(bool is_offline) = 0;
  virtual Task<RequestResult> send_end(const RunEnd& end, bool is_offline) = 0;

  // Reads may lag behind writes. An empty optional means that the server would not say, which is
  // different from the server having none.
  virtual Task<RemoteSeries> read_series(store::SeriesKey series) = 0;
  /// Returns all console output as one text.
  virtual Task<std::optional<std::string>> read_output() = 0;
  virtual Task<std::optional<RemoteFiles>> read_files() = 0;
  /// Returns the text of the "other" with this name, or an empty string if none is shown.
  virtual Task<std::string> read_other(std::string name) = 0;
  /// Returns, for each item, whether the server has a value under its name.
  virtual Task<std::vector<std::optional<bool>>> find_metadata(
      std::span<const MetadataItem> items) = 0;

  // Only some servers have a use for the remaining calls.
  /// Reads several series with one request, and returns them in that order. Returns none if the
  /// server cannot.
  virtual Task<std::vector<RemoteSeries>> read_many_series(
      std::vector<store::SeriesKey> /*series*/) {
    co_return std::vector<RemoteSeries>();
  }
  /// Adds to `listed` those of `files` that the server holds inside a joined file.
  virtual Task<> find_joined(std::span<const OutgoingFile> /*files*/, RemoteFiles& /*listed*/) {
    co_return;
  }
  /// Returns null for a server that takes no artifacts. It lasts until the run is looked up again.
  virtual ArtifactRegistry* registry() { return nullptr; }
  /// Takes away the mark of `RunLookup::throttle_message`. Returns whether the server did.
  virtual Task<bool> clear_throttle() { co_return false; }
};

/// A server that is configured and can be talked to.
struct TrackingServer : ServerTraits {
  explicit TrackingServer(ServerTraits traits = {}) : ServerTraits(std::move(traits)) {}
  virtual ~TrackingServer() = default;
  /// Makes no request. The server and the client must outlive the result.
  [[nodiscard]] virtual std::unique_ptr<Destination> destination(Client& client,
                                                                 std::string key) const = 0;
  /// What a `Client` needs to talk to this server, which must outlive the client.
  [[nodiscard]] virtual Host host() const = 0;
  /// Returns how requests reach this server. Throws `invalid` for a malformed setting.
  virtual TransportOptions configure_transport(const store::Settings& /*settings*/) {
    return TransportOptions(origin);
  }
};

}  // namespace waypost::uploader
