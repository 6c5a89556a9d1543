"""Which trial runs next, and on a GPU or on a core. Nothing here touches Ray."""
