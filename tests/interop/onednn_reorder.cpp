// A real oneDNN reorder of row-major float32 from standard input to standard output:
//
//   onednn_reorder TAG EXTENT...
#include <cstdio>
#include <exception>
#include <vector>

#include "onednn.h"

namespace {

void reorder(const std::string& tag, const dnnl::memory::dims& shape) {
  constexpr auto kFloat = dnnl::memory::data_type::f32;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  dnnl::memory from({shape, kFloat, tag_named(std::string("abcdef").substr(0, shape.size()))},
                    engine);
  dnnl::memory to({shape, kFloat, tag_named(tag)}, engine);
  if (std::fread(from.get_data_handle(), from.get_desc().get_size(), 1, stdin) != 1) {
    throw std::runtime_error("the input is too short");
  }
  dnnl::reorder(from, to).execute(stream, from, to);
  stream.wait();
  std::fwrite(to.get_data_handle(), to.get_desc().get_size(), 1, stdout);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> arguments(argv, argv + argc);
    dnnl::memory::dims shape;
    for (size_t i = 2; i < arguments.size(); ++i) shape.push_back(std::stoll(arguments[i]));
    reorder(arguments.at(1), shape);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
