#include "ferry/interop/detail/json_text.h"

#include <set>
#include <vector>

#include "ferry/interop/detail/file_error.h"

namespace ferry::detail {
namespace {

using nlohmann::json;

constexpr std::size_t kDeepest = 8;

/// A first pass that refuses repeated keys, which parsing into a tree would hide, and nesting that
/// is too deep.
class Screen : public nlohmann::json_sax<json> {
 public:
  explicit Screen(const std::string& what) : what_(what) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_array(std::size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }

  bool start_object(std::size_t /*size*/) override {
    if (keys_.size() == kDeepest) bad_file(what_ + " is nested more than 8 deep");
    keys_.emplace_back();
    return true;
  }
  bool key(string_t& name) override {
    if (!keys_.back().insert(name).second) bad_file("the name '" + name + "' is a duplicate");
    return true;
  }
  bool end_object() override {
    keys_.pop_back();
    return true;
  }
  bool parse_error(std::size_t at, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    bad_file(what_ + " is not valid JSON at its byte " + std::to_string(at));
  }

 private:
  const std::string& what_;
  std::vector<std::set<std::string>> keys_;
};

}  // namespace

json parse_object(const std::string& text, const std::string& what) {
  Screen screen(what);
  json::sax_parse(text, &screen);
  json object = json::parse(text);
  if (!object.is_object()) bad_file(what + " is not a JSON object");
  return object;
}

}  // namespace ferry::detail
