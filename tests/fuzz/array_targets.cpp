// Files that a single reader takes from front to back.
#include <fmt/core.h>

#include "builders/data.h"
#include "fuzz/memory_files.h"
#include "fuzz/repairs.h"
#include "fuzz/seeds.h"
#include "fuzz/targets.h"
#include "fuzz/trials.h"

namespace tensorctl::fuzz {
namespace {

using namespace test;

bool run_tensor(const std::string& input) { return try_content("x.tensor", input); }
bool run_safetensors(const std::string& input) { return try_content("x.safetensors", input); }
bool run_gguf(const std::string& input) { return try_content("x.gguf", input); }

// A part finds its chunks by their lengths alone, before any is decoded.
void try_second_half(const Tensor& whole) {
  const int64_t half = whole.nbytes() / 2;
  if (half == 0) return;
  Tensor part = whole;
  part.shape = {whole.nbytes() - half};
  part.payload = whole.payload->part({half, part.shape[0]});
  if (!part.payload) return;
  const std::string data = data_of(part, 1);
  require(data_of(whole, 1).substr(half) == data, "a part is as it is in the whole");
}

// Five bytes make a header that is valid, and the rest are the chunks.
bool run_codec(const std::string& input) {
  if (input.size() < 5) return false;
  const auto byte = [&](size_t i) { return static_cast<std::uint8_t>(input[i]); };
  const int planes = 1 << (byte(0) % 4);
  const std::string chunks = input.substr(5);
  const std::string header = tensor_header(
      fmt::format(R"("name":"w","dtype":"uint8","shape":[{0}],"nbytes":{0},)"
                  R"("codec":"zstd","chunk":{1},"planes":{2},"rotate":{3}{4})",
                  byte(3) * planes, byte(2) * planes, planes, byte(1),
                  byte(4) % 2 == 0 ? "" : fmt::format(R"(,"stored":{})", chunks.size())));
  // No fuzzer would find the checksum, so that of the decoded bytes is taken from the refusal.
  std::string file = header + tensor_payload("", chunks);
  try {
    data_of(load(memory_file("x.tensor", file)).tensors.at(0), 1);
  } catch (const Error& error) {
    // Other errors may quote those words from the input.
    if (error.cause().starts_with("checksum mismatch")) {
      const size_t at = error.cause().find("data gives ");
      const auto crc =
          static_cast<std::uint32_t>(std::stoul(error.cause().substr(at + 11), nullptr, 16));
      file.replace(header.size() + chunks.size(), 4, u32({crc}));
    }
  }
  const bool accepted = run_tensor(file);
  accepts([] { try_second_half(load(memory_path("x.tensor")).tensors.at(0)); });
  return accepted;
}

bool run_npy(const std::string& input) {
  try_content("x.npy", input, {.dtype = parse_dtype("int4")});
  return try_content("x.npy", input);
}

bool run_onnx(const std::string& input) {
  static const std::string data = memory_file("data", counting(0, 64));
  return try_content("x.onnx", input, {.format = "onnx"});
}

// The first byte chooses the format, and the second the dtype, if there is to be one.
bool run_text(const std::string& input) {
  static const std::vector<DTypeSummary> dtypes = list_dtypes();
  if (input.size() < 2) return false;
  ReadOptions options{.format = input[0] % 2 == 0 ? "json" : "csv"};
  if (const auto choice = static_cast<std::uint8_t>(input[1]); choice >= 128)
    options.dtype = dtypes[choice % dtypes.size()].dtype;
  return try_content("x.txt", input.substr(2), options);
}

}  // namespace

std::vector<Target> array_targets() {
  return {
      {"tensor", run_tensor, tensor_seeds,
       "formats/tensor/tensor_format formats/tensor/entry formats/tensor/codec",
       "json dtypes layout tensor", pad_header_line},
      {"codec", run_codec, codec_seeds, "formats/tensor/decoder formats/tensor/codec", "zstd"},
      {"npy", run_npy, npy_seeds, "formats/npy/", "npy", fit_npy_length},
      {"safetensors", run_safetensors, safetensors_seeds, "formats/safetensors/",
       "json safetensors", fit_safetensors_length},
      {"gguf", run_gguf, gguf_seeds,
       "formats/gguf/header formats/gguf/gguf formats/gguf/byte_order", "gguf"},
      {"onnx", run_onnx, onnx_seeds, "formats/onnx/", "onnx"},
      {"text", run_text, text_seeds, "formats/text/", "json text"},
  };
}

}  // namespace tensorctl::fuzz
