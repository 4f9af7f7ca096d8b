// Repacks from memory to memory, beside oneDNN's reorder and memcpy on as many threads.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <random>
#include <thread>

#include "interop/onednn.h"
#include "pipeline/executor.h"
#include "pipeline/payload.h"
#include "tensorctl/tensorctl.h"

namespace tensorctl::test {
namespace {

struct Case {
  std::string dtype;
  Shape shape;
  std::string from;
  std::string to;
};

std::vector<Case> cases() {
  std::vector<Case> all;
  for (const auto& [dtype, n] : {std::pair("float32", 1), {"bfloat16", 2}, {"uint8", 4}}) {
    all.insert(all.end(), {{dtype, {16 * n, 64, 112, 112}, "abcd", "acdb"},
                           {dtype, {16 * n, 64, 112, 112}, "acdb", "abcd"},
                           {dtype, {16 * n, 256, 56, 56}, "abcd", "aBcd16b"},
                           {dtype, {16 * n, 256, 56, 56}, "aBcd8b", "acdb"},
                           {dtype, {32 * n, 67, 73, 79}, "abcd", "aBcd8b"},
                           {dtype, {2 * n, 3, 1080, 1920}, "abcd", "acdb"},
                           {dtype, {2 * n, 3, 1080, 1920}, "acdb", "abcd"},
                           {dtype, {1024 * n, 1024, 3, 3}, "abcd", "ABcd16b16a"},
                           {dtype, {1024 * n, 1024, 3, 3}, "abcd", "cdba"},
                           {dtype, {4096 * n, 4096}, "ab", "ba"},
                           {dtype, {3571 * n, 3581}, "ab", "ba"},
                           {dtype, {4 * n, 64, 30, 40, 40}, "abcde", "acdeb"},
                           {dtype, {16 * n, 256, 56, 56}, "aBcd16b", "abcd"},
                           {dtype, {1024 * n, 1024, 3, 3}, "abcd", "acdb"},
                           {dtype, {8 * n, 512, 32, 128}, "abcd", "acbd"}});
  }
  return all;
}

dnnl::memory::data_type type_named(const std::string& name) {
  using Type = dnnl::memory::data_type;
  return name == "float32" ? Type::f32 : name == "bfloat16" ? Type::bf16 : Type::u8;
}

// The median milliseconds of each piece of work, which take turns.
std::vector<double> medians(const std::vector<std::function<void()>>& works) {
  constexpr size_t kRuns = 9;
  std::vector<std::vector<double>> times(works.size());
  for (size_t run = 0; run < kRuns; ++run) {
    for (size_t i = 0; i < works.size(); ++i) {
      // OpenMP's threads spin for a while after their work, and would slow whoever comes next.
      std::this_thread::sleep_for(std::chrono::milliseconds(15));
      const auto start = std::chrono::steady_clock::now();
      works[i]();
      const std::chrono::duration<double, std::milli> took =
          std::chrono::steady_clock::now() - start;
      times[i].push_back(took.count());
    }
  }
  std::vector<double> result;
  for (std::vector<double>& each : times) {
    std::sort(each.begin(), each.end());
    result.push_back(each[kRuns / 2]);
  }
  return result;
}

MutableBytes bytes_in(const dnnl::memory& memory) {
  return {static_cast<uint8_t*>(memory.get_data_handle()), memory.get_desc().get_size()};
}

void copy_in_parallel(Bytes from, MutableBytes to) {
  const int64_t parts = thread_count({});
  const size_t size = std::min(from.size(), to.size()) / parts;
  run_indexed({}, parts, [&](int64_t i, Workspace&) {
    std::memcpy(&to[i * size], &from[i * size], size);
    return Commit();
  });
}

struct Ratios {
  double to_onednn = 0;
  double to_memcpy = 0;
};

// Nothing where oneDNN has only its reference loop, which is a hundred times slower: to beat that
// says nothing.
std::optional<Ratios> measure(const Case& c) {
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  const auto memory = [&](const std::string& tag) {
    return dnnl::memory({c.shape, type_named(c.dtype), tag_named(tag)}, engine);
  };
  dnnl::memory from = memory(c.from);
  dnnl::memory theirs = memory(c.to);
  const dnnl::memory ours = memory(c.to);
  const dnnl::reorder::primitive_desc chosen(from, theirs);
  const std::string method = chosen.impl_info_str();
  if (method.starts_with("ref") || method.starts_with("simple")) return {};
  // Ordinary numbers in each dtype, since oneDNN may pass them through float32.
  std::minstd_rand random(1);
  for (uint8_t& byte : bytes_in(from)) byte = static_cast<uint8_t>(random() % 60 + 1);

  const Tensor source{.dtype = parse_dtype(c.dtype),
                      .shape = c.shape,
                      .layout = Layout::from_tag(c.from),
                      .payload = memory_payload(bytes_in(from), nullptr)};
  const Tensor repacked = repack(source, {.to = Layout::from_tag(c.to)});
  const dnnl::reorder reorder(chosen);
  const std::vector<double> times =
      medians({[&] { copy_in_parallel(bytes_in(from), bytes_in(ours)); },
               [&] {
                 reorder.execute(stream, from, theirs);
                 stream.wait();
               },
               [&] { read_into(repacked, std::as_writable_bytes(bytes_in(ours))); }});
  if (text_of(bytes_in(ours)) != text_of(bytes_in(theirs)))
    throw std::runtime_error("wrong result");
  fmt::print("| {} {}, {} to {} | {:.1f} | {:.2f} | {:.2f} |\n", c.dtype, to_string(c.shape),
             c.from, c.to, times[2], times[2] / times[1], times[2] / times[0]);
  return Ratios{times[2] / times[1], times[2] / times[0]};
}

void run() {
  fmt::print("| repack | ms | ÷ oneDNN | ÷ `memcpy` |\n|---|---|---|---|\n");
  Ratios logs;
  int measured = 0;
  for (const Case& c : cases()) {
    const std::optional<Ratios> ratios = measure(c);
    if (!ratios) continue;
    logs.to_onednn += std::log(ratios->to_onednn);
    logs.to_memcpy += std::log(ratios->to_memcpy);
    ++measured;
  }
  fmt::print("| geometric mean of {} (goal: 1 ÷ oneDNN) | | {:.2f} | {:.2f} |\n", measured,
             std::exp(logs.to_onednn / measured), std::exp(logs.to_memcpy / measured));
  fmt::print("\nLeft out, because oneDNN has no fast code for them on this CPU: {}.\n",
             std::ssize(cases()) - measured);
}

}  // namespace
}  // namespace tensorctl::test

int main() {
  try {
    tensorctl::test::run();
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
