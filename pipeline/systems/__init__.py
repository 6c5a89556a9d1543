"""The kinds of model that a study or `mpsim train` can name: their interface, their registry, and a module each."""
