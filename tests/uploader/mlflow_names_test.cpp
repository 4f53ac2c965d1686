// Pins the names that things get on MLflow. Servers hold them, so a change here would split a
// series in two.

#include <catch2/catch_test_macros.hpp>

#include "store/base/text.hpp"
#include "uploader/mlflow/mlflow_metadata.hpp"
#include "uploader/mlflow/mlflow_server.hpp"
#include "uploader/mlflow/names.hpp"

namespace waypost::test {
namespace {

std::string with_hash(const std::string& plain, const std::string& original, std::size_t from = 0) {
  return concat(plain, "-", store::content_hash(original).substr(from, 8));
}

}  // namespace

TEST_CASE("a metric's name on MLflow", "[unit]") {
  const std::string longest(240, 'x');
  const std::vector<std::pair<store::SeriesKey, std::string>> table{
      {{"train/loss"}, "train/loss"},
      {{"f1:macro größe"}, "f1:macro größe"},
      {{longest}, longest},
      {{"loss", "val"}, "val::loss"},
      {{"loss", "val", 3}, "rank3/val::loss"},
      {{"acc@1"}, with_hash("acc_1", "acc@1")},
      {{"acc@1", "a/b"}, with_hash("a_b", "a/b") + "::" + with_hash("acc_1", "acc@1")},
      {{"val::loss"}, with_hash("val__loss", "val::loss")},
      {{"rank3/loss"}, with_hash("rank3_loss", "rank3/loss")},
      {{"system/x"}, with_hash("system_x", "system/x")},
      {{"../x"}, with_hash("_._x", "../x")},
      {{"x/"}, with_hash("x_", "x/")},
      {{longest + "x"}, with_hash(longest.substr(0, 100), longest + "x")},
      {{longest, "c"}, with_hash("c__" + longest.substr(0, 97), "c::" + longest, 8)},
      {{"sys.cpu.percent.avg"}, "system/cpu_utilization_percentage"},
      {{"sys.gpu.0.used_memory", "", 2}, "system/rank2/gpu_0_memory_usage_megabytes"},
      {{"sys.gpu.0.temperature"}, "system/sys.gpu.0.temperature"},
      {{"sys.gpu.0.sys.ram.used"}, "system/sys.gpu.0.sys.ram.used"},
      {{"power_usage"}, "power_usage"},
  };
  for (const auto& [series, name] : table) CHECK(uploader::MlflowMetric(series).name == name);
}

TEST_CASE("a file's path on MLflow", "[unit]") {
  const auto path_of = [](store::FileAttributes label) {
    label.id = "id";
    return uploader::ArtifactPath({.asset = {label}});
  };
  const std::string id = store::content_hash("id").substr(0, 8);
  CHECK(path_of({.name = "out/a (1).csv"}).usual == "out/a (1).csv");
  CHECK(path_of({.name = "out/a.csv", .step = 3}).unique == "out/a.step-3." + id + ".csv");
  CHECK(path_of({.name = "a#1.csv"}).usual == with_hash("a_1", "a#1") + ".csv");
  CHECK(path_of({.name = "../a.py", .type = "source_code"}).usual ==
        "code/" + with_hash("_._a", "../a") + ".py");
  CHECK(path_of({.name = "console/1.log"}).usual == with_hash("console_1", "console/1") + ".log");
  CHECK(path_of({.name = "w.pt", .model = "lm"}).usual == "models/lm/w.pt");
  CHECK(path_of({.name = "cat", .type = "image", .extension = "jpg"}).usual == "cat.jpg");
}

TEST_CASE("a name that another is in the way of keeps its new place", "[unit]") {
  uploader::PathSet paths;
  for (const char* name : {"a", "b/x", "b-", "c.d"}) paths.add(name);
  for (const char* free : {"a", "b/x", "b/y", "ab/x", "c"}) CHECK(paths.place_for(free) == free);
  CHECK(paths.place_for("b") == with_hash("b", "b", 8));
  const std::string moved = paths.place_for("a/x");
  CHECK(moved == with_hash("a_x", "a/x", 8));
  uploader::PathSet later;
  later.add(moved);
  CHECK(later.place_for("a/x") == moved);
}

TEST_CASE("a parameter's last value gets the highest number on MLflow", "[unit]") {
  using uploader::MlflowValues;
  using uploader::parameters_to_add;
  CHECK(parameters_to_add("p", {"a", "b"}, {}) == MlflowValues{{"p", "a"}, {"p::2", "b"}});
  const MlflowValues held{{"p", "a"}, {"p::2", "b"}};
  CHECK(parameters_to_add("p", {"a", "b"}, held).empty());
  CHECK(parameters_to_add("p", {"b"}, held).empty());
  CHECK(parameters_to_add("p", {"a", "b", "a"}, held) == MlflowValues{{"p::3", "a"}});
  CHECK(parameters_to_add("p", {"c", "b"}, held) == MlflowValues{{"p::3", "c"}, {"p::4", "b"}});
}

TEST_CASE("an MLflow's ledger goes by its address, without the login", "[unit]") {
  const auto id_of = [](const char* uri) { return uploader::MlflowServer(uri).id; };
  CHECK(id_of("http://host.invalid") ==
        store::content_hash("mlflow http://host.invalid/ ").substr(0, 12));
  CHECK(id_of("http://ada:secret@HOST.invalid:80/") == id_of("http://host.invalid"));
  CHECK(id_of("http://host.invalid/team") != id_of("http://host.invalid"));
}

}  // namespace waypost::test
