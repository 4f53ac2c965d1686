// Reads a metric against any x axis, and joins the curves of a group's runs into a centre line and
// a band. docs/reference/groups.md states how runs with different positions or lengths are aligned.
// A report has no server, so tools/ui/assets/report/groups.js repeats `join_curves`, and
// tests/tools/viewing/test_groups.py checks both against pandas.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::query {

enum class Center : std::uint8_t { mean, median };
enum class Band : std::uint8_t { deviation, standard_error, range, none };

/// These take the words of `--center` and `--band`, and throw `invalid` for any other.
Center parse_center(std::string_view word);
Band parse_band(std::string_view word);

struct CurveRequest {
  /// `step`, `epoch`, `time` for the seconds that the run has run, or a metric's name, which may
  /// have `metric:` before it.
  std::string x = "step";
  /// The range on that axis, with both ends included.
  std::optional<double> from{};
  std::optional<double> to{};
  /// A curve has at most this many points. It must be 2 or more.
  std::size_t buckets = 1000;
  Center center = Center::mean;
  Band band = Band::deviation;
};

/// One run's values in the order of x. It points into nothing.
struct RunCurve {
  /// The mean position and the mean value of `count` logged points.
  struct Point {
    double x = 0;
    double value = 0;
    double count = 1;
  };

  std::vector<Point> points{};
  /// The width of the buckets that the points were averaged in, or 0 if only those at one x were.
  double width = 0;
  /// The nearest points outside the range that was asked for, from which its ends are interpolated.
  std::optional<Point> before{};
  std::optional<Point> after{};
};

/// Leaves out the points that have no position on the axis. Throws `invalid` if the axis is a
/// metric whose name is ambiguous. Damage goes into the experiment's problems.
RunCurve read_curve(store::Experiment& experiment, const store::SeriesKey& key,
                    const CurveRequest& request);

/// The columns have one length. Where a run's value is not finite, the three values are NaN.
struct GroupCurve {
  std::vector<double> x{};
  std::vector<double> center{};
  std::vector<double> low{};
  std::vector<double> high{};
  /// How many runs reach each position.
  std::vector<std::size_t> runs{};
  /// How many runs have any point.
  std::size_t count = 0;
};

GroupCurve join_curves(std::span<const RunCurve> curves, const CurveRequest& request);

/// Returns `count`, and arrays of `x`, `value`, `low`, `high` and `runs`, with null for a NaN.
Json to_json(const GroupCurve& curve);

/// Returns `width`, and arrays of `x`, `value` and `count`, with null for a value that is not
/// finite.
Json to_json(const RunCurve& curve);

}  // namespace waypost::query
