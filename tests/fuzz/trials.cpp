#include "fuzz/trials.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "builders/data.h"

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
  const std::vector<std::byte> bytes = read_bytes(tensor, {.threads = 1});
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
  const Context context{.threads = 1};
  const bool accepted = accepts([&] {
    for (const InputFile& file : find_inputs(path, options, context)) {
      Input input(file, options, context);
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

// One format a tensor keeps the fuzzer quick. Any change to the tensor may pick another.
void export_and_read_back(const Tensor& tensor) {
  constexpr std::array kFormats = {"npy", "npz", "safetensors", "torch", "onnx"};
  std::string data;
  if (!accepts([&] { data = test::data_of(logical(tensor), 1); })) return;
  const size_t choice = std::hash<std::string>()(tensor.name + to_string(tensor.shape) + data);
  const std::string format = kFormats.at(choice % kFormats.size());
  std::string file;
  if (!accepts([&] { file = written({{tensor}}, format); })) return;
  const std::optional<Bundle> back = read_all(scratch_file("export", file), {.format = format});
  require(back && back->tensors.size() == 1, "what is written as " + format + " can be read");
  const Tensor& found = back->tensors[0];
  require(found.shape == tensor.shape && found.dtype == tensor.dtype &&
              test::data_of(logical(found), 1) == data,
          "what is written as " + format + " comes back");
}

void use(const Bundle& bundle) {
  for (const Tensor& tensor : bundle.tensors) export_and_read_back(tensor);
  statistics(bundle.tensors, {[](size_t, const Statistics&) {}, [](size_t, const Error&) {}},
             {.threads = 1});
  std::string copy;
  if (!accepts([&] { copy = written(bundle, "tensor"); })) return;
  const std::optional<Bundle> back = read_all(scratch_file("copy.tensor", copy), {});
  require(back.has_value(), "what the writer accepts can be read");
  require_same(bundle, *back, "what is written comes back");
}

// Nothing, too, if the content does not fit the pipe's buffer.
std::optional<Bundle> read_piped(const std::string& content, const ReadOptions& options) {
  std::array<int, 2> ends{};
  require(pipe2(ends.data(), O_NONBLOCK) == 0, "a pipe can be made");
  const bool fits = write(ends[1], content.data(), content.size()) == std::ssize(content);
  close(ends[1]);
  // Opening a pipe by its path would wait for a writer, so it becomes standard input.
  const int original = dup(STDIN_FILENO);
  dup2(ends[0], STDIN_FILENO);
  close(ends[0]);
  std::optional<Bundle> bundle = fits ? read_all("-", options) : std::nullopt;
  dup2(original, STDIN_FILENO);
  close(original);
  return bundle;
}

}  // namespace

void require(bool holds, const std::string& rule) {
  if (!holds) throw std::logic_error("this rule is broken: " + rule);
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

std::string scratch_path(const std::string& name) {
  static const Folder folder;
  return folder.path + "/" + name;
}

std::string scratch_file(const std::string& name, const std::string& content) {
  std::string path = scratch_path(name);
  unlink(path.c_str());  // truncating would make some filesystems write it out
  std::ofstream(path, std::ios::binary) << content;
  return path;
}

std::string written(const Bundle& bundle, const std::string& format, bool compress) {
  const std::string path = scratch_path("written");
  unlink(path.c_str());
  save(path, bundle, {.format = format, .compress = compress}, {.threads = 1});
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

bool try_path(const std::string& path, const ReadOptions& options) {
  const std::optional<Bundle> bundle = read_all(path, options);
  if (bundle) use(*bundle);
  return bundle.has_value();
}

bool try_content(const std::string& name, const std::string& content, const ReadOptions& options) {
  const std::optional<Bundle> bundle = read_all(scratch_file(name, content), options);
  const std::optional<Bundle> piped = read_piped(content, options);
  if (bundle && piped) require_same(*bundle, *piped, "a file and a pipe agree");
  if (bundle) use(*bundle);
  return bundle.has_value();
}

}  // namespace tensorctl::fuzz
