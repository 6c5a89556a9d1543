"""All that touches Ray: starting or joining it, placing trials, and the workers."""
