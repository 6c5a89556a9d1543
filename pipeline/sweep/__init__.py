"""From a study file to recorded trials. Only `cluster`, `tuner` and `worker` touch Ray."""
