"""Records of trials: safe on disk first, then in MLflow. Importing this package does not import MLflow."""

from .client import TrackingError
from .tracker import Tracker

__all__ = ["Tracker", "TrackingError"]
