"""The functions that `mpsim` exports. They return objects, print nothing, and leave the process as they found it."""
