import errno

import numpy as np
import pytest
import torch

from mpsim.model.memory import is_gpu_memory, memory_shortage

OF_A_GPU = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB."),
    torch.AcceleratorError("CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported"),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    RuntimeError("Triton Error [CUDA]: out of memory"),
    RuntimeError("CUDA driver error: CUDA_ERROR_OUT_OF_MEMORY"),
]
OF_THE_HOST = [
    MemoryError(),
    OSError(errno.ENOMEM, "Cannot allocate memory"),
    RuntimeError("unable to mmap 9000 bytes from file <weights.safetensors>: Cannot allocate memory (12)"),
    RuntimeError("std::bad_alloc"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED"),
]
OTHERS = [
    torch.AcceleratorError("CUDA error: an illegal memory access was encountered"),
    RuntimeError("CUDA error: CUBLAS_STATUS_EXECUTION_FAILED"),
    OSError(errno.ENOSPC, "No space left on device"),
    ValueError("the label 'out of memory' is not a number"),
]


@pytest.mark.parametrize("error", OF_A_GPU + OF_THE_HOST, ids=repr)
def test_each_library_s_wording_is_recognised(error):
    shortage = memory_shortage(error)
    assert len(shortage.splitlines()) == 1
    assert is_gpu_memory(shortage) == (error in OF_A_GPU)


@pytest.mark.parametrize("error", OTHERS, ids=repr)
def test_other_errors_are_not(error):
    assert memory_shortage(error) is None


@pytest.mark.parametrize("allocate", [torch.empty, np.empty])
def test_a_real_failure_of_the_host_is_recognised(allocate):
    with pytest.raises((RuntimeError, MemoryError)) as caught:
        allocate(2**55)
    assert not is_gpu_memory(memory_shortage(caught.value))


def test_a_real_failure_of_a_gpu_is_recognised_and_told_briefly(cuda):
    with pytest.raises(RuntimeError) as caught:
        torch.empty(2**40, device=cuda)
    assert is_gpu_memory(shortage := memory_shortage(caught.value))
    assert len(shortage) < 300


def test_it_is_found_behind_an_error_that_replaced_it_but_not_behind_a_later_one():
    replaced, later = ValueError("damaged"), ValueError("a fault of the handler")
    replaced.__context__ = later.__context__ = MemoryError("9 GB")
    replaced.__suppress_context__ = True  # as by `raise ... from None`
    assert (memory_shortage(replaced), memory_shortage(later)) == ("9 GB", None)
