"""`python -m mpsim.model.benchmark`: time MP-CNN on a saved workload."""

from .mpcnn.benchmark import main

if __name__ == "__main__":
    main()
