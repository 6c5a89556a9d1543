"""Records of trials: safe on disk first, then in MLflow. Importing this package does not import MLflow."""

from .tracker import Tracker, TrackingError

__all__ = ["Tracker", "TrackingError"]
