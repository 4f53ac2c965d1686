// Table tests of how launchers' variables give the job and the rank, and of who belongs together.
#include "agent/launch/launch.hpp"

#include <sstream>

#include <catch2/catch_test_macros.hpp>

#include "agent/launch/membership.hpp"

namespace waypost::test {
namespace {

/// `variables` is `NAME=VALUE ...`, in which a later value replaces an earlier one.
agent::LaunchInfo launch_with(const std::string& variables, const std::string& host = "n1") {
  std::map<std::string, std::string> values;
  std::istringstream words(variables);
  for (std::string word; words >> word;)
    values[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  return agent::launch_from([&](const std::string& name) { return values[name]; }, host);
}

store::Attempt attempt_in(int launch, int rank, State state, std::int64_t pid) {
  store::Attempt attempt;
  attempt.rank = rank;
  attempt.state = state;
  attempt.has_end = state != State::running && state != State::dead;
  attempt.start = {.launch = "id-" + std::to_string(launch),
                   .launch_identity = "id",
                   .wrapper = "wrapper",
                   .process = {.machine = "here", .pid = pid}};
  return attempt;
}

}  // namespace

TEST_CASE("each launcher gives the rank", "[unit]") {
  struct Row {
    const char* variables;
    int rank;
    int local_rank;
    bool is_distributed;
  };
  for (const Row& row : std::initializer_list<Row>{
           {"", 0, 0, false},
           {"RANK=-1 LOCAL_RANK=-1", 0, 0, false},
           {"RANK=3 LOCAL_RANK=1 MASTER_ADDR=n1 SLURM_PROCID=1", 3, 1, true},
           {"RANK=3 SLURM_PROCID=3 SLURM_LOCALID=1", 3, 1, false},
           {"LOCAL_RANK=1 NODE_RANK=0 WORLD_SIZE=2", 1, 1, true},
           {"LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=4", 3, 1, true},
           {"LOCAL_RANK=0 NODE_RANK=2 WORLD_SIZE=12 LOCAL_WORLD_SIZE=4", 8, 0, true},
           {"LOCAL_RANK=1 MASTER_ADDR=n1 SLURM_PROCID=0 SLURM_LOCALID=0", 1, 1, true},
           {"LOCAL_RANK=1 MASTER_ADDR=n1 SLURM_PROCID=5 SLURM_LOCALID=1", 5, 1, true},
           {"SUBMITIT_LOCAL_GLOBALID=1 SUBMITIT_LOCAL_NTASKS=2 SLURM_PROCID=0", 1, 1, true},
           {"SUBMITIT_EXECUTOR=slurm SLURM_PROCID=2 SLURM_LOCALID=0 SLURM_NTASKS=4", 2, 0, true},
           {"SLURM_PROCID=2 SLURM_LOCALID=0 SLURM_NTASKS=4", 2, 0, false},
           {"OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_LOCAL_RANK=1 SLURM_PROCID=1", 5, 1, false},
           {"PMI_RANK=5 MPI_LOCALRANKID=1", 5, 1, false},
           {"PALS_RANKID=5 PALS_LOCAL_RANKID=1", 5, 1, false},
           {"JSM_NAMESPACE_RANK=5 JSM_NAMESPACE_LOCAL_RANK=1", 5, 1, false},
           {"JOB_COMPLETION_INDEX=2 MASTER_ADDR=lm-0", 2, 2, true},
       }) {
    CAPTURE(row.variables);
    const agent::LaunchInfo launch = launch_with(row.variables);
    CHECK(launch.rank == row.rank);
    CHECK(launch.local_rank == row.local_rank);
    CHECK(launch.is_distributed == row.is_distributed);
  }
  CHECK_FALSE(launch_with("LOCAL_RANK=0 NODE_RANK=1 WORLD_SIZE=8").is_rank_known);
}

TEST_CASE("each scheduler gives the job and the restart", "[unit]") {
  struct Row {
    const char* variables;
    const char* name;
    const char* id;
    int restart;
  };
  for (const Row& row : std::initializer_list<Row>{
           {"HOSTNAME=n1", "", "", 0},
           {"SLURM_JOB_ID=7 SLURM_CLUSTER_NAME=a SLURM_RESTART_COUNT=2", "a/7", "a/7", 2},
           {"SLURM_JOB_ID=907 SLURM_ARRAY_JOB_ID=900 SLURM_ARRAY_TASK_ID=3", "/900_3", "/907_3", 0},
           {"PBS_JOBID=12[3].head", "/12[3].head", "/12[3].head", 0},
           {"LSB_JOBID=8 LSB_JOBINDEX=0 LSB_JOBINDEX_END=0 LSB_RESTART=Y", "/8", "/8_0", 1},
           {"LSB_JOBID=8 LSB_JOBINDEX=2 LSB_JOBINDEX_END=4", "/8[2]", "/8_2", 0},
           {"KUBERNETES_SERVICE_HOST=k HOSTNAME=my-lm-2 JOB_COMPLETION_INDEX=2", "/my-lm", "", 0},
           {"KUBERNETES_SERVICE_HOST=k HOSTNAME=lm-x7k2p", "/lm-x7k2p", "", 0},
       }) {
    CAPTURE(row.variables);
    const agent::Job job = launch_with(row.variables).job;
    CHECK(job.name == row.name);
    CHECK(job.id == row.id);
    CHECK(job.restart == row.restart);
  }
}

TEST_CASE("a launch's identity has only what all its ranks agree on", "[unit]") {
  const std::string torchrun = "RANK=0 WORLD_SIZE=2 MASTER_ADDR=n1 MASTER_PORT=1 SLURM_JOB_ID=7 ";
  const std::string one_node = torchrun + "LOCAL_WORLD_SIZE=2 ";
  const std::string srun = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_STEP_ID=0 ";
  struct Row {
    std::string shared;
    const char* change;
    bool is_same;
  };
  for (const Row& row : std::initializer_list<Row>{
           {torchrun, "RANK=1 TORCHELASTIC_RESTART_COUNT=1", true},
           {torchrun, "RANK=1 MASTER_ADDR=localhost", true},
           {torchrun, "RANK=1 SLURM_STEP_ID=1 PMIX_NAMESPACE=step1", true},
           {torchrun, "RANK= LOCAL_RANK=1", true},
           {torchrun, "MASTER_PORT=2", false},
           {torchrun, "SLURM_RESTART_COUNT=1", false},
           {torchrun, "TORCHELASTIC_RUN_ID=other", false},
           {one_node, "TORCHELASTIC_RESTART_COUNT=1", false},
           {srun, "SLURM_PROCID=1", true},
           {srun, "SLURM_STEP_ID=1", false},
       }) {
    CAPTURE(row.shared, row.change);
    CHECK((launch_with(row.shared).identity == launch_with(row.shared + row.change).identity) ==
          row.is_same);
  }
  CHECK(launch_with(torchrun + "MASTER_ADDR=localhost", "n1.site").master == "n1");
  CHECK(launch_with(torchrun + "MASTER_ADDR=localhost", "n2").master == "n2");
}

TEST_CASE("rank 1 joins the earliest launch that still waits for it", "[unit]") {
  struct Row {
    std::vector<store::Attempt> attempts;
    std::int64_t now_ms;
    std::uint64_t number;
  };
  const store::Attempt finished = attempt_in(1, 0, State::finished, 10);
  for (const Row& row : std::initializer_list<Row>{
           {{}, 0, 1},
           {{finished}, 0, 1},
           {{finished}, 3'600'000, 2},
           {{attempt_in(1, 0, State::dead, 10)}, 0, 2},
           {{finished, attempt_in(1, 1, State::finished, 11)}, 0, 2},
           {{finished, attempt_in(2, 0, State::running, 10)}, 0, 1},
           {{attempt_in(1, 0, State::running, 10), attempt_in(2, 0, State::running, 20)}, 0, 2},
       }) {
    CHECK(agent::launch_number(row.attempts, {.identity = "id"}, 1, row.now_ms) == row.number);
  }
}

TEST_CASE("a restart resumes a run unless that finished, or raised with no checkpoint", "[unit]") {
  for (const auto& [state, has_checkpoint, resumes] : {std::tuple(State::dead, false, true),
                                                       {State::preempted, false, true},
                                                       {State::failed, true, true},
                                                       {State::failed, false, false},
                                                       {State::unknown, true, true},
                                                       {State::unknown, false, false},
                                                       {State::finished, true, false}}) {
    const std::vector attempts{attempt_in(1, 0, state, 10)};
    CHECK(agent::is_resumable(state, attempts, has_checkpoint, false) == resumes);
  }
}

TEST_CASE("a retry is another process after a crash of any rank", "[unit]") {
  const std::vector attempts{attempt_in(1, 0, State::finished, 10),
                             attempt_in(1, 1, State::failed, 11)};
  const store::ProcessIdentity later{.machine = "here", .pid = 20};
  CHECK(agent::is_retry(attempts, "wrapper", 0, later));
  CHECK_FALSE(agent::is_retry(attempts, "wrapper", 0, attempts[0].start.process));
  CHECK_FALSE(agent::is_retry(attempts, "another", 0, later));
  CHECK_FALSE(agent::is_retry(std::span(attempts).first(1), "wrapper", 0, later));
}

TEST_CASE("a task is rank 0 only if task 0 cannot need that rank", "[unit]") {
  CHECK(agent::is_task_alone({.has_key_of_task_zero = false, .has_siblings = true}));
  CHECK(agent::is_task_alone({.was_alone = true, .has_siblings = true}));
  CHECK(agent::is_task_alone({}));
  CHECK_FALSE(agent::is_task_alone({.has_siblings = true}));
  CHECK_FALSE(agent::is_task_alone({.has_key_of_task_zero = true, .was_alone = true}));
  CHECK_FALSE(agent::is_task_alone({.has_key_of_task_zero = false, .has_other_ranks = true}));
}

TEST_CASE("ranks' commands compare without what their launcher changed", "[unit]") {
  const auto typed = agent::comparable_command({"python", "-u", "./train.py", "lr=1"}, "/lm");
  CHECK(typed ==
        agent::comparable_command(
            {"/bin/python3", "/lm/train.py", "--local_rank=1", "lr=1", "hydra.run.dir=x"}, "/lm"));
  CHECK(typed ==
        agent::comparable_command({"python", "train.py", "--node-rank", "1", "lr=1"}, "/lm"));
  CHECK(typed != agent::comparable_command({"python", "train.py", "lr=2"}, "/lm"));
}

}  // namespace waypost::test
