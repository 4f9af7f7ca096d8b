#include "fuzz/trials.h"

#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "builders/data.h"
#include "fuzz/memory_files.h"

namespace tensorctl::fuzz {
namespace {

// A few bytes can honestly stand for terabytes. Past this, only the first block is read.
constexpr std::int64_t kMostBytesKept = 1 << 20;

struct Folder {
  Folder() { require(mkdtemp(path.data()) != nullptr, "a temporary folder can be made"); }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path = std::filesystem::temp_directory_path() / "tensorctl-fuzz-XXXXXX";
};

void read_first_block(const Tensor& tensor) {
  std::atomic<bool> cancel = false;
  save("/dev/null", {{tensor}}, {},
       {.threads = 1, .on_progress = [&](auto, auto) { cancel = true; }, .cancel = &cancel});
}

Tensor in_memory(const Tensor& tensor) {
  const std::vector<std::byte> bytes = read_bytes(tensor, kOneThread);
  require(std::ssize(bytes) == tensor.nbytes(), "a payload has the size of its description");
  Tensor copy = make_tensor(tensor.name, tensor.dtype, tensor.shape, bytes, tensor.layout);
  copy.device = tensor.device;
  return copy;
}

// The readable tensors, as far as they fit in memory.
void keep_payloads(const Bundle& part, Bundle& kept, std::int64_t& room) {
  kept.metadata.insert(kept.metadata.end(), part.metadata.begin(), part.metadata.end());
  for (const Tensor& tensor : part.tensors) {
    require(tensor.name.size() <= 4096 + 16 && tensor.shape.size() <= 26, "the limits hold");
    require(tensor.payload || !tensor.origin().unreadable.empty(), "no data has a reason");
    if (!tensor.payload) continue;
    if (tensor.nbytes() > room) read_first_block(tensor);
    room -= tensor.nbytes();
    kept.tensors.push_back(in_memory(tensor));
  }
}

std::optional<Bundle> read_all(const std::string& path, const ReadOptions& options) {
  Bundle kept;
  std::int64_t room = kMostBytesKept;
  const bool accepted = accepts([&] {
    for (const InputFile& file : find_inputs(path, options, kOneThread)) {
      Input input(file, options, kOneThread);
      while (const std::optional<Bundle> part = input.next_part()) keep_payloads(*part, kept, room);
    }
  });
  return accepted ? std::optional(std::move(kept)) : std::nullopt;
}

void require_same(const Bundle& a, const Bundle& b, const std::string& rule) {
  require(a.tensors.size() == b.tensors.size(), rule);
  for (size_t i = 0; i < a.tensors.size(); ++i) {
    const Tensor& x = a.tensors[i];
    const Tensor& y = b.tensors[i];
    require(x.dtype.bits() == y.dtype.bits() && x.shape == y.shape && x.layout == y.layout &&
                x.device == y.device && test::data_of(x, 1) == test::data_of(y, 1),
            rule);
  }
}

std::string saved(const Bundle& bundle, const std::string& name, const WriteOptions& options) {
  std::string path = output_path(name);
  save(path, bundle, options, kOneThread);
  return path;
}

// One format a tensor keeps the fuzzer quick. Any change to the tensor may pick another.
void export_and_read_back(const Tensor& tensor) {
  constexpr std::array kFormats = {"npy", "npz", "safetensors", "torch", "onnx"};
  std::string data;
  if (!accepts([&] { data = test::data_of(logical(tensor), 1); })) return;
  const size_t choice = std::hash<std::string>()(tensor.name + to_string(tensor.shape) + data);
  const std::string format = kFormats.at(choice % kFormats.size());
  std::string path;
  if (!accepts([&] { path = saved({{tensor}}, "export", {.format = format}); })) return;
  const std::optional<Bundle> back = read_all(path, {.format = format});
  require(back && back->tensors.size() == 1, "what is written as " + format + " can be read");
  const Tensor& found = back->tensors[0];
  require(found.shape == tensor.shape && found.dtype == tensor.dtype &&
              test::data_of(logical(found), 1) == data,
          "what is written as " + format + " comes back");
}

// Most edits that are accepted leave most of the result as it was, and the same would pass the same
// trials. The table does not grow, or libFuzzer would look for a leak.
bool is_new(const std::string& description) {
  static std::vector<size_t> seen(1 << 18);
  const size_t hash = std::hash<std::string>()(description);
  return std::exchange(seen[hash % seen.size()], hash) != hash;
}

// All that in_memory() keeps.
std::string description_of(const Tensor& tensor) {
  return fmt::format("{}:{} {} {} {} {} {} {} {}", tensor.name.size(), tensor.name,
                     tensor.dtype.name(), tensor.dtype.bits(), tensor.dtype.block(),
                     to_string(tensor.shape), tensor.layout.tag(), to_string(tensor.device),
                     test::data_of(tensor, 1));
}

void store_and_read_back(const Bundle& bundle) {
  std::string path;
  if (!accepts([&] { path = saved(bundle, "copy.tensor", {}); })) return;
  const std::optional<Bundle> back = read_all(path, {});
  require(back.has_value(), "what the writer accepts can be read");
  require_same(bundle, *back, "what is written comes back");
}

void use(const Bundle& bundle) {
  std::string whole = "bundle ";
  for (const Tensor& tensor : bundle.tensors) {
    const std::string description = description_of(tensor);
    whole += description;
    if (is_new(description)) export_and_read_back(tensor);
  }
  for (const MetadataEntry& entry : bundle.metadata) {
    whole += fmt::format("{} {} {} {}{}", entry.is_json, entry.key.size(), entry.value.size(),
                         entry.key, entry.value);
  }
  if (!is_new(whole)) return;
  statistics(bundle.tensors, {[](size_t, const Statistics&) {}, [](size_t, const Error&) {}},
             kOneThread);
  store_and_read_back(bundle);
}

std::optional<Bundle> read_piped(const std::string& content, const ReadOptions& options) {
  const MemoryPipe pipe(content);
  return read_all("-", options);
}

}  // namespace

void require(bool holds, std::string_view rule) {
  if (!holds) throw std::logic_error(fmt::format("this rule is broken: {}", rule));
}

bool accepts(const std::function<void()>& body) {
  try {
    body();
    return true;
  } catch (const Error& error) {
    require(!error.cause().empty() && printable(error.what()) == error.what(),
            "an error is one printable line");
    return false;
  }
}

std::string output_path(const std::string& name) {
  static const Folder folder;
  std::string path = folder.path + "/" + name;
  unlink(path.c_str());  // to replace a file, a writer waits for the disk
  return path;
}

std::string content_of(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

std::string written(const Bundle& bundle, const std::string& format, bool compress) {
  return content_of(saved(bundle, "written", {.format = format, .compress = compress}));
}

bool try_path(const std::string& path, const ReadOptions& options) {
  const std::optional<Bundle> bundle = read_all(path, options);
  if (bundle) use(*bundle);
  return bundle.has_value();
}

bool try_content(const std::string& name, const std::string& content, const ReadOptions& options) {
  const std::optional<Bundle> bundle = read_all(memory_file(name, content), options);
  const std::optional<Bundle> piped = read_piped(content, options);
  if (bundle && piped) require_same(*bundle, *piped, "a file and a pipe agree");
  if (bundle) use(*bundle);
  return bundle.has_value();
}

}  // namespace tensorctl::fuzz
