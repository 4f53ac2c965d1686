// What decides a training on a GPU, tested without one: the choice of a card, the examples that
// flash attention is told of, the memory that is needed, and the advice when there is too little.

#include "trainer/base/device.hpp"
#include "trainer/base/gpu_choice.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/models/memory_advice.hpp"
#include "trainer/models/positions.hpp"
// Last, for its macros.
#include "tests/trainer/with_libtorch.hpp"

namespace waypost::trainer {
namespace {

constexpr std::uint64_t gibibyte = std::uint64_t{1} << 30U;

TEST_CASE("each process takes its own GPU", "[unit]") {
  struct Case {
    const char* launch;
    std::map<std::string, std::string> variables;
    std::optional<int> rank_on_host;
    /// How many GPUs CUDA shows the process.
    int gpus;
    int index;
    std::string only_visible{};
  };
  const auto task = [](int local, const std::string& visible) {
    return std::map<std::string, std::string>{{"SLURM_JOB_ID", "7"},
                                              {"SLURM_STEP_ID", "0"},
                                              {"SLURM_STEP_NUM_TASKS", "16"},
                                              {"SLURM_PROCID", std::to_string(8 + local)},
                                              {"SLURM_LOCALID", std::to_string(local)},
                                              {"CUDA_VISIBLE_DEVICES", visible}};
  };
  auto torchrun_in_srun = task(0, "0,1,2,3");
  torchrun_in_srun.insert({{"RANK", "6"}, {"LOCAL_RANK", "2"}, {"WORLD_SIZE", "8"}});
  for (const Case& one : std::vector<Case>{
           {"no launcher", {}, {}, 8, 0},
           {"a rank", task(3, "0,1,2,3"), 3, 4, 3},
           {"a rank whose launcher says nothing of hosts", {{"PMI_RANK", "5"}}, 1, 8, 1},
           {"a sweep under srun", task(3, "0,1,2,3"), {}, 4, 3},
           {"a sweep with more tasks than GPUs", task(5, "0,1,2,3"), {}, 4, 1},
           {"a sweep under torchrun under srun", torchrun_in_srun, {}, 4, 2},
           {"a sweep under Open MPI",
            {{"OMPI_COMM_WORLD_RANK", "5"}, {"OMPI_COMM_WORLD_LOCAL_RANK", "1"}},
            {},
            8,
            1},
           {"--gpus-per-task with cgroups", task(3, "0"), 3, 1, 0},
           {"--gpus-per-task without cgroups", task(3, "3"), 3, 1, 0},
           {"--gpus-per-task=2", task(3, "6,7"), 3, 2, 1},
           {"indices out of order", task(1, "7,5"), 1, 2, 1},
           {"UUIDs", task(1, "GPU-8932f937,GPU-1a2b"), 1, 2, 1},
           {"a list that ends at -1", task(2, "0,2,-1,1"), 2, 2, 0},
           {"one MIG instance for each task", task(2, "MIG-c"), 2, 1, 0, "MIG-c"},
           {"MIG instances for a sweep", task(1, "MIG-a,MIG-b,MIG-c"), {}, 1, 0, "MIG-b"},
           {"older MIG names", task(3, "MIG-GPU-a/1/0,MIG-GPU-a/2/0"), 3, 1, 0, "MIG-GPU-a/2/0"},
           {"a card beside an instance", task(0, "1,MIG-a"), 0, 1, 0, "1"},
           {"an instance that is hidden", task(0, "0,-1,MIG-a"), 0, 1, 0},
           {"a rank that is no number", {{"RANK", "first"}}, {}, 2, 0}}) {
    CAPTURE(one.launch);
    const GpuChoice choice(
        [&](const std::string& name) {
          return one.variables.contains(name) ? one.variables.at(name) : "";
        },
        one.rank_on_host);
    CHECK(choice.only_visible() == one.only_visible);
    CHECK(choice.index_among(one.gpus) == one.index);
  }
}

TEST_CASE("flash attention's examples end with their rows, and take in the padding", "[unit]") {
  // The first row ends with two examples of one token, and then two places of padding.
  const torch::Tensor ids = torch::tensor({{0, 1, 0, 0, 0, 0}, {0, 1, 2, 3, 0, 1}}, torch::kLong);
  const torch::Tensor is_token = torch::tensor({{1, 1, 1, 1, 0, 0}, {1, 1, 1, 1, 1, 1}}).gt(0);
  const ExampleBounds packed = example_bounds(ids, is_token);
  CHECK(packed.bounds.equal(torch::tensor({0, 2, 3, 6, 10, 12}, torch::kInt)));
  CHECK(packed.longest == 4);
  const ExampleBounds continued = example_bounds(torch::arange(5, 8).expand({2, 3}), {});
  CHECK(continued.bounds.equal(torch::tensor({0, 3, 6}, torch::kInt)));
}

TEST_CASE("a batch's tensors for the host stay there", "[unit]") {
  const Tensors moved =
      to_device({{"labels", torch::ones(2)}, {"host/labels", torch::ones(2)}}, torch::kMeta);
  CHECK(moved.at("labels").is_meta());
  CHECK(moved.at("host/labels").is_cpu());
}

ModelConfig llama_3_8b() {
  return parse_model_config(store::parse_json(R"({
      "model_type": "llama", "vocab_size": 128256, "hidden_size": 4096, "intermediate_size": 14336,
      "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8,
      "max_position_embeddings": 8192, "torch_dtype": "bfloat16"})"));
}

MemoryPlan whole_on_eight_cards() {
  return {.weights = WeightUse::trained_in_bf16,
          .rows = 1,
          .context = 4096,
          .ranks = 8,
          .is_sharded = true,
          .is_bf16 = true,
          .is_pretrained = true,
          .is_on_gpu = true,
          .gpu_bytes = 79 * gibibyte};
}

TEST_CASE("a whole 8B model fits eight cards only if it is sharded", "[unit]") {
  MemoryPlan plan = whole_on_eight_cards();
  CHECK(estimate_memory(llama_3_8b(), plan).total() < usable_bytes(plan));
  CHECK_FALSE(wants_activation_checkpointing(llama_3_8b(), plan));
  plan.context = 8192;
  CHECK(wants_activation_checkpointing(llama_3_8b(), plan));
  plan.has_activation_checkpointing = true;
  CHECK(estimate_memory(llama_3_8b(), plan).total() < usable_bytes(plan));
  plan.is_sharded = false;
  // Each of 8.03 billion parameters takes 14 bytes at least.
  CHECK(estimate_memory(llama_3_8b(), plan).total() > 112'000'000'000);
}

TEST_CASE("the advice on memory names the mildest settings that fit", "[unit]") {
  const std::vector<std::pair<std::function<void(MemoryPlan&)>, std::string>> cases{
      {[](MemoryPlan& plan) { plan.rows = 4; }, "; with model.activation_checkpointing=true that"},
      {[](MemoryPlan& plan) { plan.is_sharded = false; }, "=true optimizer.shard=true that"},
      {[](MemoryPlan& plan) {
         plan.has_activation_checkpointing = true;
         plan.rows = 15;
       },
       "; with batch_size=5 accumulation=3 that"},
      {[](MemoryPlan& plan) { plan.ranks = 1; }, " lora.rank=16 that"},
      {[](MemoryPlan& plan) { plan.context = 2048; }, "see whether another process is using it"},
      {[](MemoryPlan& plan) { plan.gpu_bytes = 8 * gibibyte; }, "no other settings would fit"}};
  for (const auto& [change, wanted] : cases) {
    MemoryPlan plan = whole_on_eight_cards();
    change(plan);
    const std::string advice = advise_on_memory(llama_3_8b(), plan);
    CAPTURE(advice, wanted);
    CHECK(advice.find(wanted) != std::string::npos);
  }
}

TEST_CASE("LibTorch's ways to run out of a GPU's memory all get the cure", "[unit]") {
  for (const char* const text :
       {"CUDA out of memory. Tried to allocate 2.00 GiB.",
        "CUDA error: out of memory\nCompile with",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "NCCL error\nLast error:\nCuda failure 2 'out of memory'"}) {
    const std::string message = as_error(std::runtime_error(text)).what();
    CHECK(message.starts_with(gpu_memory_fault));
    CHECK(message.find("batch_size") != std::string::npos);
  }
}

}  // namespace
}  // namespace waypost::trainer
