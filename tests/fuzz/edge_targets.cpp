// Models for phones, and the pictures that they take.
#include "builders/edge.h"
#include "builders/jpeg.h"
#include "fuzz/memory_files.h"
#include "fuzz/repairs.h"
#include "fuzz/targets.h"
#include "fuzz/trials.h"

namespace tensorctl::fuzz {
namespace {

using namespace test;

bool run_tflite(const std::string& input) {
  if (!try_content("x.tflite", input)) return false;
  accepts([&] {
    ModelReader reader({.paths = {memory_path("x.tflite")}, .dequantize = DequantizeOptions{}}, {},
                       kOneThread);
    for (const ModelPart& part : reader.read_all()) {
      for (const Tensor& tensor : part.bundle.tensors) {
        if (tensor.nbytes() <= 1 << 20) data_of(tensor, 1);
      }
    }
  });
  return true;
}

// Scales in a tensor of their own, a shape that may vary, and a signature.
std::string blockwise_tflite() {
  using namespace flat;
  const Field blocks = one({{{4, std::uint8_t{2}}, {5, one({{{0, 1}, {1, -1}, {2, 2}}})}}});
  const Tables tensors{
      {tflite_tensor("w", 9, {1, 4}, {{2, 1}, {4, blocks}}),
       tflite_tensor("s", 1, {1, 2}, {{2, 1}}),
       tflite_tensor("in", 9, {1}, {{4, quantization({1}, {2})}, {7, ints({-1})}})}};
  const Table signature{{{0, Tables{{{{{0, Vector{"x"}}, {1, 2}}}}}}, {4, 0}}};
  return file({{{0, 3},
                {2, Tables{{{{{0, tensors}, {1, ints({2})}}}}}},
                {4, Tables{{Table{}, Table{{{0, Vector{"abcd"}}}}}}},
                {7, Tables{{signature}}}}},
              "TFL3");
}

Seeds tflite_seeds() {
  using namespace flat;
  return {sparse_tflite(), blockwise_tflite(),
          tflite({tflite_tensor("w", 9, {2, 2}, {{4, quantization({1, 2}, {0, 3}, 1)}}),
                  tflite_tensor("in", 0, {1, 2})},
                 {"abcd"}, {1})};
}

// A pipe has no data file beside it, so that is tried apart.
bool run_pte(const std::string& input) {
  static const std::string data = memory_file("pte/x.ptd", flat::ptd({2}, u8({0}), "abcdefgh"));
  if (!try_content("x.pte", input)) return false;
  return try_path(memory_file("pte/x.pte", input));
}

// Constants within the flatbuffer, a device and a delegate.
std::string unsegmented_pte() {
  using namespace flat;
  const Table tensor{
      {{0, std::uint8_t{0}}, {1, 0}, {2, ints({2})}, {5, 1}, {9, one({{{3, std::uint8_t{1}}}})}}};
  const Table value{{{0, std::uint8_t{5}}, {1, one(tensor)}}};
  const Table plan{{{2, Tables{{value}}}, {7, Tables{{Table{{{0, Vector{"d"}}}}}}}}};
  return file({{{1, Tables{{plan}}}, {2, Tables{{Table{}, Table{{{0, Vector{"ab"}}}}}}}}}, "ET12");
}

Seeds pte_seeds() {
  return {flat::pte({1, 2}, u8({1, 0}), "abcdefgh"), flat::pte({2}, u8({0}), std::nullopt),
          flat::ptd({2}, u8({0}), "abcdefgh"), unsegmented_pte()};
}

bool run_picture(const std::string& input) { return try_content("x.png", input); }

Seeds picture_seeds() {
  using namespace std::string_literals;
  const std::string turned = "MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0\0"s;
  // The header's 10th byte is the colour type. Chunks go after it.
  std::string paletted = written({{tensor_of("u8", {1, 2}, u8({0, 1}))}}, "png");
  paletted[25] = 3;
  paletted.insert(33, "\0\0\0\6PLTEabcdef....\0\0\0\x16"s + "eXIf" + turned + "....");
  fit_png_checksums(paletted);
  return {written({{tensor_of("u16", {1, 2, 2}, "abcdefgh")}}, "png"), paletted,
          jpeg_file(false).insert(2, "\xff\xe1\0\x1e"s + "Exif\0\0"s + turned), jpeg_file(true)};
}

}  // namespace

std::vector<Target> edge_targets() {
  return {
      {"tflite", run_tflite, tflite_seeds,
       "formats/edge/tflite formats/edge/sparse formats/edge/flat_file"},
      {"pte", run_pte, pte_seeds, "formats/edge/pte formats/edge/flat_file"},
      {"picture", run_picture, picture_seeds, "formats/picture/", "picture", fit_png_checksums},
  };
}

}  // namespace tensorctl::fuzz
