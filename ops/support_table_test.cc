// Keeps the table in docs/operation-support.md true.
#include <complex>
#include <cstring>
#include <map>
#include <set>

#include "ferry/ops/ops.h"
#include "tests/support/files.h"
#include "tests/support/helpers.h"

namespace ferry::testing {
namespace {

using ops::Expr;
using Names = std::set<std::string>;
using Strings = std::vector<std::string>;

Strings split(const std::string& text, const std::string& separator) {
  Strings parts;
  for (std::size_t from = 0, to = 0; to != std::string::npos; from = to + separator.size()) {
    to = text.find(separator, from);
    parts.push_back(text.substr(from, to - from));
  }
  return parts;
}

/// The rows of the page's table whose first heading is `title`, with the headings as row 0.
std::vector<Strings> table_under(const std::string& title) {
  std::vector<Strings> rows;
  for (const std::string& line : split(read_file("docs/operation-support.md"), "\n")) {
    if (rows.empty() ? !line.starts_with("| " + title + " |") : line.starts_with("| ---")) continue;
    if (!line.starts_with("| ")) break;
    rows.push_back(split(line.substr(2, line.size() - 4), " | "));
  }
  if (rows.empty()) throw std::runtime_error("docs/operation-support.md has no table of " + title);
  return rows;
}

/// The names of the types in a cell such as "floats (cuBLAS)".
Names types_in(const std::string& cell) {
  static const std::vector<Strings> groups = table_under("Group");
  Names types;
  for (const std::string& name : split(cell.substr(0, cell.find(" (")), ", ")) {
    const auto group =
        std::ranges::find(groups, name, [](const Strings& row) { return row.front(); });
    types.merge(group == groups.end() ? Names{name} : types_in(group->at(1)));
  }
  return types;
}

/// For each operation, the types that the page says it takes on `backend`.
std::map<std::string, Names> promised_on(const std::string& backend) {
  const std::vector<Strings> rows = table_under("Operations");
  const auto column = std::ranges::find(rows[0], backend) - rows[0].begin();
  std::map<std::string, Names> promised;
  for (const Strings& row : rows) {
    const Strings parts = split(row[0], "`");
    for (std::size_t i = 1; i < parts.size(); i += 2)
      EXPECT_TRUE(promised.emplace(parts[i], types_in(row.at(column))).second) << parts[i];
  }
  return promised;
}

/// The free functions of the public headers that return `void` or an `Expr`. In a formatted header,
/// only a free function starts a line with its return type.
Names declared_operations() {
  Names names;
  for (const auto& file : std::filesystem::directory_iterator("ops")) {
    const std::string header = file.path().filename();
    if (!header.ends_with(".h") || header.starts_with("test_") || header == "registry.h") continue;
    bool is_detail = false;
    for (std::string line : split(read_file(file.path()), "\n")) {
      if (line.ends_with("detail {") || line.starts_with("}  // namespace"))
        is_detail = line.ends_with("{");
      for (const char* prefix : {"[[nodiscard]] ", "FERRY_API ", "inline "}) {
        if (line.starts_with(prefix)) line.erase(0, std::strlen(prefix));
      }
      if (is_detail || !(line.starts_with("void ") || line.starts_with("Expr "))) continue;
      const std::string name = line.substr(5, line.find('(') - 5);
      names.insert(name.starts_with("operator") ? name.substr(8) : name);
    }
  }
  return names;
}

/// Makes the operands of one call: zeros that are on the host alone.
struct Call {
  AnyTensor in(const Shape& shape) const { return zeros(dtype, shape); }
  AnyTensor indices(const Shape& shape) const { return zeros(DType::kInt32, shape); }
  AnyTensor out(const Shape& shape, std::optional<DType> own = {}) {
    return outputs.emplace_back(zeros(own.value_or(dtype), shape));
  }
  static AnyTensor zeros(DType type, const Shape& shape) {
    const AnyTensor tensor(type, shape);
    const auto bytes = tensor.write_only(host());
    std::fill_n(bytes.data(), tensor.size_bytes(), std::byte{0});
    return tensor;
  }

