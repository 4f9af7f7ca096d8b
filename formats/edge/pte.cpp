// ExecuTorch's programs and their files of named data. The numbers of the fields are those of its
// program.fbs and flat_tensor.fbs.
#include <algorithm>
#include <map>
#include <set>

#include "common/names.h"
#include "common/reading.h"
#include "core/checked.h"
#include "core/limits.h"
#include "core/strings.h"
#include "core/tensor.h"
#include "edge/edge.h"
#include "edge/flat_file.h"
#include "store/store.h"
#include "tensorctl/json.h"

namespace tensorctl {
namespace {

namespace et {

enum ProgramField {
  kPlans = 1,
  kConstantBuffers = 2,
  kSegments = 4,
  kConstants = 5,
  kMutables = 6
};
enum PlanField { kMethod = 0, kValues = 2, kInputs = 3, kOutputs = 4, kDelegates = 7 };
enum TensorField {
  kType = 0,
  kStorageOffset = 1,
  kSizes = 2,
  kDimOrder = 3,
  kDataIndex = 5,
  kAllocation = 6,
  kExtra = 9
};
enum ExtraField { kMutableIndex = 0, kName = 1, kLocation = 2, kDevice = 3, kDeviceIndex = 4 };
enum DataFileField { kDataSegments = 1, kNamedData = 2, kOldSegments = 3 };
constexpr uint8_t kTensorValue = 5;

constexpr std::string_view kTypes =
    "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool "
    "qint8 quint8 qint32 bfloat16 - - - - - - bits16 float8_e5m2 float8_e4m3fn float8_e5m2fnuz "
    "float8_e4m3fnuz uint16 uint32 uint64";

}  // namespace et

bool starts_like_pte(std::string_view head) {
  return head.size() >= 8 && (head.substr(4, 4) == "ET12" || head.substr(4, 4) == "FT01");
}

// What the header within the flatbuffer says. A program with no segments has none.
struct PteHeader {
  explicit PteHeader(Source& source) : flat_size(source.size().value()) {
    const std::string_view head = source.peek(48);
    if (!starts_like_pte(head))
      fail(ErrorKind::kBadInput,
           "this is no ExecuTorch file, for it lacks the mark ET12 or FT01; check the download");
    is_data_file = head[4] == 'F';
    if (!is_data_file && head.substr(8, 4) != "eh00") return;
    if (head.size() < 48) fail_truncated("the header", 48, std::ssize(head));
    const auto number = [&](size_t at) { return load<int64_t>(&head[at]); };
    flat_size = is_data_file ? checked_add(number(16), number(24)) : number(16);
    segment_base = number(is_data_file ? 32 : 24);
  }

  bool is_data_file = false;
  int64_t flat_size;
  int64_t segment_base = 0;
};

class PteReader {
 public:
  PteReader(std::unique_ptr<Source> source, std::shared_ptr<const Origin> origin,
            const Context& context)
      : source_(std::move(source)),
        origin_(std::move(origin)),
        context_(context),
        header_(*source_),
        file_(*source_, header_.flat_size, context),
        root_(file_.root()),
        segments_(segment_tables()) {
    for (size_t i = 0; i < segments_.size(); ++i)
      file_.payload(segment(static_cast<int64_t>(i)), "");  // it is all there
  }

  bool is_data_file() const { return header_.is_data_file; }

  Bundle read() {
    header_.is_data_file ? read_named_data() : read_program();
    bundle_.flattened_files = {origin_->file};
    return std::move(bundle_);
  }

 private:
  std::vector<FlatTable> segment_tables() const {
    if (!header_.is_data_file) return root_.tables(et::kSegments);
    if (root_.number<uint32_t>(et::kOldSegments) != 0) {  // under the same mark
      fail(ErrorKind::kUnsupported,
           "this .ptd has the form of ExecuTorch 0.6; export it again with a later version");
    }
    return root_.tables(et::kDataSegments);
  }

  Range segment(int64_t index) const {
    const FlatTable& table = flat_item(segments_, index, "segment");
    return {checked_add(header_.segment_base, table.number<int64_t>(0)), table.number<int64_t>(1)};
  }

