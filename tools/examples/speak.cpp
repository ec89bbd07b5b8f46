// plait-speak VOICE.onnx PHONEMES OUT.wav: speech from a piper voice. The phonemes are IPA, as
// `espeak-ng -q --ipa "Hello world."` prints them. VOICE.onnx.json must lie beside the voice.

#include <plait/message.h>
#include <plait/onnx.h>
#include <plait/ops.h>
#include <plait/utf8.h>

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

namespace {

/// Piper wants a start mark, a pad after each symbol, and an end mark.
std::vector<std::int64_t> ids_of(const std::string& phonemes, const nlohmann::json& table) {
  std::vector<std::int64_t> ids;
  const auto add = [&](const std::string& symbol) {
    if (!table.contains(symbol))
      throw std::runtime_error("the voice has no phoneme " + plait::quote(symbol));
    for (const std::int64_t id : table[symbol]) ids.push_back(id);
  };
  const std::string marked = '^' + phonemes;
  for (std::size_t first = 0, end = 1; first < marked.size(); first = end++) {
    while (end < marked.size() && plait::is_continuation(marked[end])) ++end;
    add(marked.substr(first, end - first));
    add("_");
  }
  add("$");
  return ids;
}

/// 16-bit mono.
void write_wav(const std::string& path, const plait::Tensor& samples, std::size_t rate) {
  std::ofstream file(path, std::ios::binary);
  const auto put = [&](std::size_t number, int bytes) {
    file.write(reinterpret_cast<const char*>(&number), bytes);
  };
  file << "RIFF";
  put(36 + samples.nbytes(), 4);
  file << "WAVEfmt ";
  // The length of the rest; PCM; channels; samples and bytes a second; bytes and bits a sample.
  for (const auto& [number, bytes] : {std::pair<std::size_t, int>{16, 4},
                                      {1, 2},
                                      {1, 2},
                                      {rate, 4},
                                      {2 * rate, 4},
                                      {2, 2},
                                      {16, 2}}) {
    put(number, bytes);
  }
  file << "data";
  put(samples.nbytes(), 4);
  file.write(static_cast<const char*>(samples.data_ptr()),
             static_cast<std::streamsize>(samples.nbytes()));
  if (!file.flush()) throw std::runtime_error("cannot write " + plait::quote(path));
}

void speak(const std::string& voice, const std::string& phonemes, const std::string& path) {
  using namespace plait;
  const auto model = onnx::Model::load(voice);
  std::ifstream file(voice + ".json");
  const auto config = nlohmann::json::parse(file, nullptr, false);
  if (config.is_discarded())
    throw std::runtime_error(quote(voice + ".json") + " is missing, or is not JSON");
  const auto& scales = config.at("inference");
  const Tensor ids = from_values(ids_of(phonemes, config.at("phoneme_id_map")));
  std::vector<onnx::NamedTensor> inputs = {
      {"input", ids.unsqueeze(0)},
      {"input_lengths", from_values({ids.numel()})},
      {"scales", from_values<float>(
                     {scales.at("noise_scale"), scales.at("length_scale"), scales.at("noise_w")})}};
  if (config.value("num_speakers", 1) > 1) inputs.emplace_back("sid", zeros(1, {.dtype = kInt64}));
  const Tensor audio = model.run(inputs)[0];
  write_wav(path, round(clamp(audio, -1, 1) * INT16_MAX).to(kInt16),
            config.at("audio").at("sample_rate"));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) throw std::runtime_error("usage: plait-speak VOICE.onnx PHONEMES OUT.wav");
  speak(argv[1], argv[2], argv[3]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "plait-speak: " << error.what() << '\n';
  return 1;
}
