// torch's storages, and the tensors that view them.
#pragma once

#include "format.h"
#include "torch/pickle.h"

namespace tensorctl {

// What a persistent id says.
struct Storage {
  std::string key;
  DType dtype;  // uint8 for an untyped storage
  Device device;
  int64_t bytes = 0;
  int64_t view_offset = 0;  // in elements; the legacy format had storages within storages
};

// Nothing if the id names something else.
std::optional<Storage> storage_named(Value persistent_id);

// The name of a dtype's storage class, such as "FloatStorage"; empty if it has none.
std::string_view storage_class_of(const DType& dtype);

// The dtype for a global such as torch.float16. float4_e2m1fn_x2 stays a byte-wide opaque dtype,
// and one that is not known has a width of 0.
DType torch_dtype(Value global);

// A torch.Size, a tuple or a list of integers.
Shape integers_of(Value sequence);

// Where a container keeps its storages.
struct StorageFinder {
  // The bytes of a storage, or of a range of it that is within Storage::bytes.
  std::function<PayloadPtr(const Storage& storage, Range range)> bytes;
  bool big_endian = false;
};

struct StorageView {
  Storage storage;
  DType dtype;
  int64_t offset = 0;  // this and the strides count elements of `dtype`
  Shape shape;
  Shape strides;
  bool conjugated = false;
  bool negated = false;

  // Equal for views of the very same elements.
  std::string identity() const;
};

// `tensor` has its name and origin, and gets the rest.
void fill_from_view(Tensor& tensor, const StorageView& view, const StorageFinder& finder,
                    const Reading& reading);

}  // namespace tensorctl
