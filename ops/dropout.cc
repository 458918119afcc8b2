#include <cmath>

#include "ferry/ops/detail/checks.h"
#include "ferry/ops/nn.h"

namespace ferry::ops {

Expr dropout(Expr x, double probability, Expr seed) {
  if (!(probability >= 0 && probability <= 1))
    detail::refuse_option("dropout", "a probability from 0 to 1", probability);
  // A float64 random number starts with the same 24 bits as the float32 one. With the threshold
  // rounded to 24 bits, both fall on the same side of it, so the mask is the same for every type.
  const double threshold = std::ldexp(std::round(std::ldexp(probability, 24)), -24);
  return select(less(uniform(std::move(seed)), threshold), 0.0,
                std::move(x) * (probability == 1 ? 0 : 1 / (1 - probability)));
}

}  // namespace ferry::ops
