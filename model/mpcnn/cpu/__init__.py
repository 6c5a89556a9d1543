"""MP-CNN on fused CPU kernels. The plain model states what they compute, and tests hold them to it."""
