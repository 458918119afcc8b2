// Turns a body, and the functions, structs and constants that it uses, into CUDA C++ or OpenCL C.
//
// It works on tokens and knows no types but those of the parameters. That is enough because the
// host's compiler has accepted the text already, and the device's checks the result. What is not
// known here is passed on unchanged, for the device's compiler to take or refuse.
#pragma once

#include <map>
#include <set>
#include <string>

#include "ferry/kernels/detail/atomics.h"
#include "ferry/kernels/detail/lookup.h"
#include "ferry/kernels/detail/program.h"

namespace ferry::detail::portable {

struct Dialect {
  bool is_cuda = false;
  bool is_nvidia = false;  // Its OpenCL takes PTX too.
  bool has_doubles = true;
  /// Read the user's files, where they are still there, to give each statement its own line.
  bool finds_lines = false;
};

/// What the names in one body stand for.
struct Scope {
  struct View {
    Type type;
    Memory memory = Memory::kGlobal;
    int chunk = 0;  // See `Variant::View`.
  };

  struct Binding {
    std::string name;
    bool is_reference;
    std::size_t end;  // Of its block, among the body's tokens.
  };

  const Definition& definition;
  std::map<std::string, Type> types = {};
  std::map<std::string, View> views = {};
  std::set<std::string> results = {};  // These are passed by address.
  std::set<std::string> variables = {};
  /// On OpenCL: the references, and the variables that hide them, in the order of the text.
  std::vector<Binding> bindings = {};
  std::set<std::string> aliases = {};  // From `using` in the body.
  std::string result_type = {};
};

class Translator {
 public:
  Translator(const Program& program, const Dialect& dialect);

  /// The tokens of a definition's body, with their lines.
  Tokens body_of(const Definition& definition) const;
  std::string translate(const Tokens& tokens, Scope& scope);

  // Each of these gives a name, and adds what defines it to `support()`.
  /// The name of a value's type in a body, or of the struct that stands for a view.
  std::string type_name(const Type& type, Memory memory = Memory::kGlobal);
  std::string atomic(Fold fold, const Type& type, Memory memory);
  /// A function of an element's address and a value, for a type that `is_packed`.
  std::string assignment(const Type& type, Memory memory, const std::string& operation);
  /// A function of an aligned address and an index, which loads the whole chunk around that
  /// element.
  std::string chunk_reader(const Type& type, int chunk);
  std::string builtin(const std::string& name);
  /// Empty if there is no such member of `std::numeric_limits`.
  std::string limit(const std::string& member);
  std::string record(const Definition& definition);
  /// `given` are the explicit template arguments of the call.
  std::string function(const std::vector<const Definition*>& overloads,
                       const std::vector<std::string>& given);

  /// All that the translated texts need, each part after those that it uses.
  const std::string& support() const { return support_; }
  const Dialect& dialect() const { return dialect_; }
  const Unit& unit() const { return *program_.site.unit; }
  /// The types that parameters were declared with through an alias, such as `Real`.
  const std::map<std::string, Type>& aliases() const { return aliases_; }

 private:
  bool is_new(const std::string& key) { return defined_.insert(key).second; }
  std::vector<Scope> instances_for(const Definition& definition,
                                   const std::vector<std::string>& given);
  std::string declare(Scope& scope, const std::string& name);

  const Program& program_;
  const Dialect dialect_;
  std::map<std::string, Type> aliases_;
  std::set<std::string> defined_;
  std::string support_;
};

/// The names in a list such as "(T, U)".
std::vector<std::string> names_in(const char* list);

}  // namespace ferry::detail::portable
