"""From a study file to recorded trials. All that touches Ray is in ray/."""
