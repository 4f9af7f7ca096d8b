#include "npz/npz.h"

#include <algorithm>

#include "common/reading.h"
#include "containers/zip/archive.h"
#include "containers/zip/writer.h"
#include "core/checked.h"
#include "core/limits.h"
#include "core/strings.h"
#include "core/utf8.h"
#include "npy/npy.h"
#include "pipeline/ranges.h"
#include "torch/torch.h"

namespace tensorctl {
namespace {

constexpr std::string_view kSuffix = ".npy";

Tensor read_member(ZipArchive& archive, const ZipMember& member, const Reading& outer) {
  std::string name = member.name;
  if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
  return with_error_context({}, name, [&] {
    const std::unique_ptr<Source> source = archive.open(member);
    if (!member.name.ends_with(kSuffix) && !kNpyFormat.recognise(source->peek(kHeadBytes))) {
      Tensor other{.name = name,
                   .shape = {member.size},
                   .layout = Layout::row_major(1),
                   .source = outer.origin};
      mark_unreadable(other, "a zip member that is not an npy array");
      return other;
    }
    Reading reading{*source, outer.options, outer.context, outer.origin, name};
    return read_npy(reading, [&](int64_t size) {
      if (checked_add(source->position(), size) != member.size) {
        fail(ErrorKind::kBadInput,
             "its header describes {} bytes, but the zip member has {}; the file is damaged", size,
             member.size - source->position());
      }
      return window(archive.payload(member), {source->position(), size});
    });
  });
}

// Not a folder, nor what macOS adds.
bool is_content(const ZipMember& member) {
  return !member.name.ends_with('/') && !member.name.starts_with("__MACOSX/");
}

Bundle read(Reading& reading) {
  if (const std::string_view head = reading.source.peek(4);
      head.size() == 4 && !starts_like_zip(head)) {
    fail(ErrorKind::kBadInput,
         "this does not start as a zip archive does; name its real format with "
         "`ReadOptions::format`");
  }
  ZipArchive archive(reading.source);
  reading.trailing = TrailingData::kAnything;
  if (holds_checkpoint(archive)) return read_checkpoint(archive, reading);
  check_tensor_count(std::count_if(archive.members().begin(), archive.members().end(), is_content));
  Bundle bundle;
  bool any_array = false;
  for (const ZipMember& member : archive.members()) {
    if (!is_content(member)) continue;
    bundle.tensors.push_back(read_member(archive, member, reading));
    any_array = any_array || member.name.ends_with(kSuffix) || bundle.tensors.back().payload;
  }
  if (!any_array && !bundle.tensors.empty()) {
    fail(ErrorKind::kUnsupported,
         "this zip archive is neither an npz file nor a torch checkpoint (its first member is {}); "
         "unzip it, and name the tensor files in it",
         quote(bundle.tensors[0].name));
  }
  return bundle;
}

void write(const Bundle& bundle, const Writing& writing) {
  constexpr int kNumpysLevel = 6;
  const auto heading = [&](size_t index) -> ZipWriter::Heading {
    return {bundle.tensors[index].name + std::string(kSuffix), npy_header(bundle.tensors[index])};
  };
  std::optional<int> level;
  if (writing.options.compress) level = writing.options.level.value_or(kNumpysLevel);
  ZipWriter zip(writing.sink, writing.context);
  zip.add(bundle.tensors, heading, level);
  zip.finish();
}

bool holds(const DType& dtype) { return kNpyFormat.holds(dtype); }

// A name is a path to whoever unzips the archive.
void check(const Tensor& tensor) {
  std::string path = tensor.name + std::string(kSuffix);
  std::replace(path.begin(), path.end(), '\\', '/');
  if (path.starts_with('/') || ("/" + path).find("/../") != path.npos ||
      path.find('\0') != path.npos || !is_utf8(path)) {
    fail(ErrorKind::kUnsupported,
         "the name is not safe as a path in a zip archive; change it with "
         "`ModelConversion::renames`, leave it out with `ModelSource::exclude`, or write "
         ".safetensors");
  }
}

}  // namespace

const Format kNpzFormat = {
    .name = "npz",
    .extensions = ".npz",
    .summary = "NumPy arrays in a zip archive",
    .recognise = starts_like_zip,
    .read = read,
    .write = write,
    .holds = holds,
    .check = check,
    .max_level = 9,
    .many_tensors = true,
};

}  // namespace tensorctl
