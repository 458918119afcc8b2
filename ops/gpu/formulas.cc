// Formulas on CUDA and OpenCL: one generated kernel for each form, with the numbers as arguments.
#include <algorithm>
#include <sstream>

#include "ferry/ops/detail/steps.h"
#include "ferry/ops/gpu/declining.h"
#include "ferry/ops/gpu/source.h"
#include "ferry/ops/primitives.h"

namespace ferry::ops::gpu {
namespace {

constexpr char kKernels[] =
#include "ops/gpu/formulas.cu.inc"
    ;

constexpr std::int64_t kThreads = 256;

// Dividing in 64 bits is slow.
bool has_small_indices(const Formula& formula) { return formula.size < INT32_MAX; }

/// The formula of x0, x1, ... and `column`.
std::string value_text(const Formula& formula) {
  constexpr std::pair<char, const char*> kCalls[] = {
      {'~', "-"},         {'a', "fabs"},     {'q', "sqrt"},          {'e', "exp"},
      {'l', "log"},       {'h', "tanh"},     {'s', "ferry_sigmoid"}, {'g', "ferry_gelu"},
      {'M', "ferry_max"}, {'m', "ferry_min"}};
  std::vector<std::string> stack;
  std::size_t uses = 0;
  std::size_t numbers = 0;
  for (const char step : formula.code) {
    const auto operands = stack.end() - detail::arity(step);
    const auto* const call = std::ranges::find(kCalls, step, &std::pair<char, const char*>::first);
    std::ostringstream text;
    if (step == 't') {
      text << 'x' << formula.uses[uses++];
    } else if (step == 'n') {
      text << "p->n[" << numbers++ << ']';
    } else if (step == 'c') {
      text << "(T)(i % (Index)p->columns)";
    } else if (step == '?') {
      text << '(' << operands[0] << " != 0 ? " << operands[1] << " : " << operands[2] << ')';
    } else if (call != std::end(kCalls)) {
      text << '(' << call->second << '(' << operands[0]
           << (detail::arity(step) == 2 ? ", " + operands[1] : "") << "))";
    } else {
      text << "(T)(" << operands[0] << ' ' << step << (step == '=' ? "= " : " ") << operands[1]
           << ')';
    }
    stack.erase(operands, stack.end());
    stack.push_back(text.str());
  }
  return stack.back();
}

std::string source_for(const Formula& formula) {
  std::ostringstream inputs;
  std::ostringstream parameters;
  std::ostringstream plain;
  std::ostringstream aligned;
  std::ostringstream packs;
  std::ostringstream packed;
  int terms = 0;
  for (std::size_t k = 0; k < formula.inputs.size(); ++k) {
    const Formula::Input& input = formula.inputs[k];
    const char* const type = input.tensor.dtype() == DType::kInt32 ? "int" : "T";
    inputs << "GLOBAL const " << type << "* in" << k << ", ";
    parameters << ", T x" << k;
    const auto element = [&](const char* at) {
      std::ostringstream text;
      text << ", in" << k << '[' << (input.is_dense ? at : "0");
      for (std::size_t t = terms; t < terms + 3 * input.terms.size(); t += 3) {
        text << " + " << at << " / (Index)p.t[" << t << "] % (Index)p.t[" << t + 1
             << "] * (Index)p.t[" << t + 2 << ']';
      }
      return text.str() + ']';
    };
    plain << element("(i)");
    if (input.is_dense) {
      aligned << " && is_aligned(in" << k << ')';
      packs << "const auto pack" << k << " = *(const Pack<" << type << ">*)(in" << k << " + (i)); ";
      packed << ", pack" << k << ".at[j]";
    } else {
      packed << element("((i) + (j))");
    }
    terms += 3 * static_cast<int>(input.terms.size());
  }
  std::ostringstream source;
  source << prelude(formula.dtype) << "typedef "
         << (has_small_indices(formula) ? "unsigned" : "Long") << " Index;\n"
         << "typedef struct { Long size, columns, length, t[" << terms + 1 << "]; T n["
         << formula.numbers.size() / 2 * 2 + 2 << "]; } Params;\n"
         << "DEVICE T value(const Params* p, Index i" << parameters.str() << ") { return "
         << value_text(formula) << "; }\n"
         << "#define INPUTS " << inputs.str() << "\n#define VALUE(i) value(&p, i" << plain.str()
         << ")\n"
         << "#define ALIGNED (true" << aligned.str() << ")\n#define PACKS(i) " << packs.str()
         << "\n#define PACKED(i, j) value(&p, (i) + (j)" << packed.str() << ")\n"
         << kKernels;
  return source.str();
}

/// `kind` is a reduction's, or -1.
Kernel kernel_for(const Device& device, const Formula& formula, const char* name, int kind) {
  std::string key;
  key.reserve(128);
  key.append("ferry::ops ").append(name).append(formula.code);
  key += {' ', static_cast<char>(kind), key_of(formula.dtype),
          static_cast<char>(has_small_indices(formula))};
  key.append(reinterpret_cast<const char*>(formula.uses.data()), formula.uses.size() * sizeof(int));
  for (const Formula::Input& input : formula.inputs) {
    key +=
        {key_of(input.tensor.dtype()), static_cast<char>(input.is_dense ? -1 : input.terms.size())};
  }
  return device.cached_kernel(key, [&] {
    return device
        .compile((kind < 0 ? "" : "#define KIND " + std::to_string(kind) + '\n') +
                 source_for(formula))
        .kernel(name);
  });
}

std::vector<AnyArgument> arguments_for(const Formula& formula, const AnyTensor& out,
                                       std::int64_t length) {
  std::vector<std::byte> params;
  params.reserve(256);
  const auto put = [&](auto value) {
    const auto bytes = std::as_bytes(std::span(&value, 1));
    params.insert(params.end(), bytes.begin(), bytes.end());
  };
  for (const std::int64_t value : {formula.size, formula.columns, length}) put(value);
  std::vector<AnyArgument> arguments;
  arguments.reserve(formula.inputs.size() + 2);
  for (const Formula::Input& input : formula.inputs) {
    arguments.emplace_back(read(input.tensor));
    for (const Formula::Term& term : input.terms) put(term);
  }
  // The arrays have spare elements, so that they are not empty and the struct has no padding.
  put(std::int64_t{0});
  for (const double number : formula.numbers)
    formula.dtype == DType::kFloat32 ? put(static_cast<float>(number)) : put(number);
  params.resize(params.size() + (2 - formula.numbers.size() % 2) * formula.dtype.size);
  arguments.emplace_back(write_only(out));
  arguments.emplace_back(std::move(params));
  return arguments;
}

/// A block takes `each` elements for each of its `threads`.
bool map(const Stream& stream, const Kernel& kernel, const Map& op, std::int64_t threads,
         std::int64_t each) {
  launch_with(stream, kernel, {blocks_for(op.formula.size, threads * each), threads},
              arguments_for(op.formula, op.out, 0));
  return true;
}

bool map_on_cuda(const Stream& stream, const Map& op) {
  return map(stream, kernel_for(stream.device(), op.formula, "map", -1), op, kThreads, 4);
}

bool map_on_opencl(const Stream& stream, const Map& op) {
  const Device device = stream.device();
  if (op.formula.dtype == DType::kFloat64 && !opencl::Context(device).has_doubles()) return false;
  const Kernel kernel = kernel_for(device, op.formula, "map", -1);
  const auto most = static_cast<std::int64_t>(opencl::largest_block(kernel));
  return map(stream, kernel, op, std::min<std::int64_t>(64, most), 1);
}

bool reduce(const Stream& stream, const Reduce& op) {
  const Device device = stream.device();
  const auto rows = static_cast<std::int64_t>(op.out.size());
  const std::int64_t length = op.formula.size / rows;
  const auto kind = static_cast<int>(op.kind);
  const Kernel kernel = kernel_for(device, op.formula, "reduce", kind);
  // Enough blocks to fill the card, as long as each has several loads for each thread.
  const std::int64_t splits = std::max<std::int64_t>(
      1, std::min(device.hardware().compute_units * 8 / rows, length / (kThreads * 16)));
  const LaunchConfig config{{rows, splits}, length <= 256 ? 32 : kThreads};
  if (splits == 1) {
    launch_with(stream, kernel, config, arguments_for(op.formula, op.out, length));
    return true;
  }
  const SharedTensor<std::array<double, 2>> partials({rows * splits});
  launch_with(stream, kernel, config, arguments_for(op.formula, partials, length));
  launch(stream, kernel_for(device, op.formula, "finish", kind), {rows, kThreads}, read(partials),
         write_only(op.out), static_cast<int>(splits));
  return true;
}

[[gnu::constructor(102)]] void add_implementations() {
  implement<Map>("cuda", or_decline(map_on_cuda));
  implement<Map>("opencl", map_on_opencl);
  implement<Reduce>("cuda", or_decline(reduce));
}

}  // namespace
}  // namespace ferry::ops::gpu