  Tensor described(const std::string& name, int type, Shape shape, const Shape& order) const {
    return validating(name, [&] {
      Tensor tensor{name, listed_dtype(et::kTypes, type, "pte"), std::move(shape)};
      tensor.layout = order.empty() ? Layout::row_major(tensor.shape.size())
                                    : Layout::from_order({order.begin(), order.end()});
      tensor.source = origin_;
      checked_nbytes(tensor);
      return tensor;
    });
  }

  // Padding may follow the data.
  void add(Tensor tensor, Range room) {
    if (tensor.dtype.name().starts_with("pte:")) {
      mark_unreadable(tensor, "its elements are of a type that is not known");
    } else if (!tensor.payload && tensor.origin().unreadable.empty()) {
      if (tensor.nbytes() > room.size)
        throw Error(ErrorKind::kBadInput, "its data reaches past its segment; the file is damaged",
                    {}, tensor.name);
      tensor.payload = file_.payload({room.offset, tensor.nbytes()}, tensor.name);
    }
    tensor.name = names_.claim(tensor.name);
    bundle_.tensors.push_back(std::move(tensor));
    check_tensor_count(bundle_.tensors.size());
  }

  void read_named_data() {
    int64_t blobs = 0;
    for (const FlatTable& entry : root_.tables(et::kNamedData)) {
      const FlatTable layout = entry.table(2);
      if (!layout) {
        ++blobs;
        continue;
      }
      add(described(entry.text(0), layout.number<int8_t>(0), layout.numbers<int32_t>(1),
                    layout.numbers<uint8_t>(2)),
          segment(entry.number<uint32_t>(1)));
    }
    if (blobs > 0)
      note(context_, "{}: not listed, because they have no dtype or shape: {}", origin_->file,
           counted(blobs, "blob"));
  }

  Tensor value_tensor(const FlatTable& table, const std::string& method, int64_t index) const {
    const FlatTable extra = table.table(et::kExtra);
    const std::string name = extra.text(et::kName);
    Tensor tensor = described(name.empty() ? fmt::format("{}.{}", method, index) : name,
                              table.number<int8_t>(et::kType), table.numbers<int32_t>(et::kSizes),
                              table.numbers<uint8_t>(et::kDimOrder));
    if (extra.number<int8_t>(et::kDevice) == 1)
      tensor.device = {"cuda", std::max<int>(0, extra.number<int8_t>(et::kDeviceIndex))};
    if (table.number<int32_t>(et::kStorageOffset) != 0)
      mark_unreadable(tensor, "it has a storage offset");
    return tensor;
  }

  // From a tensor's start to the end of its segment.
  Range room_for(const FlatTable& table) {
    const auto index = table.number<uint32_t>(et::kDataIndex);
    const bool is_mutable = static_cast<bool>(table.table(et::kAllocation));
    if (!is_mutable && !old_buffers_.empty())
      return flat_item(old_buffers_, index, "buffer").vector(0, 1);
    const int64_t list =
        is_mutable ? table.table(et::kExtra).number<uint32_t>(et::kMutableIndex) + int64_t{1} : 0;
    const auto& [segment_index, offsets] = flat_item(offset_lists_, list, "list of offsets");
    const Range whole = segment(segment_index);
    const int64_t offset = flat_item(offsets, index, "offset");
    if (offset < 0 || offset > whole.size) return {};
    return {whole.offset + offset, whole.size - offset};
  }

  // The program does not name its .ptd, so the one of its own stem is tried, and then the default.
  void open_data_file() {
    const std::string& path = origin_->file;
    external_.emplace();
    if (is_anonymous(path)) return;
    for (const std::string& other : {path.substr(0, path.rfind('.')) + ".ptd",
                                     folder_of(path) + "_default_external_constant.ptd"}) {
      if (other == path || input_kind(other) != PathKind::kFile) continue;
      with_error_context(other, {}, [&] {
        PteReader reader(open_source(other), origin_, context_);
        if (!reader.is_data_file()) return;
        for (const Tensor& tensor : reader.read().tensors) (*external_)[tensor.name] = tensor;
      });
      bundle_.borrowed_files.insert(other);
      return note(context_, "{}: its external tensors are read from {}", path, other);
    }
  }

