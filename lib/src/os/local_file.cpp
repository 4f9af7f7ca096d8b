#include "os/local_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "core/fail.h"

namespace tensorctl {
namespace {

Descriptor open_temporary() {
  const char* chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr && chosen[0] != '\0' ? chosen : "/var/tmp";
  const std::string name = "a temporary file in " + folder + " (TMPDIR chooses the folder)";
  int fd = ::open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (fd < 0) {
    std::string path = folder + "/tensorctl-XXXXXX";
    fd = mkostemp(path.data(), O_CLOEXEC);
    if (fd < 0) fail_system(name, "create it");
    unlink(path.c_str());
  }
  return {fd, name};
}

}  // namespace

LocalFile::Identity::Identity(const struct stat& status)
    : size(status.st_size), seconds(status.st_mtim.tv_sec), nanoseconds(status.st_mtim.tv_nsec) {}

LocalFile::LocalFile(const std::shared_ptr<const Descriptor>& opened, const struct stat& status)
    : name_(opened->name()), identity_(status), open_(opened) {}

std::shared_ptr<LocalFile> LocalFile::pinned(std::shared_ptr<const Descriptor> opened,
                                             const struct stat* status) {
  const struct stat unknown {};
  auto file = std::make_shared<LocalFile>(opened, status != nullptr ? *status : unknown);
  if (status == nullptr) file->identity_.reset();
  file->pin_ = std::move(opened);
  return file;
}

std::shared_ptr<LocalFile> LocalFile::temporary() {
  return pinned(std::make_shared<const Descriptor>(open_temporary()), nullptr);
}

std::shared_ptr<const Descriptor> LocalFile::descriptor() const {
  const std::lock_guard lock(mutex_);
  auto descriptor = open_.lock();
  if (!descriptor) {
    descriptor = std::make_shared<const Descriptor>(Descriptor::open_for_reading(name_));
    open_ = descriptor;
  }
  return descriptor;
}

std::shared_ptr<const void> LocalFile::read(int64_t offset, MutableBytes into) const {
  auto open = descriptor();
  if (open->read_at(offset, into) < into.size()) fail_changed();
  check_unchanged();  // afterwards, so that it vouches for these very bytes
  return open;
}

std::optional<Mapping> LocalFile::map(Range range) const {
  if (range.size == 0) return Mapping{};
  const auto open = descriptor();
  check_unchanged();
  const int64_t lead = range.offset % sysconf(_SC_PAGESIZE);
  const auto length = static_cast<size_t>(lead + range.size);
  // Without MAP_NORESERVE, pages made writable would count as used though none is ever written.
  void* pages = mmap(nullptr, length, PROT_READ, MAP_PRIVATE | MAP_NORESERVE, open->get(),
                     range.offset - lead);
  if (pages == MAP_FAILED) {
    if (errno == ENODEV) return {};  // a filesystem that cannot map
    fail_system(name_, "map it into memory");
  }
  return Mapping{
      .bytes = Bytes(static_cast<const uint8_t*>(pages) + lead, range.size),
      .owner = std::shared_ptr<void>(pages, [length](void* start) { munmap(start, length); }),
      .check_unchanged = [this, alive = shared_from_this()] { check_unchanged(); },
      .make_writable =
          [pages, length] {
            if (mprotect(pages, length, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
          }};
}

void LocalFile::check_unchanged() const {
  if (identity_ && Identity(descriptor()->status()) != *identity_) fail_changed();
}

void LocalFile::fail_changed() const {
  throw Error(ErrorKind::kIo,
              "the file changed while it was being read; run again once it is complete", name_);
}

}  // namespace tensorctl