  Stream s;
  DType dtype;
  std::int64_t n;  // The extent of the batch. With 0, the call checks its types and has no work.
  std::vector<AnyTensor> outputs = {};
};

#define FORMULA(name, ...) \
  {#name, []([[maybe_unused]] const Expr& x) { return ops::name(__VA_ARGS__); }}

const std::map<std::string, Expr (*)(const Expr&)> kFormulas{
    {"+", [](const Expr& x) { return x + x; }},
    {"-", [](const Expr& x) { return -(x - x); }},
    {"*", [](const Expr& x) { return x * x; }},
    {"/", [](const Expr& x) { return x / x; }},
    FORMULA(cast, x, DType::kFloat32),
    FORMULA(abs, x),
    FORMULA(floor, x),
    FORMULA(sqrt, x),
    FORMULA(pow, x, x),
    FORMULA(exp, x),
    FORMULA(log, x),
    FORMULA(sin, x),
    FORMULA(cos, x),
    FORMULA(tanh, x),
    FORMULA(erf, x),
    FORMULA(sigmoid, x),
    FORMULA(gelu, x),
    FORMULA(maximum, x, x),
    FORMULA(minimum, x, x),
    FORMULA(less, x, x),
    FORMULA(less_equal, x, x),
    FORMULA(greater, x, x),
    FORMULA(greater_equal, x, x),
    FORMULA(equal, x, x),
    FORMULA(not_equal, x, x),
    FORMULA(select, x, x, x),
    {"column", [](const Expr& x) { return ops::select(x, ops::column(), 0); }},
    {"uniform", [](const Expr& x) { return x * ops::uniform(7); }},
    {"normal", [](const Expr& x) { return x * ops::normal(7); }},
    FORMULA(activate, ops::Activation::kGelu, x),
    FORMULA(activation_gradient, ops::Activation::kTanh, x, x),
    FORMULA(relu, x),
    FORMULA(dropout, x, 0.5, 7),
};

void run_recurrent(Call& c, ops::RecurrentTape* tape) {
  ops::recurrent(c.s, c.in({2, c.n, 4}), {{c.in({4, 4}), c.in({4, 4})}}, {}, c.out({2, c.n, 4}), {},
                 {ops::Cell::kTanh}, tape);
}

#define CALL(name, ...) {#name, [](Call& c) { ops::name(c.s, __VA_ARGS__); }}
#define ROWS {c.n, 4}
#define HEADS {c.n, 2, 4}
#define IMAGES {c.n, 4, 4, 4}
#define POOLED {c.n, 4, 2, 2}

const std::map<std::string, void (*)(Call&)> kCalls{
    CALL(assign, c.out(ROWS), c.in(ROWS)),
    CALL(sum, c.in(ROWS), c.out({c.n})),
    CALL(mean, c.in(ROWS), c.out({c.n}, DType::kFloat32)),
    CALL(max, c.in(ROWS), c.out({c.n})),
    CALL(min, c.in(ROWS), c.out({c.n})),
    CALL(argmax, c.in(ROWS), c.out({c.n}, DType::kInt32)),
    CALL(argmin, c.in(ROWS), c.out({c.n}, DType::kInt64)),
    {"gather",
     [](Call& c) { ops::assign(c.s, c.out(ROWS), ops::gather(c.in(ROWS), 1, c.indices({4}))); }},
    CALL(scatter_add, c.in(ROWS), 1, c.indices({4}), c.out(ROWS)),
    CALL(cumulative_sum, c.in(ROWS), 1, c.out(ROWS)),
    CALL(concatenate, {c.in(ROWS), c.in(ROWS)}, 1, c.out({c.n, 8})),
    CALL(pad, c.in(ROWS), {0, 1}, c.out({c.n, 6})),
    CALL(copy, c.in(ROWS), c.out(ROWS)),
    CALL(swap, c.out(ROWS), c.out(ROWS)),
    CALL(axpy, 2, c.in(ROWS), c.out(ROWS)),
    CALL(scal, 2, c.out(ROWS)),
    CALL(dot, c.in(ROWS), c.in(ROWS), c.out({})),
    CALL(nrm2, c.in(ROWS), c.out({})),
    CALL(asum, c.in(ROWS), c.out({})),
    CALL(gbmv, c.in({c.n, 3}), 1, c.in({4}), c.out({c.n})),
    CALL(gemv, c.in(ROWS), c.in({4}), c.out({c.n})),
    CALL(gemm, c.in(ROWS), c.in({4, 4}), c.out(ROWS)),
    CALL(linear, c.in(ROWS), c.in({4, 4}), c.in({4}), c.out(ROWS)),
    CALL(softmax, c.in(ROWS), c.out(ROWS)),
    CALL(softmax_gradient, c.in(ROWS), c.in(ROWS), c.out(ROWS)),
    CALL(log_softmax, c.in(ROWS), c.out(ROWS)),
    CALL(log_softmax_gradient, c.in(ROWS), c.in(ROWS), c.out(ROWS)),
    CALL(cross_entropy, c.in(ROWS), c.indices({c.n}), c.out({})),
    CALL(cross_entropy_gradient, c.in(ROWS), c.indices({c.n}), c.out(ROWS)),
    CALL(layer_norm, c.in(ROWS), c.in({4}), c.in({4}), c.out(ROWS)),
    CALL(layer_norm_gradient, c.in(ROWS), c.in({4}), c.in(ROWS), c.out(ROWS), c.out({4}),
         c.out({4})),
    CALL(rms_norm, c.in(ROWS), c.in({4}), c.out(ROWS)),
    CALL(batch_norm, c.in(ROWS), c.in({4}), c.in({4}), c.in({4}), c.in({4}), c.out(ROWS)),
    CALL(batch_norm_gradient, c.in(ROWS), c.in({4}), c.in({4}), c.in({4}), c.in(ROWS), c.out(ROWS),
         c.out({4}), c.out({4})),
    CALL(local_response_norm, c.in(IMAGES), c.out(IMAGES)),
    CALL(local_response_norm_gradient, c.in(IMAGES), c.in(IMAGES), c.out(IMAGES)),
    CALL(embedding, c.in({4, 4}), c.indices({c.n}), c.out(ROWS)),
    CALL(embedding_gradient, c.indices({c.n}), c.in(ROWS), c.out(ROWS)),
    CALL(rotary, c.in(ROWS), c.indices({c.n}), c.out(ROWS)),
    CALL(attention, c.in(HEADS), c.in(HEADS), c.in(HEADS), c.out(HEADS)),
    CALL(causal_attention, c.in({c.n, 12}), 1, c.in({2, 8}), 0, c.out(ROWS)),
    CALL(cached_attention, c.in(HEADS), c.in(HEADS), c.in(HEADS), c.in({2, 2, 4}), c.in({2, 2, 4}),
         0, c.out(HEADS)),
    CALL(convolution, c.in(IMAGES), c.in({4, 4, 3, 3}), {}, c.out(POOLED)),
    CALL(convolution_gradient, c.in(IMAGES), c.in({4, 4, 3, 3}), c.in(POOLED), c.out(IMAGES),
         c.out({4, 4, 3, 3}), {}),
    CALL(max_pool, c.in(IMAGES), c.out(POOLED), {.window = 2}),
    CALL(max_pool_gradient, c.in(IMAGES), c.in(POOLED), c.out(IMAGES), {.window = 2}),
    CALL(average_pool, c.in(IMAGES), c.out(POOLED), {.window = 2}),
    CALL(average_pool_gradient, c.in(POOLED), c.out(IMAGES), {.window = 2}),
    {"recurrent", [](Call& c) { run_recurrent(c, nullptr); }},
    {"recurrent_gradient",
     [](Call& c) {
       ops::RecurrentTape tape;
       run_recurrent(c, &tape);
       ops::recurrent_gradient(c.s, tape, c.in({2, c.n, 4}), {}, c.out({2, c.n, 4}), {}, {});
     }},
    CALL(sgd, c.in(ROWS), c.out(ROWS), c.out(ROWS), 0.1),
    CALL(adam, c.in(ROWS), c.out(ROWS), c.out(ROWS), c.out(ROWS), 0.1, 1),
};

const std::vector<DType> kTypes{DType::kFloat32,
                                DType::kFloat16,
                                DType::kBFloat16,
                                DType::kFloat64,
                                DType::kBool,
                                DType::kInt8,
                                DType::kInt16,
                                DType::kInt32,
                                DType::kInt64,
                                DType::kUInt8,
                                DType::kUInt16,
                                DType::kUInt32,
                                DType::kUInt64,
                                dtype_of<std::complex<float>>,
                                {DType::Kind::kFloat8E4M3, 1},
                                {DType::Kind::kOpaque, 4}};

template <class... Maps>
Names keys_of(const Maps&... maps) {
  Names keys;
  const auto add = [&](const auto& map) {
    for (const auto& entry : map) keys.insert(entry.first);
  };
  (add(maps), ...);
  return keys;
}

TEST(SupportTable, HasEveryPublicOperationAndNothingElse) {
  const Names declared = declared_operations();
  EXPECT_EQ(keys_of(promised_on("native")), declared) << "the page and the headers differ";
  EXPECT_EQ(keys_of(kFormulas, kCalls), declared) << "this test and the headers differ";
}

class SupportTableOn : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      device_ = open(GetParam() + ":0");
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    stream_ = device_.new_stream();
  }

