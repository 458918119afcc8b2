#include "examples/language/checkpoint.h"

#include <set>

#include "examples/language/json_file.h"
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

Parameters load_parameters(const std::filesystem::path& folder, const std::string& prefix) {
  const std::filesystem::path whole = folder / "model.safetensors",
                              index = folder / "model.safetensors.index.json";
  const bool is_sharded = !std::filesystem::exists(whole) && std::filesystem::exists(index);
  std::map<std::string, Tensor> stored;
  for (const std::string& file :
       is_sharded ? from_json_file(index, shards_in) : std::set{whole.filename().string()})
    stored.merge(ferry::load_safetensors(folder / file).tensors);

  return [stored, prefix, path = is_sharded ? index : whole](const std::string& name,
                                                             const ferry::Shape& shape) {
    const auto found = stored.find(stored.contains(name) ? name : prefix + name);
    if (found == stored.end()) throw bad_file(path, "it has no '" + name + "'");
    const Tensor& tensor = found->second;
    const ferry::DType dtype = tensor.dtype();
    if (tensor.shape() != shape ||
        (dtype != ferry::DType::kFloat32 && dtype != ferry::DType::kFloat16 &&
         dtype != ferry::DType::kBFloat16)) {
      throw bad_file(path,
                     "'" + name + "' is " + to_string(dtype) + ' ' + to_string(tensor.shape()) +
                         ", and config.json needs floats of up to 32 bits in " + to_string(shape));
    }
    return tensor;
  };
}

}  // namespace language
