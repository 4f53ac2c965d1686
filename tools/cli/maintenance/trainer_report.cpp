// The part of `waypost doctor` that says which LibTorch, CUDA, NCCL and devices the trainer would
// use. Only the trainer can know that, so this runs `waypost-train --describe`.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "agent/os/spawning.hpp"
#include "store/base/json.hpp"
#include "store/base/limits.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/table.hpp"
#include "tools/cli/trainer_program.hpp"

namespace waypost::cli {
namespace {

/// Returns the process's wait status. A driver that is stuck would block it for ever.
int wait_for_description(pid_t pid) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  int status = 0;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) {
      kill(pid, SIGKILL);
      throw Error(ErrorKind::io, "it did not answer in a minute; see whether `nvidia-smi` does");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return status;
}

/// Returns the trainer's description of itself, or throws with the reason that it gave none.
store::Json ask_trainer() {
  const Path program = find_trainer();
  const int output = memfd_create("description", MFD_CLOEXEC);
  if (output < 0) store::throw_system_error("start", program);
  pid_t pid = 0;
  errno = agent::spawn({program, "--describe"}, agent::environment_with({}), {-1, output, output},
                       pid, agent::SignalDelivery::same_group);
  if (errno != 0) store::throw_system_error("start", program);
  const int status = wait_for_description(pid);
  // Libraries may print warnings before the answer.
  const std::string line = store::last_line_of(
      store::read_file(store::concat("/proc/self/fd/", output), store::mebibyte));
  close(output);
  if (status == 0 && line.starts_with('{')) return store::parse_json(line);
  constexpr std::string_view own = "waypost: ";
  if (line.starts_with(own)) throw Error(ErrorKind::invalid, line.substr(own.size()));
  throw Error(ErrorKind::invalid, store::concat(program, " does not work (", line,
                                                "); install the trainer of this Waypost again"));
}

std::string text_at(const store::Json& object, const char* name) {
  return object.at(name).get<std::string>();
}

void add_cuda_rows(const store::Json& trainer, std::vector<Row>& rows) {
  const store::Json& cuda = trainer.at("cuda");
  if (cuda.is_null()) {
    rows.push_back({"CUDA", "none: this LibTorch is for the CPU"});
    return;
  }
  std::string versions = text_at(cuda, "runtime");
  if (!cuda.at("driver").is_null()) versions += ", with a driver for " + text_at(cuda, "driver");
  rows.push_back({"CUDA", versions});
  rows.push_back({"CUDA kernel", cuda.at("has_kernel").get<bool>()
                                     ? "built"
                                     : "left out, so the optimizer is slower; build with an nvcc"});
  rows.push_back({"NCCL", text_at(trainer, "nccl")});
  if (!cuda.at("error").is_null()) rows.push_back({"GPUs", "none: " + text_at(cuda, "error")});
  for (const store::Json& gpu : trainer.at("gpus")) {
    rows.push_back({text_at(gpu, "device"),
                    store::concat(text_at(gpu, "name"), ", ",
                                  store::format_bytes(gpu.at("memory_bytes").get<std::uint64_t>()),
                                  ", compute capability ", text_at(gpu, "capability"))});
  }
}

std::vector<Row> trainer_rows(const store::Json& trainer) {
  const store::Json& libtorch = trainer.at("libtorch");
  std::vector<Row> rows{
      {"trainer", text_at(trainer, "program")},
      {"LibTorch", text_at(libtorch, "version") + ", " + text_at(libtorch, "library")}};
  for (const store::Json& runtime : trainer.at("openmp"))
    rows.push_back({"OpenMP", runtime.get<std::string>()});
  rows.push_back({"MPI", trainer.at("has_mpi").get<bool>() ? "built" : "left out"});
  rows.push_back({"CPU", store::pluralize(trainer.at("threads").get<std::uint64_t>(), "thread")});
  add_cuda_rows(trainer, rows);
  return rows;
}

}  // namespace

int report_trainer(bool as_json) {
  store::Json trainer;
  try {
    trainer = ask_trainer();
    trainer["error"] = nullptr;
  } catch (const Error& error) {
    trainer = {{"error", error.what()}};
  }
  const bool works = trainer["error"].is_null();
  if (as_json) {
    print(store::dump(trainer) + '\n');
  } else if (!works) {
    print_line("no trainer: " + text_at(trainer, "error"));
  } else {
    // These lines are not a table, which would cut the paths to fit a screen.
    constexpr std::size_t label_width = 13;
    for (Row& row : trainer_rows(trainer)) {
      row[0].resize(label_width, ' ');
      print_line(row[0] + row[1]);
    }
  }
  return works ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
