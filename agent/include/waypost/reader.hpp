// Reads an experiment's metrics back from a store, with no server and no network. Reading changes
// no experiment, and is safe while other processes are logging to it.
//
//   const waypost::Curve loss = waypost::open("my-run").series("val/loss");
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <waypost/error.hpp>
#include <waypost/types.hpp>

namespace waypost {

/// Whether `Reader::series` throws, or returns what is left, if the experiment is damaged or some
/// of its records are missing.
enum class Partial : std::uint8_t { refused, accepted };

/// An experiment as it was when `open` read it, whether it was running or not. Open it again to see
/// later points. A reader keeps no file open between calls. Only one thread may use it at a time,
/// and a reader that was moved from may only be assigned to or destroyed.
class WAYPOST_API Reader {
 public:
  Reader(Reader&&) noexcept;
  Reader& operator=(Reader&&) noexcept;
  ~Reader();

  /// Returns the whole key, even if `open` was given a name or the start of a key.
  [[nodiscard]] std::string key() const;
  [[nodiscard]] State state() const;
  /// Returns the numbers of one series in the default view, in the order of their steps. A series
  /// that has no steps is numbered from 0. `name` is the one that `waypost show` gives, such as
  /// `val/loss`. With no `rank`, the series is that of the lowest rank that logged it.
  ///
  /// Throws `not_found` if the name fits no series, and `invalid` if it fits several. Unless the
  /// reader was opened with `Partial::accepted`, it throws `damaged` or `io` if points may be
  /// missing.
  Curve series(std::string_view name, std::string_view context = {}, std::optional<int> rank = {});
  /// Returns one message for each damaged or missing part that reading has left out so far.
  [[nodiscard]] const std::vector<std::string>& problems() const;

 private:
  friend Reader open(std::string_view key, const std::filesystem::path& store, Partial partial);
  struct Impl;
  explicit Reader(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

/// Opens the experiment that `key` identifies, which may also be the start of a key, or a name. An
/// empty `store` is found as for `Options::store`. Throws `Error` if no experiment fits, if several
/// do, or if the experiment cannot be read.
WAYPOST_API Reader open(std::string_view key, const std::filesystem::path& store = {},
                        Partial partial = Partial::refused);

}  // namespace waypost