  void add_external(Tensor tensor) {
    if (!external_) open_data_file();
    if (!external_names_.insert(tensor.name).second) return;  // each method lists it
    const auto found = external_->find(tensor.name);
    if (found != external_->end() && found->second.payload && found->second.dtype == tensor.dtype &&
        found->second.shape == tensor.shape && found->second.layout == tensor.layout) {
      tensor.payload = found->second.payload;
    } else {
      mark_unreadable(tensor, bundle_.borrowed_files.empty()
                                  ? "its data is in a .ptd file; put that beside it under the same "
                                    "stem, or name the .ptd"
                                  : "its data is in another .ptd file than the one that was read; "
                                    "name that file itself");
    }
    add(std::move(tensor), {});
  }

  void read_method(const FlatTable& plan) {
    const std::string method = plan.text(et::kMethod).substr(0, kMaxNameBytes);
    const std::vector<FlatTable> values = plan.tables(et::kValues);
    const auto tensor_at = [&](int64_t index) {
      const FlatTable& value = flat_item(values, index, "value");
      return value.number<uint8_t>(0) == et::kTensorValue ? value.table(1)
                                                          : FlatTable(file_, nullptr);
    };
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const FlatTable table = tensor_at(i);
      if (table.table(et::kExtra).number<int8_t>(et::kLocation) == 1) {
        add_external(value_tensor(table, method, i));
      } else if (table.number<uint32_t>(et::kDataIndex) != 0) {
        add(value_tensor(table, method, i), room_for(table));
      }
    }
    for (const auto& [field, list] :
         {std::pair(et::kInputs, &inputs_), {et::kOutputs, &outputs_}}) {
      for (const int64_t index : plan.numbers<int32_t>(field)) {
        if (!tensor_at(index)) continue;
        const Tensor tensor = value_tensor(tensor_at(index), method, index);
        list->push_back(JsonObject()
                            .text("name", tensor.name)
                            .text("dtype", tensor.dtype.name())
                            .json("shape", to_string(tensor.shape))
                            .json("scale", "null")
                            .json("zero_point", "null")
                            .text("layout", tensor.layout.tag())
                            .text("method", method)
                            .str());
        check_header_size(list->size() * 2 * kMaxNameBytes);
      }
    }
    for (const FlatTable& delegate : plan.tables(et::kDelegates))
      backends_.insert(delegate.text(0));
  }

  void read_program() {
    old_buffers_ = root_.tables(et::kConstantBuffers);
    std::vector<FlatTable> lists = root_.tables(et::kMutables);
    lists.insert(lists.begin(), root_.table(et::kConstants));
    for (const FlatTable& list : lists)
      offset_lists_.emplace_back(list.number<uint32_t>(0), list.numbers<int64_t>(1));
    if (!offset_lists_[0].second.empty()) old_buffers_.clear();
    for (const FlatTable& plan : root_.tables(et::kPlans)) read_method(plan);
    bundle_.metadata = {{"inputs", json_list(inputs_, std::identity{}), true},
                        {"outputs", json_list(outputs_, std::identity{}), true}};
    if (backends_.empty()) return;
    note(context_,
         "{}: the weights that went to the delegate {} are in its private form, and are not listed",
         origin_->file, first_of({backends_.begin(), backends_.end()}, 4));
  }

  std::unique_ptr<Source> source_;
  std::shared_ptr<const Origin> origin_;
  const Context& context_;
  PteHeader header_;
  FlatFile file_;
  FlatTable root_;
  std::vector<FlatTable> segments_;
  std::vector<FlatTable> old_buffers_;                   // where constants lay before segments
  std::vector<std::pair<int64_t, Shape>> offset_lists_;  // in a segment each; the constants' first
  std::optional<std::map<std::string, Tensor>> external_;
  std::set<std::string> external_names_;
  std::set<std::string> backends_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
  UniqueNames names_;
  Bundle bundle_;
};

Bundle read_pte(Reading& reading) {
  reading.trailing = TrailingData::kAnything;
  return PteReader(reading.source.seekable_rest(), reading.origin, reading.context).read();
}

}  // namespace

const Format kPteFormat = {
    .name = "pte",
    .extensions = ".pte .ptd",
    .summary = "the constants of an ExecuTorch program",
    .recognise = starts_like_pte,
    .read = read_pte,
    .many_tensors = true,
    .keeps_layout = true,
    .keeps_device = true,
    .keeps_metadata = true,
    .is_by_request = true,
};

}  // namespace tensorctl
