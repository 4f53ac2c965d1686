// What planning must know of a server without asking it: its id, its limits, and the form that it
// gives to metadata. Commands that never connect, such as `ls` and `bundle --unsent`, plan with
// these too. If servers differ in a way that plan/ or sync/ must know, add a field here.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"
#include "uploader/destination/metadata_item.hpp"
#include "uploader/destination/placement.hpp"

namespace waypost::uploader {

struct ServerLimits {
  /// The most points, and the most parameters, that one request may hold.
  std::size_t batch_points = 1000;
  std::size_t batch_parameters = 1000;
  /// The server thins a longer series, so reading one back proves nothing about what is absent.
  std::size_t points_kept = 15'000;
  /// The rate for a run that is still going, for points and for chunks of output each. 0 means no
  /// limit.
  std::uint64_t live_items_a_minute = 12'000;
};

struct ServerTraits {
  /// The kind of server, for messages, such as "Comet".
  std::string name{};
  /// Scheme, host and port, for messages. It holds no password.
  std::string origin{};
  /// Twelve hex digits that name this server's ledger. The id is stored, so the way in which it is
  /// derived must never change.
  std::string id{};
  /// Where an experiment is created if neither it nor the user names a place.
  Placement default_placement{};
  ServerLimits limits{};
  /// The server keeps the git patch in a place of its own, without a name or an id, and does not
  /// list it among the files.
  bool keeps_patch_apart = false;
  /// The server joins the files of this type by name, and does not list their ids. Empty if it
  /// joins none.
  std::string joined_type{};
  /// How many files of a type one run may have, as far as that is documented. A dry run warns of
  /// it.
  std::map<std::string, std::size_t> files_max{};
  /// The server marks a run that went over its rates, and may have dropped some of its data.
  bool marks_throttled = false;
  /// The "other" that is set to true on a run that is created offline. Empty if there is none.
  std::string offline_flag{};
  /// If this is false, points that are text stay here, and are reported once.
  bool takes_text_points = true;
  /// Lists an experiment's parameters, tags and the like, with parameters first. Names and values
  /// are in the server's form, because the ledger's ids and fingerprints are derived from them.
  std::vector<MetadataItem> (*metadata_items)(const store::Experiment&) = nullptr;
};

}  // namespace waypost::uploader