  /// Expects `action` to leave its outputs on the device if `is_promised`, and else to be refused.
  void check(const std::function<void(Call&)>& action, DType dtype, bool is_promised,
             bool computes) const {
    Call call{stream_, dtype, is_promised && !computes ? 0 : 2};
    try {
      action(call);
    } catch (const Error& error) {
      EXPECT_FALSE(is_promised) << error.what();
      EXPECT_EQ(error.code(), ErrorCode::kInvalidArgument) << error.what();
      return;
    }
    EXPECT_TRUE(is_promised) << "it is accepted, and the page does not say so";
    stream_.synchronize();
    const bool may_need_doubles =
        dtype != DType::kFloat32 && dtype != DType::kFloat16 && dtype != DType::kBFloat16;
    if (!computes || (may_need_doubles && is_opencl() && !opencl::Context(device_).has_doubles()))
      return;
    for (const AnyTensor& out : call.outputs)
      EXPECT_TRUE(out.is_current(device_)) << "it fell back to the host";
  }

  /// Whether a call in `dtype` gets elements. On OpenCL, only one of the `promised` types does, and
  /// `turn` chooses which.
  bool computes_in(DType dtype, const Names& promised, std::size_t turn) const {
    return !is_opencl() || std::getenv("FERRY_TEST_EVERY_TYPE") ||
           to_string(dtype) == *std::next(promised.begin(), turn % promised.size());
  }

