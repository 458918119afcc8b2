// What the layers use of cuDNN. cudnn_test.cc checks it against the header.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ferry::ops::gpu::cudnn {

// Handles and descriptions are all `void*` here.
using Create = int(void**);
using Destroy = int(void*);

#define FERRY_CUDNN_FUNCTIONS(X)                                                                   \
  X(cudnnBackendCreateDescriptor, int(int, void**))                                                \
  X(cudnnBackendDestroyDescriptor, Destroy)                                                        \
  X(cudnnBackendSetAttribute, int(void*, int, int, std::int64_t, const void*))                     \
  X(cudnnBackendGetAttribute, int(void*, int, int, std::int64_t, std::int64_t*, void*))            \
  X(cudnnBackendFinalize, int(void*))                                                              \
  X(cudnnBackendExecute, int(void*, void*, void*))                                                 \
  X(cudnnCreateTensorDescriptor, Create)                                                           \
  X(cudnnDestroyTensorDescriptor, Destroy)                                                         \
  X(cudnnSetTensorNdDescriptor, int(void*, int, int, const int*, const int*))                      \
  X(cudnnCreateDropoutDescriptor, Create)                                                          \
  X(cudnnDestroyDropoutDescriptor, Destroy)                                                        \
  X(cudnnSetDropoutDescriptor, int(void*, void*, float, void*, std::size_t, unsigned long long))   \
  X(cudnnCreateRNNDescriptor, Create)                                                              \
  X(cudnnDestroyRNNDescriptor, Destroy)                                                            \
  X(cudnnSetRNNDescriptor_v8,                                                                      \
    int(void*, int, int, int, int, int, int, int, int, int, int, int, int, void*, unsigned))       \
  X(cudnnCreateRNNDataDescriptor, Create)                                                          \
  X(cudnnDestroyRNNDataDescriptor, Destroy)                                                        \
  X(cudnnSetRNNDataDescriptor, int(void*, int, int, int, int, int, const int*, void*))             \
  X(cudnnGetRNNWeightSpaceSize, int(void*, void*, std::size_t*))                                   \
  X(cudnnGetRNNTempSpaceSizes, int(void*, void*, int, void*, std::size_t*, std::size_t*))          \
  X(cudnnRNNForward, int(void*, void*, int, const int*, void*, const void*, void*, void*, void*,   \
                         const void*, void*, void*, const void*, void*, std::size_t, const void*,  \
                         std::size_t, void*, std::size_t, void*))                                  \
  X(cudnnRNNBackwardData_v8,                                                                       \
    int(void*, void*, const int*, void*, const void*, const void*, void*, void*, void*,            \
        const void*, const void*, void*, void*, const void*, const void*, void*, std::size_t,      \
        const void*, std::size_t, void*, std::size_t, void*))                                      \
  X(cudnnRNNBackwardWeights_v8,                                                                    \
    int(void*, void*, int, const int*, void*, const void*, void*, const void*, void*, const void*, \
        std::size_t, void*, std::size_t, void*, std::size_t, void*))

