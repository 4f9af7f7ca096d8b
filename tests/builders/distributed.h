// The files of distributed checkpoints, opcode by opcode.
#pragma once

#include <fmt/core.h>

#include "builders/torch.h"

namespace tensorctl::test::torch {

using Members = std::vector<std::pair<std::string, std::string>>;

inline std::string number(std::int64_t value) { return "\x8a\x08" + i64({value}); }

inline std::string dict(const Members& members) {
  std::string opcodes = "}(";
  for (const auto& [key, value] : members) opcodes += text(key) + value;
  return opcodes + "u";
}

inline std::string instance(const std::string& name, const Members& state) {
  return "cm\n" + name + "\n)\x81" + dict(state) + "b";
}

// Collects the storages that a pickle's tensors view.
class Archive {
 public:
  std::string tensor(const Shape& shape, const std::vector<float>& values) {
    const std::string key = std::to_string(members_.size());
    members_.emplace_back("m/data/" + key, f32(values));
    return "ctorch._utils\n_rebuild_tensor_v2\n((" + text("storage") + "ctorch\nFloatStorage\n" +
           text(key) + text("cpu") + number(std::ssize(values)) + "tQ" + number(0) + tuple(shape) +
           tuple(strides(shape, Layout::row_major(shape.size())).value()) + "\x89}tR";
  }

  std::string vector(const std::vector<float>& values) {
    return tensor({std::ssize(values)}, values);
  }

  std::string file(const std::string& object) const {
    Members members = members_;
    members.emplace_back("m/data.pkl", object + ".");
    return zip_file(members);
  }

 private:
  Members members_;
};

inline std::string shard(int dim) { return instance("Shard", {{"dim", number(dim)}}); }

// `local` and `placements` are opcodes.
inline std::string dtensor(const Shape& whole, const std::string& local,
                           const std::string& placements, const Shape& mesh,
                           const Shape& coordinates) {
  const std::string device_mesh =
      instance("DeviceMesh", {{"_layout", instance("_MeshLayout", {{"shape", tuple(mesh)}})},
                              {"_coordinate_on_dim", tuple(coordinates)}});
  const std::string spec =
      instance("DTensorSpec", {{"mesh", device_mesh}, {"placements", "(" + placements + "t"}});
  return "ctorch._tensor\n_rebuild_from_type_v2\n(ctorch._utils\n_rebuild_wrapper_"
         "subclass\ncm\nDTensor\n(NN" +
         tuple(whole) + "t(N" + dict({{"_local_tensor", local}, {"_spec", spec}}) + "ttR";
}

struct DcpChunk {
  Shape offsets;
  Shape sizes;
  std::vector<float> values;
};

// The files of a checkpoint of one tensor, whose name is its `keys` joined. Each rank has a chunk.
inline Members dcp_files(const std::vector<std::string>& keys, const Shape& shape,
                         const std::vector<DcpChunk>& chunks) {
  std::string name;
  std::string path;
  for (const std::string& key : keys) {
    name += (name.empty() ? "" : ".") + key;
    path += text(key);
  }
  Members files;
  std::string listed;
  std::string stored;
  for (const DcpChunk& chunk : chunks) {
    Archive archive;
    const std::string item = archive.file(archive.tensor(chunk.sizes, chunk.values));
    files.emplace_back(fmt::format("__{}_0.distcp", files.size()), item);
    listed += instance("ChunkStorageMetadata",
                       {{"offsets", tuple(chunk.offsets)}, {"sizes", tuple(chunk.sizes)}});
    stored += instance("MetadataIndex", {{"fqn", text(name)}, {"offset", tuple(chunk.offsets)}});
    stored += instance("_StorageInfo", {{"relative_path", text(files.back().first)},
                                        {"offset", number(0)},
                                        {"length", number(std::ssize(item))}});
  }
  const std::string entry =
      instance("TensorStorageMetadata",
               {{"properties", instance("TensorProperties", {{"dtype", "ctorch\nfloat32\n"}})},
                {"size", tuple(shape)},
                {"chunks", "(" + listed + "l"}});
  files.emplace_back(
      ".metadata", "\x80\4" +
                       instance("Metadata", {{"state_dict_metadata", dict({{name, entry}})},
                                             {"storage_data", "(" + stored + "d"},
                                             {"planner_data", dict({{name, "(" + path + "t"}})}}) +
                       ".");
  return files;
}

// One rank's optimizer file, with one group of weights that starts in `parameter`.
inline std::string zero_partition(int stage, int ranks, const std::vector<float>& flat,
                                  const std::string& parameter = "a") {
  Archive archive;
  const std::string groups = "(" + archive.vector(flat) + "l";
  return archive.file(
      dict({{"optimizer_state_dict",
             dict({{stage == 3 ? "fp32_flat_groups" : "single_partition_of_fp32_groups", groups},
                   {"param_slice_mappings", "(" + dict({{parameter, number(0)}}) + "l"},
                   {"partition_count", number(ranks)}})}}));
}

// The pickle of a model's file, in which `a` has 3 elements, "b" has 2, and "c" is tied to `tied`.
inline std::string zero_model(const Members& module, const std::string& a = "a",
                              const std::string& tied = "a") {
  return dict({{"module", dict(module)},
               {"param_shapes", "(" + dict({{a, tuple({3})}, {"b", tuple({1, 2})}}) + "l"},
               {"buffer_names", "]"},
               {"shared_params", dict({{"c", text(tied)}})}});
}

}  // namespace tensorctl::test::torch
