"""The hyperplane with the least error under the Parzen density."""