#define FERRY_CUDNN_CONSTANTS(X)                                                     \
  /* Element types. */                                                               \
  X(kFloat, 0, CUDNN_DATA_FLOAT)                                                     \
  X(kDouble, 1, CUDNN_DATA_DOUBLE)                                                   \
  X(kHalf, 2, CUDNN_DATA_HALF)                                                       \
  X(kBFloat, 9, CUDNN_DATA_BFLOAT16)                                                 \
  /* Kinds of description. */                                                        \
  X(kTensor, 17, CUDNN_BACKEND_TENSOR_DESCRIPTOR)                                    \
  X(kConvolution, 1, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)                           \
  X(kPointwise, 0, CUDNN_BACKEND_POINTWISE_DESCRIPTOR)                               \
  X(kForwardStep, 10, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)        \
  X(kDataStep, 12, CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR)     \
  X(kWeightStep, 11, CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR) \
  X(kPointwiseStep, 13, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)                \
  X(kGraph, 15, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)                             \
  X(kAdvice, 4, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)                                 \
  X(kConfiguration, 3, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)                           \
  X(kEngine, 2, CUDNN_BACKEND_ENGINE_DESCRIPTOR)                                     \
  X(kPlan, 5, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)                               \
  X(kAddresses, 16, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)                           \
  /* Types of attribute. */                                                          \
  X(kOfHandle, 0, CUDNN_TYPE_HANDLE)                                                 \
  X(kOfType, 1, CUDNN_TYPE_DATA_TYPE)                                                \
  X(kOfBool, 2, CUDNN_TYPE_BOOLEAN)                                                  \
  X(kOfInt64, 3, CUDNN_TYPE_INT64)                                                   \
  X(kOfFloat, 4, CUDNN_TYPE_FLOAT)                                                   \
  X(kOfDouble, 5, CUDNN_TYPE_DOUBLE)                                                 \
  X(kOfPointer, 6, CUDNN_TYPE_VOID_PTR)                                              \
  X(kOfConvolutionMode, 7, CUDNN_TYPE_CONVOLUTION_MODE)                              \
  X(kOfAdviceMode, 8, CUDNN_TYPE_HEUR_MODE)                                          \
  X(kOfNumericalNote, 11, CUDNN_TYPE_NUMERICAL_NOTE)                                 \
  X(kOfPointwiseMode, 14, CUDNN_TYPE_POINTWISE_MODE)                                 \
  X(kOfDescription, 15, CUDNN_TYPE_BACKEND_DESCRIPTOR)                               \
  X(kOfBehaviourNote, 19, CUDNN_TYPE_BEHAVIOR_NOTE)                                  \
  /* Attributes. */                                                                  \
  X(kTensorAlignment, 900, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)                         \
  X(kTensorType, 901, CUDNN_ATTR_TENSOR_DATA_TYPE)                                   \
  X(kTensorExtents, 902, CUDNN_ATTR_TENSOR_DIMENSIONS)                               \
  X(kTensorStrides, 903, CUDNN_ATTR_TENSOR_STRIDES)                                  \
  X(kTensorId, 906, CUDNN_ATTR_TENSOR_UNIQUE_ID)                                     \
  X(kTensorIsVirtual, 907, CUDNN_ATTR_TENSOR_IS_VIRTUAL)                             \
  X(kConvolutionType, 100, CUDNN_ATTR_CONVOLUTION_COMP_TYPE)                         \
  X(kConvolutionMode, 101, CUDNN_ATTR_CONVOLUTION_CONV_MODE)                         \
  X(kDilations, 102, CUDNN_ATTR_CONVOLUTION_DILATIONS)                               \
  X(kStrides, 103, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES)                            \
  X(kPaddingAfter, 104, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)                        \
  X(kPaddingBefore, 105, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS)                        \
  X(kImageAxes, 106, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS)                            \
  X(kForwardAlpha, 700, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA)              \
  X(kForwardBeta, 701, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA)                \
  X(kForwardConvolution, 702, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC)    \
  X(kForwardWeights, 703, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W)                \
  X(kForwardX, 704, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X)                      \
  X(kForwardY, 705, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y)                      \
  X(kDataAlpha, 706, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA)                \
  X(kDataBeta, 707, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA)                  \
  X(kDataConvolution, 708, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC)      \
  X(kDataWeights, 709, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W)                  \
  X(kDataX, 710, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX)                       \
  X(kDataY, 711, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY)                       \
  X(kWeightAlpha, 712, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA)            \
  X(kWeightBeta, 713, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA)              \
  X(kWeightConvolution, 714, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC)  \
  X(kWeightWeights, 715, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW)             \
  X(kWeightX, 716, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X)                    \
  X(kWeightY, 717, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY)                   \
  X(kPointwiseMode, 0, CUDNN_ATTR_POINTWISE_MODE)                                    \
  X(kPointwiseType, 1, CUDNN_ATTR_POINTWISE_MATH_PREC)                               \
  X(kStepPointwise, 750, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR)               \
  X(kStepFirst, 751, CUDNN_ATTR_OPERATION_POINTWISE_XDESC)                           \
  X(kStepSecond, 752, CUDNN_ATTR_OPERATION_POINTWISE_BDESC)                          \
  X(kStepResult, 753, CUDNN_ATTR_OPERATION_POINTWISE_YDESC)                          \
  X(kGraphHandle, 800, CUDNN_ATTR_OPERATIONGRAPH_HANDLE)                             \
  X(kGraphSteps, 801, CUDNN_ATTR_OPERATIONGRAPH_OPS)                                 \
  X(kAdviceMode, 200, CUDNN_ATTR_ENGINEHEUR_MODE)                                    \
  X(kAdviceGraph, 201, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)                        \
  X(kAdviceResults, 202, CUDNN_ATTR_ENGINEHEUR_RESULTS)                              \
  X(kConfigurationEngine, 300, CUDNN_ATTR_ENGINECFG_ENGINE)                          \
  X(kEngineNumber, 1301, CUDNN_ATTR_ENGINE_GLOBAL_INDEX)                             \
  X(kNumericalNotes, 1303, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE)                         \
  X(kBehaviourNotes, 1305, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE)                          \
  X(kPlanHandle, 400, CUDNN_ATTR_EXECUTION_PLAN_HANDLE)                              \
  X(kPlanConfiguration, 401, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)                \
  X(kPlanWorkspace, 402, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)                   \
  X(kAddressIds, 1000, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)                           \
  X(kAddressValues, 1001, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)                     \
  X(kAddressOfWorkspace, 1003, CUDNN_ATTR_VARIANT_PACK_WORKSPACE)                    \
  /* Their values. */                                                                \
  X(kCorrelation, 1, CUDNN_CROSS_CORRELATION)                                        \
  X(kAdd, 0, CUDNN_POINTWISE_ADD)                                                    \
  X(kRelu, 100, CUDNN_POINTWISE_RELU_FWD)                                            \
  X(kQuickAdvice, 3, CUDNN_HEUR_MODE_A)                                              \
  X(kFallbackAdvice, 2, CUDNN_HEUR_MODE_FALLBACK)                                    \
  X(kUsesMatrixUnits, 0, CUDNN_NUMERICAL_NOTE_TENSOR_CORE)                           \
  X(kNarrowsInputs, 1, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS)                     \
  X(kNarrowsSums, 2, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)               \
  X(kKeepsNan, 9, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP)                              \
  X(kCompiles, 0, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)                           \
  /* Recurrent networks. */                                                          \
  X(kStandardAlgorithm, 0, CUDNN_RNN_ALGO_STANDARD)                                  \
  X(kNarrowLayerAlgorithm, 3, CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H)                 \
  X(kWideLayerAlgorithm, 1, CUDNN_RNN_ALGO_PERSIST_STATIC)                           \
  X(kReluCell, 0, CUDNN_RNN_RELU)                                                    \
  X(kTanhCell, 1, CUDNN_RNN_TANH)                                                    \
  X(kLstmCell, 2, CUDNN_LSTM)                                                        \
  X(kGruCell, 3, CUDNN_GRU)                                                          \
  X(kNoBias, 0, CUDNN_RNN_NO_BIAS)                                                   \
  X(kTwoBiases, 2, CUDNN_RNN_DOUBLE_BIAS)                                            \
  X(kOneDirection, 0, CUDNN_UNIDIRECTIONAL)                                          \
  X(kTwoDirections, 1, CUDNN_BIDIRECTIONAL)                                          \
  X(kLinearInput, 0, CUDNN_LINEAR_INPUT)                                             \
  X(kUsualMath, 0, CUDNN_DEFAULT_MATH)                                               \
  X(kMatrixUnitMath, 1, CUDNN_TENSOR_OP_MATH)                                        \
  X(kExactMath, 3, CUDNN_FMA_MATH)                                                   \
  X(kPackedSteps, 1, CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED)                         \
  X(kInference, 0, CUDNN_FWD_MODE_INFERENCE)                                         \
  X(kTraining, 1, CUDNN_FWD_MODE_TRAINING)                                           \
  X(kAddGradients, 0, CUDNN_WGRAD_MODE_ADD)

#define FERRY_DEFINE(name, value, ...) inline constexpr int name = value;
FERRY_CUDNN_CONSTANTS(FERRY_DEFINE)
#undef FERRY_DEFINE

}  // namespace ferry::ops::gpu::cudnn
