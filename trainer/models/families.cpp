#include "trainer/models/families.hpp"

namespace waypost::trainer {
namespace {

ModuleNames with_query_and_key_norms(ModuleNames names) {
  names.query_norm = "self_attn.q_norm";
  names.key_norm = "self_attn.k_norm";
  return names;
}

ModuleNames gemma_names() {
  return {.attention_output_norm = "post_attention_layernorm",
          .mlp_norm = "pre_feedforward_layernorm",
          .mlp_output_norm = "post_feedforward_layernorm"};
}

}  // namespace

std::span<const Family> model_families() {
  static const std::vector<Family> families{
      {.model_type = "gpt2",
       .architectures = {"GPT2LMHeadModel", "GPT2Model"},
       .names = {.tokens = "transformer.wte",
                 .positions = "transformer.wpe",
                 .layers = "transformer.h",
                 .final_norm = "transformer.ln_f",
                 .attention_norm = "ln_1",
                 .attention_inputs = {"attn.c_attn"},
                 .attention_output = "attn.c_proj",
                 .mlp_norm = "ln_2",
                 .mlp_inputs = {"mlp.c_fc"},
                 .mlp_output = "mlp.c_proj"},
       .is_gpt2 = true,
       .has_residual_dropout = true},
      {.model_type = "llama",
       .architectures = {"LlamaForCausalLM", "LLaMAForCausalLM", "LlamaModel"}},
      {.model_type = "mistral",
       .architectures = {"MistralForCausalLM", "MistralModel"},
       .defaults = R"({"intermediate_size": 14336, "num_key_value_heads": 8,
                       "max_position_embeddings": 131072, "sliding_window": 4096})",
       .biases = Biases::none,
       .sliding = Sliding::all},
      {.model_type = "qwen2",
       .architectures = {"Qwen2ForCausalLM", "Qwen2Model"},
       .defaults = R"({"vocab_size": 151936, "intermediate_size": 22016, "sliding_window": 4096,
                       "num_key_value_heads": 32, "max_position_embeddings": 32768})",
       .biases = Biases::attention_inputs,
       .sliding = Sliding::last_layers},
      {.model_type = "qwen3",
       .architectures = {"Qwen3ForCausalLM", "Qwen3Model"},
       .defaults = R"({"vocab_size": 151936, "intermediate_size": 22016, "sliding_window": 4096,
                       "num_key_value_heads": 32, "max_position_embeddings": 32768,
                       "head_dim": 128})",
       .names = with_query_and_key_norms({}),
       .sliding = Sliding::last_layers},
      {.model_type = "gemma2",
       .architectures = {"Gemma2ForCausalLM", "Gemma2Model"},
       .defaults = R"({"vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216,
                       "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
                       "head_dim": 256, "max_position_embeddings": 8192, "pad_token_id": 0,
                       "tie_word_embeddings": true, "sliding_window": 4096,
                       "sliding_window_pattern": 2, "attn_logit_softcapping": 50,
                       "final_logit_softcapping": 30})",
       .names = gemma_names(),
       .sliding = Sliding::pattern,
       .is_gemma = true},
      {.model_type = "gemma3_text",
       .architectures = {"Gemma3ForCausalLM", "Gemma3TextModel"},
       .defaults = R"({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216,
                       "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
                       "head_dim": 256, "max_position_embeddings": 131072, "pad_token_id": 0,
                       "tie_word_embeddings": true, "sliding_window": 4096,
                       "sliding_window_pattern": 6, "rope_theta": 1000000,
                       "rope_local_base_freq": 10000})",
       .names = with_query_and_key_norms(gemma_names()),
       .sliding = Sliding::pattern,
       .is_gemma = true},
      {.model_type = "phi3",
       .architectures = {"Phi3ForCausalLM", "Phi3Model"},
       .defaults = R"({"vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192,
                       "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
                       "rms_norm_eps": 1e-5, "pad_token_id": 32000})",
       .names = {.attention_inputs = {"self_attn.qkv_proj"}, .mlp_inputs = {"mlp.gate_up_proj"}},
       .biases = Biases::none,
       .sliding = Sliding::all,
       .has_residual_dropout = true},
      {.model_type = "olmo2",
       .architectures = {"Olmo2ForCausalLM", "Olmo2Model"},
       .defaults = R"({"vocab_size": 50304, "rms_norm_eps": 1e-5, "pad_token_id": 1})",
       .names = with_query_and_key_norms({.attention_norm = "",
                                          .attention_output_norm = "post_attention_layernorm",
                                          .mlp_norm = "",
                                          .mlp_output_norm = "post_feedforward_layernorm"}),
       .norms_all_heads = true}};
  return families;
}

}  // namespace waypost::trainer