  bool is_opencl() const { return GetParam() == "opencl"; }

 private:
  Device device_ = host();
  Stream stream_ = host();
};

TEST_P(SupportTableOn, FormulasTakeTheTypesOfTheirCells) {
  const std::map<std::string, Names> promised = promised_on(GetParam());
  for (const DType dtype : kTypes) {
    SCOPED_TRACE(to_string(dtype));
    std::vector<Expr (*)(const Expr&)> accepted;
    for (const auto& [name, formula] : kFormulas) {
      SCOPED_TRACE(name);
      const bool is_promised = promised.at(name).contains(to_string(dtype));
      if (is_promised) accepted.push_back(formula);
      check([make = formula](Call& c) { ops::assign(c.s, c.out(ROWS), make(c.in(ROWS))); }, dtype,
            is_promised, /*computes=*/false);
    }
    if (accepted.empty()) continue;
    // To compile few kernels, they all compute in one formula.
    const auto together = [&](Call& c) {
      const Expr x = c.in(ROWS);
      Expr total = 0;
      for (const auto formula : accepted) total = total + ops::cast(formula(x), dtype);
      ops::assign(c.s, c.out(ROWS), total);
    };
    check(together, dtype, true,
          computes_in(dtype, {"float32"}, 0) || computes_in(dtype, {"int32"}, 0));
  }
}

TEST_P(SupportTableOn, OtherOperationsTakeTheTypesOfTheirCells) {
  const std::map<std::string, Names> promised = promised_on(GetParam());
  std::size_t turn = 0;
  for (const auto& [name, action] : kCalls) {
    const Names& types = promised.at(name);
    Names untried = types;
    ++turn;
    for (const DType dtype : kTypes) {
      SCOPED_TRACE(name + " of " + to_string(dtype));
      check(action, dtype, untried.erase(to_string(dtype)) != 0, computes_in(dtype, types, turn));
    }
    EXPECT_EQ(untried, Names()) << "the cell of " << name << " names what is not a type";
  }
}

INSTANTIATE_TEST_SUITE_P(, SupportTableOn, ::testing::Values("native", "sim", "opencl", "cuda"),
                         [](const auto& test) { return test.param + "_0"; });

}  // namespace
}  // namespace ferry::testing
