// Two classifiers of square images with one channel. Each throws `std::runtime_error` unless
// `pixels` is a square number.
#pragma once

#include <memory>

#include "examples/common/classifier/model.h"

namespace cnn {

/// Two convolutions, pooling, dropout and a hidden layer, trained by SGD with momentum.
std::unique_ptr<classifier::Model> convolutional_network(const ferry::Stream& stream,
                                                         std::int64_t pixels, std::int64_t hidden,
                                                         std::int64_t classes);

/// An LSTM that reads the rows from the top, trained by Adam.
std::unique_ptr<classifier::Model> recurrent_network(const ferry::Stream& stream,
                                                     std::int64_t pixels, std::int64_t hidden,
                                                     std::int64_t classes);

}  // namespace cnn
