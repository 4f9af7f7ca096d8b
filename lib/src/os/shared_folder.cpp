#include "os/shared_folder.h"

#include <stdexcept>

#include "core/fail.h"
#include "os/output.h"
#include "os/paths.h"

namespace tensorctl {
namespace {

// Passes bytes on, and throws where they depart from those of an existing file.
class ComparingSink final : public Sink {
 public:
  ComparingSink(Sink& next, const std::string& path)
      : next_(next), old_(Descriptor::open_for_reading(path)) {}

  void write(Bytes bytes) override {
    piece_.resize(bytes.size());
    piece_.resize(old_.read_at(position(), mutable_bytes_of(piece_)));
    if (!text_of(bytes).starts_with(piece_)) fail_differs();
    next_.write(bytes);
  }
  int64_t position() const override { return next_.position(); }
  bool can_seek() const override { return false; }
  void reserve(int64_t) override { throw std::logic_error("a comparison cannot seek"); }
  void write_at(int64_t, Bytes) override { throw std::logic_error("a comparison cannot seek"); }

  // Once all is written: whether the old file is whole.
  bool finish() const {
    const int64_t size = old_.status().st_size;
    if (size > position()) fail_differs();
    return size == position();
  }

 private:
  [[noreturn]] void fail_differs() const {
    throw error_with(ErrorKind::kUsage,
                     say("the file exists, with other bytes than this command writes; choose "
                         "another folder, or pass `WriteOptions::force` to every part"),
                     old_.name());
  }

  Sink& next_;
  Descriptor old_;
  std::string piece_;
};

}  // namespace

SharedFolder::SharedFolder(std::string path, int64_t member, bool force)
    : path_(std::move(path)),
      stem_(fmt::format("{}part{}-", hidden_stem(path_), member)),
      force_(force) {
  // The folder stays whatever happens, since another process may be about to use it.
  make_folders_above(path_);
  for (const std::string& name : names_in(path_)) {
    if ((path_ + name).starts_with(stem_)) remove_file(path_ + name);
  }
}

void SharedFolder::add(const std::string& name, const FileContent& content) const {
  const std::string path = path_ + name;
  const bool compares = !force_ && path_kind(path) == PathKind::kFile;
  Output output(std::make_unique<PendingFile>(path, force_ || compares, stem_));
  if (compares) {
    ComparingSink comparing(output, path);
    content(comparing);
    if (comparing.finish()) return;
  } else {
    content(output);
  }
  make_folders_above(path);
  output.commit();
}

}  // namespace tensorctl
