"""Ferry's operations, under the Array API's names where it has one.

The rules below hold for every function here, and for the operators of `Tensor`.

**Arguments.** An input is a tensor, an array of any library, a list or a number. Arrays and lists
are copied. Element-wise operations broadcast their inputs, and result types follow NumPy 2: for
example, `sqrt` of an integer gives a floating-point type. With `keepdims`, a reduction keeps each
reduced axis with the extent 1. The neural-network layers and the BLAS routines need floating-point
inputs. An `activation` is `"relu"`, `"sigmoid"`, `"tanh"`, `"gelu"` or `None`.

**Results.** An operation writes to `out` and returns it, or else makes a new tensor. For several
results, `out` is a tuple, in which `None` asks for a new tensor. An input may overlap the output,
and is read as it was before the call.

**Where it runs.** On `stream`, if one is given. Otherwise it runs on the default stream of the
first `device` other than the host among its output and its inputs, or else on the host.

**Blocking.** On the host's default stream, the calling thread does the work. On any other stream,
an operation enqueues its work and returns. It may still block for another thread's access to its
tensors, to get or evict memory, to upload memory that is not pinned, and to compile a kernel at
first use. An element-wise operation without `out` or `stream` usually only records a formula. The
call that later computes the formula then does the blocking, and raises the errors that depend on
the tensors' contents.

**Exceptions.**

- `InvalidShapeError`: shapes that do not fit together, a missing axis, or an `out` of another
  shape.
- `TypeError`: an input that is not numeric, an `out` that is not a tensor, or an `out` of a lower
  kind than the result, such as integers for a floating-point result.
- `OverflowError`: a Python integer that the tensor's type cannot hold.
- `InvalidArgumentError`: a type that the operation does not compute with, an option that is out of
  range, or a read-only output.
- `UninitializedError`: an input that nobody wrote.
- `AccessConflictError`: a conflicting access that this thread has open, or an output that another
  library's array still shares through DLPack.
- `OutOfMemoryError`: too little memory, even to work in pieces.
- `DeviceError`: a driver call failed, or earlier work on an input did. If the operation's own work
  fails later, the next call that waits for it raises this.
"""

from ._arranging import pad as pad
from ._ferry import (
    RecurrentTape as RecurrentTape,
    activation_gradient as activation_gradient,
    adam as adam,
    assign as assign,
    asum as asum,
    attention as attention,
    average_pool as average_pool,
    average_pool_gradient as average_pool_gradient,
    axpy as axpy,
    batch_norm as batch_norm,
    batch_norm_gradient as batch_norm_gradient,
    cached_attention as cached_attention,
    causal_attention as causal_attention,
    convolution as convolution,
    convolution_gradient as convolution_gradient,
    cross_entropy as cross_entropy,
    cross_entropy_gradient as cross_entropy_gradient,
    dropout as dropout,
    embedding as embedding,
    embedding_gradient as embedding_gradient,
    erf as erf,
    gbmv as gbmv,
    gelu as gelu,
    gemm as gemm,
    gemv as gemv,
    layer_norm as layer_norm,
    layer_norm_gradient as layer_norm_gradient,
    linear as linear,
    local_response_norm as local_response_norm,
    local_response_norm_gradient as local_response_norm_gradient,
    log_softmax as log_softmax,
    log_softmax_gradient as log_softmax_gradient,
    max_pool as max_pool,
    max_pool_gradient as max_pool_gradient,
    normal as normal,
    nrm2 as nrm2,
    recurrent as recurrent,
    recurrent_gradient as recurrent_gradient,
    relu as relu,
    rms_norm as rms_norm,
    rotary as rotary,
    scal as scal,
    scatter_add as scatter_add,
    sgd as sgd,
    sigmoid as sigmoid,
    softmax as softmax,
    softmax_gradient as softmax_gradient,
    swap as swap,
    uniform as uniform,
)
from ._standard import *  # noqa: F403
