#include "os/file.h"

#include <sys/mman.h>
#include <unistd.h>

#include "core/fail.h"

namespace tensorctl {
namespace {

class FilePayload final : public Payload {
 public:
  FilePayload(std::shared_ptr<const File> file, Range range)
      : Payload(range.size), file_(std::move(file)), offset_(range.offset) {}

  // Reading into a reused buffer is as fast as mapping, and keeps the resident size small.
  std::unique_ptr<Reader> open(const Context&) const override {
    return generating_reader([this](int64_t offset, MutableBytes out, Workspace& workspace) {
      workspace.hold(file_->read(offset_ + offset, out));
    });
  }

  PayloadPtr part(Range range) const override {
    return file_payload(file_, {offset_ + range.offset, range.size});
  }

  bool can_map() const override { return true; }
  std::optional<Mapping> map(const Context&, Verify) const override {
    if (size() == 0) return Mapping{};
    const auto descriptor = file_->descriptor();
    file_->check_unchanged();
    const int64_t lead = offset_ % sysconf(_SC_PAGESIZE);
    const auto length = static_cast<size_t>(lead + size());
    void* pages = mmap(nullptr, length, PROT_READ, MAP_SHARED, descriptor->get(), offset_ - lead);
    if (pages == MAP_FAILED) {
      if (errno == ENODEV) return {};  // a filesystem that cannot map
      fail_system(file_->name(), "map it into memory");
    }
    return Mapping{
        .bytes = Bytes(static_cast<const uint8_t*>(pages) + lead, size()),
        .owner = std::shared_ptr<void>(pages, [length](void* start) { munmap(start, length); }),
        .check_unchanged = [file = file_] { file->check_unchanged(); }};
  }

  void describe(std::vector<std::string>& steps) const override {
    steps.push_back(
        fmt::format("read {} bytes of {} at offset {}", size(), file_->name(), offset_));
  }

 private:
  std::shared_ptr<const File> file_;
  int64_t offset_;
};

}  // namespace

File::Identity::Identity(const struct stat& status)
    : size(status.st_size), seconds(status.st_mtim.tv_sec), nanoseconds(status.st_mtim.tv_nsec) {}

File::File(const std::shared_ptr<const Descriptor>& opened, const struct stat& status)
    : name_(opened->name()), identity_(status), open_(opened) {}

std::shared_ptr<File> File::pinned(std::shared_ptr<const Descriptor> opened,
                                   const struct stat* status) {
  const struct stat unknown {};
  auto file = std::make_shared<File>(opened, status != nullptr ? *status : unknown);
  if (status == nullptr) file->identity_.reset();
  file->pin_ = std::move(opened);
  return file;
}

std::shared_ptr<const Descriptor> File::descriptor() const {
  const std::lock_guard lock(mutex_);
  auto descriptor = open_.lock();
  if (!descriptor) {
    descriptor = std::make_shared<const Descriptor>(Descriptor::open_for_reading(name_));
    open_ = descriptor;
  }
  return descriptor;
}

std::shared_ptr<const Descriptor> File::read(int64_t offset, MutableBytes into) const {
  auto open = descriptor();
  if (open->read_at(offset, into) < into.size()) fail_changed();
  check_unchanged();  // afterwards, so that it vouches for these very bytes
  return open;
}

void File::check_unchanged() const {
  if (identity_ && Identity(descriptor()->status()) != *identity_) fail_changed();
}

void File::fail_changed() const {
  throw Error(ErrorKind::kIo,
              "the file changed while it was being read; run again once it is complete", name_);
}

PayloadPtr file_payload(std::shared_ptr<const File> file, Range range) {
  return std::make_shared<FilePayload>(std::move(file), range);
}

}  // namespace tensorctl
