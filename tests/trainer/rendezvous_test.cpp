// How ranks meet, decided from the variables that each launcher sets.

#include "trainer/distributed/rendezvous.hpp"

#include <map>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

namespace waypost::trainer {
namespace {

using Variables = std::map<std::string, std::string>;

/// Where both have a name, `first` wins.
Variables with(Variables first, Variables second) {
  first.merge(second);
  return first;
}

agent::VariableLookup lookup_in(const Variables& variables) {
  return
      [&](const std::string& name) { return variables.contains(name) ? variables.at(name) : ""; };
}

/// A task of a step that has two on each of two nodes.
Variables slurm_task(int rank, const std::string& nodes = "gpu[03-04]") {
  return {{"SLURM_JOB_ID", "7"},
          {"SLURM_STEP_ID", "0"},
          {"SLURM_STEP_NUM_TASKS", "4"},
          {"SLURM_STEP_NUM_NODES", "2"},
          {"SLURM_STEP_NODELIST", nodes},
          {"SLURM_PROCID", std::to_string(rank)},
          {"SLURM_NODEID", std::to_string(rank / 2)},
          {"SLURM_LOCALID", std::to_string(rank % 2)}};
}

Variables by_hand(int rank, const std::string& master) {
  return {{"RANK", std::to_string(rank)},
          {"WORLD_SIZE", "4"},
          {"MASTER_ADDR", master},
          {"MASTER_PORT", "29500"}};
}

Variables torchrun_worker(int rank) {
  return with(by_hand(rank, "head"), {{"LOCAL_WORLD_SIZE", "2"},
                                      {"TORCHELASTIC_RUN_ID", "none"},
                                      {"TORCHELASTIC_USE_AGENT_STORE", "True"}});
}

TEST_CASE("each launcher's ranks know where to meet", "[unit]") {
  struct Case {
    Variables variables;
    int rank;
    std::string master;
    bool serves_store;
    bool is_on_one_host = false;
  };
  for (const Case& one : std::vector<Case>{
           {slurm_task(0), 0, "gpu03", true},
           {slurm_task(1), 1, "gpu03", false},
           {slurm_task(2, "a[08,11-12]-ib,b1"), 2, "a08-ib", false},
           {slurm_task(3, "r[1-2]n[007-008]"), 3, "r1n007", false},
           {slurm_task(3, "first,gpu[1-2]"), 3, "first", false},
           {with({{"SLURM_STEP_NUM_NODES", "1"}}, slurm_task(0, "a")), 0, "127.0.0.1", true, true},
           {with({{"MASTER_ADDR", "10.0.0.1"}}, slurm_task(0)), 0, "10.0.0.1", true},
           {with({{"PMIX_RANK", "2"}, {"PMIX_NAMESPACE", "slurm.pmix.7.0"}}, slurm_task(2)), 2,
            "gpu03", false},
           {by_hand(0, "head"), 0, "head", true},
           {by_hand(3, "localhost"), 3, "127.0.0.1", false, true},
           {torchrun_worker(0), 0, "head", false},
           {with(torchrun_worker(3), slurm_task(1)), 3, "head", false}}) {
    CAPTURE(one.variables);
    const Rendezvous plan = rendezvous_from(lookup_in(one.variables));
    CHECK(std::tie(plan.rank, plan.master) == std::tie(one.rank, one.master));
    CHECK(plan.size == 4);
    CHECK(plan.serves_store == one.serves_store);
    CHECK(plan.is_on_one_host == one.is_on_one_host);
  }
}

TEST_CASE("the tasks of a Slurm step share a port, and another step has its own", "[unit]") {
  const auto port_of = [](const Variables& task) { return rendezvous_from(lookup_in(task)).port; };
  CHECK(port_of(slurm_task(0)) == port_of(slurm_task(3)));
  CHECK(port_of(slurm_task(0)) != port_of(with({{"SLURM_STEP_ID", "1"}}, slurm_task(0))));
  CHECK(port_of(with({{"MASTER_PORT", "1234"}}, slurm_task(0))) == 1234);
}

TEST_CASE("a batch script and a single task are alone", "[unit]") {
  for (const Variables& variables :
       std::vector<Variables>{{},
                              {{"SLURM_JOB_ID", "7"}, {"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}},
                              {{"PMIX_RANK", "0"}, {"SLURM_STEP_NUM_TASKS", "1"}},
                              {{"RANK", "0"}, {"WORLD_SIZE", "1"}}}) {
    CAPTURE(variables);
    CHECK(rendezvous_from(lookup_in(variables)).size == 1);
    CHECK_FALSE(has_mpi_world(lookup_in(variables), MpiFamily::mpich));
  }
}

TEST_CASE("ranks that cannot meet are refused", "[unit]") {
  for (const char* missing : {"RANK", "MASTER_ADDR", "MASTER_PORT"}) {
    Variables variables = by_hand(1, "head");
    variables.erase(missing);
    CAPTURE(missing);
    CHECK_THROWS_WITH(rendezvous_from(lookup_in(variables)),
                      Catch::Matchers::ContainsSubstring("cannot find each other"));
  }
}

TEST_CASE("MPI starts only under its own kind of launcher", "[unit]") {
  struct Case {
    Variables variables;
    bool has_mpich;
    bool has_open_mpi;
  };
  for (const Case& one :
       std::vector<Case>{{{{"PMI_SIZE", "4"}}, true, false},
                         {{{"OMPI_COMM_WORLD_SIZE", "4"}}, false, true},
                         {with({{"PMIX_RANK", "0"}}, slurm_task(0)), false, false},
                         {with({{"PMI_SIZE", "2"}}, torchrun_worker(0)), false, false}}) {
    CAPTURE(one.variables);
    CHECK(has_mpi_world(lookup_in(one.variables), MpiFamily::mpich) == one.has_mpich);
    CHECK(has_mpi_world(lookup_in(one.variables), MpiFamily::open_mpi) == one.has_open_mpi);
    CHECK_FALSE(has_mpi_world(lookup_in(one.variables), MpiFamily::none));
  }
}

}  // namespace
}  // namespace waypost::trainer
