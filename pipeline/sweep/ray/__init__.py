"""All that touches Ray: `session` starts or joins it, `runner` hands trials to Tune, and a `worker` runs them."""
