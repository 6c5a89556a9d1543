"""The functions that `import mpsim` offers."""

import logging

# Without a handler, Python would print the library's warnings itself.
logging.getLogger("mpsim").addHandler(logging.NullHandler())
