"""MP-CNN's GPU kernels, in Triton. Nothing is summed by atomics, so a step gives the same result each time."""
