#include "examples/common/language/checkpoint.h"

#include <algorithm>
#include <set>

#include "examples/common/language/json_file.h"
#include "ferry/interop/files.h"

namespace language {
namespace {

std::set<std::string> shards_in(const nlohmann::json& index) {
  std::set<std::string> shards;
  for (const std::string name : index.at("weight_map")) {
    if (std::filesystem::path(name).filename() != name)
      throw std::runtime_error("the shard '" + name + "' is not in its folder");
    shards.insert(name);
  }
  return shards;
}

}  // namespace

Checkpoint::Checkpoint(const std::filesystem::path& folder, std::string prefix)
    : path_(folder / "model.safetensors"), prefix_(std::move(prefix)) {
  std::set files{path_.filename().string()};
  if (!std::filesystem::exists(path_)) {
    path_ += ".index.json";
    if (!std::filesystem::exists(path_)) {
      throw bad_file(folder,
                     "it has neither model.safetensors nor model.safetensors.index.json, and "
                     "weights in other formats are not read");
    }
    files = from_json_file(path_, shards_in);
  }
  for (const std::string& file : files)
    stored_.merge(ferry::load_safetensors(folder / file).tensors);
}

const Tensor* Checkpoint::find(const std::string& name) const {
  const auto found = stored_.find(stored_.contains(name) ? name : prefix_ + name);
  return found == stored_.end() ? nullptr : &found->second;
}

Tensor Checkpoint::operator()(const std::string& name, const ferry::Shape& shape) const {
  const Tensor* const tensor = find(name);
  if (!tensor) throw bad_file(path_, "it has no '" + name + "'");
  const ferry::DType dtype = tensor->dtype();
  if (tensor->shape() != shape ||
      (dtype != ferry::DType::kFloat32 && dtype != ferry::DType::kFloat16 &&
       dtype != ferry::DType::kBFloat16)) {
    throw bad_file(path_,
                   "'" + name + "' is " + to_string(dtype) + ' ' + to_string(tensor->shape()) +
                       ", and config.json needs floats of up to 32 bits in " + to_string(shape));
  }
  return *tensor;
}

bool Checkpoint::differ(const std::string& first, const std::string& second) const {
  const Tensor *const a = find(first), *const b = find(second);
  if (!a || !b) return false;
  const auto [x, y] = ferry::acquire(ferry::host(), ferry::read(*a), ferry::read(*b));
  return !std::ranges::equal(x.span(), y.span());
}

}  // namespace language
