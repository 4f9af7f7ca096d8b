#include <algorithm>

#include "os/local_file.h"
#include "os/paths.h"
#include "store/store.h"
#include "tensorctl/error.h"

namespace tensorctl {
namespace {

class DescriptorStream final : public ByteStream {
 public:
  explicit DescriptorStream(Descriptor descriptor) : descriptor_(std::move(descriptor)) {
    descriptor_.widen_pipe();
  }
  size_t read_some(MutableBytes into) override { return descriptor_.read_some(into); }

 private:
  Descriptor descriptor_;
};

class LocalStore final : public Store {
 public:
  PathKind kind_of(const std::string& path) const override { return path_kind(path); }

  std::vector<FolderEntry> list(const std::string& folder) const override {
    return list_folder(folder);
  }

  std::unique_ptr<Source> open(const std::string& path) const override {
    const bool standard = path == "-";
    Descriptor descriptor =
        standard ? Descriptor::duplicate(0, path) : Descriptor::open_for_reading(path);
    const struct stat status = descriptor.status();
    if (S_ISDIR(status.st_mode)) {
      throw Error(ErrorKind::kUsage, "this is a folder, where a file is needed", path);
    }
    // Files under /proc claim to be empty, and only reading tells.
    if (!S_ISREG(status.st_mode) || status.st_size == 0) {
      return stream_source(path, std::make_unique<DescriptorStream>(std::move(descriptor)));
    }
    // Whatever ran before may have read the start of a redirected file.
    const int64_t start = standard ? std::min<int64_t>(descriptor.position(), status.st_size) : 0;
    auto opened = std::make_shared<const Descriptor>(std::move(descriptor));
    auto file =
        standard ? LocalFile::pinned(opened, &status) : std::make_shared<LocalFile>(opened, status);
    return file_source(path, std::move(file), {start, status.st_size - start}, std::move(opened));
  }
};

}  // namespace

std::shared_ptr<const Store> local_store() {
  static const auto store = std::make_shared<const LocalStore>();
  return store;
}

}  // namespace tensorctl
