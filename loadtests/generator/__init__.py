"""What runs inside locust: the users, the loop that they share, and the verdict on a run."""
